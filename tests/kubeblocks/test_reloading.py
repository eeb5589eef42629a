"""Triggers, in pods of a toy program."""

import pytest

from tests.support import build
from tests.support.component import FILE, TEXT, Component, constraint, item_status, shell, toy
from tests.support.programs import operating
from tests.support.space import message
from trimtab.changes.planning import handover
from trimtab.kube import objects
from trimtab.kube.kinds import CONFIG_MAP, POD

pytestmark = pytest.mark.real_node

COPY = "cp /conf/app.conf /tmp/live"


async def test_a_signal_reloads_every_pod_and_the_request_has_upstreams_status(node):
    app = await Component.start(node, toy(replicas=3))
    lives = await app.lives()
    done = await app.change({"level": "2", "color": "red"})
    assert (await app.live("level"), await app.changed_since(lives)) == (["2"] * 3, [])

    status = done["status"]
    assert {c["type"]: (c["status"], c["reason"]) for c in status["conditions"]} == {
        "Ready": ("True", "Succeed"),
        "Progressing": ("True", "OpsRequestProgressingStarted"),
        "Validated": ("True", "ValidateOpsRequestPassed"),
        "Reconfigure": ("True", "ReconfigureStarted"),
        "ReconfigurePersisted": ("True", "ReconfigurePersisted"),
        "ReconfigureRunning": ("True", "ReconfigureRunning"),
        "ReconfigureSucceed": ("True", "ReconfigureSucceed"),
        "Succeed": ("True", "OpsRequestProcessedSuccessfully"),
    }
    assert item_status(done) == {
        "name": "main",
        "updatePolicy": "autoReload",
        "status": "Finished",
        "message": "confirmed on 3 of 3 pods",
        "succeedCount": 3,
        "expectedCount": 3,
        "lastStatus": "None",
        "lastAppliedConfiguration": {FILE: await app.text()},
        "updatedParameters": {"updatedKeys": {FILE: '{"level":"2","color":"red"}'}},
    }
    assert status["startTimestamp"] <= status["completionTimestamp"]
    assert [pod["status"] for pod in status["components"]["db"]["progressDetails"]] == ["Succeed"] * 3
    assert (await node.event("OpsRequestProcessedSuccessfully"))["involvedObject"]["name"] == objects.name(done)
    (stored,) = (await app.reaches("Ready"))["status"]["configurationStatus"]
    assert (stored["phase"], stored["lastDoneRevision"], stored["reconcileDetail"]["succeedCount"]) == (
        "Finished",
        "2",
        3,
    )

    again = await app.change({"level": "2"})
    assert (again["status"]["progress"], objects.condition(again, "ReconfigureNoChanged")["status"]) == ("-/-", "True")


async def test_fault_4_a_deleted_parameter_leaves_the_file_and_stays_out(node):
    app = await Component.start(node, toy(replicas=1))
    lives = await app.lives()
    await app.change({"level": None})
    assert (await app.text(), await app.overrides()) == (TEXT.replace("level = 1\n", ""), {"level": None})
    assert (await app.live("level"), await app.changed_since(lives)) == ([""], [])

    await constraint(node, reloadOptions=shell(COPY))  # one that is handed values cannot unset one
    await app.change({"color": "red"})
    await app.change({"color": None})
    assert await app.changed_since(lives) == ["app-0"]


async def test_faults_12_and_16_a_command_gets_its_own_arguments_and_any_value_as_a_vector(node):
    trigger = shell(f'printf "%s|" "$0" "$@" >> /tmp/calls; ls $volume_dir/app.conf && {COPY}')
    name = await constraint(node, reloadOptions=trigger, formatterConfig={"format": "props-plus"}, readBackCommand=None)
    app = await Component.start(node, toy(replicas=1), constraint_name=name)
    value = "$(touch /tmp/pwned); `id` 'a' \"b\" " + "x" * 70
    await app.change({"color": value, "password": "hunter 2"})
    assert await app.run("cat", "/tmp/calls") == [f"own-argument|color|{value}|own-argument|password|hunter 2|"]
    assert "pwned" not in (await app.run("ls", "/tmp"))[0]
    assert "hunter" not in await app.everything_shown()


async def test_fault_2_a_reload_command_that_exits_1_leaves_the_old_file_in_place(node):
    trigger = shell('echo "cannot take $2" >&2; exit 1')
    app = await Component.start(node, constraint_name=await constraint(node, reloadOptions=trigger))
    lives = await app.lives()
    failed = await app.change({"level": "2"}, "Failed")
    assert "the reload of pod app-1 failed: the reload command ended with exit code 1: cannot take 2" in message(failed)
    assert (await app.text(), await app.run("cat", "/conf/app.conf")) == (TEXT, [TEXT.strip()] * 2)
    assert (await app.overrides(), await app.changed_since(lives)) == ({}, [])
    await app.reaches("Ready")


async def test_fault_7_a_wrong_read_back_on_a_later_pod_takes_the_first_back_too(node):
    trigger = shell(f'[ "$(hostname)" = app-0 ] || {COPY}')
    app = await Component.start(node, constraint_name=await constraint(node, reloadOptions=trigger))
    failed = await app.change({"level": "2"}, "Failed")
    assert message(failed) == "pod app-0 has level=1, and not 2. The old configuration is back"
    assert (await app.text(), await app.live("level")) == (TEXT, ["1", "1"])


