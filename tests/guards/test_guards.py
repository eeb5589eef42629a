"""Guards and Changes, with no other feature running."""

import asyncio
import base64
import hashlib
import json
import random
from datetime import UTC, datetime

import pytest

from tests.support import build
from tests.support.component import FILE, TEXT, toy
from tests.support.guarded import Guarded, change
from tests.support.programs import given, operating, trimtab, within
from tests.support.space import eventually, message, ready
from trimtab.changes.api import CHANGE, GUARD
from trimtab.kube import objects
from trimtab.kube.kinds import CONFIG_MAP, DEPLOYMENT, SECRET, STATEFUL_SET
from trimtab.runtime import marks


@pytest.mark.real_node
async def test_config_set_needs_no_other_api_and_the_timeline_shows_each_change(node):
    app = await Guarded.start(node, toy(DEPLOYMENT), is_guarded=False)

    def config(*arguments):
        return trimtab("config", *arguments, *within(node))

    assert "Name its file's format, as in --format yaml" in (await config("set", "deploy/app", "level=2")).err
    running = asyncio.create_task(config("set", "deploy/app", "level=2", "password=hunter2", "--format", "properties"))
    await node.until(GUARD, name="app-deployment")
    await node.edit(GUARD, {"spec": {"trial": "0s"}}, "app-deployment")
    result = await running
    assert (result.code, result.out.splitlines()[-1]) == (0, "Succeed: confirmed on 2 of 2 pods")
    assert (await app.live("level"), await app.overrides()) == (["2"] * 2, {"level": "2", "password": "hunter2"})

    lives = await app.lives()
    failed = await config("set", "deploy/app", "mode=crash")
    assert (failed.code, failed.err.splitlines()[-1], await app.lives()) == (1, "FATAL: no such mode", lives)
    await app.reaches("Ready")
    await node.settle("app-deployment", GUARD)
    assert await app.changes() == ["Succeeded", "Succeeded", "RolledBack"]
    assert "hunter2" not in json.dumps(await node.all(CHANGE)) + await app.everything_shown()

    assert (await config("rollback", "deploy/app")).code == 0
    assert (await app.text(), await app.overrides(), await app.live("level")) == (TEXT, {}, ["1"] * 2)
    rows = json.loads((await config("history", "deploy/app", "-o", "json")).out)
    assert [row["result"] for row in rows] == ["Succeed", "Failed", "Succeed", "Succeed"]


@pytest.mark.real_node
async def test_any_config_map_is_changed_and_restored_whole_and_each_large_file_is_stored_once(node):
    bundle, blob = base64.encodebytes(random.Random(1).randbytes(370_000)).decode(), random.Random(2).randbytes(500_000)
    files = {"data": {FILE: TEXT, "ca.pem": bundle}, "binaryData": {"blob": base64.b64encode(blob).decode()}}
    app = await Guarded.start(node, toy(replicas=1), files, files=[], approval="Never")
    await app.reaches("Ready")

    await node.edit(CONFIG_MAP, {"binaryData": {"blob": base64.b64encode(blob[::-1]).decode()}}, "conf")
    await app.settled(2)
    assert (await app.run("sha256sum", "/conf/blob"))[0][:64] == hashlib.sha256(blob[::-1]).hexdigest()
    good = await node.get(CONFIG_MAP, "conf")

    broken = {"data": {FILE: "mode = crash\npassword = such\n"}, "binaryData": {"blob": None, "new": "AA=="}}
    await node.edit(CONFIG_MAP, broken, "conf")
    await app.reaches("RolledBack", "FATAL: no *** mode")  # a password is hidden though the file has no format
    after = await node.get(CONFIG_MAP, "conf")
    assert (after["data"], after["binaryData"]) == (good["data"], good["binaryData"])
    assert sum(len(secret["data"].get("content", "")) > 100_000 for secret in await node.all(SECRET)) == 3


@pytest.mark.real_node
@pytest.mark.long
async def test_an_edit_that_would_stop_the_only_pod_waits_unless_its_author_restarts_it(node):
    app = await Guarded.start(node, toy(replicas=1))
    await app.reaches("Ready")
    lives = await app.lives()
    await app.edit_text(TEXT.replace("1", "2"))
    held = await app.reaches("AwaitingApproval", "It restarts the only pod of StatefulSet/app")
    assert (await app.changes(), await app.changed_since(lives)) == (["Succeeded", "AwaitingApproval"], [])
    await app.approve(held, GUARD)
    await app.settled(2)
    assert await app.live("level") == ["2"]

    await app.edit_text(TEXT.replace("1", "3"))
    await app.reaches("AwaitingApproval")
    mark = node.audit_mark()
    await node.edit(STATEFUL_SET, {"spec": {"template": {"metadata": {"annotations": {"checksum": "3"}}}}})
    await app.settled(3)
    assert (await app.live("level"), app.disruptions(mark)) == (["3"], [])


@pytest.mark.real_node
async def test_ready_follows_the_pods_between_changes(node):
    app = await Guarded.start(node, toy(replicas=1))
    await app.reaches("Ready")
    await app.run("killall", "httpd")
    stalled = await node.until(GUARD, lambda obj: ready(obj)["status"] == "False", app.guard)
    assert message(stalled).startswith("revision 1 is live, but")
    await app.run("sh", "-c", "httpd -p 8080 </dev/null >/dev/null 2>&1")
    await app.reaches("Ready")


