"""How an Environment's status moves. Each function takes one record and returns the next."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

import msgspec
from msgspec.structs import replace

from trimtab.environments import api
from trimtab.environments.api import EnvironmentStatus
from trimtab.environments.execution import creations, plans
from trimtab.environments.execution.runs import Request, Result
from trimtab.environments.scheduling.steps import Step
from trimtab.kube import objects
from trimtab.kube.objects import Object, dig
from trimtab.runtime import marks, names

PENDING, RUNNING, READY, ERROR = "", "Running", "Ready", "Error"
DRIFTED = "the infrastructure has drifted"

_PLANNING = ("Infra", "Destroy")
_FIRST_PAUSE = timedelta(seconds=2)
_MAX_MESSAGE_BYTES = 2048


def opened(obj: Object) -> EnvironmentStatus:
    record = msgspec.convert(dig(obj, "status", default={}), EnvironmentStatus)
    if not record.steps and not record.last_run:  # an approval that is older than any plan came from git or a backup
        record = replace(record, last_handled_approval=objects.annotations(obj).get(marks.APPROVE, ""))
    # Upstream never writes observedGeneration.
    return replace(record, inherited=True) if record.steps and record.observed_generation < 0 else record


def hurried(record: EnvironmentStatus, now: datetime, *, checks_drift: bool) -> EnvironmentStatus:
    """Somebody asked not to wait: for a retry, or for the next look at drift."""
    steps = {name: replace(s, retry_at=now) if s.retry_at else s for name, s in record.steps.items()}
    return replace(record, steps=steps, last_planned_at=None if checks_drift else record.last_planned_at)


def without_drift(record: EnvironmentStatus) -> EnvironmentStatus:
    """For a spec that no longer asks about it."""
    is_done = (infra := record.steps.get("Infra")) is not None and infra.state == READY
    return replace(record, drift="", plan=None if is_done else record.plan)


def aligned(record: EnvironmentStatus, steps: Sequence[Step], now: datetime) -> EnvironmentStatus:
    """One entry for each step. What was recorded about other inputs no longer stands."""
    entries = {step.name: _aligned(record.steps.get(step.name), step, now) for step in steps}
    first = next((entries[step.name] for step in steps if not step.cluster), None)
    if first and (first.attempted or first.state == READY):
        return replace(record, steps=entries)
    return replace(record, steps=entries, plan=None)


def running(record: EnvironmentStatus, request: Request, progress: str, now: datetime) -> EnvironmentStatus:
    """The hash goes: after a run that broke off, even the inputs of the last success need a new one."""
    if request.only_check:
        return record
    old = record.steps.get(request.step)
    entry = _moved(
        old, RUNNING, progress, now, failures=old.failures if old else 0, needs_approval=request.needs_approval
    )
    return replace(
        record, steps=record.steps | {request.step: entry}, plan=record.plan if request.type not in _PLANNING else None
    )


def finished(
    record: EnvironmentStatus, request: Request, result: Result, now: datetime, longest_pause: timedelta
) -> EnvironmentStatus:
    record = replace(record, last_run=request.number)
    if request.is_errand:
        return record if request.preview else _after_unlocking(record, result, now)
    if request.type in _PLANNING and result.ending != "outdated":
        record = _after_planning(record, request, result, now)
    if request.only_check:
        return _after_check(record, request, result, now)

    old, still = record.steps.get(request.step), {"attempted": request.inputs, "needs_approval": request.needs_approval}
    match result.ending:
        case "done":
            entry = _moved(old, READY, result.message, now, hash=request.hash)
        case "planned":
            entry = _moved(old, PENDING, result.message, now, **still)
        case "outdated" if not (old and old.failures):
            entry = _moved(
                old, PENDING, result.message, now, failures=1, needs_approval=request.needs_approval
            )  # a second time it is a failure
        case _:
            failures = (old.failures if old else 0) + 1
            pause = min(_FIRST_PAUSE * 2 ** min(failures - 1, 20), longest_pause)
            retry_at = None if result.ending == "failed" else now + pause
            entry = _moved(old, ERROR, _with_creations(result), now, failures=failures, retry_at=retry_at, **still)
    return replace(record, steps=record.steps | {request.step: entry})


def _after_planning(record: EnvironmentStatus, request: Request, result: Result, now: datetime) -> EnvironmentStatus:
    has_planned = result.ending in ("done", "planned")
    lock = result.lock if has_planned or result.may_have_applied else result.lock or record.lock
    record = replace(record, lock=lock, plan=result.plan, last_planned_at=now)
    if result.may_have_applied:
        record = replace(record, last_apply=request.number)
    if result.killed_apply:
        record = replace(record, killed_apply=creations.merged(record.killed_apply, result.killed_apply))
    if result.state_lineage is not None:
        record = replace(record, state_lineage=result.state_lineage)
    if result.state_secret is not None:
        record = replace(record, state_secret=result.state_secret)
    # An approval outlasts a run that got nowhere, such as one that met a lock.
    if request.approval and (has_planned or result.may_have_applied):
        record = replace(record, last_handled_approval=request.approval)
    if result.ending != "done":
        return record
    return replace(record, inherited=False, restored=False, drift="", killed_apply=None)


def _with_creations(result: Result) -> str:
    made = creations.warning(result.killed_apply) if result.killed_apply else ""
    return f"{result.message.rstrip('.')}. {made}" if made else result.message


def _after_unlocking(record: EnvironmentStatus, result: Result, now: datetime) -> EnvironmentStatus:
    if result.ending != "done":
        return replace(record, lock=result.lock or record.lock)
    has_failed_to_look = bool(record.drift) and not record.drift.startswith(DRIFTED)
    return hurried(replace(record, lock=None), now, checks_drift=has_failed_to_look)


def _after_check(record: EnvironmentStatus, request: Request, result: Result, now: datetime) -> EnvironmentStatus:
    if result.ending in ("done", "outdated"):
        return record
    if result.plan is None:
        return replace(record, drift=_clipped(f"cannot look for drift: {result.message}"))
    record = replace(record, drift=f"{DRIFTED}: {plans.counts(result.plan)}")
    if request.infra.drift and request.infra.drift.correct:
        entry = _moved(None, PENDING, "drift is to be corrected", now)
        return replace(record, steps=record.steps | {request.step: entry})
    return record


def _aligned(entry: api.StepStatus | None, step: Step, now: datetime) -> api.StepStatus:
    if entry is None:
        return _moved(None, PENDING, "new", now)
    if step.source.problem:
        return entry  # nothing is known about its inputs
    if entry.state == RUNNING:
        return _moved(entry, PENDING, "interrupted: its run is gone", now, needs_approval=entry.needs_approval)
    if entry.hash == step.hash and entry.state != ERROR:
        return (
            entry if entry.state == READY else _moved(entry, READY, "its inputs are as they were", now, hash=entry.hash)
        )
    if entry.attempted == step.inputs or (entry.state == PENDING and not entry.attempted):
        return entry
    return _moved(entry, PENDING, "its inputs have changed", now, hash=entry.hash)


def _moved(old: api.StepStatus | None, state: str, message: str, now: datetime, **rest: Any) -> api.StepStatus:
    since = old.last_transition_time if old and old.state == state else now
    return api.StepStatus(state, since, _clipped(message), **rest)


def _clipped(message: str) -> str:
    return names.clipped(message, _MAX_MESSAGE_BYTES)
