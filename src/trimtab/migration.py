"""Carrying on from what the first release stored: format 1. No other module knows that format.

Each part runs at the start of a reconcile, and first decides from the object alone whether there is anything to do.
Any of it can be repeated, so a crash in the middle loses nothing.
"""

import base64
import contextlib
import re
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

import msgspec

from trimtab.changes import contents
from trimtab.changes.api import Origin, Phase
from trimtab.changes.controller.recovery import HAS_HISTORY
from trimtab.changes.errors import NotYetError, RefusedError
from trimtab.changes.files.differences import Difference
from trimtab.changes.files.overrides import Override
from trimtab.changes.history import observation, record, rejections, revisions
from trimtab.changes.history.change import Change, Ending, Rollout
from trimtab.changes.history.observation import Observation
from trimtab.changes.history.writer import Writer
from trimtab.changes.specs import attempts, trial
from trimtab.changes.specs.attempts import Attempt
from trimtab.changes.specs.records import Archive, Record
from trimtab.changes.specs.revisions import ReadyRevision, Rejection, Revision, Revisions
from trimtab.changes.targets import deployment
from trimtab.changes.targets.base import Replacement, Target
from trimtab.kube import objects
from trimtab.kube.kinds import DEPLOYMENT, SECRET, Kind
from trimtab.kube.objects import Object, dig
from trimtab.kubeblocks import history as words
from trimtab.kubeblocks.api import CONFIGURATION
from trimtab.kubeblocks.api import configuration as api
from trimtab.kubeblocks.configuration import Configuration
from trimtab.runtime import marks, names, packing
from trimtab.runtime.apply import patching
from trimtab.runtime.controller.context import Context
from trimtab.runtime.crd import models
from trimtab.runtime.failures import step
from trimtab.runtime.feature import Controller, Feature
from trimtab.runtime.status import Outcome
from trimtab.workflows.kinds import WORKFLOW
from trimtab.workloads.kinds import WORKLOAD


def carrying_on(feature: Feature) -> Feature:
    """The feature, with its controllers migrating each object before they reconcile it."""
    return replace(feature, controllers=tuple(map(_migrating, feature.controllers)))


def _migrating(controller: Controller) -> Controller:
    if (migrate := _PARTS.get(controller.kind)) is None:
        return controller

    async def reconcile(context: Context) -> Outcome:
        with step("cannot carry over the history"):
            await migrate(context)
        return await controller.reconcile(context)

    return replace(controller, reconcile=reconcile)


# ContainerizedWorkload and SonataFlow. In format 1 `status.revisions` was the record, and a revision was only a spec,
# under the key `spec` of the Secret NAME-KIND-ID. The controller prunes those Secrets, as it does any unwanted child.


async def _workload(context: Context) -> None:
    async def revision_of(spec: Object) -> Revision:
        return Revision(spec)

    await _record_revisions(context, context.obj.get("spec") or {}, revision_of)


async def _workflow(context: Context) -> None:
    from trimtab.workflows import files as workflow_files  # only once there is a workflow
    from trimtab.workflows.controller import without_replicas

    sources = workflow_files.Sources(context)

    async def revision_of(spec: Object) -> Revision:
        """Whatever spec ran, it ran with the present files."""
        files = await workflow_files.read_by(sources, spec)
        return Revision(spec, {name: content for name, content in files.items() if content is not None})

    await _record_revisions(context, without_replicas(context.obj.get("spec") or {}), revision_of)


async def _record_revisions(
    context: Context, spec: Object, revision_of: Callable[[Object], Awaitable[Revision]]
) -> None:
    obj, archive = context.obj, Archive(context)
    if not dig(obj, "status", "revisions") or not marks.is_set(obj, marks.ROLLBACK) or archive.read():
        return
    old = models.decode(obj["status"]["revisions"], Revisions, "status.revisions")
    kept = [(await revision_of(found), each) for each in old.ready if (found := _stored_spec(archive, each.id))]
    rejection = old.rejected if old.rejected and old.rejected.id == _old_id(spec) else None
    failed = await revision_of(spec) if rejection else None
    if not kept:
        if failed and trial.REJECTED not in objects.annotations(obj):  # with nothing to go back to, it still stays out
            await context.patch({"metadata": {"annotations": {trial.REJECTED: failed.id}}})
        return

    tried: attempts.Attempts = ()
    for number, (revision, each) in enumerate(reversed(kept), start=1):
        await archive.put(revision)
        origin: Origin = "Spec" if tried else "Baseline"
        tried = (Attempt(number, revision.id, "Succeeded", origin, each.since, each.since), *tried)
    stored = {revision.id: revision.contents for revision, _ in kept}
    rejected = None
    if failed and rejection:
        rejected, stored[failed.id] = Rejection(failed.id, rejection.cause, rejection.excerpt), failed.contents
        new, *earlier = attempts.begun(tried, failed.id, "Spec", context.now, what=attempts.summary(kept[0][0], failed))
        tried = (msgspec.structs.replace(new, phase="RollingBack", cause=rejection.cause), *earlier)
    ready = tuple(ReadyRevision(revision.id, each.since) for revision, each in kept)
    await archive.write(Record(Revisions(ready, rejected), stored, tried), instead_of=None)


