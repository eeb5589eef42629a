"""Reconciling a Configuration: go on with the change that is under way, or find the next one and begin it."""

import asyncio
import dataclasses
from datetime import datetime, timedelta

from trimtab.health import rollout
from trimtab.kube import objects
from trimtab.kube.objects import Object, dig
from trimtab.reconfigure import changes, fleet, overrides, planning, requests
from trimtab.reconfigure import target as targets
from trimtab.reconfigure.api.configuration import Origin, Revision, Run
from trimtab.reconfigure.choosing import Plan
from trimtab.reconfigure.controllers import files
from trimtab.reconfigure.controllers.abandon import abandon
from trimtab.reconfigure.controllers.ledger import Ledger, last_writer
from trimtab.reconfigure.controllers.run import Runner
from trimtab.reconfigure.errors import AbsentError, NotYetError, RefusedError
from trimtab.reconfigure.overrides import Overrides
from trimtab.reconfigure.requests import Request
from trimtab.reconfigure.situation import Situation
from trimtab.runtime import names, status
from trimtab.runtime.context import Context
from trimtab.runtime.failures import StepError
from trimtab.runtime.status import Outcome, State

INVALID_TARGET = "InvalidTarget"

_SETTLE = timedelta(seconds=3)  # Helm and Argo CD write a ConfigMap first, and its workload just after


async def reconcile(context: Context) -> Outcome:
    try:
        situation = await Situation.of(context, context.obj)
    except NotYetError as error:
        return Outcome(State.RECONCILING, status.PROGRESSING, str(error))
    except RefusedError as error:
        fields = await abandon(context, str(error))
        return Outcome(State.STALLED, INVALID_TARGET, str(error), fields=fields)

    ledger, spec = Ledger(context, situation.status), situation.target.spec
    await ledger.prune()
    waiting = await _admitted_requests(context, situation)
    if ledger.status.run:
        return ledger.outcome(spec, await Runner(ledger, situation, waiting).step())
    if not situation.is_known:
        await _take_baseline(ledger, situation)
        return ledger.outcome(spec, context.now)
    try:
        has_begun = await _begin_unasked_change(ledger, situation) or await _begin_request(ledger, situation, waiting)
    except AbsentError as error:
        return dataclasses.replace(ledger.outcome(spec), state=State.RECONCILING, reason="NoPods", message=str(error))
    return ledger.outcome(spec, context.now if has_begun else None)


async def finalize(context: Context) -> None:
    await abandon(context, "the Configuration was deleted")


def has_run(obj: Object) -> bool:
    return dig(obj, "status", "run") is not None


def last_rollback(obj: Object) -> object:
    """An outside edit that fails is not ours to undo."""
    revisions = dig(obj, "status", "revisions", default=())
    return next((r["number"] for r in revisions if r.get("result") == "Failed" and r["origin"] != "OutsideEdit"), None)


def amend(context: Context, outcome: Outcome) -> Outcome:
    return dataclasses.replace(outcome, fields={**outcome.fields, "message": outcome.message})


async def _admitted_requests(context: Context, situation: Situation) -> list[Request]:
    spec = situation.target.spec
    found = await requests.of_cluster(context, spec.cluster_ref)
    return [
        r for r in found if r.phase in ("Running", "Cancelling") and r.concerns(spec.cluster_ref, spec.component_name)
    ]


async def _take_baseline(ledger: Ledger, situation: Situation) -> None:
    """The files as they are count as live. No pod is touched."""
    try:
        await targets.check_exclusive(ledger.context.client, situation.configuration, situation.target)
    except RefusedError as error:  # nothing that we watch tells when that ends
        raise StepError("cannot use the target", str(error), reason=INVALID_TARGET, stalled=True, retry=True) from None
    revision = await ledger.add("Baseline", situation.written)
    revision.result, revision.ended_at, revision.summary = "Succeed", ledger.second, "the files as they were found"
    ledger.status.live_revision = ledger.status.written_revision = revision.number


