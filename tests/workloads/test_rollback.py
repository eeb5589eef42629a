from datetime import UTC, datetime

import pytest

from tests.support import build, failures
from tests.support.programs import operating
from tests.support.space import eventually, is_stalled, message, ready
from trimtab.health import rollback
from trimtab.kube import objects
from trimtab.kube.kinds import CLAIM, CONFIG_MAP, DEPLOYMENT, POD, SECRET, SERVICE, STATEFUL_SET
from trimtab.runtime import marks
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
        for pod in await space.all(POD):
            if not objects.is_terminating(pod):
                await space.until(POD, lambda pod: marks.REFRESH in objects.annotations(pod), objects.name(pod))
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
    born = max(objects.parse_time(pod["metadata"]["creationTimestamp"]) for pod in await node.all(POD))

    async def grace_is_over():
        return datetime.now(UTC) > born + rollback.GRACE

    await eventually(grace_is_over)
    assert (await node.settle())["status"]["revisions"] == failed["status"]["revisions"]


@pytest.mark.real_node
async def test_deleting_the_workload_takes_all_its_children_with_it(node):
    await node.apply(guarded())
    await node.reaches("Ready")
    (secret,) = await node.names(SECRET)
    await node.delete(WORKLOAD)
    for kind, name in ((DEPLOYMENT, "app"), (SERVICE, "app"), (SECRET, secret)):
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


async def test_a_rejected_spec_stays_out_when_the_stored_revision_is_lost(space):
    await run_until_ready(space, guarded())
    await space.apply(guarded(build.web("two"), **REFUSED))
    await space.reaches("RolledBack")
    await space.delete(SECRET, *await space.names(SECRET))
    await space.reaches("RolledBack", saying="the Secret with the last Ready revision is gone")
    assert [config_map["data"] for config_map in await space.all(CONFIG_MAP)] == [{"index.html": "one"}]


async def test_secrets_hold_the_last_two_revisions_and_go_with_the_annotation(space):
    for page in ("one", "two", "three"):
        await run_until_ready(space, guarded(build.web(page)))
    kept = [revision["id"] for revision in (await space.settle())["status"]["revisions"]["ready"]]
    assert len(kept) == 2
    assert sorted(name.rpartition("-")[2] for name in await space.names(SECRET)) == sorted(kept)
    await space.apply(build.workload(build.web("three")))
    assert "revisions" not in (await space.settle())["status"]
    assert await space.names(SECRET) == []


async def test_a_revision_whose_secret_was_altered_is_never_run(space):
    await run_until_ready(space, guarded())
    (secret,) = await space.names(SECRET)
    await space.run(guarded(build.web("two")))
    await space.edit(SECRET, {"data": {"spec": "e30="}}, secret)
    await space.gone(SECRET, secret)
    await space.apply(guarded(**REFUSED))
    await space.reaches("Refused")
    assert ready(await space.settle())["reason"] == "Refused"