def _old_id(spec: Object) -> str:
    return names.digest(spec, 10)


def _stored_spec(archive: Archive, revision: str) -> Object | None:
    """None if its Secret is gone or has been altered."""
    secret = archive.context.children.get(SECRET, archive.store.name_for(revision))
    with contextlib.suppress(msgspec.DecodeError):
        spec = msgspec.json.decode(base64.b64decode(dig(secret, "data", "spec", default="")), type=Object)
        return spec if _old_id(spec) == revision else None
    return None


# Configuration. In format 1 its status was the record, and each revision was in the Secret NAME-configuration-NUMBER.

_SNAPSHOT = "snapshot.json.gz"
_ORIGINS: dict[str, Origin] = {word: origin for origin, word in words.ORIGINS.items()}
_ENDS: dict[str, tuple[Phase, Ending | None]] = {
    "Succeed": ("Succeeded", None),
    "Refused": ("Refused", None),
    "Failed": ("RolledBack", "Failed"),
    "Cancelled": ("RolledBack", "Cancelled"),
    "Aborted": ("Superseded", "Overtaken"),
    "Superseded": ("Superseded", "Edited"),
}


async def _configuration(context: Context) -> None:
    if HAS_HISTORY in objects.annotations(context.obj):
        return
    guard, secrets = Configuration(context.obj), [s for s in context.children.all() if _SNAPSHOT in s.get("data", {})]
    if not secrets or not dig(context.obj, "spec", "workloadRef"):
        return
    writer = Writer(context, await observation.record_of(context, guard))
    if writer.secret is None:
        await _record_history(writer, guard, secrets)
    await _give_deployment_back(context, writer)
    for secret in secrets if writer.secret else ():
        await context.children.delete(secret)


async def _record_history(writer: Writer, guard: Configuration, secrets: list[Object]) -> None:
    context, history, old = writer.context, writer.history, writer.context.obj.get("status", {})
    snapshots = {int(objects.name(s).rpartition("-")[2]): found for s in secrets if (found := _snapshot(s))}
    target = None
    with contextlib.suppress(RefusedError, NotYetError):  # the engine says what is wrong
        target = await guard.target(context)
    if not old.get("revisions"):  # it was restored, so all that is known is which revision has the present files
        live = max((n for n, each in snapshots.items() if target and each.files == target.files), default=0)
        only = {
            "number": live,
            "origin": "Baseline",
            "result": "Succeed",
            "startedAt": objects.format_time(context.now),
        }
        old = {"revisions": [only] if live else [], "liveRevision": live, "writtenRevision": live}
    history.live, history.written = old.get("liveRevision", 0), old.get("writtenRevision", 0)
    history.pods_behind = tuple(old.get("podsBehind", ()))

    for each in models.decode({"revisions": old["revisions"]}, api.ConfigurationStatus, "status").revisions:
        revision = snapshots.get(each.number)
        if revision and each.origin == "OutsideEdit":
            revision = replace(revision, edit=revision.before)
        change = _change(writer, each, await writer.keep(revision, each.number) if revision else ())
        if each.result == "Running" and "run" in old:
            change = await _under_way(context, change, old["run"], target, revision)
        history.put(change)
    if target and history.changes:
        observed = await Observation.of(context, guard, record.Record(writer.store, None, history))
        _carry_rejections(observed, old.get("rejected", {}))
    await writer.save()


def _snapshot(secret: Object) -> revisions.Revision | None:
    try:
        old = packing.unpack(secret["data"][_SNAPSHOT], dict[str, Any])
    except packing.DamagedError:
        return None

    def overrides(field: str) -> tuple[Override, ...]:
        return tuple(Override(each["item"], each["file"], each["name"], each["value"]) for each in old.get(field, ()))

    return revisions.Revision(
        sources=tuple(old["config_maps"]),
        base=old["base"],
        files=old["files"],
        overrides=overrides("overrides"),
        before=old.get("before", {}),
        differences=msgspec.convert(old.get("changes", ()), tuple[Difference, ...]),
        edits=overrides("edits"),
        replaces=old.get("replaces", False),
    )


