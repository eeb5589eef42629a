"""Beginning what is no edit of a file: the overrides in a spec, restarts, and requests."""

from collections.abc import Sequence

from trimtab.changes.api import Origin
from trimtab.changes.controller import beginning, clearance, holds, origins
from trimtab.changes.controller.checking import Checker
from trimtab.changes.errors import RefusedError
from trimtab.changes.files import differences
from trimtab.changes.history import events, rejections
from trimtab.changes.history.observation import Observation
from trimtab.changes.history.writer import Writer
from trimtab.changes.planning import approval, consequences, handover, planner
from trimtab.changes.planning.plan import Plan
from trimtab.changes.requests import Request
from trimtab.health import rollout
from trimtab.kube import objects
from trimtab.kube.objects import Object

_WHY_OVER = {
    "Spec": "the overrides in the spec have changed",
    "Secret": "the Secret was edited again, or the pods were restarted",
    "Template": "the pod template has changed again, or the pods were replaced",
}
_BEHIND_A_TEMPLATE = "it waits, since new pods would get a pod template that is held. Let that go on, or revert it"


async def overrides_in_spec(writer: Writer, observed: Observation, pods: list[Object], *, again: bool) -> bool:
    """Whether it began a change. `again` also has the pods replaced that an earlier one left behind."""
    history, wanted = writer.history, observed.guard.overrides(observed.target)
    is_due = wanted != observed.in_force or bool(history.pods_behind and (again or "Spec" in history.rejected))
    return await _attempt(writer, observed, pods, "Spec", is_due=is_due)


async def secrets(writer: Writer, observed: Observation, pods: list[Object]) -> bool:
    """Whether it began a restart for an edited Secret. A pod that starts has the new one anyway."""
    history, known = writer.history, writer.history.rejected.get("Secret")
    if not rollout.desired(observed.target.workload):
        history.secrets = {}
    # One that is missing stays on record while it is used, so that deleting and creating it counts as an edit.
    used = {f"{kind.name}/{use.name}" for kind, use in observed.watched}
    history.secrets = observed.secrets | {
        k: each for k, each in history.secrets.items() if k.rpartition("/")[0] in used
    }
    has_failed = (
        known is not None and known.reason == "Failed" and known.inputs == rejections.inputs("Secret", observed)
    )
    return await _attempt(writer, observed, pods, "Secret", is_due=bool(observed.rotated) or has_failed)


async def outdated_pods(writer: Writer, observed: Observation, pods: list[Object]) -> bool:
    """Whether it began a restart for a new pod template, in a workload that leaves this to us."""
    if not rollout.is_observed(observed.target.workload):
        return False
    return await _attempt(
        writer, observed, pods, "Template", is_due=bool(rollout.outdated(observed.target.workload, pods))
    )


async def _attempt(writer: Writer, observed: Observation, pods: list[Object], origin: Origin, *, is_due: bool) -> bool:
    history, known = writer.history, writer.history.rejected.get(origin)
    if known and (not is_due or known.inputs != rejections.inputs(origin, observed)):
        writer.withdraw(origin, _WHY_OVER[origin])
        known = None
    if not is_due:
        return False
    if known and not known.is_due and (change := history.named(known.change)) and change.has_ended:
        has_other_pods = known.reason == "Refused" and known.pods != tuple(map(objects.uid, pods))
        if not has_other_pods:  # they may judge it otherwise
            return False
    checker = Checker(writer, observed, origin, pods, known)
    found = await checker.check(observed.guard.overrides(observed.target))
    if not isinstance(found, Plan):
        await checker.reject(found)
        return False
    if await clearance.is_needed_for(observed, found):
        return False
    settling = beginning.InPlace(writer.context.now + beginning.SETTLE) if origin == "Secret" and not known else None
    if origin == "Template":
        settling = beginning.InPlace(
            pods_before=tuple(map(objects.uid, rollout.outdated(observed.target.workload, pods)))
        )
    await beginning.begin(writer, observed, checker.change, found, edit=settling)
    history.rejected.pop(origin, None)
    return True


async def next_request(writer: Writer, observed: Observation, queue: Sequence[Request]) -> bool:
    """Whether it began or ended one. One that waits for approval holds up no other."""
    history = writer.history
    for waiting in [c for c in history.changes if c.request and not c.has_ended]:
        if waiting.request not in (request.uid for request in queue):
            writer.advance(waiting, events.Withdrawn("the request was deleted"))
    for request in (request for request in queue if request.is_admitted):
        change = history.serving(request) or writer.draft("Request", request=request)
        if change.has_ended or (request.cancelled and not request.is_change):
            continue
        if not history.serving(request):
            change = await origins.of_request(change, writer.context.client, request.obj)
        if request.cancelled:
            writer.advance(change, events.Withdrawn(f"{request.cancelled} before it began. Nothing was changed"))
            return True
        try:
            plan = await handover.taken(observed, request) or await planner.for_request(observed, request)
        except RefusedError as error:
            writer.advance(change, events.Checking(), events.Refused(error.followed_by("Nothing was changed")))
            return True
        summary = differences.summary(plan.revision.differences)
        if await clearance.is_needed_for(observed, plan):
            writer.advance(change, events.Checking(_BEHIND_A_TEMPLATE, summary))
            continue
        risks = consequences.to_approve(observed, plan, has_waited=change.phase == "AwaitingApproval")
        if approval.is_given(request.obj, token := approval.token(risks, observed.target.title)):
            is_undo = request.revision is not None
            if not is_undo and (hold := holds.of(observed, plan, "Request", writer.context.now)):
                writer.advance(change, events.Checking(f"it waits, since {hold.why}", summary))
                writer.rechecks += filter(None, [hold.until])
                continue
            await beginning.begin(writer, observed, change, plan, request if request.is_restart else None)
            return True
        if not request.is_change:  # its own controller has seen to approval, so things have changed since
            why = f"nobody has agreed to this: {' '.join(risk.text for risk in risks)} Nothing was changed"
            writer.advance(change, events.Checking(), events.Refused(why, summary))
            return True
        writer.advance(change, events.Checking(), events.Held(approval.asking(request.obj, risks, token), summary))
    return False
