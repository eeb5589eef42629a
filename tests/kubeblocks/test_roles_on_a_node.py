"""Databases that replicate by themselves: the Service follows their leader, and day-2 requests keep their data."""

import asyncio
from dataclasses import replace

import pytest

from tests.support import clusters
from tests.support.clusters import Member
from tests.support.programs import operating
from tests.support.replicated import ENGINES, Replicated, manifests
from tests.support.space import message
from trimtab.kube import objects
from trimtab.kube.kinds import CLAIM, CONFIG_MAP, POD, SERVICE
from trimtab.kubeblocks.api import CLUSTER, CONFIGURATION, FLAT_REQUEST, REQUEST

pytestmark = [pytest.mark.real_node, pytest.mark.long, pytest.mark.timeout(900)]


async def roles(db):
    return {objects.name(pod): objects.labels(pod).get("kubeblocks.io/role") for pod in await db.pods()}


async def fails_over(db):
    old = await db.leader()
    await db.take_down(old)
    new = await db.leader(but=old)
    await db.through_the_service(db.engine.write)
    await db.bring_up(old)
    await db.rejoined(old)
    members = (await clusters.phase(db.space, "Running"))["status"]["components"]["db"]["membersStatus"]
    assert (members[0]["podName"], len(members), await db.served_by()) == (new, 3, [new])
    assert (await db.space.get(CONFIG_MAP, "shop-db-env"))["data"]["KB_LEADER"] == new


@pytest.mark.parametrize(("name", "webhook"), [("redis", True), ("postgresql", True), ("etcd", False)])
async def test_it_fails_over_and_takes_every_request_with_its_data(idle_node, chosen, load_image, name, webhook):
    await asyncio.to_thread(load_image, name)
    async with operating(idle_node, chosen=chosen, webhook=webhook):
        space, db = idle_node, await Replicated.start(idle_node, name)
        await space.edit(CONFIGURATION, {"spec": {"trialSeconds": 1}}, db.name)
        await db.through_the_service(db.engine.write)
        if db.engine.takes_over:
            await fails_over(db)

        async def in_order_of_role(request):
            leader, mark = await db.leader(), space.audit_mark()
            ended = await request
            evicted = [each for each in db.disruptions(mark) if db.name in each]
            assert len(set(evicted)) == len(evicted) == 3
            assert evicted[-1] == f"evict {leader}" or name == "etcd"  # which may hold an election at any time
            assert await db.through_the_service(db.engine.read) == "kept"
            return ended

        parameter, value, script = db.engine.static
        await in_order_of_role(db.change({parameter: value}))
        assert await db.run("sh", "-c", script) == [value] * 3
        larger = await in_order_of_role(db.operate("VerticalScaling", {"limits": {"memory": "500Mi"}}))
        assert larger["status"]["progress"] == "3/3"
        assert {pod["spec"]["containers"][0]["resources"]["limits"]["memory"] for pod in await db.pods()} == {"500Mi"}
        await in_order_of_role(db.operate("Upgrade", upgrade={"clusterVersionRef": f"{space.name}-2"}))
        assert await db.run("sh", "-c", "echo $VERSION") == ["2"] * 3

        await db.operate("VolumeExpansion", {"volumeClaimTemplates": [{"name": "data", "storage": "2Gi"}]})
        await db.operate("HorizontalScaling", {"scaleOut": {"replicaChanges": 1}}, kind=FLAT_REQUEST)
        assert (await roles(db))["shop-db-3"] in ("secondary", "follower")
        await db.operate("HorizontalScaling", {"replicas": 3})
        own = [claim for claim in await space.all(CLAIM) if db.name in objects.name(claim)]
        assert [claim["status"]["capacity"]["storage"] for claim in own] == ["2Gi"] * 4

        await db.operate("Stop")
        assert await space.all(POD) == []
        await clusters.phase(space, "Stopped")
        await db.operate("Start")
        assert await db.through_the_service(db.engine.read) == "kept"
        await db.through_the_service(db.engine.write)


