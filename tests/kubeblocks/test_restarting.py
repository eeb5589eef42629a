"""Restarts and their rollbacks, in pods of a toy program."""

import pytest

from tests.support import build
from tests.support.component import BUDGET, FILE, TEXT, Component, constraint, item, item_status, request, shell, toy
from tests.support.space import message
from trimtab.kube import objects
from trimtab.kube.kinds import CONFIG_MAP, DEPLOYMENT, POD, REPLICA_SET
from trimtab.kube.objects import dig
from trimtab.kubeblocks.api import CONFIGURATION, FLAT_REQUEST, REQUEST

pytestmark = pytest.mark.real_node


async def test_the_primary_goes_last_and_a_slow_start_is_no_crash(node):
    app = await Component.start(node)
    await node.edit(POD, {"metadata": {"labels": {"role": "primary"}}}, "app-1")
    mark = node.audit_mark()
    await app.change({"mode": "slow"})
    assert (app.disruptions(mark), await app.live("mode")) == (["evict app-0", "evict app-1"], ["slow"] * 2)


@pytest.mark.parametrize(
    "policy",
    [
        *(pytest.param(p, marks=pytest.mark.long) for p in ("simple", "rolling", "dynamicReloadBeginRestart")),
        "parallel",
    ],
)
async def test_fault_3_a_policy_that_restarts_is_honoured_for_a_dynamic_change(node, policy):
    trigger = shell("cp /conf/app.conf /tmp/live; echo reloaded > /proc/1/fd/1")
    app = await Component.start(node, toy(replicas=3), constraint_name=await constraint(node, reloadOptions=trigger))
    mark = node.audit_mark()
    assert item_status(await app.change({"level": "2"}, policy=policy))["updatePolicy"] == policy
    assert (app.disruptions(mark), await app.live("level")) == (
        ["evict app-2", "evict app-1", "evict app-0"],
        ["2"] * 3,
    )
    calls = [entry["requestURI"] for entry in node.requests_since(mark)]
    assert sum("reloaded" in call for call in calls) == (3 if policy == "dynamicReloadBeginRestart" else 0)
    evictions = [n for n, call in enumerate(calls) if "/eviction" in call]
    assert (evictions[2] == evictions[1] + 1 or not any("/exec" in c for c in calls[evictions[1] : evictions[2]])) == (
        policy == "parallel"
    )


async def test_faults_1_and_8_all_configurations_and_whole_files_take_one_restart(node):
    workload = toy()
    pod = workload["spec"]["template"]["spec"]
    pod["volumes"].append({"name": "more", "configMap": {"name": "more"}})
    pod["containers"][0]["volumeMounts"].append({"name": "more", "mountPath": "/more"})
    await node.apply(build.manifest(CONFIG_MAP, "more", data={"motd": "old"}), CONFIG_MAP)
    items = [item(await constraint(node), keys=[FILE]), item(None, "extra", "more")]
    app = await Component.start(node, workload, {FILE: TEXT, "notes": "old"}, items=items)
    mark = node.audit_mark()

    asked = request("all", {"level": "2"})
    configurations = asked["spec"]["reconfigure"]["configurations"]
    configurations[0]["keys"].append({"key": "notes", "fileContent": "new\n"})
    configurations.append({"name": "extra", "keys": [{"key": "added", "fileContent": "new too"}]})
    await node.create(asked, REQUEST)
    done = await app.ended("all", "Succeed")
    assert await app.run("cat", "/conf/notes", "/more/added") == ["new\nnew too"] * 2
    assert (await app.live("level"), app.disruptions(mark)) == (["2"] * 2, ["evict app-1", "evict app-0"])
    assert done["status"]["reconfiguringStatus"]["configurationStatus"][1]["updatedParameters"] == {
        "addedKeys": {"added": ""}
    }


@pytest.mark.long
async def test_a_failing_sidecar_refuses_the_change_and_costs_no_pod(node):
    app = await Component.start(node, toy(replicas=1))
    workload = toy(replicas=1)
    workload["spec"]["template"]["spec"]["containers"].append(build.container("exit 1", name="side"))
    await node.edit(app.kind, {"spec": workload["spec"]})

    def is_looping(pod):
        counts = {status["name"]: status for status in dig(pod, "status", "containerStatuses", default=())}
        return dig(counts, "side", "restartCount", default=0) >= 2 and counts["main"]["ready"]

    await node.until(POD, is_looping, "app-0")
    mark = node.audit_mark()
    assert "while container side in pod app-0" in message(await app.change({"level": "2"}, "Failed"))
    assert app.disruptions(mark) == []


