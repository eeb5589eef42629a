"""Reconciling a Guard, and handing it the Changes that users create."""

import contextlib
import dataclasses

from trimtab.changes.api import CHANGE, GUARD, ChangeStatus, GuardStatus
from trimtab.changes.controller import engine
from trimtab.changes.errors import INVALID_TARGET
from trimtab.guards import defaults, requests
from trimtab.guards.guard import WorkloadGuard
from trimtab.guards.settings import GuardSettings
from trimtab.kube import objects
from trimtab.kube.objects import Object, dig
from trimtab.runtime import marks, status
from trimtab.runtime.controller.context import Context
from trimtab.runtime.failures import InvalidError
from trimtab.runtime.status import Outcome, State


async def reconcile(context: Context) -> Outcome:
    if not defaults.is_default(context.obj):
        await defaults.take_over(context)
    guard, queue = WorkloadGuard(context.obj, context.settings.of(GuardSettings)), []
    for change in requests.own(context):
        if not requests.has_ended(change):
            with contextlib.suppress(InvalidError):  # it was valid when it was handed over
                queue.append(requests.of(change))
        elif "generateName" in change["metadata"] and change["spec"]["request"].get("set"):
            # The values may be passwords, and the summary has the rest. One that is kept in git has no such name.
            await context.client.patch(CHANGE, change, {"spec": {"request": {"set": None}}})
    result = await engine.reconcile(context, guard, queue)
    outcome = result.outcome
    if defaults.is_default(context.obj):
        until = await defaults.retire(context, is_unusable=outcome.reason == INVALID_TARGET)
        outcome = dataclasses.replace(outcome, recheck_at=outcome.recheck_at or until)
    elif outcome.reason == INVALID_TARGET and await defaults.take_over(context):  # both were made at once
        return Outcome(
            State.RECONCILING, status.PROGRESSING, "taking the default Guard's place", recheck_at=context.now
        )
    own = GuardStatus(recognised=guard.recognised, isolation=result.isolation)
    if history := result.history:
        own.live_revision = history.live
        own.change = history.running.name if history.running else ""
        own.last_rollback = history.last_rollback.name if history.last_rollback else ""
    return dataclasses.replace(outcome, status=own, unsupported=guard.unsupported)


async def finalize(context: Context) -> None:
    await engine.finalize(context, WorkloadGuard(context.obj))


def is_changing(obj: Object) -> bool:
    return WorkloadGuard(obj).is_changing


def last_rollback(obj: Object) -> object:
    return status.stored(obj, GuardStatus).last_rollback or None


async def hand_over(context: Context) -> Outcome:
    if requests.has_ended(context.obj):
        ready = objects.condition(context.obj, "Ready")
        return Outcome(State.STALLED, ready.get("reason", "Refused"), ready.get("message", "it has ended"))
    try:
        requests.of(context.obj)
    except InvalidError as error:
        return Outcome(State.STALLED, "Refused", f"{error}. Create another", status=ChangeStatus(phase="Refused"))
    pending = ChangeStatus(phase="Pending", origin="Request")
    if (guard := await guard_of(context)) is None:
        title = "{kind}/{name}".format_map(context.obj["spec"]["workloadRef"])
        message = f"spec.workloadRef: {title} has no Guard; create one, or use `trimtab config set`"
        return Outcome(State.STALLED, "NoGuard", message, status=pending)
    message = f"waiting for {objects.title(guard)}"
    outcome = Outcome(State.RECONCILING, "Pending", message, status=pending, is_routine=True)
    if status.after(context.obj, outcome, context.now) != context.obj["status"]:  # our last word comes first
        return dataclasses.replace(outcome, recheck_at=context.now)
    owners = [objects.reference(guard) | {"controller": True}]
    await context.patch({"metadata": marks.marked({}, guard) | {"ownerReferences": owners}})
    return outcome


async def guard_of(context: Context) -> Object | None:
    """Of two for one workload, it is the one that has a history."""
    wanted = context.obj["spec"]["workloadRef"]
    found = [guard for guard in await context.select(GUARD, {}) if dig(guard, "spec", "workloadRef") == wanted]
    return min(found, key=lambda guard: (not dig(guard, "status", "liveRevision"), objects.age(guard)), default=None)
