"""Pod templates and Secrets, on real pods."""

import base64
import json

import pytest

from tests.support import build
from tests.support.component import FILE, TEXT
from tests.support.guarded import change
from tests.support.isolated import BAD, GOOD, Isolated, workload
from tests.support.programs import trimtab, within
from tests.support.served import Served
from tests.support.space import eventually, message
from trimtab.changes import isolation
from trimtab.changes.api import CHANGE, GUARD
from trimtab.changes.history import revisions
from trimtab.changes.history.store import Store
from trimtab.health import pods as health
from trimtab.kube import objects
from trimtab.kube.kinds import DAEMON_SET, DEPLOYMENT, SECRET, STATEFUL_SET
from trimtab.runtime import marks

pytestmark = [pytest.mark.real_node, pytest.mark.long]
KINDS = pytest.mark.parametrize("kind", [DEPLOYMENT, STATEFUL_SET, DAEMON_SET], ids=lambda kind: kind.name)


def breaking(app):
    """As a bad image would."""
    container = app.manifest["spec"]["template"]["spec"]["containers"][0]
    broken = container | {"command": ["sh", "-c", "echo 'FATAL: bad build'; exit 1"]}
    template = app.manifest["spec"]["template"]
    template = template | {"spec": template["spec"] | {"containers": [broken]}}
    return app.space.apply(app.manifest | {"spec": app.manifest["spec"] | {"template": template}}, app.kind)


@KINDS
async def test_a_checksum_rolls_once_and_going_back_brings_the_matching_files(hooked, kind):
    manifest = workload(kind)
    manifest["spec"]["template"]["metadata"]["annotations"] = {"checksum": "1"}
    app = await Isolated.start(hooked, manifest)
    async with app.watching() as seen:
        await app.commit(GOOD, checksum="2")
        await app.settled(2)
        await app.serves("2")
    assert seen == {GOOD: set(map(objects.uid, await app.pods()))}

    await app.commit(checksum="1")  # as `kubectl rollout undo` does
    await app.settled(3)
    await app.serves("1")
    await app.reaches("Ready", "differ from the ConfigMap")
    assert (await app.text(), await app.changes()) == (GOOD, ["Succeeded"] * 3)
    if kind == DAEMON_SET:  # an edit that came alone is no part of any template
        await app.commit(GOOD.replace("2", "3"))
        await app.settled(4)
        await app.commit(checksum="2")
        await app.reaches("Ready", "revision 5 is live, with the files of revision 4")
        await app.serves("3")


async def test_undone_files_do_not_come_back_with_a_template_that_was_never_seen(hooked):
    app = await Isolated.start(hooked, workload(DEPLOYMENT))
    await app.commit(GOOD)
    await app.settled(2)
    await hooked.create(change("undo", DEPLOYMENT.name, revision=1), CHANGE)
    await hooked.reaches("Succeeded", "undo", kind=CHANGE)
    await app.commit(checksum="older than the Guard")
    await app.reaches("Ready", "revision 4 is live")
    assert (await app.live("level"), await app.text()) == (["1", "1"], GOOD)

    await app.commit(GOOD.replace("2", "3"), checksum="3")
    await app.serves("3")


async def test_an_undo_names_the_held_template_in_its_way_and_outlasts_a_rollout_undo(hooked, load_image):
    def with_a_checksum(_, manifest):
        manifest["spec"]["template"]["metadata"]["annotations"] = {"checksum": "1"}

    app = await Served.start(hooked, load_image, "nginx", with_a_checksum, trial="0s")
    first = await app.values()
    await app.edit_text(app.service.config("2"))
    await app.settled(2)
    assert (await trimtab("freeze", *within(hooked))).code == 0
    await app.until(lambda status: "template" in status["isolation"])
    await app.commit(checksum="2")
    await app.reaches("Frozen")
    refused = await trimtab("undo", "deployment/app", "--to", "1", *within(hooked))
    assert (refused.code, "rollout undo deployment/app --to-revision=1`" in refused.err) == (1, True)
    assert (await trimtab("unfreeze", *within(hooked))).code == 0

    async def has_rolled_out(checksum):
        found = {(objects.annotations(pod)["checksum"], health.is_ready(pod)) for pod in await app.pods()}
        return found == {(checksum, True)} and "change" not in (await hooked.get(GUARD, app.guard))["status"]

    await eventually(lambda: has_rolled_out("2"))
    await hooked.create(change("undo", app.kind.name, revision=1), CHANGE)
    await hooked.reaches("Succeeded", "undo", kind=CHANGE)
    await app.commit(checksum="1")  # as `kubectl rollout undo` does
    await eventually(lambda: has_rolled_out("1"))
    await app.shows(first[0])


