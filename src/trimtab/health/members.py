"""The health of an object of any kind, as a member of something larger."""

from trimtab.health import rollout
from trimtab.health.examiner import Examiner
from trimtab.health.verdict import Health
from trimtab.kube import objects
from trimtab.kube.kinds import JOB, POD
from trimtab.kube.objects import Object, dig
from trimtab.runtime import status
from trimtab.runtime.controller.context import Context
from trimtab.runtime.status import PROGRESSING, State


async def examine(context: Context, obj: Object) -> Health:
    """A rollout that is not complete is explained from its pods, which then wake the caller's object."""
    if has_rollout(obj) and not objects.is_terminating(obj):
        pods = [] if rollout.is_complete(obj) else await context.select(POD, obj["spec"]["selector"])
        return await Examiner.within(context).rollout(obj, pods)
    return by_its_status(obj)


def has_rollout(obj: Object) -> bool:
    return any(objects.is_of(obj, kind) for kind in rollout.KINDS)


def by_its_status(obj: Object) -> Health:
    """By kstatus' conventions. An object that says nothing about itself is ready by existing."""
    if objects.is_terminating(obj):
        return Health(State.RECONCILING, "Terminating", "it is being deleted")
    ready = objects.condition(obj, "Ready")
    is_behind = dig(obj, "status", "observedGeneration") not in (None, obj["metadata"].get("generation"))
    if is_behind and ready.get("reason") != status.SUSPENDED:
        return Health(State.RECONCILING, PROGRESSING, "its controller has yet to act on it")
    if objects.is_of(obj, JOB):
        return _of_a_job(obj)
    for type_, value, state in (
        ("Stalled", "True", State.STALLED),
        ("Reconciling", "True", State.RECONCILING),
        ("Ready", "False", State.RECONCILING),
        ("Ready", "Unknown", State.RECONCILING),
        ("Synced", "False", State.RECONCILING),
    ):
        if (condition := objects.condition(obj, type_)).get("status") == value:
            return _as_said(state, condition)
    return _as_said(State.READY, ready)


def _as_said(state: State, condition: Object) -> Health:
    summary, _, excerpt = str(condition.get("message") or "").partition(f"\n{status.EXCERPT_HEADING}\n")
    reason = str(condition.get("reason"))
    fallback = "Ready" if state is State.READY else "NotReady"
    return Health(
        state, reason if condition.get("reason") and reason.isidentifier() else fallback, summary, excerpt=excerpt
    )


def _of_a_job(obj: Object) -> Health:
    if (failed := objects.condition(obj, "Failed")).get("status") == "True":
        return _as_said(State.STALLED, failed)
    if objects.condition(obj, "Complete").get("status") == "True":
        return Health(State.READY, "Ready", "it has run to its end")
    return Health(State.RECONCILING, PROGRESSING, "it has yet to run to its end")
