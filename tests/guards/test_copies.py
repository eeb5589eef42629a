"""Each pod's own copy of its ConfigMaps, on real pods."""

from datetime import timedelta

import pytest

from tests.support import build
from tests.support.component import FILE, TEXT
from tests.support.guarded import Guarded, change, guard
from tests.support.isolated import BAD, GOOD, Isolated, workload
from tests.support.programs import operating
from tests.support.space import eventually, message
from trimtab.changes import isolation
from trimtab.changes.api import CHANGE, GUARD
from trimtab.guards import defaults
from trimtab.kube import objects
from trimtab.kube.kinds import AUTOSCALER, CONFIG_MAP, DAEMON_SET, DEPLOYMENT, STATEFUL_SET, Kind
from trimtab.runtime import marks

pytestmark = [pytest.mark.real_node, pytest.mark.long]
QUOTA = Kind("v1", "ResourceQuota", "resourcequotas")


@pytest.mark.parametrize("kind", [DEPLOYMENT, STATEFUL_SET, DAEMON_SET], ids=lambda kind: kind.name)
async def test_a_bad_commit_reaches_one_pod_and_no_other_even_if_all_are_deleted(hooked, kind):
    app = await Isolated.start(hooked, workload(kind))
    lives, generation = await app.lives(), (await hooked.get(kind))["metadata"]["generation"]
    async with app.watching() as seen:
        await app.commit(BAD)
        written = await hooked.get(CONFIG_MAP, "conf")
        await app.reaches("RolledBack", "FATAL: no such mode")
        assert len(await app.changed_since(lives)) == (kind != DEPLOYMENT)
        await app.commit(BAD)  # as self-heal does
        await app.delete_pods()
        await app.serves("1")
        assert set(await app.live("mode")) == {"fine"}
    assert (len(seen[BAD]), await app.changes()) == (1, ["Succeeded", "RolledBack"])
    assert (await hooked.get(CONFIG_MAP, "conf"), (await hooked.get(kind))["metadata"]["generation"]) == (
        written,
        generation,
    )

    await app.commit(GOOD)
    stored = await app.settled(3)
    await app.serves("2")
    assert objects.condition(stored, "Isolated")["status"] == "True"

    async def none_outlives_its_pod():
        return {c["metadata"]["ownerReferences"][0]["uid"] for c in await app.copies()} == set(
            map(objects.uid, await app.pods())
        )

    await eventually(none_outlives_its_pod)


async def test_a_revert_an_override_and_a_new_guard_leave_the_users_config_map_to_its_owner(hooked):
    app = await Isolated.start(hooked, files=[{"name": FILE, "format": "properties"}])
    await app.commit(BAD)
    await app.reaches("RolledBack")
    await app.commit(TEXT)
    await app.reaches("Ready")

    await hooked.create(change("asked", level="2"), CHANGE)
    await app.has_text(GOOD)
    await app.commit(TEXT)  # self-heal, in the middle of it
    await hooked.reaches("Succeeded", "asked", kind=CHANGE)
    await app.reaches("Ready", "differ from the ConfigMap")
    await app.delete_pods()
    await app.serves("2")
    assert await app.text() == TEXT

    await app.commit(BAD)
    await app.reaches("RolledBack")
    own = guard(app.manifest, overrides=[{"file": FILE, "name": "level", "value": "2"}])
    await hooked.apply(own, GUARD)
    await hooked.gone(GUARD, app.guard)
    await hooked.reaches("RolledBack", "app-statefulset", kind=GUARD)
    assert await app.changes() == ["Succeeded", "RolledBack", "Succeeded", "RolledBack"]

    async with app.watching() as seen:  # with its history gone, the copies tell what is live
        await hooked.delete(GUARD, "app-statefulset")
        await app.reaches("RolledBack")
    assert len(seen[BAD]) == 1
    await app.serves("2")


async def test_variables_and_optional_config_maps_are_sources_and_other_keys_are_not(hooked):
    manifest = workload(DEPLOYMENT, 1)
    container = manifest["spec"]["template"]["spec"]["containers"][0]
    container["env"].append({"name": "COLOR", "valueFrom": {"configMapKeyRef": {"name": "look", "key": "color"}}})
    container["envFrom"] = [
        {"configMapRef": {"name": "extra", "optional": True}},
        {"configMapRef": {"name": "left", "optional": True}},
    ]
    await hooked.apply(build.manifest(CONFIG_MAP, "look", data={"color": "red", "unused": "1"}), CONFIG_MAP)
    app = await Isolated.start(hooked, manifest, ignore=["ConfigMap/left"])
    before = (await app.lives(), await app.changes())
    await hooked.edit(CONFIG_MAP, {"data": {"unused": "2"}, "metadata": {"labels": {"a": "b"}}}, "look")
    await hooked.apply(build.manifest(CONFIG_MAP, "left", data={"LEFT": "1"}), CONFIG_MAP)
    await hooked.settle(app.guard, GUARD)
    await app.reaches("Ready")
    assert (await app.lives(), await app.changes()) == before

    await hooked.edit(CONFIG_MAP, {"data": {"color": "blue"}}, "look")
    await hooked.apply(build.manifest(CONFIG_MAP, "extra", data={"SIZE": "9"}), CONFIG_MAP)
    await app.until(lambda status: "change" in status)

    async def has_both():
        return await app.run("sh", "-c", "echo $COLOR $SIZE $LEFT") == ["blue 9 1"]

    await eventually(has_both, ignoring=Exception)
    await app.reaches("Ready")
    assert set(isolation.copies((await app.pods())[0])) == {"conf", "look", "extra"}
    assert (await hooked.get(DEPLOYMENT))["metadata"]["generation"] == 2  # one restart


