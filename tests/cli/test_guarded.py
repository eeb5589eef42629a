"""The commands on ordinary workloads, guarded or not."""

import json

import pytest

from tests.support import build
from tests.support.component import FILE, TEXT, toy
from tests.support.guarded import Guarded, change
from tests.support.isolated import BAD, GOOD, Isolated
from tests.support.programs import given, operating, trimtab, within
from trimtab.changes import isolation
from trimtab.changes.api import CHANGE, GUARD
from trimtab.kube import objects
from trimtab.kube.kinds import CONFIG_MAP, DAEMON_SET, DEPLOYMENT, SECRET


def conf(text):
    return build.manifest(CONFIG_MAP, "conf", data={FILE: text})


def run(space, *command):
    return trimtab(*command, *within(space))


@pytest.mark.real_node
async def test_the_commands_know_a_daemon_set_with_no_guard(node):
    def agent(script):
        # With no probe, a slow kubelet can call a crashed container ready for long enough to cost the old pod.
        probe = {"exec": {"command": ["sh", "-c", "test -e /tmp/up"]}, "periodSeconds": 1, "timeoutSeconds": 30}
        pod = {"containers": [build.container(script, readinessProbe=probe)]}
        surging = {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}
        return [build.rollout(DAEMON_SET, "agent", pod, updateStrategy=surging, minReadySeconds=2)]

    assert (await given(node, agent(f"echo hello; touch /tmp/up; {build.IDLE}"), "apply", "--wait")).code == 0
    assert "/main] hello" in (await run(node, "logs", "ds/agent")).out
    assert "restarts 1 pod, in a rolling update" in (await given(node, agent("exit 3"), "diff")).out
    failed = await given(node, agent("exit 3"), "apply", "--wait")
    assert (failed.code, "exit code 3" in failed.out, "still serves with 1 pod" in failed.out) == (1, True, True)
    (tree,) = json.loads((await run(node, "status", "ds/agent", "-o", "json")).out)
    assert (tree["reason"], sorted(pod["state"] for pod in tree["children"])) == ("CrashLoop", ["Ready", "Stalled"])


@pytest.mark.real_node
@pytest.mark.long
async def test_a_wait_ends_with_the_guards_verdict_on_that_edit(node):
    app = await Guarded.start(node, toy(DEPLOYMENT))
    await app.reaches("Ready")

    bad = [conf(TEXT.replace("fine", "crash"))]
    assert "This tries an extra pod" in (await given(node, bad, "diff")).out
    failed = await given(node, bad, "apply", "--wait")
    assert (failed.code, "Stalled (RolledBack)" in failed.out) == (1, True), failed
    for command in ("status", "why"):  # though the pods are fine
        result = await run(node, command, "deploy/app")
        assert (result.code, "Guard/app-deployment  Stalled (RolledBack)" in result.out) == (1, True), result
    tree = (await run(node, "status", "guard/app-deployment")).out
    assert ("└── Deployment/app  Ready" in tree, tree.count("  Ready\n")) == (True, 2), tree

    mended = await given(node, [conf(TEXT.replace("1", "2"))], "apply", "--wait")
    assert (mended.code, await app.live("level")) == (0, ["2"] * 2), mended
    assert (await run(node, "undo", "deploy/app")).code == 0
    assert await app.live("level") == ["1"] * 2


async def test_a_wait_takes_no_earlier_verdict_while_the_operator_is_away(idle):
    async with operating(idle):
        await (await Guarded.start(idle, toy(DEPLOYMENT))).reaches("Ready")
    labelled = conf(TEXT) | {"metadata": {"name": "conf", "labels": {"team": "a"}}}
    assert (await given(idle, [labelled], "apply", "--wait")).code == 0
    for verb in ("configured", "unchanged"):
        result = await given(idle, [conf(TEXT.replace("1", "2"))], "apply", "--wait", "--timeout", "1s")
        assert (result.code, verb in result.out, "has yet to act on this edit" in result.out) == (1, True, True), result