@pytest.mark.parametrize(
    ("request_", "reason", "words"),
    [
        ({}, "Refused", "spec.request: needs one of set, revision and restart"),
        ({"revision": 7}, "Refused", "revision 7 was never live"),
        ({"set": [{"file": "nope", "name": "a", "value": "b"}]}, "Refused", "has no file nope; it has app.conf"),
        ({"set": [{"file": FILE, "name": "a", "value": "b"}], "strategy": "Reload"}, "Refused", "only reloads, but"),
    ],
)
async def test_a_change_that_makes_no_sense_says_why_and_changes_nothing(space, request_, reason, words):
    app = await Guarded.start(space)
    await space.create(change("asked", **request_), CHANGE)
    assert (await space.reaches(reason, "asked", words, CHANGE))["status"]["phase"] == "Refused"
    assert await app.text() == TEXT


async def test_changes_wait_for_a_guard_queue_and_can_be_called_off(space):
    await space.create(change("a", level="2"), CHANGE)
    await space.reaches("NoGuard", "a", "StatefulSet/app has no Guard; create one", CHANGE)
    app = await Guarded.start(space)  # no pod ever comes, so each runs until it is called off
    await app.has_text(TEXT.replace("1", "2"))
    await space.create(change("b", level="3"), CHANGE)
    await space.reaches("Pending", "b", "queued behind Change/a", CHANGE)
    await space.edit(CHANGE, {"spec": {"cancel": True}}, "a")
    await space.reaches("RolledBack", "a", "the request was cancelled", CHANGE)
    await app.has_text(TEXT.replace("1", "3"))
    await space.delete(CHANGE, "b")
    await app.has_text(TEXT)
    await app.reaches("Ready")
    assert await space.names(CHANGE) == ["a", "app-statefulset-1"]

    await space.create(change("b", level="1"), CHANGE)  # a name that the history has already
    await space.reaches("Succeeded", "b", kind=CHANGE)
    assert await app.changes() == ["Succeeded", "RolledBack", "RolledBack", "Succeeded"]


async def test_one_guard_has_a_workload_and_only_if_it_has_opted_in(space):
    app = await Guarded.start(space, approval="Always")
    await app.reaches("Ready")
    twin = build.manifest(GUARD, "twin", spec={"workloadRef": {"kind": "StatefulSet", "name": "app"}})
    await space.apply(twin, GUARD)
    await space.reaches("InvalidTarget", "twin", "Guard/app-statefulset is for the same workload", GUARD)

    await space.create(change("asked", level="1"), CHANGE)
    await app.approve(await space.reaches("AwaitingApproval", "asked", "approval of every change", CHANGE), CHANGE)
    await space.reaches("Succeeded", "asked", kind=CHANGE)

    await space.edit(STATEFUL_SET, {"metadata": {"annotations": {marks.GUARD: None}}})
    await app.reaches("InvalidTarget", "run `kubectl annotate statefulset/app trimtab.dev/guard=true`")


async def test_a_quiet_guard_writes_nothing_and_a_diff_foresees_an_edit(space):
    app = await Guarded.start(space)
    await app.reaches("Ready")
    await space.settle("app-statefulset", GUARD)
    mark = space.audit_mark()
    await space.settle("app-statefulset", GUARD)
    assert space.writes_since(mark) == [("guards/status", "app-statefulset")]

    result = await given(space, [build.manifest(CONFIG_MAP, "conf", data={FILE: "level = 2\n"})], "diff")
    assert "This restarts 2 pods, one first: the format properties has no way to reload" in result.out
    bad = build.manifest(GUARD, "g", spec={"workloadRef": {"kind": "Deployment", "name": "a"}, "profile": "oracle"})
    result = await given(space, [bad], "diff")
    assert "spec.profile: there is no profile oracle" in result.out + result.err
    assert objects.annotations(await space.get(CONFIG_MAP, "conf")) == {}


@pytest.mark.real_node
@pytest.mark.long
async def test_pods_that_a_commits_own_rollout_has_started_are_not_restarted_again(idle_node, chosen):
    node, app = idle_node, await Guarded.start(idle_node, toy(DEPLOYMENT))
    async with operating(node, chosen=chosen):
        await app.reaches("Ready")
    await app.edit_text(TEXT.replace("1", "2"))
    edited = max(each["time"] for each in (await node.get(CONFIG_MAP, "conf"))["metadata"]["managedFields"])

    async def is_a_later_second():
        return objects.format_time(datetime.now(UTC)) > edited

    await eventually(is_a_later_second)
    await node.edit(DEPLOYMENT, {"spec": {"template": {"metadata": {"annotations": {"checksum": "2"}}}}})
    await app.whole()
    lives = await app.lives()
    async with operating(node, chosen=chosen):
        await app.settled(2)
    assert (await app.live("level"), await app.lives()) == (["2"] * 2, lives)


async def test_files_in_another_config_map_are_not_called_live_until_pods_run_them(space):
    app = await Guarded.start(space)
    await app.reaches("Ready")
    await space.apply(build.manifest(CONFIG_MAP, "conf-b2", data={FILE: "mode = crash\n"}), CONFIG_MAP)
    await space.edit(
        STATEFUL_SET, [{"op": "replace", "path": "/spec/template/spec/volumes/0/configMap/name", "value": "conf-b2"}]
    )
    await app.reaches("Progressing", "it has other ConfigMaps now")
    assert await app.changes() == ["Succeeded"]
    await space.complete_rollout(STATEFUL_SET)
    await app.reaches("Ready", "revision 2 is live")


async def test_an_edit_that_an_override_hides_is_named(space):
    app = await Guarded.start(space, overrides=[{"file": FILE, "name": "level", "value": "1"}])
    await app.settled(2)
    await app.edit_text(TEXT.replace("1", "5"))
    assert (await space.event("OverrideWins"))["message"].startswith("the edit of level has no effect")
