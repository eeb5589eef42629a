"""Taking over children shaped, owned and written as each upstream dialect does it."""

import pytest

from tests.support import build
from tests.support.programs import operating
from tests.support.space import message, ready
from trimtab.kube import objects
from trimtab.kube.kinds import CONFIG_MAP, DEPLOYMENT, REPLICA_SET, SERVICE, STATEFUL_SET
from trimtab.workloads.kinds import WORKLOAD
from trimtab.workloads.render.storage import fnv1a
from trimtab.workloads.workload import APP, COMPONENT, UID

LEFTOVER = {"name": "LEFTOVER", "value": "upstream set this, and the spec no longer does"}


def pod(config_map, **container):
    mounted = build.web(env=[LEFTOVER], volumeMounts=[{"name": config_map, "mountPath": "/www/"}], **container)
    del mounted["config"]
    return {"containers": [mounted], "volumes": [{"name": config_map, "configMap": {"name": config_map}}]}


def service(owner, selector, port_name):
    ports = [{"name": port_name, "port": 8080, "targetPort": 8080, "protocol": "TCP"}]
    return build.manifest(SERVICE, "app", build.owned_by(owner), spec={"selector": selector, "ports": ports})


async def original(space, owner):
    """Server-side apply under UIDs; a ConfigMap for each file, owned by the Deployment."""
    uid, name = objects.uid(owner), f"app-main-{fnv1a('/www/index.html')}"
    child = build.rollout(DEPLOYMENT, "app", pod(name), {UID: uid}, build.owned_by(owner))
    deployment = await space.apply(child, DEPLOYMENT, uid)
    files = build.manifest(CONFIG_MAP, name, build.owned_by(deployment), data={"index.html": "one"})
    await space.apply(files, CONFIG_MAP, objects.uid(deployment))
    await space.apply(service(owner, {UID: uid}, "app"), SERVICE, uid)
    await space.edit(DEPLOYMENT, {"spec": {"replicas": 2}})


async def fork(space, owner, kind=DEPLOYMENT, volumes=(), **labels):
    """Plain creates and patches by one manager, which also scales; a ConfigMap that it failed to prune."""
    name = f"app-main-{fnv1a('/www/')}"
    for config_map in (name, "app-main-1"):
        files = build.manifest(CONFIG_MAP, config_map, build.owned_by(owner), data={"index.html": "one", "old": ""})
        await space.apply(files, CONFIG_MAP, objects.uid(owner))
    selector = {APP: "shop", COMPONENT: "app", "version": "v1", "app": "shop"} | labels
    spec = pod(name, imagePullPolicy="IfNotPresent")
    spec["volumes"] += volumes
    await space.create(build.rollout(kind, "app", spec, selector, build.owned_by(owner), replicas=2), kind, "oam")
    await space.create(service(owner, {COMPONENT: "app", "app": "shop"}, "cont-0-http"), SERVICE, "oam")


@pytest.mark.real_node
@pytest.mark.parametrize("upstream", [original, pytest.param(fork, marks=pytest.mark.long)])
async def test_running_children_are_taken_over_in_place_with_one_rolling_update(idle_node, upstream):
    space = idle_node
    owner = await space.apply(build.workload(labels={APP: "shop"}))
    await upstream(space, owner)
    old_deployment = await space.until(DEPLOYMENT, lambda obj: obj["status"].get("readyReplicas") == 2)
    old_service = await space.get(SERVICE)

    async with operating(space):
        await space.reaches("Ready")
        new_service = await space.until(SERVICE, lambda obj: obj["spec"]["selector"] == {COMPONENT: "app"})
        await space.settle()
    deployment = await space.get(DEPLOYMENT)
    assert (objects.uid(deployment), objects.uid(new_service)) == (
        objects.uid(old_deployment),
        objects.uid(old_service),
    )
    assert deployment["spec"]["selector"] == old_deployment["spec"]["selector"]
    assert deployment["spec"]["replicas"] == deployment["status"]["readyReplicas"] == 2
    assert "env" not in deployment["spec"]["template"]["spec"]["containers"][0]
    assert new_service["spec"] == old_service["spec"] | {"selector": {COMPONENT: "app"}}
    assert len(await space.all(REPLICA_SET)) == 2
    files = {objects.name(obj): obj["data"] for obj in await space.all(CONFIG_MAP) if objects.controller(obj)}
    assert files == {f"app-main-{fnv1a('/www/')}": {"index.html": "one"}}


async def test_the_service_keeps_its_selector_until_every_pod_has_the_new_label(idle):
    owner = await idle.apply(build.workload())
    await original(idle, owner)
    await idle.complete_rollout()
    async with operating(idle):
        await idle.settle()
        assert (await idle.get(SERVICE))["spec"]["selector"] == {UID: objects.uid(owner)}
        await idle.complete_rollout()
        await idle.until(SERVICE, lambda obj: obj["spec"]["selector"] == {COMPONENT: "app"})


async def test_an_inherited_port_name_survives_an_edit_by_hand(idle):
    await fork(idle, await idle.apply(build.workload()))
    async with operating(idle):
        await idle.settle()
        await idle.edit(SERVICE, [{"op": "replace", "path": "/spec/ports/0/name", "value": "edited"}])
        await idle.until(SERVICE, lambda obj: obj["spec"]["ports"][0]["name"] == "cont-0-http")


async def test_a_child_of_the_other_kind_is_found_through_upstreams_status(idle):
    owner = await idle.apply(build.workload(build.container()))
    plain = build.rollout(STATEFUL_SET, "app", {"containers": [build.container()]}, metadata=build.owned_by(owner))
    child = await idle.apply(plain, STATEFUL_SET, objects.uid(owner))
    await idle.edit(WORKLOAD, {"status": {"resources": [objects.reference(child)]}}, subresource="status")
    async with operating(idle):
        await idle.complete_rollout()
        await idle.reaches("Ready")
    assert await idle.get(STATEFUL_SET) is None


async def test_a_label_that_an_inherited_selector_pins_is_reported(idle):
    await fork(
        idle, await idle.apply(build.workload(type="statefulset")), STATEFUL_SET, **{"istio-injection": "enabled"}
    )
    async with operating(idle):
        obj = await idle.settle()
    assert objects.condition(obj, "Synced")["status"] == "True"
    assert "spec.serviceMesh: the selector of StatefulSet/app pins" in objects.condition(obj, "Unsupported")["message"]


async def test_a_child_with_a_traits_data_volume_is_left_as_it_is(idle):
    data = {"name": "data", "persistentVolumeClaim": {"claimName": "data"}}
    await fork(idle, await idle.apply(build.workload()), volumes=[data])
    before = await idle.get(DEPLOYMENT)
    async with operating(idle):
        obj = await idle.settle()
    assert ready(obj)["reason"] == "InvalidSpec"
    assert "mounts the volume data" in message(obj)
    assert (await idle.get(DEPLOYMENT))["spec"] == before["spec"]
