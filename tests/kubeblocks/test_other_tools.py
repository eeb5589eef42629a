"""Living with whatever else writes the ConfigMap."""

import asyncio
import json

import pytest

from tests.support import build
from tests.support.component import FILE, OPTED_IN, TEXT, Component, configuration, constraint, item, toy
from tests.support.programs import operating, trimtab
from tests.support.space import message
from trimtab import programs
from trimtab.health.pods import is_ready
from trimtab.kube import objects
from trimtab.kube.kinds import CONFIG_MAP, POD, SECRET, STATEFUL_SET
from trimtab.kubeblocks.api import CONFIGURATION, REQUEST

pytestmark = pytest.mark.real_node


async def test_creating_and_deleting_restart_nothing_and_a_restart_of_the_operator_writes_nothing(idle_node):
    app = await Component.start(idle_node)
    lives = await app.lives()
    async with operating(idle_node):
        name = objects.name(await app.change({"level": "2"}))
        await idle_node.until(REQUEST, lambda obj: "trimtab.dev/ended" in objects.labels(obj), name)
        await idle_node.settle("shop-db", CONFIGURATION)
    mark = idle_node.audit_mark()
    async with operating(idle_node):
        await idle_node.settle("shop-db", CONFIGURATION)
        assert idle_node.writes_since(mark) == [("configurations/status", "shop-db")]
        await idle_node.delete(REQUEST, name)
        await idle_node.settle("shop-db", CONFIGURATION)
    await idle_node.delete(CONFIGURATION, "shop-db")  # with no operator to wait for
    await idle_node.gone(SECRET, "app-statefulset-history")
    assert (await app.text(), await app.changed_since(lives)) == (TEXT.replace("1", "2"), [])


async def test_an_outside_edit_becomes_the_base_and_keeps_the_overrides(node):
    app = await Component.start(node)
    await app.change({"level": "2"})
    await app.edit_text("# theirs\nmode = other\nlevel = 7\n")
    revision = (await app.settled(3))["status"]["revisions"][0]
    assert (revision["origin"], revision["by"], revision["summary"]) == ("OutsideEdit", "kubectl-edit", "mode=other")
    assert await app.text() == "# theirs\nmode = other\nlevel = 2\n"
    assert (await app.live("mode"), await app.live("level")) == (["other"] * 2, ["2"] * 2)

    await node.edit(CONFIGURATION, [{"op": "remove", "path": "/spec/configItemDetails/0/configFileParams"}], "shop-db")
    await app.settled(4)
    assert (await app.text(), await app.live("level")) == ("# theirs\nmode = other\nlevel = 7\n", ["7"] * 2)


async def test_a_bad_outside_edit_stops_at_the_first_pod_and_is_taken_out_until_a_tool_insists(node):
    app = await Component.start(node, toy(replicas=3))
    await app.reaches("Ready")
    lives, bad = await app.lives(), TEXT.replace("fine", "crash")
    await app.edit_text(bad)
    stalled = await app.reaches("RolledBack", "FATAL: no such mode")
    assert message(stalled).startswith("the edit by kubectl-edit failed: container main in pod app-2")
    assert (await app.text(), await app.changed_since(lives)) == (TEXT, ["app-2"])

    await node.delete(POD, "app-0")
    await node.until(POD, lambda pod: objects.uid(pod) != lives["app-0"][0] and is_ready(pod), "app-0")
    assert await app.live("mode") == ["fine"] * 3

    lives = await app.lives()
    for _ in range(3):
        await app.has_text(TEXT)
        await node.apply(build.manifest(CONFIG_MAP, "conf", data={FILE: bad}), CONFIG_MAP, "argocd-controller")
    await app.reaches("Contested", "argocd-controller has put it back 3 times, so it stays in the ConfigMap")
    restart = await app.change(phase="Failed", type="Restart", restart=[{"componentName": "db"}])
    assert message(restart).startswith("the pods would start with a bad file")
    assert (await app.text(), await app.changes()) == (bad, ["Succeeded", "RolledBack"])

    await app.edit_text(TEXT)
    await app.reaches("Ready")
    assert await app.changed_since(lives) == []


async def test_an_outside_edit_during_a_request_is_kept_and_the_request_goes_on(node):
    app = await Component.start(node, trialSeconds=600)
    name = await app.ask({"level": "2"})
    await node.reaches("Progressing", name, "watching pod", REQUEST)
    await node.edit(CONFIGURATION, {"spec": {"trialSeconds": 0}}, "shop-db")
    await app.edit_text(await app.text() + "color = red\n")
    await app.ended(name, "Succeed")
    assert (await app.live("level"), await app.live("color")) == (["2"] * 2, ["red"] * 2)