async def _begin_unasked_change(ledger: Ledger, situation: Situation) -> bool:
    """An outside edit of a ConfigMap, or an edit of the overrides in the spec."""
    state, target = ledger.status, situation.target
    again = status.is_reconcile_requested(ledger.context.obj)
    if state.pods_behind:
        alive = set(map(objects.uid, await target.pods(ledger.context)))
        state.pods_behind = tuple(uid for uid in state.pods_behind if uid in alive)
    in_force, wanted = overrides.merged(target, situation.written.overrides, ()), overrides.of(target.spec)
    due: dict[Origin, bool] = {
        "OutsideEdit": situation.is_edited or state.written_revision != state.live_revision,
        "Spec": wanted != in_force or (again and bool(state.pods_behind)),
    }
    standing = {origin: ledger.rejection(origin, situation) for origin in due if due[origin] and not again}
    state.rejected = {origin: found for origin, found in standing.items() if found}
    state.reverts = None if again else state.reverts
    origin = next((origin for origin in due if due[origin] and origin not in state.rejected), None)
    if origin is None:
        return False

    is_outside, writer = origin == "OutsideEdit", last_writer(target)
    subject = f"the edit by {writer.get('manager', 'another tool')}" if is_outside else "the overrides in the spec"
    is_revert = is_outside and situation.is_edited and situation.files == situation.written.base
    try:
        plan = await planning.for_overrides(situation, in_force if is_outside else wanted)
    except AbsentError:
        raise
    except RefusedError as error:
        if is_outside and await _keep_overrides_in(ledger, situation, in_force):
            return True
        left = (
            "It is left in the ConfigMap, so a pod that restarts will read it" if is_outside else "Nothing was changed"
        )
        ledger.reject(origin, situation, "Refused", f"{subject} cannot be applied: {error.followed_by(left)}")
        return True
    lacks_overrides = is_outside and plan.snapshot.files != situation.files
    if is_revert and lacks_overrides and (fight := ledger.note_revert(target)):
        ledger.reject(origin, situation, "Contested", fight)
        return True

    edited_at = objects.parse_time(writer["time"]) if lacks_overrides and "time" in writer else None
    has_readers = edited_at is not None and any(fleet.started_since(pod, edited_at) for pod in plan.pods)
    if is_revert and plan.snapshot.files == situation.live.files == situation.written.files and not has_readers:
        await files.put_back(ledger.context, target, plan, subject)  # no pod has noticed, so it is no revision
        return True
    revision = await _begin(ledger, situation, origin, plan)
    if is_outside and state.run:
        revision.by = writer.get("manager", "")
        state.run.tries_first, state.run.edited_at = False, edited_at
        state.run.not_before = ledger.context.now + _SETTLE if plan.action != "Nothing" else None
    return True


async def _keep_overrides_in(ledger: Ledger, situation: Situation, in_force: Overrides) -> bool:
    """Even beside a bad edit, so that a pod that restarts does not lose its password. True if it wrote."""
    try:
        wanted = await asyncio.to_thread(overrides.applied, situation.target, situation.files, in_force)
    except RefusedError:
        return False
    if wanted == situation.files or ledger.note_revert(situation.target):
        return False
    await files.write(ledger.context, situation.target.config_maps, wanted)
    return True


async def _begin_request(ledger: Ledger, situation: Situation, waiting: list[Request]) -> bool:
    request = next(iter(requests.unserved(waiting, ledger.status)), None)
    if request is None or objects.condition(request.obj, requests.ONE_FAILED):
        return False
    try:
        plan = await planning.for_request(situation, request)
    except RefusedError as error:  # things have changed since it was validated
        revision = await ledger.add("Request", None)
        revision.result, revision.ended_at, revision.message = "Refused", ledger.second, str(error)
    else:
        revision = await _begin(
            ledger, situation, "Request", plan, request if request.spec.type == requests.RESTART else None
        )
    revision.by, revision.request_uid = objects.name(request.obj), objects.uid(request.obj)
    return True


async def _begin(
    ledger: Ledger, situation: Situation, origin: Origin, plan: Plan, restart: Request | None = None
) -> Revision:
    """Only records the change. The next pass acts on the record."""
    target, now, found = situation.target, ledger.context.now, () if restart else plan.snapshot.changes
    revision = await ledger.add(origin, None if restart else plan.snapshot)
    revision.policy, revision.updated = plan.policy, changes.by_item(target, found)
    revision.summary = "restart" if restart else changes.summary(found) or "no change for the pods"
    revision.expected = 0 if plan.action == "Nothing" else rollout.desired(target.workload)
    revision.message = "beginning"

    unwell = tuple(map(objects.uid, plan.unwell))
    ledger.status.run = Run(
        action=plan.action,
        progress_at=now,
        then_restart=plan.then_restart,
        tries_first=plan.tries_first and not unwell and not ledger.status.pods_behind,
        names=tuple(change.label for change in found)[:200],
        primaries=plan.primaries,
        primary_first=plan.primary_first,
        moves_standby_limit=plan.moves_standby_limit,
        initial={objects.uid(pod): fleet.exits(pod) for pod in plan.pods},
        unwell=unwell,
        behind=ledger.status.pods_behind,
        stamp=_stamp(situation, revision, restart, now) if plan.restarts else {},
    )
    return revision


def _stamp(situation: Situation, revision: Revision, restart: Request | None, now: datetime) -> dict[str, str]:
    """Upstream's annotations. They are used only for a Deployment."""
    if restart:
        return {"kubeblocks.io/restart": dig(restart.obj, "status", "startTimestamp") or objects.format_time(now)}
    item = next(iter(revision.updated), "config")
    value = names.digest([objects.uid(situation.configuration), revision.number], 10)
    return {f"config.kubeblocks.io/{names.dns_label(f'restart-{item}')}": value}
