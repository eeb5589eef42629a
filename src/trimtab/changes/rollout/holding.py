"""A pod template that has failed: its rollout stays held, or the last good one is put back if the workload asks."""

from trimtab.changes import isolation
from trimtab.changes.copies import writing
from trimtab.changes.copies.pods import Pods
from trimtab.changes.history import holders
from trimtab.changes.history.change import Change
from trimtab.changes.history.observation import Observation
from trimtab.changes.sources import template
from trimtab.health import pods as health
from trimtab.health import rollout
from trimtab.kube import objects
from trimtab.kube.objects import Object
from trimtab.runtime import marks
from trimtab.runtime.apply import patching


async def stored(observed: Observation, digest: str) -> Object | None:
    """A proven template, as long as Kubernetes keeps it. We do not, since it may hold passwords."""
    holder = await holders.of(observed, digest)
    return template.of(holder) if holder else None


async def before(observed: Observation, pods: list[Object]) -> Object | None:
    """The template that the pods are to leave."""
    workload = observed.target.workload
    if not rollout.is_left_to_us(workload):
        return await stored(observed, observed.history.template)
    name = next(map(template.holder, rollout.outdated(workload, pods)), "")
    holder = await observed.reader.client.get(template.holder_kind(workload), objects.namespace(workload), name)
    return template.of(holder) if holder else template.of(workload)


async def put_back(observed: Observation, digest: str) -> None:
    """That is not the default, because an older image may not read what a newer one has written."""
    target, known = observed.target, observed.history.templates.get(digest)
    is_wanted = marks.is_set(target.workload, marks.ROLLBACK) and known and known.was_ready
    if is_wanted and (good := await stored(observed, digest)):
        change = {"spec": {"template": _merge_patch(target.template, good)}}
        await patching.patch(observed.reader.client, target.kind, target.workload, change)


async def take_out_of_service(observed: Observation, change: Change, pods: Pods) -> None:
    """Shut the gate of a pod that has failed under traffic, if an older one serves."""
    serves = any(health.is_ready(pod) and not change.run.is_rolled(pod) for pod in pods.everyone)
    for pod in pods.everyone if serves else ():
        if (
            objects.name(pod) == change.culprit
            and objects.condition(pod, isolation.PROVEN_GATE).get("status") == "True"
        ):
            await writing.set_gate(observed.reader.client, pod, is_open=False)


async def advice(observed: Observation, change: Change, pods: Pods) -> str:
    undo = await holders.undo_command(observed, change.run.roll.earlier if change.run.roll else "")
    state = "Its rollout is held, and the older pods keep their files"
    if all(map(change.run.is_rolled, pods.everyone)):
        state = "No pod of an earlier template is left, and new ones get the last good files"
    if change.by == "helm":  # which takes a failed rollout for a good release
        return f"{state}. Correct it, or run `helm rollback` with the number of the last release that worked"
    return f"{state}. Correct it, or run `{undo}`"


def _merge_patch(old: Object, new: Object) -> Object:
    return {
        key: _merge_patch(old[key], new[key])
        if isinstance(old.get(key), dict) and isinstance(new.get(key), dict)
        else new.get(key)
        for key in old.keys() | new.keys()
        if old.get(key) != new.get(key)
    }
