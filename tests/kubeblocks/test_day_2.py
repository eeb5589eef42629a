"""Day-2 requests that are wrong, that fail, or that are called off."""

import pytest

from tests.support import build, clusters
from tests.support.clusters import Member, cluster, part
from tests.support.programs import operating, trimtab
from tests.support.space import message
from trimtab.kube import manifests, objects
from trimtab.kube.kinds import CLAIM, STATEFUL_SET, STORAGE_CLASS, Kind
from trimtab.kubeblocks.api import CLUSTER, CLUSTER_VERSION, CONFIGURATION, FLAT_REQUEST, REQUEST


def version(space, name, **container):
    context = {"containers": [{"name": "main", "image": build.container()["image"]} | container]}
    spec = {
        "clusterDefinitionRef": space.name,
        "componentVersions": [{"componentDefRef": "toy", "versionsContext": context}],
    }
    return build.manifest(CLUSTER_VERSION, f"{space.name}-{name}", spec=spec)


async def started(space, *parts):
    await clusters.define(space)
    await space.put(version(space, "1.0"), version(space, "2.0", command=["sh", "-c", "echo FATAL: no; exit 3"]))
    await space.put(cluster(space, *parts, clusterVersionRef=f"{space.name}-1.0"))
    db = Member(space)
    await db.hurry()
    if space.cluster.node == "none":
        await space.complete_rollout(STATEFUL_SET, db.name)
    await clusters.phase(space, "Running")
    return db


async def test_a_wrong_request_is_refused_with_its_field_and_changes_nothing(space):
    db = await started(space)
    before = (await space.get(CLUSTER, "shop"))["spec"]
    cases = [
        ("VerticalScaling", [], {}, "spec.verticalScaling: is required"),
        ("VerticalScaling", [{}], {}, "spec.verticalScaling[0]: needs requests or limits"),
        ("VerticalScaling", [{"limits": {"memory": "lots"}}], {}, "limits.memory: 'lots' is no quantity"),
        ("VerticalScaling", [{"limits": {"memory": "512m"}}], {}, "512m is less than a megabyte"),
        ("VerticalScaling", [{"requests": {"memory": "1Gi"}}], {}, "1Gi, is above its limit"),
        ("VerticalScaling", [{"classDefRef": {"class": "a"}}], {}, "[0].classDefRef: is not supported"),
        ("HorizontalScaling", [{}], {}, "needs either replicas, or else scaleOut or scaleIn"),
        ("HorizontalScaling", [{"scaleIn": {"replicaChanges": 2}}], {}, "gives -1 replicas, from 1"),
        ("HorizontalScaling", [{"replicas": 2, "componentName": "x"}], {}, "has no component x; it has db"),
        ("HorizontalScaling", [{"replicas": 2}, {"replicas": 3}], {}, "names the component db twice"),
        ("VolumeExpansion", [{"volumeClaimTemplates": [{"name": "log", "storage": "2Gi"}]}], {}, "has no volume log"),
        (
            "VolumeExpansion",
            [{"volumeClaimTemplates": [{"name": "data", "storage": "1Mi"}]}],
            {},
            "no volume can shrink",
        ),
        ("Upgrade", [], {"upgrade": {"clusterVersionRef": "9"}}, "9 is not one ClusterVersion"),
        ("Switchover", [], {}, "Switchover is not supported"),
    ]
    for type_, parts, spec, words in cases:
        assert words in message(await db.operate(type_, *parts, phase="Failed", **spec))
    assert (await space.get(CLUSTER, "shop"))["spec"] == before


async def test_a_class_that_cannot_expand_refuses_the_request_and_the_spec(space):
    db = await started(space)
    await space.client.apply(
        STORAGE_CLASS, build.manifest(STORAGE_CLASS, space.name, provisioner="none"), manager="test"
    )
    (template,) = (await space.get(STATEFUL_SET, db.name))["spec"]["volumeClaimTemplates"]
    claim = build.manifest(CLAIM, "data-shop-db-0", spec=template["spec"] | {"storageClassName": space.name})
    claim["metadata"]["labels"] = objects.labels(template)
    await space.apply(claim, CLAIM)
    await space.edit(CLAIM, {"status": {"phase": "Bound"}}, "data-shop-db-0", "status")
    larger = {"volumeClaimTemplates": [{"name": "data", "storage": "2Gi"}]}
    assert "lacks allowVolumeExpansion" in message(await db.operate("VolumeExpansion", larger, phase="Failed"))
    size = "/spec/componentSpecs/0/volumeClaimTemplates/0/spec/resources/requests/storage"
    await space.edit(CLUSTER, [{"op": "replace", "path": size, "value": "2Gi"}], "shop")
    await space.reaches("InvalidSpec", "shop", "data-shop-db-0 cannot grow to 2Gi", CLUSTER)