async def test_pods_that_a_partition_keeps_on_their_template_are_named(hooked):
    app = await Isolated.start(hooked, workload(updateStrategy={"rollingUpdate": {"partition": 1}}))
    await app.commit(GOOD, checksum="2")
    await app.reaches("PodsOutdated", "Pod/app-0 will keep earlier files")
    await hooked.reaches("Succeeded", "app-statefulset-2", "confirmed on 1 of 2 pods", CHANGE)
    await hooked.edit(STATEFUL_SET, {"spec": {"updateStrategy": {"rollingUpdate": {"partition": 0}}}})
    await app.serves("2")
    await app.reaches("Ready")


@pytest.mark.parametrize("kind", [DEPLOYMENT, STATEFUL_SET], ids=lambda kind: kind.name)
async def test_a_bad_file_with_a_checksum_is_held_at_one_pod_until_the_next_commit(hooked, kind):
    app = await Isolated.start(hooked, workload(kind, 3))
    lives = await app.lives()
    async with app.watching() as seen:
        await app.commit(BAD)
        await app.until(lambda status: "change" in status)  # so that the template joins a change that is under way
        await app.commit(checksum="bad")
        await app.reaches("Failed", f"rollout undo {kind.name.lower()}/app --to-revision=1")
        assert len(await app.changed_since(lives)) == (kind == STATEFUL_SET)
        await app.delete_pods()

        async def are_back():
            running = [pod for pod in await app.pods() if health.is_ready(isolation.as_if_open(pod))]
            return len(running) >= 3 and objects.uid(running[0]) not in str(lives)

        await eventually(are_back)
    assert (len(seen[BAD]), await app.changes()) == (1, ["Succeeded", "Failed"])
    await app.commit(GOOD, checksum="good")
    await app.serves("2")
    await app.reaches("Ready")


@KINDS
async def test_a_bad_template_is_put_back_if_the_workload_asks_and_only_once(hooked, kind):
    manifest = workload(kind)
    manifest["metadata"] = manifest["metadata"] | {"annotations": {marks.GUARD: "true"} | build.ROLLBACK}
    app = await Isolated.start(hooked, manifest)
    good = (await hooked.get(kind))["spec"]["template"]
    await breaking(app)
    await app.reaches("RolledBack", "FATAL: bad build")
    await app.serves("1")
    assert (await hooked.get(kind))["spec"]["template"] == good

    await breaking(app)
    await app.reaches("RolledBack", "test has put it back")
    assert await app.changes() == ["Succeeded", "RolledBack"]
    await hooked.apply(manifest, kind)
    await app.serves("1")
    await app.reaches("Ready")


