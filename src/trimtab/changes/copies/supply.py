"""Bringing every pod's copies and gates into line with the history, at the start of each pass."""

import contextlib
import dataclasses
from collections.abc import Collection
from datetime import datetime, timedelta

from trimtab.changes import contents, isolation
from trimtab.changes.checks import requests
from trimtab.changes.contents import Files
from trimtab.changes.copies import allotment, writing
from trimtab.changes.copies.allotment import Allotment
from trimtab.changes.copies.pods import Pods
from trimtab.changes.history import revisions
from trimtab.changes.history.observation import Observation
from trimtab.changes.history.record import Obstacle
from trimtab.changes.history.revisions import Revision
from trimtab.changes.reader import Reader
from trimtab.changes.sources import configmap, renames
from trimtab.kube import objects, references
from trimtab.kube.errors import ApiError
from trimtab.kube.kinds import CONFIG_MAP, POD
from trimtab.kube.objects import Object
from trimtab.runtime import tasks
from trimtab.runtime.controller.context import Context

_ASK_AGAIN = timedelta(minutes=1)  # no watch tells when a quota has room
_CHECK_AGAIN = timedelta(seconds=10)


async def supply(context: Context, observed: Observation, pods: Pods, extra: Object | None) -> datetime | None:
    """Returns when to look again, if no watch would tell."""
    target, history = observed.target, observed.history
    await _retry(context, observed)
    is_good = await _is_known_good(observed)
    given = allotment.Situation(history, pods, context.now, target.rolls_at_once, extra, observed.is_held, is_good)
    if not (allotted := allotment.allot(given)):
        return history.obstacle.until if history.obstacle else None
    listed = await context.select(CONFIG_MAP, writing.selector(target.title), metadata_only=True)
    present = {objects.name(copy): copy for copy in listed}
    await _drop_strays(context, listed, [each.pod for each in allotted])
    wanted: dict[tuple[int, tuple[str, ...]], dict[str, Files]] = {}
    for each in allotted:
        key = _key(each, history.live)
        if key not in wanted:
            wanted[key] = await files_for(context, await _revision(observed, key[0]), key[1])
    unproven = [each for each in allotted if each.is_untried and not await _passes(context, observed, each.pod)]
    allotted = [dataclasses.replace(each, opens=False) if each in unproven else each for each in allotted]
    await tasks.limited(_serve(context, observed, each, wanted[_key(each, history.live)], present) for each in allotted)
    left = [each.pod for each in allotted if isolation.is_waiting(each.pod) and each.revision is None]
    times = [objects.parse_time(pod["metadata"]["creationTimestamp"]) + allotment.LEFT_OVER_AFTER for pod in left]
    times += [history.obstacle.until] if history.obstacle else []
    times += [context.now + _CHECK_AGAIN] if unproven else []
    return min((time for time in times if time > context.now), default=None)


async def files_for(reader: Reader, revision: Revision | None, sources: Collection[str]) -> dict[str, Files]:
    """By source. One that the revision lacks under any name is as its owner has it, and left out if it is missing."""
    found = {}
    for name in sources:
        if revision and name in revision.sources:
            found[name] = contents.within(name, revision.files)
        elif config_map := await reader.read(CONFIG_MAP, name):
            found[name] = configmap.ConfigMap(config_map).files
    if revision:
        present = {key: content for files in found.values() for key, content in files.items()}
        earlier = renames.find(revision.files, present, sources)
        found |= {name: renames.moved(revision.files, earlier[name], name) for name in earlier}
    return found


def with_optional(pod: Object, wanted: dict[str, Files]) -> dict[str, Files]:
    """With no files for each missing source that the pod can do without."""
    required = {each.get("name") for each in references.to(CONFIG_MAP, pod["spec"]) if not each.get("optional")}
    return {source: {} for source, name in isolation.copies(pod).items() if name not in required} | wanted


async def _passes(context: Context, observed: Observation, pod: Object) -> bool:
    """The `http` and `exec` checks, in a pod that has started with a held template in place of a lost one."""
    checks = observed.guard.rules.checks
    if not checks or not (isolation.is_shut(pod) or isolation.is_waiting(pod)):
        return True
    if objects.condition(pod, "ContainersReady").get("status") != "True":
        return False
    failures = await requests.failures(context.client, checks, pod)
    for name, answer in failures.items():
        why = f"{objects.title(pod)} has the pod template that is held, and gets no traffic while {name} fails"
        context.report("CheckFails", f"{why} ({answer.value})", warning=True)
    return not failures