@pytest.mark.long
async def test_a_sub_path_mount_means_a_restart(node):
    app = await Component.start(node, toy(replicas=1, mount={"mountPath": "/conf/app.conf", "subPath": FILE}))
    assert "subPath" in message(await app.change({"level": "2"}, "Failed", policy="autoReload"))
    await app.change({"level": "2"})
    assert await app.live("level") == ["2"]
    await app.change({"mode": "crash"}, "Failed")
    assert await app.live("mode") == ["fine"]


async def test_fault_2_a_pod_that_never_gets_ready_is_rolled_back_at_the_deadline(node):
    app = await Component.start(node, progressDeadlineSeconds=600)
    lives = await app.lives()
    name = await app.ask({"mode": "hang"})
    await node.until(
        POD, lambda pod: objects.uid(pod) != lives["app-1"][0] and pod["status"]["phase"] == "Running", "app-1"
    )
    await node.edit(CONFIGURATION, {"spec": {"progressDeadlineSeconds": 1}}, "shop-db")
    await app.until(lambda status: dig(status, "run", "phase") == "RollingBack" or "run" not in status)
    await node.edit(CONFIGURATION, {"spec": {"progressDeadlineSeconds": 600}}, "shop-db")
    assert "no progress for 1 s: pod app-1 is starting" in message(await app.ended(name, "Failed"))
    await app.whole()
    assert (await app.text(), await app.changed_since(lives)) == (TEXT, ["app-1"])


@pytest.mark.parametrize(("mode", "phase"), [("other", "Succeed"), ("crash", "Failed")])
@pytest.mark.long
async def test_a_second_pod_restarting_during_the_trial_leads_to_the_same_end(node, mode, phase):
    app = await Component.start(node, toy(replicas=3))
    lives = await app.lives()
    name = await app.ask({"mode": mode})
    await node.until(CONFIG_MAP, lambda config_map: mode in config_map["data"][FILE], "conf")
    await node.delete(POD, "app-1")
    await app.ended(name, phase)
    await app.whole()
    assert await app.live("mode") == [mode if phase == "Succeed" else "fine"] * 3
    assert ("app-0" in await app.changed_since(lives)) == (phase == "Succeed")