@pytest.mark.parametrize("kind", [DEPLOYMENT, STATEFUL_SET], ids=lambda kind: kind.name)
async def test_a_config_map_of_a_new_name_is_an_edit_of_the_one_that_it_replaces(hooked, kind):
    app = await Isolated.start(hooked, workload(kind))
    async with app.watching() as seen:
        await app.replace_config_map("conf-b", {FILE: BAD})
        await app.reaches("Failed", "Its rollout is held")
        old = set(map(objects.uid, await app.pods()))
        await app.delete_pods()

        async def are_back():
            new = [pod for pod in await app.pods() if objects.uid(pod) not in old]
            return sum(health.is_ready(isolation.as_if_open(pod)) for pod in new) >= 2

        await eventually(are_back)
    assert len(seen[BAD]) == 1
    if kind == STATEFUL_SET:  # whose pods are all of the new template now
        await app.serves("1")
        await hooked.until(kind, lambda obj: obj["status"].get("readyReplicas") == 2)
        await app.reaches("Failed")

    await app.replace_config_map("conf-c", {FILE: GOOD})
    await app.settled(3)
    await app.serves("2")
    await app.replace_config_map("conf", {FILE: TEXT})
    await app.settled(4)
    await app.serves("1")
    await app.reaches("Ready")
    assert await app.changes() == ["Succeeded", "Failed", "Succeeded", "Succeeded"]
    await hooked.create(change("undo", kind.name, revision=3), CHANGE)
    await app.serves("2")
    await hooked.reaches("Succeeded", "undo", kind=CHANGE)
    assert await app.text() == TEXT


@KINDS
async def test_no_pod_is_replaced_for_a_template_until_a_guard_that_always_asks_has_its_answer(hooked, kind):
    more = {"strategy": {"type": "Recreate"}} if kind == DEPLOYMENT else {}
    app = await Isolated.start(hooked, workload(kind, **more), approval="Always")
    await app.until(lambda status: "template" in status["isolation"])
    lives = await app.lives()
    await app.commit(checksum="2")
    await app.reaches("AwaitingApproval", "approval of every change")
    await app.commit(checksum="3")
    asking = await hooked.reaches("AwaitingApproval", f"app-{kind.name.lower()}-3", kind=CHANGE)
    asking = await app.reaches("AwaitingApproval", message(asking).rpartition("=")[2])
    await app.was_kept()
    assert await app.lives() == lives

    await app.approve(asking, GUARD)
    await app.reaches("Ready", "revision 3 is live")
    assert {objects.annotations(pod)["checksum"] for pod in await app.pods()} == {"3"}
    assert await app.changes() == ["Succeeded", "Superseded", "Succeeded"]


async def test_a_rotated_secret_reaches_the_process_and_a_bad_one_stops_at_the_first_pod(hooked):
    def rotate(value, **more):
        return hooked.apply(build.manifest(SECRET, "login", stringData={"token": value} | more), SECRET)

    manifest = workload()
    container = manifest["spec"]["template"]["spec"]["containers"][0]
    container["env"].append({"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "login", "key": "token"}}})
    container["command"][-1] = (
        'case $TOKEN in bad*) echo "FATAL: $TOKEN is revoked"; exit 1; esac; ' + container["command"][-1]
    )
    await rotate("first-value")
    app = await Isolated.start(hooked, manifest)
    await rotate("first-value", unused="1")
    await rotate("second-value")
    await app.commit(GOOD)
    await app.until(lambda status: status["liveRevision"] > 1 and "change" not in status)
    assert await app.run("sh", "-c", "echo $TOKEN") == ["second-value"] * 2
    await app.reaches("Ready")
    assert (await app.changes()).count("Succeeded") == 2  # together they were one change

    lives = await app.lives()
    await rotate("bad-value")
    await app.reaches("Failed", "a Secret is never held back")
    assert await app.changed_since(lives) == ["app-1"]
    await app.commit(GOOD.replace("2", "3"))  # which fails too, by no fault of its own

    async def has_failed():
        return "Edit" in (await app.history()).rejected

    await eventually(has_failed)
    await rotate("second-value")
    await app.serves("3")
    await app.reaches("Ready")

    history, store = await app.history(), Store(hooked.client, hooked.name, "StatefulSet", "app")
    stored = repr([history, *[await revisions.load(store, change) for change in history.changes]])
    stored += json.dumps([await app.copies(), await hooked.all(CHANGE)]) + await app.everything_shown()
    assert "-value" not in stored
    assert base64.b64encode(b"second-value").decode() not in stored
