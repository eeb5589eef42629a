"""When a good change may not begin yet."""

import asyncio
import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.support import build
from tests.support.guarded import change
from tests.support.isolated import GOOD, Isolated, workload
from tests.support.programs import operating, trimtab, within
from trimtab import features
from trimtab.changes.api import CHANGE, GUARD
from trimtab.guards.settings import GuardSettings
from trimtab.kube import objects, watch
from trimtab.kube.client import Query
from trimtab.kube.kinds import DEPLOYMENT, SECRET, STATEFUL_SET

pytestmark = [pytest.mark.real_node, pytest.mark.long]
GUARDS = features.pick("guards")


async def test_a_restart_waits_for_its_window_across_a_restart_of_the_operator_and_an_undo_does_not(idle_node):
    shut = f"TZ=UTC * {(datetime.now(UTC) + timedelta(hours=12)).hour} * * *"
    async with operating(idle_node, chosen=GUARDS, webhook=True):
        app = await Isolated.start(idle_node, window=shut)
        lives = await app.lives()
        await app.commit(GOOD)
        await app.reaches("OutsideWindow", "the next window opens at")
        await app.commit(GOOD.replace("2", "3"), checksum="3")
        await app.was_kept()
    async with operating(idle_node, chosen=GUARDS, webhook=True):
        await idle_node.settle(app.guard, GUARD)
        await app.reaches("OutsideWindow")
        assert (await app.changes())[:3] == ["Succeeded", "Superseded", "Checking"]
        assert (await app.lives())["app-0"] == lives["app-0"]
        await idle_node.edit(GUARD, {"spec": {"window": "* * * * *"}}, app.guard)
        await app.serves("3")
        await app.reaches("Ready")

        await idle_node.edit(GUARD, {"spec": {"window": shut}}, app.guard)
        await app.reaches("Ready")
        await idle_node.create(change("restart", restart=True), CHANGE)
        await idle_node.reaches("Checking", "restart", "the next window opens at", CHANGE)
        await idle_node.create(change("undo", revision=1), CHANGE)
        await app.serves("1")


async def test_a_freeze_holds_an_edit_and_a_template_but_no_secret(hooked):
    def rotate(value):
        return hooked.apply(build.manifest(SECRET, "login", stringData={"token": value}), SECRET)

    manifest = workload()
    manifest["spec"]["template"]["spec"]["containers"][0]["envFrom"] = [{"secretRef": {"name": "login"}}]
    await rotate("first-value")
    app = await Isolated.start(hooked, manifest)
    frozen = await trimtab("freeze", "--reason", "the sale", *within(hooked))
    assert (frozen.code, "an edited Secret still go through" in frozen.out, frozen.err) == (0, True, "")
    await app.commit(GOOD)
    await app.reaches("Frozen", f"frozen (the sale), until `trimtab unfreeze -n {hooked.name}`")
    await rotate("second-value")
    await hooked.reaches("Succeeded", "app-statefulset-3", kind=CHANGE)
    assert (await app.live("level"), await app.run("sh", "-c", "echo $token")) == (["1"] * 2, ["second-value"] * 2)
    lives = await app.lives()
    await app.commit(checksum="2")
    await app.was_kept()
    assert await app.lives() == lives
    await hooked.until(CHANGE, lambda held: "with a new pod template" in held["status"]["summary"], "app-statefulset-2")
    listed = json.loads((await trimtab("history", "-o", "json", *within(hooked))).out)
    assert [entry["result"] for entry in listed if entry["number"] == 2] == ["Waiting"]

    assert "no longer frozen" in (await trimtab("unfreeze", *within(hooked))).out
    await app.serves("2")
    await app.reaches("Ready")

    await trimtab("freeze", *within(hooked))
    await app.until(lambda status: "template" in status["isolation"])
    await app.commit(checksum="3")
    await app.reaches("Frozen", "the pod template by")
    await trimtab("unfreeze", *within(hooked))
    await app.reaches("Ready")
    assert {objects.annotations(pod)["checksum"] for pod in await app.pods()} == {"3"}


async def test_a_statefulset_grows_in_a_freeze_and_its_older_pods_stay(hooked):
    app = await Isolated.start(hooked)
    await trimtab("freeze", *within(hooked))
    await app.until(lambda status: "template" in status["isolation"])
    lives = await app.lives()
    await app.commit(GOOD, checksum="2")
    await app.reaches("Frozen")
    await hooked.edit(STATEFUL_SET, {"spec": {"replicas": 4}})
    await app.serves("1", 4)
    await hooked.settle(app.guard, GUARD)
    await app.reaches("Frozen")
    assert (await app.lives()).items() >= lives.items()

    await trimtab("unfreeze", *within(hooked))
    await app.serves("2", 4)
    await app.reaches("Ready")


async def test_an_undo_in_a_freeze_names_the_edit_that_it_drops_and_the_next_goes_back(hooked):
    app = await Isolated.start(hooked)
    await app.commit(GOOD)
    await app.settled(2)
    await trimtab("freeze", *within(hooked))
    await app.commit(GOOD.replace("2", "3"))
    await app.reaches("Frozen")
    first = await trimtab("undo", "statefulset/app", *within(hooked))
    assert "drops the edit in Change/app-statefulset-3, which is not live. The pods keep the files" in first.err
    await app.settled(4)
    second = await trimtab("undo", "statefulset/app", *within(hooked))
    assert (second.code, second.err.partition("\n")[0]) == (0, "Going back to revision 1.")
    await app.serves("1")


async def test_a_source_that_flaps_is_held_and_named(hooked):
    app = await Isolated.start(hooked, workload(DEPLOYMENT, 1))
    for number, level in enumerate("2121", 2):
        await app.commit(GOOD.replace("2", level))
        await app.settled(number)
    await app.commit(GOOD)
    await app.reaches("Flapping", "ConfigMap/conf keeps changing")
    await hooked.settle(app.guard, GUARD)
    await app.serves("2")


async def test_one_edit_of_a_secret_restarts_only_so_many_workloads_at_once(idle_node):
    def rotate(value):
        return idle_node.apply(build.manifest(SECRET, "login", stringData={"token": value}), SECRET)

    async def most_at_once():
        phases, most = {}, 0
        async for event in watch.follow(idle_node.client, Query(CHANGE, idle_node.name)):
            if isinstance(event, watch.Changed) and objects.dig(event.obj, "status", "origin") == "Secret":
                phases[objects.name(event.obj)] = event.obj["status"]["phase"]
                most = max(most, sum(phase in ("Trying", "Spreading") for phase in phases.values()))
                if list(phases.values()).count("Succeeded") == len(apps):
                    return most
        return None

    await rotate("first-value")
    async with operating(idle_node, GuardSettings(max_secret_changes=2), chosen=GUARDS, webhook=True):
        manifests = [workload(DEPLOYMENT, 1, name=name) for name in "abcde"]
        for manifest in manifests:
            manifest["spec"]["template"]["spec"]["containers"][0]["envFrom"] = [{"secretRef": {"name": "login"}}]
        apps = await asyncio.gather(*(Isolated.start(idle_node, manifest) for manifest in manifests))
        counting = asyncio.create_task(most_at_once())
        await rotate("second-value")
        assert await counting == 2
