from datetime import UTC, datetime
from unittest.mock import ANY

import pytest

from tests.support import build, failures
from tests.support.programs import operating
from tests.support.space import eventually, is_stalled, message, ready
from trimtab.changes.api import CHANGE
from trimtab.changes.history import store
from trimtab.changes.specs import revisions, trial
from trimtab.kube import objects
from trimtab.kube.errors import ApiError
from trimtab.kube.kinds import CLAIM, CONFIG_MAP, DEPLOYMENT, POD, SECRET, SERVICE, STATEFUL_SET, Kind
from trimtab.workloads.kinds import WORKLOAD

PASSES = {"exec": {"command": ["true"]}, "periodSeconds": 1}
REFUSED = {"nodeSelector": {"not a label": "x"}}


def guarded(*containers, **spec):
    return build.workload(*containers, annotations=build.ROLLBACK, **spec)


@pytest.mark.real_node
@pytest.mark.parametrize("kind", [DEPLOYMENT, STATEFUL_SET], ids=lambda kind: kind.name)
async def test_a_failed_revision_is_replaced_until_the_spec_changes(idle_node, kind):
    space = idle_node
    async with operating(space):
        await space.apply(guarded(type=kind.name))
        await space.reaches("Ready")
        good = (await space.get(kind))["spec"]["template"]
        await space.apply(guarded(build.web("broken", failures.CRASH), type=kind.name))
        obj = await space.reaches("RolledBack", saying="and is ready")
        assert is_stalled(obj)
        assert "exit code 3" in message(obj)
        assert "FATAL: no such table" in message(obj)
        assert (await space.get(kind))["spec"]["template"] == good
        assert {"index.html": "one"} in [config_map["data"] for config_map in await space.all(CONFIG_MAP)]
        await space.page("one")

    async with operating(space, log_excerpts=False):
        obj = await space.settle()
        assert ready(obj)["reason"] == "RolledBack"
        assert "FATAL" not in str(obj["status"])
        await space.apply(guarded(build.web("two"), type=kind.name))
        assert not is_stalled(await space.reaches("Ready"))
        await space.page("two")


@pytest.mark.real_node
async def test_a_crash_with_no_probe_never_costs_the_running_pod(node):
    await node.apply(guarded(build.container()))
    await node.reaches("Ready")
    (pod,) = await node.all(POD)
    await node.apply(guarded(build.container("sleep 1; exit 1")))
    await node.reaches("RolledBack", saying="and is ready")
    assert not objects.is_terminating(await node.get(POD, objects.name(pod)))


@pytest.mark.real_node
async def test_with_no_ready_revision_it_says_so_and_a_fixed_spec_unsticks_the_stateful_set(node):
    await node.apply(guarded(build.web(script=failures.CRASH), type="statefulset"))
    await node.reaches("CrashLoop", saying="no Ready revision to roll back to")
    await node.apply(guarded(type="statefulset"))
    await node.reaches("Ready")
    await node.page("one")


@pytest.mark.real_node
async def test_an_edit_that_leaves_the_pods_alone_is_not_blamed_for_their_failure(node):
    needy = failures.FAILURES["missing Secret in a variable"].container | {"readinessProbe": PASSES}
    await node.apply(build.manifest(SECRET, "db", stringData={"user": "x"}), SECRET)
    await node.apply(guarded(needy))
    await node.reaches("Ready")
    await node.delete(SECRET, "db")
    await node.delete(POD, *await node.names(POD))
    await node.reaches("MissingSecret")
    await node.apply(guarded(needy, serviceAnnotation={"a": "b"}))
    failed = await node.reaches("MissingSecret")
    reported = objects.parse_time(objects.condition(failed, "Stalled")["lastTransitionTime"])

    async def grace_is_over():
        return datetime.now(UTC) > reported + revisions.GRACE

    await eventually(grace_is_over)
    assert (await node.settle())["status"]["revisions"] == failed["status"]["revisions"]


@pytest.mark.real_node
async def test_deleting_the_workload_takes_all_its_children_with_it(node):
    await node.apply(guarded())
    await node.reaches("Ready")
    history = [(kind, name) for kind in (SECRET, CHANGE) for name in await node.names(kind)]
    files = [(CONFIG_MAP, name) for name in await node.names(CONFIG_MAP) if name != "kube-root-ca.crt"]
    await node.delete(WORKLOAD)
    for kind, name in ((DEPLOYMENT, "app"), (SERVICE, "app"), *history, *files):
        await node.gone(kind, name)
    assert await node.names(CONFIG_MAP) == ["kube-root-ca.crt"]


async def run_until_ready(space, manifest):
    await space.run(manifest)
    await space.complete_rollout()
    await space.reaches("Ready")


async def test_a_refused_child_restores_the_files_that_were_written_before_it(space):
    await run_until_ready(space, guarded())
    await space.apply(guarded(build.web("two"), **REFUSED))
    await space.reaches("RolledBack", saying="nodeSelector")
    assert [config_map["data"] for config_map in await space.all(CONFIG_MAP)] == [{"index.html": "one"}]