async def test_a_second_plain_database_gets_no_traffic_and_a_request_for_one_is_undone(node, load_image):
    await asyncio.to_thread(load_image, "postgresql")
    await clusters.example(node, "postgresql")
    db = Replicated(node, "pg-cluster", "postgresql")
    await clusters.phase(node, "Running", db.cluster)
    await node.until(db.kind, lambda obj: "true" in objects.annotations(obj).get("trimtab.dev/leadership", ""), db.name)

    await node.edit(CLUSTER, [{"op": "add", "path": "/spec/componentSpecs/0/replicas", "value": 2}], db.cluster)
    stalled = await node.reaches("SeveralPrimaries", db.cluster, "pg-cluster-postgresql-1 also claims", CLUSTER)
    assert (stalled["status"]["phase"], await db.served_by()) == ("Abnormal", ["pg-cluster-postgresql-0"])
    first = await node.get(POD, "pg-cluster-postgresql-0")
    await node.client.delete(POD, first)
    await node.until(POD, lambda pod: objects.uid(pod) != objects.uid(first), objects.name(first))
    assert await db.leader() == "pg-cluster-postgresql-0"

    await db.operate("HorizontalScaling", {"replicas": 1})
    undone = await db.operate("HorizontalScaling", {"replicas": 2}, phase="Failed")
    assert "also claims to be the primary" in message(undone)
    assert ((await db.spec())["replicas"], len(await db.pods())) == (1, 1)


async def test_a_definitions_own_probe_tells_the_roles_and_the_leader_is_not_scaled_away_unasked(node):
    probe = {"customHandler": [{"command": ["cat", "/data/role", "||", "echo", "crew"]}]}
    named = [{"name": "captain", "isLeader": True}, {"name": "crew"}]
    await clusters.define(node, workloadType="Consensus", rsmSpec={"roles": named, "roleProbe": probe})
    await node.put(clusters.cluster(node, clusters.part(replicas=2)))
    db = Member(node)
    await db.hurry()
    await node.reaches("Progressing", "shop", "no pod is the captain yet", CLUSTER)
    await db.run("sh", "-c", "echo Captain > /data/role", only="shop-db-1")
    await clusters.phase(node, "Running")
    assert await roles(db) == {"shop-db-0": "crew", "shop-db-1": "captain"}
    assert (await node.get(SERVICE, "shop-db"))["spec"]["selector"]["kubeblocks.io/role"] == "captain"
    mark = node.audit_mark()
    await db.restart()
    assert db.disruptions(mark) == ["evict shop-db-0", "evict shop-db-1"]

    await node.put(clusters.cluster(node, clusters.part(replicas=1)))
    await node.reaches("AwaitingApproval", "shop", "removes shop-db-1, which is the leader", CLUSTER)
    assert len(await db.pods()) == 2
    await node.put(clusters.cluster(node, clusters.part(replicas=2, stop=True)))
    await clusters.phase(node, "Stopped")
    await node.put(clusters.cluster(node, clusters.part(replicas=1, stop=True)))
    await node.reaches("AwaitingApproval", "shop", "removes shop-db-1, which is the leader", CLUSTER)
    await node.put(clusters.cluster(node, clusters.part(replicas=2)))
    await clusters.phase(node, "Running")
    name = await db.send("HorizontalScaling", {"replicas": 1})
    await db.approve(await node.reaches("AwaitingApproval", name, "which is the leader", REQUEST))
    await node.gone(POD, "shop-db-1")
    await db.run("sh", "-c", "echo captain > /data/role")
    await db.ended(name, "Succeed")


async def test_data_that_is_only_in_memory_is_lost_by_no_stop_unasked_and_can_be_saved_first(node, load_image):
    await asyncio.to_thread(load_image, "redis")
    engine = replace(ENGINES["redis"], files={"redis.conf": 'dir /data\nsave ""\nappendonly no\nprotected-mode no\n'})
    *others, given = manifests(node, engine, replicas=1)
    del given["spec"]["componentSpecs"][1]  # the sentinel
    await node.put(*others, given)
    await clusters.phase(node, "Running")
    db = Replicated(node, file="redis.conf")
    await db.hurry()
    await db.through_the_service(engine.write)

    await node.edit(CLUSTER, [{"op": "add", "path": "/spec/componentSpecs/0/stop", "value": True}], "shop")
    await node.reaches("AwaitingApproval", "shop", "appendonly", CLUSTER)
    await node.edit(CLUSTER, [{"op": "remove", "path": "/spec/componentSpecs/0/stop"}], "shop")
    name = await db.send("VerticalScaling", {"limits": {"memory": "500Mi"}})
    await node.reaches("AwaitingApproval", name, "appendonly", REQUEST)
    await db.change({"appendonly": "yes"})
    await db.ended(name, "Succeed")
    assert await db.through_the_service(engine.read) == "kept"

    name = await db.ask({"appendonly": "no"})
    await db.approve(await node.reaches("AwaitingApproval", name, "persistence", REQUEST))
    await db.ended(name, "Succeed")
    name = await db.send("Stop")
    await db.approve(await node.reaches("AwaitingApproval", name, "appendonly", REQUEST))
    await db.ended(name, "Succeed")
