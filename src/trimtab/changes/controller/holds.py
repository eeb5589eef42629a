"""When a good change may not begin yet: a freeze, a window, a source that flaps, or many workloads with one Secret."""

from datetime import datetime, timedelta
from typing import NamedTuple

from trimtab.changes.api import CHANGE, Origin
from trimtab.changes.errors import DEFERRED, FLAPPING, FROZEN, QUEUED
from trimtab.changes.history.observation import Observation
from trimtab.changes.history.record import Begun, History
from trimtab.changes.planning.plan import Plan
from trimtab.changes.sources import secret, template
from trimtab.health import rollout
from trimtab.kube import objects
from trimtab.kube.objects import Key, dig
from trimtab.runtime import marks, names
from trimtab.runtime.controller.context import Context
from trimtab.runtime.settings import Settings

FLAP_SPAN = timedelta(minutes=10)
_RETURNS = 2  # to one content, within that span
_CHANGES = 10  # to any

_TO_SHOW = timedelta(seconds=15)  # until the Change of a workload that has got its turn says so
_TURN = timedelta(seconds=5)


class Hold(NamedTuple):
    reason: str
    why: str
    until: datetime | None = None  # None if a watch tells


def of(observed: Observation, plan: Plan, origin: Origin, now: datetime) -> Hold | None:
    """None holds a repair, and only flapping holds a Secret, since the old credential may be revoked."""
    if plan.action == "Nothing" or plan.unwell:
        return None
    if hold := _flapping(observed, plan, origin, now):
        return hold
    if origin == "Secret" or (origin == "Template" and _is_a_way_back(observed, plan)):
        return None
    if observed.frozen:
        return Hold(FROZEN, observed.frozen)
    window = observed.guard.rules.window
    restarts = plan.restarts and not (plan.then_reload and plan.replacement == "Surge")
    if window and restarts and (opening := window.begins_at(now)) > now:
        return Hold(DEFERRED, f"it restarts pods, and the next window opens at {opening:%Y-%m-%d %H:%M} UTC", opening)
    return None


def _is_a_way_back(observed: Observation, plan: Plan) -> bool:
    """To a template that has run, or from one that has failed on every pod."""
    history = observed.history
    if rollout.is_left_to_us(observed.target.workload):  # a way back begins with failing pods, which nothing holds
        return False
    has_good_pod = any(history.template_of(template.holder(pod)) for pod in plan.pods)
    return template.wanted_by(observed.target.workload) in history.templates or not has_good_pod


def note(observed: Observation, plan: Plan, origin: Origin, now: datetime) -> None:
    """That a change begins."""
    history = observed.history
    last = {each.source: each.digest for each in history.recent}  # another try of one edit is no further edit
    versions = _versions(observed, plan, origin) if plan.action != "Nothing" else {}
    new = [Begun(now, source, digest) for source, digest in versions.items() if last.get(source) != digest]
    history.recent = (*(each for each in history.recent if each.at > now - FLAP_SPAN), *new)


def flaps_until(history: History, source: str, digest: str, now: datetime) -> datetime | None:
    own = [each for each in history.recent if each.source == source and each.at > now - FLAP_SPAN]
    if own and own[-1].digest == digest:
        return None
    same = [each for each in own if each.digest == digest]
    ends = [found[-most].at + FLAP_SPAN for found, most in ((own, _CHANGES), (same, _RETURNS)) if len(found) >= most]
    return max(ends, default=None)


def _flapping(observed: Observation, plan: Plan, origin: Origin, now: datetime) -> Hold | None:
    for source, digest in _versions(observed, plan, origin).items():
        if until := flaps_until(observed.history, source, digest, now):
            why = (
                f"{source} keeps changing, so it is held until {until:%H:%M} UTC. Find what edits it, "
                f"or set the annotation {marks.RECONCILE_AT} to go on now"
            )
            return Hold(FLAPPING, why, until)
    return None


def _versions(observed: Observation, plan: Plan, origin: Origin) -> dict[str, str]:
    """A digest of each source whose edit the change is for."""
    if origin == "Secret":
        return {title: names.digest(secret.within(title, observed.secrets), 8) for title in observed.rotated}
    edited = {each.key.partition("/")[0] for each in plan.revision.differences if origin == "Edit"}
    is_new = observed.is_edited and "Edit" not in observed.history.rejected
    digests = observed.target.digests if is_new or _is_flapping(observed.history) else {}
    return {f"ConfigMap/{name}": digests[name][:8] for name in sorted(edited & digests.keys())}


def _is_flapping(history: History) -> bool:
    return "Edit" in history.rejected and history.rejected["Edit"].reason == FLAPPING


class Turns:
    """The workloads that take an edited Secret now. Their Changes tell, but only a moment after a pass has decided."""

    def __init__(self, settings: Settings) -> None:
        self._granted: dict[Key, datetime] = {}
        self._overdue: set[Key] = set()

    def note(self, context: Context, history: History) -> None:
        """One that a pause or a budget holds for good must not keep the others from their Secret."""
        key, change = Key(objects.namespace(context.obj), objects.title(context.obj)), history.running
        (self._overdue.add if change and change.run.overdue else self._overdue.discard)(key)
        if change is None:
            self._granted.pop(key, None)

    def take(self, context: Context, most: int) -> Hold | None:
        namespace, now = objects.namespace(context.obj), context.now
        phases = {
            (Key(namespace, objects.annotations(change).get(marks.OWNER, "")), dig(change, "status", "phase"))
            for change in context.children.caches[CHANGE].within(namespace)
            if dig(change, "status", "origin") == "Secret"
        }
        busy = {key for key, phase in phases if phase in ("Trying", "Spreading", "RollingBack")}
        busy |= {key for key, at in self._granted.items() if key.namespace == namespace and at > now - _TO_SHOW}
        own = Key(namespace, objects.title(context.obj))
        if len(busy - self._overdue - {own}) < most:
            self._granted[own] = now
            return None
        waiting = sum(phase == "Checking" for _, phase in phases)  # the more there are, the less often each asks
        return Hold(QUEUED, f"{most} other workloads are taking an edited Secret", now + _TURN * (1 + waiting // 50))
