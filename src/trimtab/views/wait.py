"""Following objects until they are Ready, or one stalls."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from trimtab.changes.specs.revisions import ROLLED_BACK
from trimtab.errors import TrimtabError
from trimtab.kube import objects, watch
from trimtab.kube.client import Client, Query
from trimtab.kube.kinds import Kind
from trimtab.kube.objects import Key, Object
from trimtab.runtime import marks, status
from trimtab.runtime.status import State
from trimtab.views import findings, guarded, lookup, watches, why
from trimtab.views.edits import Edit
from trimtab.views.findings import Finding
from trimtab.workflows.kinds import WORKFLOW
from trimtab.workloads.kinds import APPLICATION, WORKLOAD

_ROLLED_BACK_KINDS = (WORKLOAD, APPLICATION, WORKFLOW)
_TAKING_UP = 30.0
_SETTLE = 1.0  # an object can stall for a moment, for want of one that was written just after it
_REACTION = 5.0  # the longest that an operator is given to show that it has noticed another object's change


@dataclass(slots=True)
class Awaited:
    kind: Kind
    obj: Object
    is_reached_indirectly: bool = False  # so its status may describe the time before the change
    edit: Edit | None = None  # it is a guard, and only its verdict on this counts
    speaker: Object | None = None  # where that verdict is, if it is not in `obj`
    said: str = ""
    stalled_at: float | None = None


@dataclass(frozen=True, slots=True)
class Progress:
    elapsed: float
    title: str
    message: str


@dataclass(frozen=True, slots=True)
class Result:
    end: Literal["ready", "stalled", "timeout"]
    findings: list[Finding]  # of all the objects if they are ready, and otherwise of those that held up the wait
    may_roll_back: tuple[str, ...] = ()  # the titles of stalled objects that have opted in, and are not rolled back yet


Reporter = Callable[[Progress], None]


async def until_ready(
    client: Client, awaited: list[Awaited], timeout: float, report: Reporter, *, must_last: bool = False
) -> Result:
    """`must_last`: one object's change reaches another, which can be Ready for a moment before it hears of that."""
    ready_at: float | None = None
    began, queries = time.monotonic(), [Query(a.kind, objects.namespace(a.obj), metadata_only=True) for a in awaited]
    async with contextlib.aclosing(watches.on_change(client, queries, at_least_every=_SETTLE)) as looks:
        while True:
            await anext(looks)
            elapsed = time.monotonic() - began
            found = [(each, await _look(client, each, elapsed, report)) for each in awaited]
            unready = [(each, now) for each, now in found if now is None or now.state != State.READY.value]
            stalled = _stalled([each for each, _ in unready], elapsed)
            ready_at = None if unready else elapsed if ready_at is None else ready_at
            if ready_at is not None and (not must_last or elapsed - ready_at >= _SETTLE or elapsed > timeout):
                return Result("ready", [now for _, now in found if now])
            if stalled or elapsed > timeout:
                explained = [await _explained(client, each) for each in stalled or [each for each, _ in unready]]
                if not stalled:
                    return Result("timeout", explained)
                pairs = zip((each.obj for each in stalled), explained, strict=True)
                undone = tuple(objects.title(obj) for obj, finding in pairs if may_roll_back(obj, finding))
                return Result("stalled", explained, undone)


async def until_taken_up(client: Client, kind: Kind, obj: Object, timeout: float) -> None:
    """Until the operator takes up an approval, the status still says that it waits. Gives up in silence."""

    def is_taken_up(now: Object) -> bool:
        return objects.condition(now, "Ready") != objects.condition(obj, "Ready")

    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(min(_TAKING_UP, timeout)):
            await watch.until(client, kind, *Key.of(obj), is_taken_up)


def may_roll_back(obj: Object, finding: Finding) -> bool:
    """A failure gets some seconds to pass before it is rolled back, so the wait ends first."""
    has_opted_in = marks.is_set(obj, marks.ROLLBACK) and any(objects.is_of(obj, kind) for kind in _ROLLED_BACK_KINDS)
    return has_opted_in and not any(each.reason in (ROLLED_BACK, status.SUSPENDED) for each in finding.walk())


def _stalled(unready: list[Awaited], elapsed: float) -> list[Awaited]:
    """A workload's guard has the last word on it: the pod that fails may be a trial that is about to be undone."""
    edits = [each.edit for each in unready if each.edit]
    return [
        each
        for each in unready
        if each.stalled_at is not None
        and elapsed - each.stalled_at >= _SETTLE
        and not any(edit.has(each.obj) for edit in edits)
    ]


async def _explained(client: Client, each: Awaited) -> Finding:
    return _unheard(each) or await why.of(client, each.speaker or each.obj)


def _unheard(each: Awaited) -> Finding | None:
    if each.edit is None or each.speaker:
        return None
    message = "the operator has yet to act on this edit. If that lasts, check that `trimtab run` is running"
    return Finding.about(each.obj, state=findings.UNKNOWN, reason="NotObserved", message=message)


async def _look(client: Client, each: Awaited, elapsed: float, report: Reporter) -> Finding | None:
    """None while its status may be about the past."""
    obj = await client.get(each.kind, *Key.of(each.obj))
    if obj is None and each.edit:  # the same files may opt the workload out, or bring it a Guard of its own
        workload = await guarded.workload_of(client, each.obj)
        if workload and (obj := await guarded.guard_of(client, workload)) is None:
            return Finding.about(each.obj, state=State.READY.value, reason="Deleted")
        each.kind = guarded.kind_of(obj or each.obj)
    if obj is None:
        raise TrimtabError(f"{objects.title(each.obj)} was deleted meanwhile")
    is_untouched = obj["metadata"]["resourceVersion"] == each.obj["metadata"]["resourceVersion"]
    if each.is_reached_indirectly and is_untouched and elapsed < _REACTION:
        return None
    each.obj, each.is_reached_indirectly = obj, False
    if each.edit:
        each.speaker = await each.edit.speaker(client, obj, elapsed)
    now = _unheard(each) or (
        findings.from_status(each.speaker or obj) if lookup.is_ours(obj) else await why.of(client, obj)
    )
    if status.is_reconcile_requested(obj) and now.reason != status.SUSPENDED and lookup.is_ours(obj):
        return None
    is_stalled = now.state == State.STALLED.value or now.reason == status.SUSPENDED
    each.stalled_at = (elapsed if each.stalled_at is None else each.stalled_at) if is_stalled else None
    is_news = now.message != each.said and (now.state != findings.UNKNOWN or elapsed > _REACTION)
    if is_news and not is_stalled:
        each.said = now.message
        report(Progress(elapsed, objects.title(obj), now.message))
    return now
