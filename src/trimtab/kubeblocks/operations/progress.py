"""How one component fares with a day-2 request. All of this is pure, and time is an argument."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from trimtab.changes import lifecycle
from trimtab.changes.checks.base import Fail, Finding, Wait
from trimtab.changes.errors import IN_TURN
from trimtab.changes.history.record import History
from trimtab.changes.rollout.ending import FOR_GOOD
from trimtab.changes.rollout.forward import DEFAULT_TRIAL_SECONDS
from trimtab.changes.rollout.runner import TO_BE_MADE
from trimtab.health import pods as health
from trimtab.health import rollout
from trimtab.health.causes import Clock
from trimtab.health.verdict import Health
from trimtab.kube import objects
from trimtab.kube.kinds import STATEFUL_SET
from trimtab.kube.objects import Object
from trimtab.kubeblocks.api.request import ComponentProgress, PodProgress, PodState
from trimtab.kubeblocks.clusters import phases
from trimtab.kubeblocks.clusters.claims import Growth
from trimtab.kubeblocks.operations.attempt import Attempt
from trimtab.kubeblocks.roles import verdict
from trimtab.runtime.status import State

_ROWS = 50


@dataclass(frozen=True, slots=True)
class Component:
    name: str
    workload: Object
    pods: Sequence[Object]  # with those that are terminating
    health: Health
    history: History
    is_edited: bool  # it has files that the engine has yet to judge
    growths: Sequence[Growth]
    trial_seconds: float | None

    @property
    def asking(self) -> str:
        """How to approve what the engine holds back."""
        return next((each.asking for each in self.history.rejected.values() if each.asking), "")


def judge(component: Component, attempt: Attempt, clock: Clock) -> Finding:
    """None once it has all that the spec was last given."""
    values, workload = attempt.step.components[component.name], component.workload
    if values.storage is not None:
        return _of_claims(component)
    if rollout.desired(workload) == 0:
        return Wait("stopping its pods") if component.pods else None
    known = attempt.revisions.get(component.name, 0)
    changes = [change for change in component.history.changes if change.number > known and not change.request]
    if bad := next((c for c in changes if c.phase == "Refused" or (c.has_ended and c.ending == "Failed")), None):
        return Fail(bad.message.removesuffix(f". {FOR_GOOD['Template']}"))  # the request says what comes next
    new = [pod for pod in component.pods if health.is_active(pod) and _born(pod) >= attempt.since]
    for title, why in phases.failures(new, clock).items():
        return Fail(why, next(pod for pod in new if objects.title(pod) == title))
    if component.health.cannot_make_a_pod:
        began = max([attempt.since, *map(_born, new), *filter(None, [component.health.since])])
        return (
            Fail(component.health.summary) if clock.has_passed(began + TO_BE_MADE) else Wait(component.health.summary)
        )
    if change := component.history.running:
        return Wait(change.message, is_blocked=True)  # it has a deadline of its own
    if held := next((each for each in component.history.rejected.values() if each.reason in IN_TURN), None):
        return Wait(held.message, is_blocked=True)
    if component.asking or component.is_edited:
        return Wait(component.asking or "its new files are being checked", is_blocked=bool(component.asking))
    if awaited := rollout.remaining(workload) or _missing(component):
        return Wait(awaited)
    if objection := verdict.objection(workload, component.pods, clock):
        is_ours = objection.state is State.STALLED and (
            objection.reason != verdict.SEVERAL or values.replicas is not None or values.stop is not None
        )
        if is_ours and new:
            return Fail(objection.summary)
        if objection.state is not State.STALLED:
            return Wait(objection.summary)
    return (
        None
        if any(change.phase == "Succeeded" and change.total for change in changes)
        else _trial(component, new, clock)
    )


def _trial(component: Component, new: list[Object], clock: Clock) -> Finding:
    """For pods that the engine has not tried."""
    seconds = DEFAULT_TRIAL_SECONDS["Restart"] if component.trial_seconds is None else component.trial_seconds
    for pod in new:
        if lifecycle.exits(pod) > 1 and lifecycle.is_failing(pod, clock.now):
            return Fail(f"pod {objects.name(pod)} keeps crashing", pod)
        ready = objects.parse_time(objects.condition(pod, "Ready")["lastTransitionTime"])
        if not clock.has_passed(ready + timedelta(seconds=seconds)):
            return Wait(f"watching pod {objects.name(pod)}")
    return None


def _missing(component: Component) -> str | None:
    """Its controller's counts can be a moment behind."""
    ready, wanted = (
        sum(health.is_active(p) and health.is_ready(p) for p in component.pods),
        rollout.desired(component.workload),
    )
    return None if ready == len(component.pods) == wanted else f"{ready} of {wanted} pods are ready"


def _of_claims(component: Component) -> Finding:
    if failure := next(filter(None, (each.failure for each in component.growths)), None):
        return Fail(failure)
    left = [
        each
        for each in component.growths
        if not each.is_done and not (each.awaits_a_pod and not _is_mounted(each, component))
    ]
    return Wait(f"expanding {objects.title(left[0].claim)}", is_blocked=True) if left else None


def _is_mounted(growth: Growth, component: Component) -> bool:
    return any(objects.name(growth.claim).endswith(f"-{objects.name(pod)}") for pod in component.pods)


def rows(component: Component, attempt: Attempt, finding: Finding) -> ComponentProgress:
    """In upstream's shape: a row for each pod or claim that the request concerns."""
    before, goal = attempt.before.components[component.name], attempt.goal.components[component.name]
    present = {objects.name(pod): pod for pod in component.pods}
    states: dict[str, PodState] = {}
    if goal.storage is not None:
        for each in component.growths:
            states[f"PVC/{objects.name(each.claim)}"] = (
                "Succeed" if each.is_done else "Processing" if each.is_asked else "Pending"
            )
    elif component.workload["kind"] == STATEFUL_SET.name:
        sizes = sorted((before.replicas or 0, goal.replicas or 0)) if goal.replicas is not None else None
        is_leaving = bool(goal.stop) or (goal.replicas or 0) < (before.replicas or 0)
        for ordinal in range(*sizes or [attempt.sizes.get(component.name, 0)]):
            name = f"{objects.name(component.workload)}-{ordinal}"
            states[f"Pod/{name}"] = _state(present.get(name), component, is_leaving=is_leaving)
    else:
        states = {f"Pod/{name}": _state(pod, component, is_leaving=bool(goal.stop)) for name, pod in present.items()}
    if isinstance(finding, Fail) and finding.pod:
        states[objects.title(finding.pod)] = "Failed"
    phase = "Failed" if isinstance(finding, Fail) else "Updating" if finding else "Stopped" if goal.stop else "Running"
    details = tuple(PodProgress(key, state, component.name) for key, state in states.items())
    return ComponentProgress(phase, progress_details=details[-_ROWS:])


def _state(pod: Object | None, component: Component, *, is_leaving: bool) -> PodState:
    if is_leaving:
        return "Succeed" if pod is None else "Processing" if objects.is_terminating(pod) else "Pending"
    if pod is None or rollout.outdated(component.workload, [pod]):
        return "Pending"
    return "Succeed" if health.is_active(pod) and health.is_ready(pod) else "Processing"


def _born(pod: Object) -> datetime:
    return objects.parse_time(pod["metadata"]["creationTimestamp"])