async def test_a_request_is_previewed_down_to_the_workload(space):
    await started(space)
    scaling = [{"componentName": "db", "limits": {"memory": "128Mi"}}]
    request = build.manifest(
        REQUEST, "more", spec={"clusterRef": "shop", "type": "VerticalScaling", "verticalScaling": scaling}
    )
    where = ("-n", space.name, "--kubeconfig", space.cluster.kubeconfig)
    shown = await trimtab("diff", "-f", "-", *where, stdin=manifests.as_yaml([request]).encode())
    assert (shown.code, "StatefulSet/shop-db" in shown.out, "level = 128" in shown.out) == (1, True, True), shown
    assert await space.all(REQUEST) == []


@pytest.mark.real_node
@pytest.mark.long
@pytest.mark.parametrize("webhook", [False, True], ids=["shared", "copies"])
async def test_what_fails_on_its_first_pod_reaches_no_other(idle_node, chosen, webhook):
    async with operating(idle_node, chosen=chosen, webhook=webhook):
        db = await started(idle_node, part(replicas=3))
        lives = await db.lives()

        failed = await db.operate("VerticalScaling", {"limits": {"memory": "1Mi"}}, phase="Failed")
        assert message(failed).endswith("The earlier spec is back")
        assert failed["status"]["lastConfiguration"] == {"components": {"db": {"limits": {"memory": "64Mi"}}}}
        assert (await db.changed_since(lives), await db.live("level")) == (["shop-db-2"], ["64"] * 3)
        await clusters.phase(idle_node, "Running")

        to_2 = {"components": [{"componentName": "db", "serviceVersion": "2.0"}]}
        stopped = await db.operate("Upgrade", upgrade=to_2, kind=FLAT_REQUEST, phase="Failed")
        assert f"send an Upgrade request with the clusterVersionRef {idle_node.name}-1.0" in message(stopped)
        kept = await clusters.phase(idle_node, "Abnormal")
        assert (kept["spec"]["clusterVersionRef"], await db.changed_since(lives)) == (
            f"{idle_node.name}-2.0",
            ["shop-db-2"],
        )
        await db.operate("Upgrade", upgrade={"clusterVersionRef": f"{idle_node.name}-1.0"})
        assert await db.changed_since(lives) == ["shop-db-2"]
        await clusters.phase(idle_node, "Running")


@pytest.mark.real_node
@pytest.mark.long
async def test_a_request_outlives_its_operator_and_can_be_cancelled(idle_node, chosen):
    async with operating(idle_node, chosen=chosen):
        db = await started(idle_node, part(replicas=2))
        lives = await db.lives()
        name = await db.send("VerticalScaling", {"requests": {"cpu": "1000"}})
        await idle_node.reaches("Progressing", name, "shop-db-1", REQUEST)
    await idle_node.edit(REQUEST, {"spec": {"cancel": True}}, name)
    async with operating(idle_node, chosen=chosen):
        await db.ended(name, "Cancelled")
        assert (await db.spec())["resources"] == {"limits": {"memory": "64Mi"}}
        assert await db.changed_since(lives) in ([], ["shop-db-1"])
        grown = await db.operate("HorizontalScaling", {"scaleOut": {"replicaChanges": 2}})
        assert (grown["status"]["progress"], len(await db.pods())) == ("2/2", 4)


@pytest.mark.real_node
@pytest.mark.long
async def test_a_freeze_holds_requests_and_edits_and_requests_follow_each_other(node):
    db, where = await started(node), ("-n", node.name, "--kubeconfig", node.cluster.kubeconfig)
    lives = await db.lives()
    assert (await trimtab("freeze", *where)).code == 0
    await node.put(cluster(node, part(tolerations=[{"operator": "Exists"}]), clusterVersionRef=f"{node.name}-1.0"))
    await node.reaches("Frozen", db.name, kind=CONFIGURATION)
    names = [await db.send("Stop"), await db.send("Start")]
    await node.reaches("Progressing", names[0], "frozen", REQUEST)
    assert await db.changed_since(lives) == []
    assert (await trimtab("unfreeze", *where)).code == 0
    names += [await db.send("HorizontalScaling", {"replicas": count}) for count in (0, 2)]
    for name in names:
        await db.ended(name, "Succeed")
    assert len(await db.pods()) == 2


@pytest.mark.real_node
@pytest.mark.long
async def test_a_pod_that_a_quota_refuses_fails_an_edit_and_the_cluster_is_ready_once_that_is_undone(node):
    db = await started(node, part(replicas=2))
    quota = Kind("v1", "ResourceQuota", "resourcequotas")
    await node.apply(build.manifest(quota, "app", spec={"hard": {"limits.memory": "150Mi"}}), quota)
    await node.until(quota, lambda obj: "used" in obj["status"])
    await node.put(cluster(node, part(replicas=2, memory="128Mi"), clusterVersionRef=f"{node.name}-1.0"))
    await node.until(CONFIGURATION, lambda obj: "quota" in message(obj), db.name)
    await db.operate("VerticalScaling", {"limits": {"memory": "64Mi"}})
    await node.reaches("Ready", "shop", kind=CLUSTER)
