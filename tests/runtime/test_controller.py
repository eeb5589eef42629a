"""The runtime's promises to any controller, shown with small controllers on the workload's kind."""

import asyncio
import dataclasses
from datetime import timedelta

from prometheus_client import REGISTRY

from tests.support import admission, build
from tests.support.programs import operating
from tests.support.space import eventually, message, ready
from trimtab.kube import objects
from trimtab.kube.errors import UnreachableError
from trimtab.kube.kinds import CONFIG_MAP, DEPLOYMENT
from trimtab.runtime import marks
from trimtab.runtime.failures import InvalidError
from trimtab.runtime.feature import Controller
from trimtab.runtime.status import Outcome, State
from trimtab.workloads.feature import FEATURE
from trimtab.workloads.kinds import WORKLOAD

READY = Outcome(State.READY, "Ready", "fine")


def controlled(space, reconcile, **hooks):
    return operating(
        space, chosen=[dataclasses.replace(FEATURE, controllers=(Controller(WORKLOAD, reconcile, **hooks),))]
    )


async def test_passes_are_parallel_across_objects_and_serial_for_each(idle):
    entered, release, seen = asyncio.Event(), asyncio.Event(), []

    async def reconcile(context):
        if objects.name(context.obj) == "slow":
            seen.append(context.obj["metadata"]["generation"])
            entered.set()
            await release.wait()
        return READY

    async with controlled(idle, reconcile):
        await idle.apply(build.workload(name="slow"))
        await entered.wait()
        for page in ("two", "three"):
            await idle.apply(build.workload(build.web(page), name="slow"))
        await idle.run(build.workload(name="quick"))
        assert seen == [1]
        release.set()
        await idle.reaches("Ready", "slow")
    assert set(seen) == {1, 3}


async def test_a_crash_fails_one_object_alone_and_is_retried(idle):
    broken = True

    async def reconcile(context):
        if broken and objects.name(context.obj) == "bad":
            raise KeyError("hunter2")
        return READY

    async with controlled(idle, reconcile):
        await idle.apply(build.workload(name="bad"))
        assert "hunter2" not in message(await idle.reaches("InternalError", "bad", saying="KeyError"))
        assert ready(await idle.run(build.workload(name="good")))["status"] == "True"
        broken = False
        await idle.reaches("Ready", "bad")


async def test_a_pass_can_ask_for_another_at_a_deadline(idle):
    outcomes = [READY]

    async def reconcile(context):
        if objects.condition(context.obj, "Ready"):
            return outcomes[0]
        return Outcome(State.RECONCILING, "Waiting", "x", recheck_at=context.now + timedelta(milliseconds=50))

    async with controlled(idle, reconcile):
        await idle.apply(build.workload())
        assert message(await idle.reaches("Ready")) == "fine"


async def test_what_a_pass_reads_wakes_it(idle):
    async def reconcile(context):
        found = await context.read(CONFIG_MAP, "theirs")
        return Outcome(State.READY, "Ready", found["data"]["key"] if found else "missing")

    async with controlled(idle, reconcile):
        assert message(await idle.run(build.workload())) == "missing"
        for value in ("one", "two"):
            await idle.apply(build.manifest(CONFIG_MAP, "theirs", data={"key": value}), CONFIG_MAP)
            await idle.reaches("Ready", saying=value)
        await idle.delete(CONFIG_MAP, "theirs")
        await idle.reaches("Ready", saying="missing")


async def test_a_finalizer_comes_before_the_first_pass_and_goes_after_the_clean_up(idle):
    held_during_pass, can_clean = [], False

    async def reconcile(context):
        held_during_pass.append((await idle.get(WORKLOAD))["metadata"]["finalizers"])
        return READY

    async def finalize(context):
        if not can_clean:
            raise UnreachableError("the cloud is down")

    theirs = build.workload()
    theirs["metadata"]["finalizers"] = ["example.com/theirs"]
    async with controlled(idle, reconcile, finalize=finalize):
        await idle.run(theirs)
        assert held_during_pass[0] == ["example.com/theirs", marks.FINALIZER]
        await idle.delete(WORKLOAD)
        await idle.reaches("ReconcileError", saying="cannot clean up: the cloud is down")
        can_clean = True
        await idle.until(WORKLOAD, lambda obj: obj["metadata"]["finalizers"] == ["example.com/theirs"])


