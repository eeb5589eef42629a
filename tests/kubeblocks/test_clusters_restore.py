"""A Cluster comes back from a backup as it was, in any order, with the operator running."""

import pytest

from tests.support import backups, build, clusters
from tests.support.clusters import Member, cluster, template
from tests.support.programs import operating
from trimtab import features
from trimtab.kube import objects
from trimtab.kube.kinds import CONFIG_MAP, SECRET, STATEFUL_SET
from trimtab.kubeblocks.api import CLUSTER, CLUSTER_DEFINITION, CLUSTER_VERSION, CONFIGURATION, CONSTRAINT

CHOSEN = features.pick("reconfigure")


async def backed_up(space, **spec):
    """Its template gives another text every time, it has an override, and it was once asked to reconcile."""
    db = Member(space)
    await clusters.define(space)
    await space.put(template(clusters.TEMPLATE + "salt = {{ randAlpha 9 }}\n"), cluster(space, **spec))
    async with operating(space, chosen=CHOSEN):
        await space.complete_rollout(STATEFUL_SET, db.name)
        await clusters.phase(space, "Running")
        await db.change({"level": "64"})
        await db.settled(2)
        await space.settle(db.name, CONFIGURATION)
        await space.settle("shop", CLUSTER)
    return [obj for obj in await backups.backup(space) if objects.name(obj) != "template"]


async def lose(space, saved):
    for kind in backups.every_kind():
        for obj in await space.all(kind):
            if objects.title(obj) in map(objects.title, saved):
                await space.edit(kind, {"metadata": {"finalizers": None}}, objects.name(obj))
                await space.client.delete(kind, obj)


async def what_counts(space):
    db = Member(space)
    return {
        "credential": (await space.get(SECRET, "shop-conn-credential"))["data"],
        "files": await db.text(),
        "overrides": await db.overrides(),
        "history": [(each.number, each.origin, each.phase) for each in (await db.history()).changes],
        "pods": (await space.get(STATEFUL_SET, db.name))["spec"]["template"],
    }


@pytest.mark.parametrize("order", ["given", "reversed", 1])
async def test_it_keeps_its_credential_its_files_its_overrides_and_its_history(idle, order):
    saved = await backed_up(idle)
    before = await what_counts(idle)
    await lose(idle, saved)
    for obj in saved:
        obj["metadata"]["labels"] = objects.labels(obj) | {"velero.io/restore-name": "today"}

    async with operating(idle, chosen=CHOSEN):
        if order == "reversed":  # the worst case: each owner has had a pass before what it needs is back
            for kind, name, words in [(CLUSTER, "shop", "AwaitingRestore"), (CONFIGURATION, "shop-db", "")]:
                await backups.restore(idle, [obj for obj in saved if objects.is_of(obj, kind)])
                await idle.until(kind, lambda obj: "conditions" in obj["status"], name)
                assert words in objects.condition(await idle.get(kind, name), "Ready")["reason"]
        await backups.restore(idle, saved, order)
        await idle.complete_rollout(STATEFUL_SET, "shop-db")
        await clusters.phase(idle, "Running")
        await idle.settle("shop", CLUSTER)
        await idle.settle("shop-db", CONFIGURATION)
    assert await what_counts(idle) == before
    assert before["overrides"] == {"level": "64"}
    assert objects.is_controlled_by(await idle.get(CONFIG_MAP, "shop-db-main"), await idle.get(CLUSTER, "shop"))


@pytest.mark.parametrize("last", [CLUSTER_DEFINITION, CLUSTER_VERSION, CONSTRAINT], ids=lambda kind: kind.name)
async def test_it_waits_for_the_cluster_scoped_objects_and_their_new_uids_change_nothing(idle, last):
    overlay = {"componentDefRef": "toy", "versionsContext": {"containers": [{"name": "main", "image": "toy:2"}]}}
    spec = {"clusterDefinitionRef": idle.name, "componentVersions": [overlay]}
    await idle.put(build.manifest(CLUSTER_VERSION, idle.name, spec=spec))
    saved = await backed_up(idle, clusterVersionRef=idle.name)
    before = await what_counts(idle)
    await lose(idle, saved)
    kinds = (CLUSTER_DEFINITION, CLUSTER_VERSION, CONSTRAINT)
    shared = {kind: await backups.take_away(idle, kind, idle.name) for kind in kinds}

    async with operating(idle, chosen=CHOSEN):
        await backups.restore(idle, [*saved, *(shared[kind] for kind in kinds if kind != last)])
        await idle.reaches("NotFound", "shop", f"there is no {last.name}", CLUSTER)
        await backups.restore(idle, [shared[last]])
        for kind in kinds:
            await idle.reaches("Ready", idle.name, kind=kind)
        await idle.complete_rollout(STATEFUL_SET, "shop-db")
        await idle.reaches("Ready", "shop", kind=CLUSTER)
        await idle.settle("shop", CLUSTER)
        await idle.settle("shop-db", CONFIGURATION)
    assert await what_counts(idle) == before


async def test_a_copy_can_go_on_without_what_it_had(idle):
    saved = await backed_up(idle)
    await lose(idle, saved)
    async with operating(idle, chosen=CHOSEN):
        await backups.restore(idle, [obj for obj in saved if objects.is_of(obj, CLUSTER)])
        await idle.reaches("AwaitingRestore", "shop", "waits up to five minutes for ConfigMap/shop-db-main", CLUSTER)
        await idle.settle("shop", CLUSTER)
        await idle.complete_rollout(STATEFUL_SET, "shop-db")
        await clusters.phase(idle, "Running")
    assert await Member(idle).overrides() == {}
