"""Which files each pod's copies hold, which pods may start, and whose readiness gate opens. All of this is pure.

Until a change has passed its trial, one pod gets it. Any other has the files that last succeeded with its template.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta

from trimtab.changes import isolation, lifecycle
from trimtab.changes.copies.pods import Pods
from trimtab.changes.errors import DEFERRED, FROZEN
from trimtab.changes.history.change import Change
from trimtab.changes.history.record import History, Rejection
from trimtab.changes.sources import template
from trimtab.changes.targets import daemonset
from trimtab.health import pods as health
from trimtab.kube import objects
from trimtab.kube.objects import Object

# A pod of a template that was given up is about to be deleted by its controller. If it is not, it is needed.
LEFT_OVER_AFTER = timedelta(seconds=5)


@dataclass(frozen=True, slots=True)
class Allotment:
    pod: Object
    revision: int | None  # None leaves it as it is, and so a new pod waits
    opens: bool = False
    is_untried: bool = False  # so its gate opens only once the guard's checks pass
    is_stuck: bool = False  # on a template that was given up, and its controller may never replace it
    is_left_over: bool = False  # so it is stuck if a ConfigMap that it needs is missing


@dataclass(frozen=True, slots=True)
class Situation:
    history: History
    pods: Pods
    now: datetime
    rolls_at_once: int | None
    extra: Object | None = None
    is_held: bool = False  # the wanted template is yet to be cleared
    is_known_good: bool = False  # the change's files have succeeded with the template that comes with it

    @property
    def holds(self) -> list[Rejection]:
        """What holds the template for a person or a time, and not only until the next pass."""
        waiting = (each for origin, each in self.history.rejected.items() if origin in ("Edit", "Template"))
        return [each for each in waiting if self.is_held and (each.asking or each.reason in (FROZEN, DEFERRED))]


def allot(given: Situation) -> list[Allotment]:
    """For each pod that the webhook has marked."""
    pods, change = given.pods, given.history.running
    arriving = [pod for pod in pods.everyone if pods.roll and pods.template_of(pod) == pods.wanted]
    others = [pod for pod in pods.everyone if not pods.roll or pods.template_of(pod) != pods.wanted]
    found = [*_of_others(given, others), *_of_arrivals(given, arriving, others)]
    if change and given.extra:
        found.append(Allotment(given.extra, change.number))
    return [each for each in found if isolation.is_marked(each.pod)]


def untried(everyone: list[Object], rolls_at_once: int | None) -> list[Object]:
    """The pods that hold a rollout back while no guard can try its template. `everyone` has the oldest first."""
    shut = list(filter(isolation.is_shut, everyone))
    new = set(map(template.holder, shut))
    protects = any(health.is_ready(pod) and template.holder(pod) not in new for pod in everyone)
    return shut[:rolls_at_once] if protects else []


def _of_others(given: Situation, others: list[Object]) -> list[Allotment]:
    history, change, found = given.history, _going_forward(given.history), []
    takers = _takers(change, others, given) if change and not (given.pods.roll or change.run.roll) else set()
    for pod in others:
        digest = given.pods.template_of(pod)
        if digest != given.pods.live and digest not in history.templates:
            found.append(_of_a_left_over(given, pod))
        elif change and (objects.uid(pod) in takers or _has(change, pod)):
            found.append(Allotment(pod, change.number, opens=True))
        else:
            found.append(Allotment(pod, history.revision_for(digest), opens=True))
    return found


def _of_a_left_over(given: Situation, pod: Object) -> Allotment:
    """Its template was neither proven nor is it wanted any more."""
    if isolation.is_waiting(pod):  # below a partition, its controller would only make the same again
        is_needed = given.now >= objects.parse_time(pod["metadata"]["creationTimestamp"]) + LEFT_OVER_AFTER
        revision, may_stick = given.history.live if is_needed else None, is_needed and given.rolls_at_once is not None
        return Allotment(pod, revision, opens=is_needed, is_left_over=may_stick)
    is_broken = isolation.is_shut(pod) or (not health.is_ready(pod) and lifecycle.trouble(pod, given.now) is not None)
    return Allotment(pod, None, is_stuck=is_broken and given.rolls_at_once is not None)


def _takers(change: Change, pods: list[Object], given: Situation) -> set[str]:
    """The new pods that start with a change that keeps the template."""
    run, waiting = change.run, [objects.uid(pod) for pod in pods if isolation.is_waiting(pod)]
    if not run.written:
        return set()
    if change.phase == "Spreading" or not change.contents:
        return set(waiting)
    restarts_in_place = run.action == "Restart" and run.replacement != "Surge"
    is_due = (restarts_in_place or run.baseline.unwell or run.behind) and not given.extra
    is_taken = any(map(run.started_with, pods))
    is_reloaded = run.action == "Reload" and len(run.reloaded) > len(run.mended)
    return set(waiting[:1]) if is_due and not (is_taken or is_reloaded) else set()


def _of_arrivals(given: Situation, arriving: list[Object], others: list[Object]) -> list[Allotment]:
    history, running, change = given.history, given.history.running, _going_forward(given.history)
    roll = running.run.roll if running else None
    is_on_record = roll is not None and all(running and running.run.is_rolled(pod) for pod in arriving)
    rejected = history.rejected.get("Template")
    is_rejected = rejected is not None and rejected.has_failed and rejected.inputs == given.pods.wanted
    has_failed = is_on_record and not change if running else is_rejected
    if given.holds and not running:
        return [
            Allotment(pod, history.live, opens=True, is_untried=True)
            if _is_needed(given, pod, others)
            else Allotment(pod, None)
            for pod in arriving
        ]
    if not (has_failed or (change and is_on_record and change.run.written)):  # the next pass decides
        return [Allotment(pod, None) for pod in arriving]
    # Holding them back is of use only while a pod of an earlier template serves, or soon will.
    protects = any(not lifecycle.trouble(pod, given.now) for pod in others)
    is_free = change is not None and (change.phase == "Spreading" or given.is_known_good or not protects)
    # The pod on trial comes first. Beyond the number that stops the rollout, a pod is missing and not replaced.
    ranked = sorted(arriving, key=lambda pod: (not (change and _has(change, pod)), not _is_held(pod)))
    is_taken, found = change is not None and any(_has(change, pod) for pod in arriving), []
    # A Deployment's steps are held here, and those of the others by `clearance`, so that no pod is kept down.
    room = (change.run.limit if change and not given.is_known_good else None) or len(ranked)
    for index, pod in enumerate(ranked):
        is_held = protects and not is_free and (given.rolls_at_once is None or index < given.rolls_at_once)
        if change and not _has(change, pod) and protects and given.rolls_at_once is None and index >= room:
            found.append(Allotment(pod, None))
        elif change and (_has(change, pod) or (isolation.is_waiting(pod) and (is_free or not is_taken))):
            is_taken = True
            is_primary = objects.name(pod) in change.run.method.primaries  # its replicas must reach it for the checks
            found.append(Allotment(pod, change.number, opens=not is_held or is_primary))
        elif isolation.is_waiting(pod) and (not is_held or (has_failed and given.rolls_at_once is not None)):
            found.append(Allotment(pod, history.live, opens=not is_held))
        else:
            found.append(Allotment(pod, None, opens=not is_held and change is None))
    return found


def _is_needed(given: Situation, pod: Object, others: list[Object]) -> bool:
    """Whether a pod of the held template fills a place that no older pod can: a lost one's, or a new one."""
    if given.rolls_at_once is None:  # a Deployment makes pods of its older template too
        return False
    own = template.index_of(pod)
    if any(each.asking for each in given.holds):  # so only where no rollout has been, which begins at the top
        return own is not None and any(own < (template.index_of(each) or 0) for each in others)
    return own is not None or daemonset.node_of(pod) not in map(daemonset.node_of, others)


def _is_held(pod: Object) -> bool:
    return isolation.is_shut(pod) or isolation.is_waiting(pod)


def _going_forward(history: History) -> Change | None:
    """The change that is under way, until its files are taken back."""
    change = history.running
    return change if change and change.phase != "RollingBack" else None


def _has(change: Change, pod: Object) -> bool:
    is_reloaded = change.run.written and objects.uid(pod) in change.run.reloaded
    return is_reloaded or change.run.started_with(pod)