async def test_a_deployment_is_tried_on_an_extra_pod_and_keeps_its_own_pace(node):
    pace = {"strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "100%", "maxUnavailable": "50%"}}}
    app = await Component.start(node, toy(DEPLOYMENT, **pace))
    lives, mark = await app.lives(), node.audit_mark()

    failed = await app.change({"mode": "crash"}, "Failed")
    assert message(failed).endswith("Its last output:\nFATAL: no such mode")
    assert message(failed).startswith("container main in pod app-trial-2 ends with exit code 3")
    assert (await app.lives(), (await node.get(DEPLOYMENT))["metadata"]["generation"]) == (lives, 1)

    await app.change({"mode": "other"})
    after = await node.get(DEPLOYMENT)
    assert (await app.live("mode"), app.disruptions(mark)) == (
        ["other"] * 2,
        ["delete app-trial-2", "delete app-trial-3"],
    )
    assert (after["spec"]["strategy"], after["spec"].get("minReadySeconds")) == (pace["strategy"], None)
    assert list(after["spec"]["template"]["metadata"]["annotations"]) == ["config.kubeblocks.io/restart-main"]
    assert "trimtab" not in [entry["manager"] for entry in after["metadata"]["managedFields"]]
    assert len(await node.all(REPLICA_SET)) == 2


@pytest.mark.long
async def test_a_restart_in_the_shape_of_1_0_covers_each_component(node):
    db = await Component.start(node)
    web = await Component.start(node, toy(DEPLOYMENT, 1, "web", "web"), component="web")
    lives = await db.lives(), await web.lives()
    spec = {"clusterName": "shop", "type": "Restart", "restart": [{"componentName": "db"}, {"componentName": "web"}]}
    await node.create(build.manifest(FLAT_REQUEST, "restart", spec=spec), FLAT_REQUEST)
    status = (await db.ended("restart", "Succeed", FLAT_REQUEST))["status"]
    assert (await db.changed_since(lives[0]), await web.changed_since(lives[1])) == (list(lives[0]), list(lives[1]))
    assert status["progress"] == "3/3"
    details = status["components"]["db"]["progressDetails"]
    assert [(pod["objectKey"], pod["status"]) for pod in details] == [
        ("Pod/app-0", "Succeed"),
        ("Pod/app-1", "Succeed"),
    ]
    template = (await node.get(DEPLOYMENT, "web"))["spec"]["template"]
    assert objects.annotations(template) == {"kubeblocks.io/restart": status["startTimestamp"]}


@pytest.mark.long
async def test_when_one_component_fails_the_other_is_rolled_back_too(node):
    db = await Component.start(node, toy(replicas=1))
    web = await Component.start(node, toy(replicas=1, name="web", config_map="web"), component="web")

    async def both(name, mode, phase):
        parts = [("db", "level", "2"), ("web", "mode", mode)]
        changes = [{"componentName": c, "parameters": [{"key": key, "value": value}]} for c, key, value in parts]
        spec = {"clusterName": "shop", "type": "Reconfiguring", "reconfigures": changes}
        await node.create(build.manifest(FLAT_REQUEST, name, spec=spec), FLAT_REQUEST)
        return await db.ended(name, phase, FLAT_REQUEST)

    assert "db: another component of the request failed" in message(await both("bad", "crash", "Failed"))
    assert (await db.text(), await db.live("level"), await web.live("mode")) == (TEXT, ["1"], ["fine"])
    done = await both("good", "other", "Succeed")
    assert (await db.live("level"), await web.live("mode")) == (["2"], ["other"])
    assert sorted(done["status"]["reconfiguringStatusAsComponent"]) == ["db", "web"]


async def test_fault_14_a_budget_holds_evictions_and_only_a_repair_overtakes(node):
    app = await Component.start(node)
    await node.apply(build.manifest(BUDGET, "all", spec={"minAvailable": 2, "selector": {}}), BUDGET)
    await node.until(BUDGET, lambda budget: budget["status"]["currentHealthy"] == 2, "all")
    lives = await app.lives()
    stuck = await app.ask({"mode": "other", "level": "2"})
    await node.reaches("Progressing", stuck, "may not be evicted yet: The disruption budget all needs 2", REQUEST)
    await app.until(lambda status: status["run"].get("stuck"))
    patient = await app.ask({"color": "red"})
    await node.reaches("Progressing", patient, f"queued behind OpsRequest/{stuck}", REQUEST)

    repair = await app.ask({"level": "3"})
    assert f"overtaken by OpsRequest/{repair}" in message(await app.ended(stuck, "Aborted"))
    await app.ended(repair, "Succeed")
    await app.ended(patient, "Succeed")
    assert await app.overrides() == {"level": "3", "color": "red"}
    assert (await app.live("mode"), await app.changed_since(lives)) == (["fine"] * 2, [])


@pytest.mark.parametrize(
    "how",
    [
        "cancel",
        *(pytest.param(how, marks=pytest.mark.long) for how in ("delete", "timeout", "delete the Configuration")),
    ],
)
async def test_fault_15_calling_off_a_running_request_rolls_it_back(node, how):
    app = await Component.start(node, trialSeconds=600)
    lives = await app.lives()
    name = await app.ask({"mode": "other"})
    await node.reaches("Progressing", name, "watching pod app-1", REQUEST)
    if how == "delete the Configuration":
        await node.delete(CONFIGURATION, "shop-db")
        await node.gone(CONFIGURATION, "shop-db")
        await app.ended(name, "Failed")
        assert await app.text() == TEXT
        return
    if how == "delete":
        await node.delete(REQUEST, name)
        assert await node.get(REQUEST, name) is None
        await app.until(lambda status: status["revisions"][0]["result"] == "Cancelled")
    else:
        await node.edit(REQUEST, {"spec": {"cancel": True} if how == "cancel" else {"timeoutSeconds": 1}}, name)
        await app.ended(name, "Cancelled" if how == "cancel" else "Aborted")
    assert (await app.text(), await app.live("mode"), await app.overrides()) == (TEXT, ["fine"] * 2, {})
    assert await app.changed_since(lives) == ["app-1"]


@pytest.mark.long
async def test_a_recreate_deployment_gets_a_trial_too(node):
    app = await Component.start(node, toy(DEPLOYMENT, 3, strategy={"type": "Recreate"}))
    lives = await app.lives()
    await app.change({"mode": "crash"}, "Failed")
    await app.whole()
    assert (len(await app.changed_since(lives)), await app.live("mode")) == (1, ["fine"] * 3)
    await app.change({"mode": "other"})
    assert (await app.live("mode"), (await node.get(DEPLOYMENT))["metadata"]["generation"]) == (["other"] * 3, 1)
