"""What stands in the way of a commit: a mistake in the Guard, a missing ConfigMap, a pause, another workload."""

import pytest

from tests.support import build
from tests.support.component import BUDGET, FILE, TEXT
from tests.support.isolated import GOOD, Isolated, workload
from tests.support.space import eventually, message
from trimtab.changes import freeze, isolation
from trimtab.changes.api import GUARD
from trimtab.changes.copies import keeper
from trimtab.kube import objects
from trimtab.kube.kinds import CONFIG_MAP, DEPLOYMENT, POD, STATEFUL_SET

pytestmark = [pytest.mark.real_node, pytest.mark.long]
KINDS = pytest.mark.parametrize("kind", [DEPLOYMENT, STATEFUL_SET], ids=lambda kind: kind.name)


async def run_first(app, script):
    """Commit a template whose program begins with that."""
    (container,) = workload(app.kind)["spec"]["template"]["spec"]["containers"]
    app.manifest["spec"]["template"]["spec"]["containers"][0]["command"][-1] = script + container["command"][-1]
    await app.space.apply(app.manifest, app.kind)


async def waiting_pod(app):
    async def find():
        return next(filter(isolation.is_waiting, await app.pods()), None)

    return await eventually(find)


@KINDS
async def test_a_template_is_held_while_the_guard_cannot_try_it(hooked, kind, monkeypatch):
    monkeypatch.setattr(keeper, "_PATIENCE", keeper._PATIENCE * 0)
    app = await Isolated.start(hooked, workload(kind))
    await hooked.delete(CONFIG_MAP, "conf")
    await app.reaches("InvalidTarget", "a new pod template is held")
    await app.commit(checksum="2")
    held = await waiting_pod(app)

    (lost, *_) = [pod for pod in await app.pods() if not isolation.is_waiting(pod)]
    if kind == DEPLOYMENT:  # a pod of the proven template still starts, which shows that the held one had its pass
        await hooked.delete(POD, objects.name(lost))

        async def is_replaced():
            started = [pod for pod in await app.pods() if not isolation.is_waiting(pod)]
            return len(started) == 2 and objects.uid(lost) not in map(objects.uid, started)

        await eventually(is_replaced)
        assert isolation.is_waiting(await hooked.get(POD, objects.name(held)))
    else:  # with no older pod left, holding it protects nothing
        await hooked.delete(POD, objects.name(lost))
        await app.serves("1")
    await app.commit(GOOD)
    await app.serves("2")
    await app.reaches("Ready")


async def test_a_pod_that_waits_for_a_mistyped_config_map_is_replaced_after_the_revert(hooked):
    app = await Isolated.start(hooked, workload(podManagementPolicy="OrderedReady"))
    typo = {"op": "replace", "path": "/spec/template/spec/volumes/0/configMap/name", "value": "typo"}
    await hooked.edit(STATEFUL_SET, [typo])
    await waiting_pod(app)
    await hooked.edit(STATEFUL_SET, [typo | {"value": "conf"}])
    await app.serves("1")
    await app.reaches("Ready")


@KINDS
async def test_a_commit_outlasts_a_pause_or_a_budget(hooked, kind):
    app = await Isolated.start(hooked, workload(kind), progressDeadline="15s")
    if kind == DEPLOYMENT:
        await hooked.edit(kind, {"spec": {"paused": True}})
    else:
        budget = {"minAvailable": 2, "selector": app.manifest["spec"]["selector"]}
        await hooked.apply(build.manifest(BUDGET, "app", spec=budget), BUDGET)
    await app.commit(GOOD)
    await app.reaches("Blocked", "paused" if kind == DEPLOYMENT else "may not be evicted")
    await (hooked.edit(kind, {"spec": {"paused": False}}) if kind == DEPLOYMENT else hooked.delete(BUDGET, "app"))
    await app.serves("2")
    await app.reaches("Ready")
    assert await app.changes() == ["Succeeded", "Succeeded"]


