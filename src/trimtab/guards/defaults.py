"""The Guard that an annotation alone gets, and how a user's own takes its place."""

import contextlib
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from trimtab.changes import isolation, targets
from trimtab.changes.api import CHANGE, GUARD, GuardSpec, Isolation, WorkloadRef
from trimtab.changes.controller import recovery
from trimtab.changes.copies import admission
from trimtab.changes.errors import NotYetError, RefusedError
from trimtab.changes.history import observation, record
from trimtab.changes.history.store import Store
from trimtab.changes.sources import template
from trimtab.guards import reloader
from trimtab.guards.guard import FOR_RELOADER, WorkloadGuard, is_for_reloader
from trimtab.guards.settings import GuardSettings
from trimtab.kube import objects
from trimtab.kube.kinds import SECRET
from trimtab.kube.objects import Object, dig
from trimtab.runtime import marks, names
from trimtab.runtime.apply import patching
from trimtab.runtime.controller.context import Context
from trimtab.runtime.controller.definition import Admission
from trimtab.runtime.crd import models
from trimtab.runtime.failures import OutdatedError, step
from trimtab.runtime.settings import Settings
from trimtab.runtime.status import Outcome, State

DEFAULT = marks.PREFIX + "default"  # label of such a Guard
_SEEN = marks.PREFIX + "seen-as"  # label of a workload: its UID when it last had a Guard
_GUARD_TAKES = timedelta(seconds=15)  # at most, to be made and to answer
_DONE = Outcome(State.READY, "Ready", "")


def name_for(kind: str, name: str) -> str:
    return names.shortened(name, names.MAX_NAME - len(kind) - 1) + f".{kind.lower()}"


def is_default(guard: Object) -> bool:
    return objects.labels(guard).get(DEFAULT) == "true"


def workload_of(guard: Object) -> str:
    return f"{dig(guard, 'spec', 'workloadRef', 'kind')}/{dig(guard, 'spec', 'workloadRef', 'name')}"


def concerns(settings: Settings, workload: Object) -> bool:
    """Reloader's annotations may be on the pod template, which metadata does not show."""
    return marks.is_set(workload, marks.GUARD) or settings.of(GuardSettings).reloader_annotations


def is_guarded(workload: Object, guard: Object | None) -> bool:
    """With the annotation it will have a Guard, even if it has none just now."""
    return marks.is_set(workload, marks.GUARD) or (guard is not None and is_for_reloader(guard, workload))


def _born_guarded(workload: Object) -> str | None:
    is_others = marks.OWNER in objects.annotations(workload) or marks.is_set(workload, marks.RECONFIGURE)
    return objects.title(workload) if marks.is_set(workload, marks.GUARD) and not is_others else None


def _first_pod(workload: Object, pod: Object) -> Object | None:
    """A new workload's first pods come before its Guard can say what they get."""
    age = datetime.now(UTC) - objects.parse_time(workload["metadata"]["creationTimestamp"])
    if age > _GUARD_TAKES or isolation.is_marked(pod):
        return None
    guard = {"kind": GUARD.name, "metadata": {"name": name_for(workload["kind"], objects.name(workload))}}
    return isolation.redirected(pod, guard, Isolation(), admission.new_token(), is_gated=False)


FIRST_PODS = Admission(_born_guarded, template.workload_of, _first_pod)


async def reconcile(context: Context) -> Outcome:
    """For a workload."""
    workload, guards = context.obj, context.attached(GUARD)
    if len(guards) > 1:
        await _drop_replaced(context, guards)
    is_annotated = marks.GUARD in objects.annotations(workload)
    if marks.is_set(workload, marks.RECONFIGURE) or (is_annotated and not marks.is_set(workload, marks.GUARD)):
        return _DONE
    if guards:
        if any(is_guarded(workload, guard) for guard in guards):
            await _mark(context)
        return _DONE
    kind, (namespace, name) = workload["kind"], objects.Key.of(workload)
    if not is_annotated:
        whole = await context.client.get(targets.KINDS[kind], namespace, name)
        if whole is None or not reloader.opts_in(whole):
            return _DONE
    store = Store(context.client, namespace, kind, name)
    history = await context.read(SECRET, record.name_in(store), metadata_only=True)
    if history and objects.controller(history):  # it goes with its guard, and that wakes us
        return _DONE
    until = recovery.restored_by(history or workload)
    is_restored = objects.labels(workload).get(_SEEN) not in (None, objects.uid(workload))
    if context.now < until and (history or is_restored):  # a new Guard and history would keep the backup's out
        return Outcome(State.READY, "Ready", "", recheck_at=until + timedelta(seconds=1))
    with step("cannot create its Guard"):
        await _mark(context)
        await context.client.create(GUARD, _manifest(workload, is_for_reloader=not is_annotated))
    return _DONE


