"""A controller for pods with copies, so that none depends on its guard to start or to get an edit.

A guard sees to its own pods. This steps in where it is gone, suspended, stalled or late, and when the workload has
opted out: then the copies follow the user's ConfigMaps until their pods end.
"""

import functools
from collections.abc import Callable
from datetime import timedelta

from trimtab.changes import isolation, targets
from trimtab.changes.copies import allotment, supply, writing
from trimtab.changes.errors import INVALID_TARGET
from trimtab.changes.history import revisions
from trimtab.changes.history.record import Record
from trimtab.changes.history.store import Store
from trimtab.changes.sources import template
from trimtab.kube import objects
from trimtab.kube.kinds import CONFIG_MAP, POD, Kind
from trimtab.kube.objects import Object, dig
from trimtab.runtime import marks
from trimtab.runtime.apply import volumes
from trimtab.runtime.controller.context import Context
from trimtab.runtime.controller.definition import Controller
from trimtab.runtime.status import Outcome, State

_PATIENCE = timedelta(seconds=10)
_DONE = Outcome(State.READY, "Ready", "")

IsGuarded = Callable[[Object, Object | None], bool]  # by the workload, and the pod's guard if that exists


def controller(guards: Kind, is_guarded: IsGuarded) -> Controller:
    return Controller(
        POD,
        functools.partial(_reconcile, guards, is_guarded),
        reads=(guards,),
        selector=lambda settings: f"{isolation.ISOLATED}={guards.name}",
        concerns=lambda settings, pod: template.workload_of(pod) is not None,
    )


async def _reconcile(guards: Kind, is_guarded: IsGuarded, context: Context) -> Outcome:
    pod, title = context.obj, template.workload_of(context.obj) or ""
    guard = await context.read(guards, objects.annotations(pod).get(isolation.GUARDED_BY, ""))
    is_at_work = guard is not None and _is_at_work(guard)
    due = objects.parse_time(pod["metadata"]["creationTimestamp"]) + _PATIENCE
    if is_at_work and not isolation.is_waiting(pod):
        return _DONE
    kind, _, name = title.partition("/")
    if not is_at_work:
        workload = await context.read(targets.KINDS[kind], name, metadata_only=True)
        if workload is None or not is_guarded(workload, guard):
            await volumes.mark(context.client, pod, marks.HELD, None, "labels")
            await _serve(context, title, None, is_at_work=False)
            return _DONE
    if context.now < due:
        return Outcome(State.READY, "Ready", "", recheck_at=due)
    store = Store(context.client, objects.namespace(pod), kind, name)
    if not (guard and _is_invalid(guard) and await _is_untried(context, store)):
        await _serve(context, title, store, is_at_work=is_at_work)
    return _DONE


def _is_at_work(guard: Object) -> bool:
    has_rules = dig(guard, "status", "isolation") is not None
    return has_rules and not _is_invalid(guard) and not marks.is_set(guard, marks.SUSPEND)


def _is_invalid(guard: Object) -> bool:
    return objects.condition(guard, "Ready").get("reason") == INVALID_TARGET and not marks.is_set(guard, marks.SUSPEND)


async def _is_untried(context: Context, store: Store) -> bool:
    """A mistake in the guard, or a missing ConfigMap, must not let a new pod template through to every pod."""
    type_ = targets.TYPES[store.kind]
    if (workload := await context.read(type_.kind, store.name)) is None:
        return False
    proven = (await Record.load(store)).history.templates
    if not proven or template.wanted_by(workload) in proven:
        return False
    everyone = sorted(await type_.every_pod(context, workload), key=objects.age)
    held = allotment.untried(everyone, type_(workload, (), {}).rolls_at_once)
    return objects.uid(context.obj) in map(objects.uid, held)


async def _serve(context: Context, workload: str, store: Store | None, *, is_at_work: bool) -> None:
    """With a `store` the workload is still guarded: a new pod gets the last good files, and no other is written."""
    client, pod = context.client, await context.client.get(POD, *objects.Key.of(context.obj))
    if pod is None or (is_at_work and isolation.is_shut(pod)):  # it may be held on purpose
        return
    if store is None or isolation.is_waiting(pod):
        number, revision = 0, None
        if store:
            history = (await Record.load(store)).history
            if is_at_work and history.rejected.get("Template") and not history.template_of(template.holder(pod)):
                return
            number = history.revision_for(history.template_of(template.holder(pod)))
            revision = await revisions.load(store, history.numbered(number))
        copies = isolation.copies(pod)
        wanted = supply.with_optional(pod, await supply.files_for(context, revision, copies))
        found = [await context.read(CONFIG_MAP, name, metadata_only=True) for name in copies.values()]
        try:
            await writing.fill(client, pod, workload, wanted, {objects.name(each): each for each in found if each})
        except writing.CopyRefusedError as error:
            context.report("CopyRefused", f"its copy cannot be made: {error}", warning=True)
            if isolation.is_waiting(pod) and not is_at_work:
                await client.delete(POD, pod)
            return
        if isolation.is_waiting(pod) and wanted.keys() >= copies.keys():
            await writing.release(client, pod, number)
    if isolation.is_shut(pod):
        await writing.set_gate(client, pod, is_open=True)