def _change(writer: Writer, old: api.Revision, stored: tuple[str, ...]) -> Change:
    phase, ending = _ENDS.get(old.result, ("Failed", "Failed"))
    was_left = old.origin == "OutsideEdit" or not stored  # a failed edit or restart was not undone
    return Change(
        name=writer.store.name_for(str(old.number)),
        number=old.number,
        origin=_ORIGINS[old.origin],
        started_at=old.started_at,
        phase="Failed" if old.result == "Failed" and was_left else phase,
        by=f"OpsRequest/{old.by}" if old.request_uid else old.by,
        request=old.request_uid,
        contents=stored,
        summary=old.summary,
        details={"policy": old.policy, "updated": msgspec.to_builtins(old.updated)},
        message=old.message,
        excerpt=old.excerpt,
        total=old.expected,
        done=min(sum(pod.status == "Succeed" for pod in old.pods), old.expected),
        ending=ending,
        ended_at=old.ended_at,
    )


async def _under_way(
    context: Context, change: Change, old: Object, target: Target | None, revision: revisions.Revision | None
) -> Change:
    run = {re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", key): value for key, value in old.items()}
    own, result = run.get("own_settings"), run.get("ending")
    replacement: Replacement = "Evict"
    if own and (own["pace"]["strategy"]["type"] == "Recreate" or run.get("trial_passed") or result):
        replacement = "Recreate" if own["pace"]["strategy"]["type"] == "Recreate" else "Surge"
    elif target and run.get("stamp"):  # a Deployment's trial begins again, in today's way
        is_database = any(place.program and place.program.profile for place in map(target.place, target.files))
        replacement = await target.replacement(context, holds_data=is_database)
        run |= {"confirmed": {}, "watched": "", "watched_until": None} if own else {}
    policy = change.details["policy"]
    method = run | {
        "replacement": replacement,
        "watches_each": policy == "rolling",
        "in_parallel": policy == "parallel",
    }
    rollout = run | {
        "method": method | {"files": contents.digest(revision.files) if revision else ""},
        "baseline": run | {"exits": run.get("initial", {})},
        "moved_at": objects.format_time(context.now),  # the time without an operator does not count
        "own_stamp": own["stamp"] if own else None,
        "is_complete": result == "Succeed",
        "restores": int(run.get("restored", False)),
    }
    is_forward = result in (None, "Succeed")
    phase: Phase = "RollingBack" if not is_forward else "Spreading" if result or run.get("trial_passed") else "Trying"
    return msgspec.structs.replace(
        change,
        phase=phase,
        ending=None if is_forward else _ENDS[run["ending"]][1],
        culprit=run.get("culprit", ""),
        rollout=msgspec.convert(rollout, Rollout),
    )


def _carry_rejections(observed: Observation, old: Object) -> None:
    """What has failed is not tried again. What was refused is simply judged anew."""
    history = observed.history
    for word, rejected in old.items():
        origin = _ORIGINS[word]
        failed = next((each for each in history.changes if each.origin == origin and each.ending == "Failed"), None)
        if failed and rejected["reason"] in ("Failed", "RolledBack"):
            inputs = rejections.inputs(origin, observed)
            history.rejected[origin] = record.Rejection(failed.name, rejected["reason"], rejected["message"], inputs)


async def _give_deployment_back(context: Context, writer: Writer) -> None:
    """Format 1 slowed a Deployment down to one new pod for the trial, by its strategy and minReadySeconds."""
    own, change = dig(context.obj, "status", "run", "ownSettings"), writer.history.running
    live = await context.client.get(DEPLOYMENT, writer.store.namespace, writer.store.name) if own else None
    if live is None or change is None or own["pace"]["strategy"]["type"] != "RollingUpdate":
        return
    is_slowed = live["spec"].get("minReadySeconds") == min(live["spec"]["progressDeadlineSeconds"] - 1, 3600)
    spec = dict(own["pace"]) if is_slowed else {}
    if change.phase != "Spreading" and deployment.has_stamp(live["spec"]["template"], change.run.method.stamp):
        spec |= deployment.stamping(dict.fromkeys(change.run.method.stamp, own["stamp"] or None))["spec"]
    if spec or patching.is_held(live):
        await patching.patch(context.client, DEPLOYMENT, live, {"spec": spec})


_PARTS: dict[Kind, Callable[[Context], Awaitable[None]]] = {
    WORKLOAD: _workload,
    WORKFLOW: _workflow,
    CONFIGURATION: _configuration,
}
