"""Gathering the evidence. It reads only what the case needs, and nothing for a rollout that is well."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from trimtab import waiting
from trimtab.health import pods, rollout, secrets, verdict
from trimtab.health.causes import Cause, Clock, LogSource, Severity
from trimtab.health.verdict import ExcerptLimit, Health
from trimtab.kube import objects
from trimtab.kube.client import Client, Query
from trimtab.kube.errors import ApiError, KubeError
from trimtab.kube.kinds import CLAIM, DAEMON_SET, DEPLOYMENT, EVENT, POD, REPLICA_SET
from trimtab.kube.objects import Key, Object, dig
from trimtab.runtime.controller.context import Context
from trimtab.runtime.status import PROGRESSING, State

KINDS = (*rollout.KINDS, POD)

_PODS_EXAMINED = 3  # pods of one revision mostly fail alike
_LOG_SECONDS = 5  # a rejection keeps its excerpt, so a busy kubelet is worth waiting for
_LOG_BYTES = 256 * 1024


@dataclass(frozen=True, slots=True)
class Examiner:
    client: Client
    now: datetime
    excerpts: ExcerptLimit | None
    follow_warnings: Callable[[Object], Awaitable[None]] | None = None

    @classmethod
    def within(cls, context: Context) -> "Examiner":
        """For a controller: a new warning about anything examined wakes the object."""
        excerpts = verdict.IN_STATUS if context.settings.log_excerpts else None
        return cls(context.client, context.now, excerpts, context.follow_warnings)

    async def pod(self, pod: Object) -> Health:
        clock = Clock(self.now)
        cause = pods.cause(pod, await self._evidence(pod), clock)
        if cause is None:
            finished = dig(pod, "status", "phase") == "Succeeded"
            return Health(State.READY, "Ready", "it has run to its end" if finished else "all containers are ready")
        return await self._with_excerpt(verdict.judge(cause, clock, verdict.DEFAULT_DEADLINE), cause)

    async def rollout(self, obj: Object, candidates: list[Object], deadline: timedelta | None = None) -> Health:
        """The health of a workload. `candidates` include its pods, and may include others."""
        clock = Clock(self.now)
        remaining = rollout.remaining(obj)
        if remaining and not rollout.is_observed(obj):
            return Health(State.RECONCILING, PROGRESSING, remaining)

        active = [pod for pod in candidates if pods.is_active(pod)]
        looks_ill = any(pods.cause(pod, pods.Evidence(), clock) for pod in active)
        newest = None
        current: list[Object] = []
        earlier: list[Object] = []
        if looks_ill or remaining:
            replica_sets = await self._replica_sets(obj)
            newest = rollout.newest_replica_set(obj, replica_sets)
            for pod in rollout.pods_of(obj, active, replica_sets):
                (current if rollout.is_up_to_date(pod, obj, newest) else earlier).append(pod)

        causes = await self._pod_causes(current, clock)
        if remaining:  # otherwise it has all its pods, whatever an old Event says
            causes += [
                await self._refusal(obj, [*current, *earlier], newest),
                Cause(Severity.NORMAL, PROGRESSING, remaining),
            ]
        cause = max(filter(None, causes), key=lambda c: c.severity, default=None)
        if cause is None or (not remaining and cause.severity is Severity.NORMAL):
            wanted = rollout.desired(obj)
            if not wanted:
                why = "no node is meant to run it" if obj["kind"] == DAEMON_SET.name else "it is scaled to zero"
                return Health(State.READY, verdict.SCALED_TO_ZERO, why)
            return Health(State.READY, "Ready", f"{wanted} of {wanted} pods are ready")

        own_deadline = dig(obj, "spec", "progressDeadlineSeconds")
        deadline = deadline or (timedelta(seconds=own_deadline) if own_deadline else verdict.DEFAULT_DEADLINE)
        health = verdict.judge(cause, clock, deadline, timed_out=rollout.has_timed_out(obj, newest))
        return await self._with_excerpt(replace(health, still_serving=sum(map(pods.is_ready, earlier))), cause)

    async def selected_pods(self, obj: Object) -> list[Object]:
        """The candidates for `rollout`, where there is no cache to take them from."""
        selector = objects.label_selector(obj["spec"]["selector"])
        return await self.client.select(Query(POD, objects.namespace(obj), labels=selector))

    async def _pod_causes(self, current: list[Object], clock: Clock) -> list[Cause | None]:
        ill = [(cause.severity, pod) for pod in current if (cause := pods.cause(pod, pods.Evidence(), clock))]
        ill.sort(key=lambda found: (-found[0], found[1]["metadata"]["creationTimestamp"], objects.name(found[1])))
        return [pods.cause(pod, await self._evidence(pod), clock) for _, pod in ill[:_PODS_EXAMINED]]

    async def _refusal(self, obj: Object, own: list[Object], newest: Object | None) -> Cause | None:
        if newest and objects.condition(obj, "ReplicaFailure"):
            # A Deployment repeats the complaint of any of its ReplicaSets, an abandoned one's too.
            whole = await self.client.get(REPLICA_SET, *Key.of(newest))
            return rollout.refusal(whole, own, []) if whole else None
        may_surge = obj["kind"] == DAEMON_SET.name and not rollout.is_complete(obj)
        lacks_pods = (may_surge or len(own) < rollout.desired(obj)) and all(map(pods.is_ready, own))
        events = await self._events(obj) if obj["kind"] != DEPLOYMENT.name and lacks_pods else []
        return rollout.refusal(obj, own, events)

    async def _replica_sets(self, obj: Object) -> list[Object]:
        if obj["kind"] != DEPLOYMENT.name:
            return []
        selector = objects.label_selector(obj["spec"]["selector"])
        return await self.client.select(Query(REPLICA_SET, objects.namespace(obj), labels=selector, metadata_only=True))

    async def _evidence(self, pod: Object) -> pods.Evidence:
        evidence = pods.Evidence(await self._events(pod))
        for name in () if pods.is_scheduled(pod) else pods.claim_names(pod):
            claim = await self.client.get(CLAIM, objects.namespace(pod), name)
            if dig(claim, "status", "phase") != "Bound":
                evidence.claims[name] = claim
                evidence.claim_events[name] = await self._events(claim) if claim else []
        return evidence

    async def _events(self, about: Object) -> list[Object]:
        if self.follow_warnings:
            await self.follow_warnings(about)
        fields = f"involvedObject.uid={objects.uid(about)}"
        try:
            return await self.client.select(Query(EVENT, objects.namespace(about), fields=fields))
        except ApiError as error:
            if error.code != 403:
                raise
            return []  # most causes show in the pod alone

    async def _with_excerpt(self, health: Health, cause: Cause) -> Health:
        if self.excerpts is None or cause.source is None:
            return health
        text = await self._log(cause.source, self.excerpts.lines) if cause.output is None else cause.output
        try:
            return replace(health, excerpt=verdict.excerpt(await self.redacted(text, cause.source), self.excerpts))
        except secrets.UnknownError as error:
            note = f"Its output is left out because {error}; read it with `trimtab logs`"
            return replace(health, fix=f"{health.fix}. {note}") if health.fix else health

    async def output(self, source: LogSource, lines: int) -> str:
        """The end of a log, without the pod's secrets. Empty if we cannot tell what those are."""
        try:
            return await self.redacted(await self._log(source, lines), source)
        except secrets.UnknownError:
            return ""

    async def redacted(self, text: str, source: LogSource) -> str:
        """Text that the container wrote, without the secrets of its pod. Raises secrets.UnknownError."""
        if not text:
            return text
        redactor = await secrets.redactor(self.client, source.pod, source.started)
        # Twice, since a colour code can split a value, and a value can hold a control character.
        return await waiting.in_thread(lambda: redactor.text(verdict.printable(redactor.text(text))))

    async def _log(self, source: LogSource, lines: int) -> str:
        # If the container has restarted or ended since we looked, the same run goes by the other name.
        for previous in (source.previous, not source.previous):
            with contextlib.suppress(KubeError, TimeoutError):  # the cause stands without its log
                async with asyncio.timeout(_LOG_SECONDS):
                    text = await self.client.logs(
                        source.pod, source.container, previous=previous, lines=lines, max_bytes=_LOG_BYTES
                    )
                if text and not text.startswith("unable to retrieve container logs"):  # a failure, sent as a success
                    return text
        return ""
