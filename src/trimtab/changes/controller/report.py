"""What a guard and its Changes say, given the history. All of this is pure."""

from collections.abc import Sequence
from dataclasses import replace

from trimtab.changes import isolation, lifecycle
from trimtab.changes.api import ChangeStatus, Isolation, Origin, PodCounts
from trimtab.changes.copies.pods import Pods
from trimtab.changes.errors import BLOCKED, IN_TURN
from trimtab.changes.history import rejections
from trimtab.changes.history.change import Change
from trimtab.changes.history.observation import Observation
from trimtab.changes.history.record import History, Rejection
from trimtab.changes.history.timeline import Entry
from trimtab.changes.requests import Request
from trimtab.changes.targets.base import Target
from trimtab.health.pods import is_ready
from trimtab.health.verdict import Health
from trimtab.kube import objects
from trimtab.kube.objects import Object
from trimtab.runtime import marks, status
from trimtab.runtime.status import PROGRESSING, Outcome, State

_NAMED = 5


def outcome(
    history: History, health: Health | None, rollback_command: str, pods: Pods, *, is_isolated: bool = False
) -> Outcome:
    """`health` is that of the pods, between changes."""
    if change := history.running:
        if change.run.overdue:
            message = f"revision {change.number} goes on as soon as it may: {change.message}"
            return Outcome(State.STALLED, BLOCKED, message)
        reason = "RollingBack" if change.phase == "RollingBack" else PROGRESSING
        return Outcome(State.RECONCILING, reason, f"revision {change.number}: {change.message}")
    behind = (
        f"{len(history.pods_behind)} of the pods may still run a change that was given up. "
        f"Delete them, or set the annotation {marks.RECONCILE_AT} to have them replaced in turn"
    )
    for origin, rejection in sorted(history.rejected.items(), key=lambda pair: _urgency(history, *pair), reverse=True):
        excerpt = getattr(history.named(rejection.change), "excerpt", "")
        is_in_place = history.overlay is not None or not rejection.is_out  # pods may have shared when it was rejected
        message = rejections.message(origin, rejection, rollback_command, is_isolated=is_isolated and is_in_place)
        if not rejection.asking:  # whose command must come last
            message += f" {behind}." * bool(history.pods_behind) + _troubled(pods)
        state = State.RECONCILING if rejection.reason in IN_TURN else State.STALLED
        return Outcome(state, rejections.reason(rejection), message, excerpt, is_routine=state is State.RECONCILING)
    if history.pods_behind:
        return Outcome(State.STALLED, "PodsBehind", behind)
    live = f"revision {history.live} is live"
    last = next((change for change in history.changes if change.phase == "Succeeded"), None)
    if last and last.origin in ("Secret", "Template"):
        live = f"revision {last.number} is live" + f", with the files of revision {history.live}" * (not last.contents)
    if health and health.state is not State.READY:
        found = health.as_outcome()
        hint = f" To go back to the earlier files, run `{rollback_command}`" if history.live > 1 else ""
        return replace(found, message=f"{live}, but {found.message}{hint if health.state is State.STALLED else ''}")
    if older := [pod for pod in pods.everyone if history.revision_for(pods.template_of(pod)) != history.live]:
        message = (
            f"{live} on some pods. {_named(older)} will keep earlier files until replaced for the new pod template"
        )
        return Outcome(State.RECONCILING, "PodsOutdated", message)
    apart = ". The pods' copies differ from the ConfigMap until that is edited again" if history.overlay else ""
    return Outcome(State.READY, "Ready", live + apart)


def _urgency(history: History, origin: Origin, rejection: Rejection) -> tuple[bool, bool, int]:
    """What pods still run comes first, what only waits its turn comes last, and otherwise the latest."""
    is_in_pods = origin == "Secret" or (origin == "Template" and rejection.has_failed)
    return is_in_pods, rejection.reason not in IN_TURN, getattr(history.named(rejection.change), "number", 0)


def _troubled(pods: Pods) -> str:
    """A rejection can stand for days, and must not hide what happens to the pods meanwhile."""
    crashing = [pod for pod in pods.released if not is_ready(pod) and lifecycle.exits(pod)]
    return f" Failing now: {_named(crashing)}." if crashing else ""


def _named(pods: list[Object]) -> str:
    more = f" and {len(pods) - _NAMED} more" if len(pods) > _NAMED else ""
    return ", ".join(map(objects.title, pods[:_NAMED])) + more


def isolated(history: History, target: Target, pods: list[Object]) -> Object:
    """The condition that says whether a pod can read an edit before its turn."""
    sharing = sum(isolation.shares(pod, target.sources) for pod in pods)
    if not history.template:
        reason, message = "NoWebhook", "the pods share their ConfigMaps, since no webhook gives them copies"
    elif history.obstacle:
        reason, message = "CopyRefused", f"new pods share their ConfigMaps, since {history.obstacle.why}"
    elif sharing:
        command = f"trimtab guard {target.title.lower()} -n {objects.namespace(target.workload)} --restart"
        reason = "PodsShare"
        message = f"{sharing} of {len(pods)} pods read the ConfigMaps themselves; `{command}` replaces them"
    else:
        reason, message = "Isolated", "every pod has its own copy of the ConfigMaps"
    return status.condition("Isolated", reason == "Isolated", reason, message)


def for_the_webhook(observed: Observation) -> Isolation | None:
    history = observed.history
    if not history.template or (rules := observed.guard.isolates(observed.target)) is None:
        return None
    free = [
        each
        for digest, each in history.templates.items()
        if digest == history.template or not observed.checks_templates
    ]
    proven = tuple(sorted(holder for each in free for holder in each.holders))
    obstacle = history.obstacle.why if history.obstacle else ""
    return Isolation(rules.only, rules.leaves, proven, obstacle, history.template * observed.checks_templates)


def entries(history: History, queue: Sequence[Request], obstacle: str) -> list[Entry]:
    """For each change on record, and each Change that waits for its turn."""
    why = f"queued behind Change/{history.running.name}" if history.running else obstacle or "waiting for its turn"
    queued = [each for each in queue if each.is_change and not history.serving(each)]
    pending = ChangeStatus(phase="Pending", origin="Request")
    waiting = [Entry(objects.name(each.obj), pending, why, request=each.uid) for each in queued]
    return [*waiting, *map(entry, history.changes)]


def entry(change: Change) -> Entry:
    pods = PodCounts(change.total, change.done, (change.culprit,) if change.culprit else ())
    is_asked = change.by == f"Change/{change.name}"
    shown = ChangeStatus(
        phase=change.phase,
        revision=change.number,
        origin=change.origin,
        by="" if is_asked else change.by,
        who=change.who or ("" if is_asked or change.origin == "Secret" else change.by),
        summary=change.summary,
        started_at=change.started_at,
        ended_at=change.ended_at,
        pods=pods if change.total else None,
    )
    return Entry(change.name, shown, change.message, change.excerpt, change.request if is_asked else "")
