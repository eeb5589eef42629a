"""Carrying on when something is missing: after a restore, after a Secret was deleted, or with no target left."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from trimtab.changes import contents, lifecycle
from trimtab.changes.contents import Files
from trimtab.changes.errors import NotYetError
from trimtab.changes.guard import Guard
from trimtab.changes.history import events, revisions, writing
from trimtab.changes.history import record as records
from trimtab.changes.history import store as stores
from trimtab.changes.history.observation import Observation
from trimtab.changes.history.record import Record
from trimtab.changes.history.revisions import Revision
from trimtab.changes.history.store import Store
from trimtab.changes.history.writer import Writer
from trimtab.changes.requests import Request
from trimtab.changes.targets import deployment
from trimtab.kube import objects
from trimtab.kube.client import Query
from trimtab.kube.kinds import CONFIG_MAP, POD, SECRET
from trimtab.kube.objects import Object
from trimtab.runtime import marks, status
from trimtab.runtime.controller.context import Context
from trimtab.runtime.failures import OutdatedError

HAS_HISTORY = marks.PREFIX + "history"  # annotation of a guard: its UID when it last had a history

RESTORE_TAKES = timedelta(minutes=5)


def is_restored(guard: Object) -> bool:
    """And has yet to get its history back."""
    return objects.annotations(guard).get(HAS_HISTORY) not in (None, objects.uid(guard))


def restored_by(obj: Object) -> datetime:
    """If it came from a backup, the rest has come by then."""
    return objects.parse_time(obj["metadata"]["creationTimestamp"]) + RESTORE_TAKES


async def await_restore(writer: Writer, observed: Observation, queue: Sequence[Request]) -> None:
    """A restore brings objects back in any order. Raises NotYetError while some may be on their way."""
    context, secret, running = writer.context, writer.secret, writer.history.running
    if secret is None:
        missing = f"its Secret {records.name_in(writer.store)}" if is_restored(context.obj) else ""
        return await _wait(context, context.obj, missing)
    if objects.controller(secret):
        return None
    by_title = {request.title: request for request in queue}
    is_whole = observed.is_known and not (running and running.contents and observed.running is None)
    if (held := writer.history.rejected.get("Edit")) and (rejected := writer.history.named(held.change)):
        is_whole = is_whole and await revisions.load(writer.store, rejected) is not None  # or it would be dropped
    lacks_request = running and running.request and running.by not in by_title
    await _wait(context, secret, "its revisions" if not is_whole else running.by if running and lacks_request else "")
    for change in writer.history.changes:
        if not change.has_ended:
            request = by_title.get(change.by)
            writer.advance(change, events.Resumed(request.uid if request else change.request))
    await writer.save()  # which makes it the guard's own
    if writer.secret is secret:
        writer.secret = await context.children.claim(secret)
    return None


async def note_history(context: Context) -> None:
    if objects.annotations(context.obj).get(HAS_HISTORY) != objects.uid(context.obj):
        await context.patch({"metadata": {"annotations": {HAS_HISTORY: objects.uid(context.obj)}}})


async def after_lost_history(writer: Writer, observed: Observation) -> Revision | None:
    """The revision to begin again from, if one is left. A change that was under way is not taken for the user's."""
    context, target = writer.context, observed.target
    own = {stores.content_in(secret) for secret in context.children.caches[SECRET].marked_for(context.obj)}
    left = [found for each in own if each and (found := await revisions.by_id(writer.store, each))]
    left.sort(key=lambda revision: -revision.number)
    if observed.guard.is_changing and observed.guard.isolation is None:  # otherwise the copies tell
        if left and target.files == left[0].files != left[0].before and left[0].before:
            await writing.put(writer, observed, next((r.files for r in left[1:] if left[0].edit), left[0].before))
            raise OutdatedError
        pods = await target.pods(context)
        await lifecycle.deliver(context.client, pods)
        writer.history.pods_behind = tuple(map(objects.uid, pods))
        context.report("HistoryLost", "its history was deleted while a change was under way", warning=True)
    return next((r for r in left if (r.sources, r.files) == (observed.written.sources, target.files)), None)


def after_lost_revision(writer: Writer, observed: Observation) -> Revision:
    """Turn the change back, and return what stands in for its revision. Whatever pod has had it is replaced."""
    change, live, target = writer.history.changes[0], observed.live, observed.target
    if change.phase != "RollingBack":
        writer.advance(change, events.TurnedBack("Failed", "the Secret with its revision was deleted"))
    is_ours = contents.digest(target.files) == change.run.method.files
    before = live.files if is_ours else target.files
    return Revision(live.sources, live.base, target.files, before=before, edit=target.files if is_ours else {})


async def abandon(context: Context, guard: Guard, found: Record, why: str) -> None:
    """End a change whose target is lost or let go. Its files go back, and the pods stay as they are."""
    writer = Writer(context, found)
    writer.history.taken = {}  # so that no workload that shares a source waits for this one
    if (change := writer.history.running) is None:
        return await writer.save()
    run, namespace = change.run, found.store.namespace
    is_the_owners = change.origin == "Edit" and writer.history.isolates  # the copies go back without a write there
    if (revision := await revisions.load(found.store, change)) and not (run.is_complete or is_the_owners):
        live = await revisions.load(found.store, writer.history.numbered(writer.history.live))
        await _take_back(context, guard, revision, live.files if live and change.origin == "Edit" else revision.before)
    selector = objects.label_selector(deployment.trial_selector(found.store.name))
    for pod in await context.client.select(Query(POD, namespace, selector)) if run.replacement == "Surge" else ():
        await context.client.delete(POD, pod)
    writer.history.pods_behind = tuple(sorted({*run.behind, *run.reloaded, *run.confirmed}))
    note = f"{why}. The change was given up: its files are taken back, but not what pods have read of them"
    writer.advance(change, events.GivenUp(note))
    return await writer.save()


def own_records(context: Context) -> list[Store]:
    """The stores of the workloads whose history the guard holds, whatever its spec names now."""
    found = []
    for secret in context.children.caches[SECRET].marked_for(context.obj):
        if secret.get("type") == records.TYPE and objects.is_controlled_by(secret, context.obj):
            kind, _, name = objects.annotations(secret).get(records.WORKLOAD, "").partition("/")
            found.append(Store(context.client, objects.namespace(secret), kind, name))
    return found


async def _take_back(context: Context, guard: Guard, revision: Revision, old: Files) -> None:
    for name in revision.sources:
        if config_map := await context.client.get(CONFIG_MAP, objects.namespace(context.obj), name):
            source = guard.source(config_map)
            ours = {key for key, content in source.files.items() if revision.files.get(key) == content}
            theirs = {key: content for key, content in source.files.items() if key not in ours}
            await source.write(context.client, theirs | {key: old[key] for key in ours & old.keys()})


async def _wait(context: Context, since: Object, missing: str) -> None:
    until = restored_by(since)
    if missing and context.now < until and not status.is_requested_anew(context.obj):
        await context.follow_all(SECRET)
        raise NotYetError(
            f"it was restored or copied, and waits up to five minutes for {missing}. "
            f"To go on without, set the annotation {marks.RECONCILE_AT}",
            until,
        )