async def _mark(context: Context) -> None:
    """A backup keeps the label and not the UID. Unlike an annotation, it is no new generation of a Deployment."""
    workload, uid = context.obj, objects.uid(context.obj)
    if objects.labels(workload).get(_SEEN) != uid:
        kind, (namespace, name) = targets.KINDS[workload["kind"]], objects.Key.of(workload)
        metadata = {"namespace": namespace, "name": name, "uid": uid, "labels": {_SEEN: uid}}
        mark = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata}
        await context.client.apply(kind, mark, manager=patching.MARKER)


async def _drop_replaced(context: Context, guards: Sequence[Object]) -> None:
    """Nothing wakes a default Guard when its history is taken over, since that write is our own."""
    store = Store(context.client, objects.namespace(context.obj), context.obj["kind"], objects.name(context.obj))
    for guard in filter(is_default, guards):
        if await _is_replaced(context, store, guard):
            await context.client.delete(GUARD, guard)


async def _is_replaced(context: Context, store: Store, guard: Object) -> bool:
    history = await context.read(SECRET, record.name_in(store), metadata_only=True)
    owner = objects.controller(history) if history else None
    return owner is not None and owner["name"] != objects.name(guard)


async def retire(context: Context, *, is_unusable: bool) -> datetime | None:
    """Delete a default Guard that is no longer wanted. Raises OutdatedError if it did, or returns when to ask again."""
    if is_unusable and recovery.is_restored(context.obj) and context.now < (until := recovery.restored_by(context.obj)):
        return until  # its workload may be on its way back
    is_off = marks.is_set(context.obj, FOR_RELOADER) and not context.settings.of(GuardSettings).reloader_annotations
    with contextlib.suppress(RefusedError):
        if (is_unusable or is_off) and await _is_spare(context, is_off=is_off):
            await context.client.delete(GUARD, context.obj)
            raise OutdatedError
    return None


async def _is_spare(context: Context, *, is_off: bool) -> bool:
    guard = WorkloadGuard(context.obj)
    store = observation.store_of(context, guard)
    if await _is_replaced(context, store, context.obj):
        return True
    if (workload := await context.read(targets.KINDS[store.kind], store.name)) is None:
        return not guard.spec.overrides  # which would be lost with it
    return not (marks.is_set(workload, marks.GUARD) if is_off else guard.has_opted_in(workload))


async def take_over(context: Context) -> bool:
    """Have a user's own Guard become the owner of what the default one has. Returns whether it did."""
    try:
        store = observation.store_of(context, WorkloadGuard(context.obj))
    except RefusedError:  # until that is corrected, the default one goes on
        return False
    if context.children.get(SECRET, record.name_in(store)):
        return False
    history = await context.read(SECRET, record.name_in(store), metadata_only=True)
    name = name_for(store.kind, store.name)
    default = {"kind": GUARD.name, "metadata": {"namespace": store.namespace, "name": name}}
    if history is None or objects.annotations(history).get(marks.OWNER) != objects.title(default):
        return False
    try:
        await WorkloadGuard(context.obj).target(context)
    except (RefusedError, NotYetError):  # the default one goes on in this case too
        return False
    owners = [objects.reference(context.obj) | {"controller": True, "blockOwnerDeletion": True}]
    change = {"metadata": marks.marked({}, context.obj) | {"ownerReferences": owners}}
    caches = context.children.caches
    children = [(kind, child) for kind in (CHANGE, SECRET) for child in caches[kind].marked_for(default)]
    for kind, child in (*(pair for pair in children if pair[1].get("type") != record.TYPE), (SECRET, history)):
        caches[kind].remember(await context.client.patch(kind, child, change))
    context.report("TookOver", f"took the place of {objects.title(default)}, with its history")
    return True


def _manifest(workload: Object, *, is_for_reloader: bool) -> Object:
    kind, (namespace, name) = workload["kind"], objects.Key.of(workload)
    metadata: Object = {"namespace": namespace, "name": name_for(kind, name), "labels": {DEFAULT: "true"}}
    spec = GuardSpec(WorkloadRef(kind, name))
    if is_for_reloader:  # whose users expect an edit to go through unasked
        metadata["annotations"], spec.approval = {FOR_RELOADER: "true"}, "Never"
    return {"apiVersion": GUARD.api_version, "kind": GUARD.name, "metadata": metadata, "spec": models.encode(spec)}