async def test_a_forbidden_child_and_an_invalid_spec_are_rolled_back_too(space):
    def with_disk(page, size):
        return guarded(build.web(page, resources={"volumes": [{"name": "d", "mountPath": "/d", "disk": size}]}))

    await run_until_ready(space, with_disk("one", {"required": "1Mi"}))
    await space.edit(CLAIM, {"spec": {"volumeName": "v"}}, "app-d")
    await space.edit(CLAIM, {"status": {"phase": "Bound"}}, "app-d", "status")
    await space.apply(with_disk("two", {"required": "2Mi"}))
    await space.reaches("RolledBack", saying="forbidden")
    assert [config_map["data"] for config_map in await space.all(CONFIG_MAP)] == [{"index.html": "one"}]

    await space.apply(with_disk("three", {"required": "much"}))
    await space.reaches("RolledBack", saying="'much' is not a quantity")
    await space.delete(SERVICE)
    await space.until(SERVICE)


async def contents(space):
    return [objects.name(secret) for secret in await space.all(SECRET) if store.content_in(secret)]


@pytest.mark.parametrize("record_too", [False, True])
async def test_a_rejected_spec_stays_out_when_the_stored_revision_is_lost(idle, chosen, record_too):
    async with operating(idle, chosen=chosen):
        await run_until_ready(idle, guarded())
        await idle.apply(guarded(build.web("two"), **REFUSED))
        await idle.reaches("RolledBack", saying="and is ready")
    for name in await (idle.names(SECRET) if record_too else contents(idle)):
        await idle.delete(SECRET, name)
    async with operating(idle, chosen=chosen):
        await idle.reaches("RolledBack", saying="the Secret with the last Ready revision is gone")
        assert [config_map["data"] for config_map in await idle.all(CONFIG_MAP)] == [{"index.html": "one"}]
        await run_until_ready(idle, guarded(build.web("three")))


async def test_history_is_bounded_and_quiet_and_goes_with_the_annotation(space):
    for page in range(12):
        await run_until_ready(space, guarded(build.web(str(page))))
    await space.apply(guarded(**REFUSED))
    obj = await space.reaches("RolledBack", saying="and is ready")
    assert len(obj["status"]["revisions"]["ready"]) == 2
    assert len(await contents(space)) == 3
    assert sorted(change["status"]["revision"] for change in await space.all(CHANGE)) == list(range(4, 14))

    mark = space.audit_mark()
    await space.edit(DEPLOYMENT, {"status": {"readyReplicas": 0, "availableReplicas": 0}}, subresource="status")
    await space.reaches("RolledBack", saying="and is not ready")
    assert {resource for resource, _ in space.writes_since(mark)} <= {"containerizedworkloads/status", "events"}

    await space.apply(build.workload(build.web("three")))
    obj = await space.settle()
    assert "revisions" not in obj["status"]
    assert trial.REJECTED not in objects.annotations(obj)
    assert await space.names(SECRET) == await space.names(CHANGE) == []


async def test_a_change_shows_each_revision_and_no_value(space):
    async def shown(number):
        return await space.get(CHANGE, f"app-containerizedworkload-{number}")

    await run_until_ready(space, guarded())
    await space.run(guarded(build.web("hunter2")))
    assert (await shown(2))["status"]["phase"] == "Trying"
    await space.edit(WORKLOAD, {"spec": REFUSED})
    await space.reaches("RolledBack", saying="and is not ready")
    assert (await shown(3))["status"]["phase"] == "RollingBack"
    await space.complete_rollout()
    await space.reaches("RolledBack", saying="and is ready")

    changes = await space.all(CHANGE)
    assert [[change["status"][field] for field in ("phase", "origin", "by", "summary")] for change in changes] == [
        ["Succeeded", "Baseline", "test", "no revision has been Ready before"],
        ["Superseded", "Spec", "test", "spec.containers[0].config[0].value"],
        ["RolledBack", "Spec", ANY, "spec.containers[0].config[0].value, spec.nodeSelector"],
    ]
    assert changes[2]["spec"] == {"workloadRef": {"kind": WORKLOAD.name, "name": "app"}}
    assert "nodeSelector" in message(changes[2])
    assert "hunter2" not in str(changes)


async def test_a_quota_on_changes_does_not_hold_up_a_rollback(space):
    hard = {f"count/{CHANGE.resource}": "0"}
    quota = Kind("v1", "ResourceQuota", "resourcequotas")
    await space.apply(build.manifest(quota, "none", spec={"hard": hard}), quota)
    await space.edit(quota, {"status": {"hard": hard, "used": hard}}, "none", "status")

    async def is_enforced():
        change = build.manifest(
            CHANGE, "any", {"namespace": space.name}, spec={"workloadRef": {"kind": "A", "name": "a"}}
        )
        try:
            await space.client.create(CHANGE, change, dry_run=True)
        except ApiError as error:
            return error.code == 403

    await eventually(is_enforced)
    await run_until_ready(space, guarded())
    await space.apply(guarded(build.web("two"), **REFUSED))
    await space.reaches("RolledBack", saying="and is ready")
    assert "quota" in (await space.event("cannot apply the change"))["message"]


async def test_a_revision_whose_secret_was_altered_is_never_run(idle, chosen):
    async with operating(idle, chosen=chosen):
        await run_until_ready(idle, guarded())
    await idle.edit(SECRET, {"data": {"content": "e30="}}, *await contents(idle))
    await idle.apply(guarded(**REFUSED))
    async with operating(idle, chosen=chosen):
        await idle.reaches("Refused")
        assert ready(await idle.settle())["reason"] == "Refused"