@pytest.mark.real_node
async def test_approve_agrees_to_the_one_change_that_waits(node):
    app = await Guarded.start(node, toy(replicas=1), approval="Always")
    await app.reaches("Ready")
    assert "nothing waits for approval in StatefulSet/app" in (await run(node, "approve", "sts/app")).err
    held = await given(node, [conf(TEXT.replace("1", "2"))], "apply", "--wait")
    assert (held.code, "Stalled (AwaitingApproval)" in held.out) == (1, True), held

    await node.apply(change("other", level="3"), CHANGE)
    await node.reaches("AwaitingApproval", "other", kind=CHANGE)
    unclear = await run(node, "approve", "guard/app-statefulset")
    assert (unclear.code, "2 changes" in unclear.err, "change/other" in unclear.err) == (1, True, True), unclear
    await node.delete(CHANGE, "other")
    done = await run(node, "approve", "sts/app", "--wait")
    assert (done.code, "It restarts the only pod" in done.out, await app.live("level")) == (0, True, ["2"]), done


@pytest.mark.real_node
@pytest.mark.long
async def test_from_guard_to_unguard(idle_node):
    def token(value):
        return build.manifest(SECRET, "token", stringData={"TOKEN": value})

    space, workload = idle_node, toy(DEPLOYMENT, replicas=1)
    workload["spec"]["template"]["spec"]["containers"][0]["envFrom"] = [{"secretRef": {"name": "token"}}]
    app = Isolated(space, workload)
    assert (await given(space, [conf(TEXT), token("one"), workload], "apply", "--wait")).code == 0
    unanswered = await run(space, "guard", "deploy/app", "--timeout", "1s")
    assert (unanswered.code, "no operator has answered" in unanswered.err) == (1, True)

    async with operating(space, webhook=True):
        said = (await run(space, "guard", "deploy/app")).out
        for words in ("ConfigMap/conf, Secret/token", "tried on an extra pod", "1 of 1 pods read the ConfigMaps"):
            assert words in said
        await space.edit(GUARD, {"spec": {"trial": "0s"}}, app.guard)
        assert (await run(space, "guard", "deploy/app", "--restart")).code == 0
        assert [isolation.is_marked(pod) for pod in await app.pods()] == [True]

        rotated = await given(space, [token("two")], "apply", "--wait")
        assert (rotated.code, await app.run("sh", "-c", "printf %s $TOKEN")) == (0, ["two"]), rotated
        workload["spec"]["template"]["metadata"]["annotations"] = {"checksum": "bad"}
        assert (await given(space, [conf(BAD), workload], "diff")).out.count("restart: Deployment") == 1
        held = await given(space, [conf(BAD), workload], "apply", "--wait")
        assert (held.code, "exit code 3" in held.out) == (1, True), held
        assert "pass --yes" in (await run(space, "unguard", "deploy/app")).err
        workload["spec"]["template"]["metadata"]["annotations"] = {"checksum": "good"}
        mended = await given(space, [conf(GOOD), workload], "apply", "--wait")
        assert (mended.code, await app.live("level")) == (0, ["2"]), mended

        assert "--format yaml" in (await run(space, "config", "set", "deploy/app", "level=3")).err
        result = await run(space, "config", "set", "deploy/app", "level=3", "--format", "properties")
        (own,) = await space.all(GUARD)
        assert (result.code, objects.name(own), "configMaps" in own["spec"]) == (0, "app-deployment", False), result
        assert "is your own, so it stays" in (await run(space, "unguard", "deploy/app", "--yes")).out
        await space.reaches("InvalidTarget", "app-deployment", "has not opted in", GUARD)


async def test_unguard_overrules_reloaders_annotations(idle):
    notes = {"reloader.stakater.com/auto": "true", "trimtab.dev/guard": "true"}
    await idle.put(toy(DEPLOYMENT, metadata={"annotations": notes}))
    assert (await run(idle, "unguard", "deploy/app")).code == 0
    assert objects.annotations(await idle.get(DEPLOYMENT))["trimtab.dev/guard"] == "false"