async def test_a_pod_that_dies_on_trial_spares_the_others(node):
    trigger = shell(f'{COPY}; [ "$2" = 1 ] || (sleep 1; kill 1) >/dev/null 2>&1 &')
    app = await Component.start(node, constraint_name=await constraint(node, reloadOptions=trigger), trialSeconds=60)
    lives = await app.lives()
    assert "app-1" in message(await app.change({"level": "2"}, "Failed"))
    assert (await app.live("level"), await app.changed_since(lives)) == (["1", "1"], ["app-1"])


async def test_a_batch_a_script_and_a_selector(node):
    scripts = {"apply": f"#!/bin/sh\ncat > /tmp/batch; {COPY}"}
    await node.apply(build.manifest(CONFIG_MAP, "scripts", data=scripts), CONFIG_MAP)
    template = "{{ range $name, $value := . }}{{ $name | upper }}:{{ $value }};{{ end }}"
    name = await constraint(
        node,
        reloadOptions={
            "shellTrigger": {"command": ["apply"], "batchReload": True, "batchParamsFormatterTemplate": template}
        },
        scriptConfigs=[{"scriptConfigMapRef": "scripts", "namespace": node.name}],
        selector={"matchLabels": {"role": "leader"}},
        readBackCommand=None,
    )
    app = await Component.start(node, constraint_name=name)
    await node.edit(POD, {"metadata": {"labels": {"role": "leader"}}}, "app-0")
    await app.change({"level": "2", "color": "red"})
    assert await app.run("sh", "-c", "cat /tmp/batch; true") == ["COLOR:red;LEVEL:2;", ""]


async def test_a_template_trigger_gets_only_inert_values(node):
    script = """
    {{- range $name, $value := .arg0 }}{{ if eq $value "bad" }}{{ failed "no such color" }}{{ end }}{{ end }}
    {{- patchParams "base.conf" "/tmp/patched" }}{{ exec "cp" "/conf/app.conf" "/tmp/live" }}"""
    files = {"reload.yaml": "scripts: reload.tpl\n", "reload.tpl": script, "base.conf": "kept = 1\n"}
    await node.apply(build.manifest(CONFIG_MAP, "scripts", data=files), CONFIG_MAP)
    trigger = {"tplScriptTrigger": {"scriptConfigMapRef": "scripts", "namespace": node.name, "sync": True}}
    app = await Component.start(node, toy(replicas=1), constraint_name=await constraint(node, reloadOptions=trigger))
    lives = await app.lives()
    await app.change({"color": "red"})
    is_patched = 'test "$(cat /tmp/patched)" = "$0" || { echo "it has: $(cat /tmp/patched)" >&2; exit 1; }'
    await app.run("sh", "-c", is_patched, "kept = 1\ncolor = red")
    assert "no such color" in message(await app.change({"color": "bad"}, "Failed"))
    refused = await app.change({"color": "1;DROP"}, "Failed", policy="operatorSyncUpdate")
    assert "not safe to hand to a reload template" in message(refused)
    assert await app.changed_since(lives) == []


async def test_fault_7_a_program_that_watches_its_file_is_not_taken_on_trust(node):
    name = await constraint(node, reloadOptions={"autoTrigger": {}}, readBackCommand=None)
    app = await Component.start(node, constraint_name=name)
    await app.change({"level": "2"}, policy="autoReload")
    assert await app.run("tail", "-1", "/conf/app.conf") == ["level = 2"] * 2
    await constraint(node, reloadOptions={"autoTrigger": {}})  # the toy does not watch, as reading back now shows
    assert "has level=1, and not 3" in message(await app.change({"level": "3"}, "Failed"))


async def test_a_check_command_refuses_before_anything_is_written(node):
    check = ["sh", "-c", "! grep crash || { echo 'no such mode' >&2; exit 1; }"]
    app = await Component.start(node, toy(replicas=1), constraint_name=await constraint(node, checkCommand=check))
    mark = node.audit_mark()
    assert "exit code 1: no such mode" in message(await app.change({"mode": "crash"}, "Failed"))
    assert not {"configmaps", "pods", "pods/eviction"} & {resource for resource, _ in node.writes_since(mark)}


async def test_a_value_that_the_file_has_and_the_pods_lack_is_made_live(idle_node):
    app = await Component.start(idle_node, toy(replicas=1))
    await app.edit_text(TEXT.replace("1", "2"))  # before there is an operator, so it passes for live
    async with operating(idle_node):
        assert (await app.change({"level": "2"}))["status"]["progress"] == "1/1"
    assert await app.live("level") == ["2"]


@pytest.mark.parametrize(("is_disturbed", "checks"), [(False, ""), (True, "checked")])
async def test_a_request_is_checked_again_only_if_something_has_changed_since(node, monkeypatch, is_disturbed, checks):
    name = await constraint(node, checkCommand=["sh", "-c", "echo checked >> /tmp/checks"])
    app, taken = await Component.start(node, toy(replicas=1), constraint_name=name), handover.taken
    await app.reaches("Ready")

    async def after_admission(observed, request):
        assert (await app.run("sh", "-c", "cat /tmp/checks; : > /tmp/checks"))[0].startswith("checked")
        if is_disturbed:
            await node.edit(POD, {"metadata": {"labels": {"edited": "yes"}}}, "app-0")
        return await taken(observed, request)

    monkeypatch.setattr(handover, "SECONDS", 60)
    monkeypatch.setattr(handover, "taken", after_admission)
    await app.change({"level": "2"})
    assert await app.run("cat", "/tmp/checks") == [checks]