async def test_an_edit_that_failed_beside_a_bad_template_is_tried_again_without_it(hooked):
    app = await Isolated.start(hooked, workload(DEPLOYMENT))
    await run_first(app, "exit 1; ")
    await app.reaches("Failed", "the pod template by")
    await app.commit(GOOD)
    await app.reaches("Failed", "the edit by")
    await run_first(app, "")
    await app.serves("2")
    await app.reaches("Ready")


async def test_a_template_waits_with_its_edit_for_the_turn_of_a_shared_config_map(hooked):
    apps = [await Isolated.start(hooked, workload(DEPLOYMENT, name=name), trial="3s") for name in ("a", "b")]
    await hooked.apply(build.manifest(CONFIG_MAP, "conf", data={FILE: GOOD}), CONFIG_MAP)
    for app in apps:
        await run_first(app, "grep -q 2 /conf/app.conf || exit 1; ")
    for app in apps:
        await app.serves("2")
        await app.reaches("Ready")
    assert await apps[0].changes() == ["Succeeded"] * 4


async def test_a_kill_by_the_liveness_probe_is_not_called_a_crash(hooked):
    manifest = workload(DEPLOYMENT)
    probe = {"tcpSocket": {"port": 8080}, "periodSeconds": 1, "failureThreshold": 5}
    manifest["spec"]["template"]["spec"]["containers"][0]["livenessProbe"] = probe
    app = await Isolated.start(hooked, manifest)
    await app.commit(TEXT.replace("fine", "hang"))
    assert "killed for failing its liveness probe" in message(await app.reaches("RolledBack"))


async def test_a_guard_with_a_mistake_leaves_the_workload_to_the_default_one(hooked):
    app = await Isolated.start(hooked, workload(DEPLOYMENT))
    spec = {"workloadRef": {"kind": "Deployment", "name": "app"}, "configMaps": ["nope"]}
    await hooked.apply(build.manifest(GUARD, "mine", spec=spec), GUARD)
    await hooked.reaches("InvalidTarget", "mine", "does not mount nope", GUARD)
    lives = await app.lives()
    await run_first(app, "exit 1; ")
    await app.reaches("Failed", "Its rollout is held")
    assert (await app.lives()).items() >= lives.items()

    await hooked.edit(GUARD, {"spec": {"configMaps": ["conf"]}}, "mine")
    await hooked.reaches("Failed", "mine", "Its rollout is held", GUARD)
    await hooked.gone(GUARD, app.guard)


async def test_a_good_edit_is_not_lost_with_a_bad_one_of_another_config_map(hooked):
    def other(text):
        return hooked.apply(build.manifest(CONFIG_MAP, "other", data={"MODE": text}), CONFIG_MAP)

    manifest = workload(DEPLOYMENT)
    (container,) = manifest["spec"]["template"]["spec"]["containers"]
    container["envFrom"] = [{"configMapRef": {"name": "other"}}]
    container["command"][-1] = '[ "$MODE" != bad ] || exit 1; ' + container["command"][-1]
    await other("good")
    app = await Isolated.start(hooked, manifest, approval="Always")
    await other("bad")
    await app.commit(GOOD)

    async def is_taken_out():
        history = await app.history()
        return history.overlay is not None and FILE in history.changes[0].summary

    await eventually(is_taken_out)
    await other("better")
    await hooked.edit(GUARD, {"spec": {"approval": "Never"}}, app.guard)
    await app.serves("2")
    assert await app.run("sh", "-c", "echo $MODE") == ["better"] * 2


async def test_the_only_pod_with_a_template_that_fails_a_check_is_not_ready_and_is_mended_in_a_freeze(hooked):
    check = {"exec": {"command": ["test", "!", "-e", "/dev/shm/broken"]}}
    app = await Isolated.start(hooked, workload(replicas=1), checks=[check])
    await run_first(app, "touch /dev/shm/broken; ")
    await app.reaches("Failed", "No pod of an earlier template is left")
    await app.whole()
    await hooked.apply(freeze.manifest(hooked.name, ""), CONFIG_MAP)
    await app.until(lambda status: "template" in status["isolation"])
    await app.reaches("Failed")
    await run_first(app, "true; ")
    await app.reaches("Ready", "revision 3 is live")
