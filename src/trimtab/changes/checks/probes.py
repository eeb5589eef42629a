"""A pod's own readiness and liveness probes, run now. The kubelet would take half a minute to judge them."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from trimtab.changes import lifecycle
from trimtab.changes.checks.base import Check, Fail, Finding, Note, Wait
from trimtab.changes.history.change import Baseline, Reading
from trimtab.health import probes
from trimtab.kube import objects
from trimtab.kube.client import Client
from trimtab.kube.objects import Object, dig

_LABEL, _BOUND = "the pod's own probes", "all pass"


async def unseen(
    client: Client, template: Object, pod: Object | None, from_outside: Collection[str]
) -> tuple[str, ...]:
    """Those that do not pass for us though the pod is ready. Only the kubelet can judge them."""
    if pod is None:
        return tuple(probe.key for probe in probes.of(template))
    return tuple(probe.key for probe, _ in await probes.failing(client, pod, (), from_outside))


@dataclass(frozen=True)
class Probes(Check):
    client: Client
    baseline: Baseline
    note: Note

    async def after_change(self, pod: Object, *, was_reloaded: bool) -> Finding:
        """A pod that has restarted has just shown that it is ready."""
        return await self.after_trial(pod) if was_reloaded else None

    async def after_trial(self, pod: Object) -> Finding:
        for probe, why in await probes.failing(
            self.client, pod, self.baseline.unseen_probes, self.baseline.from_outside
        ):
            name = probe.container["name"]
            words = f"the {probe.kind} probe of container {name} in pod {objects.name(pod)} fails: {why}"
            status = next((each for each in lifecycle.statuses(pod) if each["name"] == name), {})
            delay, started = probe.spec.get("initialDelaySeconds", 0), dig(status, "state", "running", "startedAt")
            is_early = started and datetime.now(UTC) < objects.parse_time(started) + timedelta(seconds=delay)
            if is_early:
                return Wait(words, pod=pod)
            self.note(Reading(_LABEL, f"the {probe.kind} probe fails", _BOUND, False, objects.name(pod)))
            return Fail(words, pod)
        if any(probe.key not in self.baseline.unseen_probes for probe in probes.of(pod["spec"])):
            self.note(Reading(_LABEL, "they pass", _BOUND, True, objects.name(pod)))
        return None