def _key(each: Allotment, live: int) -> tuple[int, tuple[str, ...]]:
    return live if each.revision is None else each.revision, tuple(isolation.copies(each.pod))


async def _serve(
    context: Context, observed: Observation, each: Allotment, wanted: dict[str, Files], present: dict[str, Object]
) -> None:
    client, pod = context.client, each.pod
    is_waiting, copies = isolation.is_waiting(pod), isolation.copies(pod)
    if each.is_stuck or (each.is_left_over and with_optional(pod, wanted).keys() < copies.keys()):
        return await _delete(context, pod, "which was stuck on a pod template that is no longer wanted")
    if each.revision is None:  # then only a copy that somebody has deleted is made again
        wanted = {source: files for source, files in wanted.items() if not is_waiting and copies[source] not in present}
    else:
        wanted = with_optional(pod, wanted)
    try:
        await writing.fill(client, pod, observed.target.title, wanted, present)
        if is_waiting and each.revision is not None and wanted.keys() >= copies.keys():
            await writing.release(client, pod, each.revision)
        if objects.annotations(pod).get(isolation.GUARDED_BY) != objects.name(context.obj):
            await client.patch(
                POD, pod, {"metadata": {"annotations": {isolation.GUARDED_BY: objects.name(context.obj)}}}
            )
        if each.opens and isolation.is_shut(pod):
            await writing.set_gate(client, pod, is_open=True)
    except writing.CopyRefusedError as error:
        await _without_copies(context, observed, pod, str(error))
    except ApiError as error:
        if error.code not in (404, 409):  # the pod or its copy has changed, which wakes the next pass
            raise
    return None


async def _drop_strays(context: Context, copies: list[Object], pods: list[Object]) -> None:
    """A restore brings copies with no owner, which Kubernetes never collects. A pod that comes later gets new ones."""
    in_use = {name for pod in pods for name in isolation.copies(pod).values()}
    for copy in copies:
        if objects.name(copy) not in in_use and not copy["metadata"].get("ownerReferences"):
            await context.client.delete(CONFIG_MAP, copy)


async def _without_copies(context: Context, observed: Observation, pod: Object, why: str) -> None:
    """A pod that waits is replaced by one that shares, once the webhook can know that it must make such."""
    history, told = observed.history, observed.guard.isolation
    if history.obstacle is None:
        history.obstacle = Obstacle(f"a pod's copy cannot be made: {why}", context.now + _ASK_AGAIN)
        context.report("CopyRefused", f"{history.obstacle.why}. New pods share the ConfigMaps for now", warning=True)
    elif isolation.is_waiting(pod) and (told is None or told.obstacle):
        await _delete(context, pod, "which could not get its copies")


async def _retry(context: Context, observed: Observation) -> None:
    obstacle = observed.history.obstacle
    if obstacle and context.now >= obstacle.until:
        obstacle.until = context.now + _ASK_AGAIN
        store = observed.record.store
        with contextlib.suppress(writing.CopyRefusedError):
            await writing.create(context.client, configmap.empty(store.namespace, store.name_for("copy")), dry_run=True)
            observed.history.obstacle = None


async def _delete(context: Context, pod: Object, why: str) -> None:
    if await context.client.delete(POD, pod):
        context.report("Pod deleted", f"deleted {objects.title(pod)}, {why}")


async def _revision(observed: Observation, number: int) -> Revision:
    """A change with no files of its own, and one whose files are lost, has the live ones."""
    history = observed.history
    if history.running and number == history.running.number:
        return observed.running or observed.live
    if number == observed.live.number:
        return observed.live
    return await revisions.load(observed.record.store, history.numbered(number)) or observed.live


async def _is_known_good(observed: Observation) -> bool:
    change = observed.history.running
    known = observed.history.templates.get(change.run.roll.template) if change and change.run.roll else None
    if change is None or known is None:
        return False
    return (await _revision(observed, known.revision)).files == (await _revision(observed, change.number)).files