async def test_a_comment_added_during_a_change_does_not_stop_it(node):
    app = await Component.start(node, toy(replicas=1), trialSeconds=3)
    mark, name = node.audit_mark(), await app.ask({"mode": "other"})
    await node.until(CONFIG_MAP, lambda config_map: "other" in config_map["data"][FILE], "conf")
    await app.until(lambda status: "run" not in status or status["run"].get("written"))
    await app.edit_text(await app.text() + "# theirs\n")
    await app.ended(name, "Succeed")
    await app.settled(3)
    assert (app.disruptions(mark), (await app.text()).endswith("# theirs\n")) == (["evict app-0"], True)


async def test_a_tool_that_keeps_reverting_is_named(node):
    app = await Component.start(node, toy(replicas=1))
    await app.change({"level": "2"})
    for _ in range(3):
        await node.until(CONFIG_MAP, lambda config_map: config_map["data"][FILE] != TEXT, "conf")
        await node.apply(build.manifest(CONFIG_MAP, "conf", data={FILE: TEXT}), CONFIG_MAP, "argocd-controller")
    assert message(await app.reaches("Contested")).startswith("argocd-controller keeps reverting the ConfigMap conf")
    assert await app.text() == TEXT
    await node.settle("shop-db", CONFIGURATION)
    await node.until(CONFIG_MAP, lambda config_map: config_map["data"][FILE] != TEXT, "conf")


@pytest.mark.long
async def test_overrides_edited_by_hand_are_rolled_back_and_not_tried_again(node):
    app = await Component.start(node, toy(replicas=1))
    await app.reaches("Ready")

    async def override(mode):
        items = [item(node.name) | {"configFileParams": {FILE: {"parameters": {"mode": mode}}}}]
        await node.edit(CONFIGURATION, {"spec": {"configItemDetails": items}}, "shop-db")

    await override("crash")
    stalled = await app.reaches("RolledBack", "FATAL: no such mode")
    assert (stalled["status"]["configurationStatus"][0]["phase"], await app.text()) == ("FailedAndPause", TEXT)
    await app.change({"level": "2"})
    await app.change({"level": "3"})
    assert (await app.reaches("RolledBack"))["status"]["liveRevision"] == 4  # so nothing came between the two
    await override("other")
    await app.settled(5)
    assert await app.live("mode") == ["other"]


@pytest.mark.long
async def test_a_real_helm_upgrade_works_after_a_change_and_its_rollout_is_waited_out(node, tmp_path):
    workload = toy()
    workload["metadata"] |= OPTED_IN
    workload["spec"]["template"]["metadata"]["annotations"] = {"checksum": "{{ .Values.mode }}"}
    config_map = build.manifest(CONFIG_MAP, "conf", data={FILE: TEXT.replace("fine", "{{ .Values.mode }}")})
    (tmp_path / "chart/templates").mkdir(parents=True)
    (tmp_path / "chart/Chart.yaml").write_text("apiVersion: v2\nname: toy\nversion: 1.0.0\n")
    (tmp_path / "chart/templates/all.yaml").write_text(f"{json.dumps(workload)}\n---\n{json.dumps(config_map)}\n")
    place = ["--kubeconfig", node.cluster.kubeconfig, "-n", node.name]

    async def helm_upgrade(mode):
        helm = ["env", f"HOME={tmp_path}", str(await asyncio.to_thread(programs.find, "helm"))]
        result = await trimtab(
            "upgrade", "-i", "toy", tmp_path / "chart", "--set", f"mode={mode}", *place, program=helm
        )
        assert result.code == 0, result.err

    await helm_upgrade("fine")
    app = Component(node, workload)
    await node.apply(configuration(workload, [item(await constraint(node))]), CONFIGURATION)
    await app.whole()
    result = await trimtab("config", "set", "sts/app", "level=2", *place)
    assert result.out.endswith(
        f"The Helm release toy writes the ConfigMap conf. "
        f"To make this change last, put it in the source of {FILE} in git:\n  level = 2\n"
    )

    await helm_upgrade("other")
    await app.settled(3)
    assert (await app.live("mode"), await app.live("level")) == (["other"] * 2, ["2"] * 2)
    assert objects.annotations((await node.get(STATEFUL_SET))["spec"]["template"]) == {"checksum": "other"}
    await helm_upgrade("other")  # with nothing new, it still takes the override out
    await node.until(CONFIG_MAP, lambda config_map: "level = 2" in config_map["data"][FILE], "conf")
    await app.reaches("Ready")


async def test_the_next_edit_wins_over_a_rollback(node):
    app = await Component.start(node, toy(replicas=1))
    await app.reaches("Ready")
    await app.edit_text(TEXT.replace("1", "2"))
    await app.settled(2)
    result = await trimtab("config", "rollback", "sts/app", "--kubeconfig", node.cluster.kubeconfig, "-n", node.name)
    assert (result.code, await app.text(), await app.live("level"), await app.overrides()) == (0, TEXT, ["1"], {})
    await app.edit_text(TEXT.replace("1", "3"))
    await app.settled(4)
    assert await app.live("level") == ["3"]