async def test_workloads_take_a_shared_config_map_in_turn_and_a_primary_last(hooked):
    primary = await Isolated.start(
        hooked, workload(name="a", labels={"run": "a", "app.kubernetes.io/component": "master"})
    )
    replicas = await Isolated.start(hooked, workload(name="b"))
    lives = await primary.lives()
    await primary.commit(BAD)
    await replicas.reaches("RolledBack")
    await primary.reaches(
        "Blocked", "StatefulSet/b shares the ConfigMap conf and takes the edit first. There, the edit"
    )
    assert (await primary.lives(), await primary.text()) == (lives, BAD)

    await primary.commit(GOOD)
    await primary.reaches("Queued")
    for each in (replicas, primary):
        await each.serves("2")
        await each.reaches("Ready")


async def test_pods_start_with_no_operator_a_full_quota_or_no_guard(idle_node, chosen):
    node = idle_node
    async with operating(node, chosen=chosen, webhook=True):
        app = await Isolated.start(node, workload(replicas=1), approval="Never")
    await app.delete_pods()
    await app.serves("1")
    async with operating(node, chosen=chosen, webhook=True):
        stored = await app.until(lambda status: "1 of 1 pods read" in str(status))
        assert objects.condition(stored, "Isolated")["status"] == "False"
        await app.commit(BAD)
        await app.reaches("RolledBack")  # taken out, since a pod read it when that was decided
        await app.commit(TEXT)

        await node.apply(build.manifest(QUOTA, "full", spec={"hard": {"configmaps": "1"}}), QUOTA)
        await node.until(QUOTA, lambda obj: obj["status"].get("used"), "full")
        await app.delete_pods()
        await app.until(lambda status: "exceeded quota" in status["isolation"].get("obstacle", ""))
        await app.serves("1")


async def test_after_opting_out_the_copies_follow_the_users_config_map(hooked):
    app = await Isolated.start(hooked, workload(replicas=1))
    await app.commit(GOOD)
    assert "It restarts the only pod" in message(await app.reaches("AwaitingApproval"))
    await hooked.client.delete(CONFIG_MAP, (await app.copies())[0])

    def hold(text):
        async def do_they():
            return [copy["data"][FILE] for copy in await app.copies()] == [text]

        return eventually(do_they)

    await hold(TEXT)
    await hooked.edit(STATEFUL_SET, {"metadata": {"annotations": {marks.GUARD: None}}})
    await hooked.gone(GUARD, app.guard)
    await hold(GOOD)
    await app.commit(BAD)
    await hold(BAD)


async def test_a_new_workloads_pods_get_copies_and_start_before_its_guard_has_answered(hooked, monkeypatch):
    monkeypatch.setattr(defaults, "_GUARD_TAKES", timedelta(hours=1))
    app = Guarded(hooked, workload(DEPLOYMENT))
    await hooked.put(guard(workload(DEPLOYMENT), profile="oracle"))
    await hooked.put(build.manifest(CONFIG_MAP, "conf", data={FILE: TEXT}), workload(DEPLOYMENT, 0))
    await hooked.settle(app.guard, GUARD)
    await hooked.put(workload(DEPLOYMENT))
    await app.whole()
    assert [list(isolation.copies(pod)) for pod in await app.pods()] == [["conf"]] * 2


async def test_a_rollback_also_undoes_what_a_superseded_change_had_spread(hooked):
    app = await Isolated.start(hooked, workload(replicas=3))
    await app.commit(GOOD)
    await hooked.reaches("Spreading", "app-statefulset-2", kind=CHANGE)
    await app.commit(BAD)
    assert "may still run" not in message(await app.reaches("RolledBack"))
    assert (await app.live("level"), await app.changes()) == (["1"] * 3, ["Succeeded", "Superseded", "RolledBack"])


@pytest.mark.parametrize("kind", [DEPLOYMENT, STATEFUL_SET], ids=lambda kind: kind.name)
async def test_pods_that_an_autoscaler_adds_during_a_trial_get_the_last_good_files(hooked, kind):
    app = await Isolated.start(hooked, workload(kind), trial="10m")
    async with app.watching() as seen:
        await app.commit(GOOD)
        await app.reaches("Progressing", "watching pod")
        target = {"apiVersion": kind.api_version, "kind": kind.name, "name": "app"}
        scaling = {"scaleTargetRef": target, "minReplicas": 4, "maxReplicas": 4}
        await hooked.apply(build.manifest(AUTOSCALER, "app", spec=scaling), AUTOSCALER)
        await hooked.until(kind, lambda obj: obj["status"].get("readyReplicas") == 4)
        assert (await app.live("level")).count("2") == len(seen[GOOD]) == 1

    await hooked.edit(GUARD, {"spec": {"trial": "0s"}}, app.guard)
    await app.commit(GOOD.replace("2", "3"))
    await app.serves("3", 4)