async def test_a_suspended_object_is_left_alone_until_it_is_resumed(idle):
    suspend = {marks.SUSPEND: "true"}
    async with operating(idle, workers=1):
        await idle.run(build.workload())
        await idle.apply(build.workload(build.web(image="other"), annotations=suspend))
        suspended = await idle.until(WORKLOAD, lambda obj: ready(obj)["reason"] == "Suspended")
        assert (ready(suspended)["status"], suspended["status"]["observedGeneration"]) == ("Unknown", 1)
        await idle.delete(DEPLOYMENT)
        await idle.run(build.workload(name="behind-it-in-the-queue"))
        assert await idle.get(DEPLOYMENT) is None

        await idle.run(build.workload(build.web(image="other")))
        assert (await idle.get(DEPLOYMENT))["spec"]["template"]["spec"]["containers"][0]["image"] == "other"


async def test_reconcile_at_applies_again_and_is_recorded_without_restarting_anything(space):
    await space.run(build.workload())
    before, mark = await space.get(DEPLOYMENT), space.audit_mark()
    await space.settle()
    assert ("deployments", "app") in space.writes_since(mark)
    assert await space.get(DEPLOYMENT) == before


async def test_a_kind_that_is_not_ours_is_followed_as_metadata_and_never_written(idle):
    seen = {"one": [], "two": []}

    def following(label):
        async def reconcile(context):
            seen[label].append(context.obj)
            if objects.name(context.obj) == "bad":
                raise InvalidError("metadata.name", "it is bad")
            soon = context.now + timedelta(milliseconds=50) if len(seen[label]) == 1 else None
            return Outcome(State.STALLED, "Ignored", "x", recheck_at=soon)

        return Controller(
            CONFIG_MAP,
            reconcile,
            selector=lambda settings: label,
            concerns=lambda settings, obj: "chosen" in objects.annotations(obj),
            admission=admission.ADMISSION,
        )

    async def put(name, label, **annotations):
        metadata = {"name": name, "labels": {label: ""}, "annotations": annotations | {marks.SUSPEND: "true"}}
        await idle.apply(build.manifest(CONFIG_MAP, name, data={"key": "value"}) | {"metadata": metadata}, CONFIG_MAP)

    async def is_rechecked():
        return len(seen["one"]) > 1

    async def has_left_the_cache():
        return not await admission.altered_by(idle)

    async def has_written():
        return idle.writes_since(mark)

    await put("other", "one")
    await put("kept", "one", chosen="", **{"for": "web"})
    mark = idle.audit_mark()
    async with operating(idle, chosen=admission.feature(following("one"), following("two")), webhook=True):
        await eventually(is_rechecked)
        assert await admission.altered_by(idle)
        await put("kept", "one", **{"for": "web"})
        await eventually(has_left_the_cache)
        await put("bad", "two", chosen="")
        assert (await idle.event("InvalidSpec"))["type"] == "Warning"
        await eventually(has_written)  # the Event can be read before the audit log has it
    assert [[objects.name(obj) for obj in found] for found in seen.values()] == [["kept", "kept"], ["bad"]]
    assert ("data" in seen["one"][0], "managedFields" in seen["one"][0]["metadata"]) == (False, False)
    assert [resource for resource, _ in idle.writes_since(mark)] == ["events"]
    assert REGISTRY.get_sample_value("trimtab_stalled_objects", {"kind": "ConfigMap"}) is None
    assert [each.verbs for each in following("one").permissions()] == [("get", "list", "watch")]
