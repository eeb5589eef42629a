"""Children on a real API server. Tests named for a fault are upstream faults that must not come back."""

import pytest

from tests.support import build
from tests.support.programs import operating
from tests.support.space import eventually, is_stalled, message, ready
from trimtab.kube import objects
from trimtab.kube.kinds import CLAIM, CONFIG_MAP, DEPLOYMENT, EVENT, SERVICE, STATEFUL_SET
from trimtab.runtime import marks
from trimtab.workloads.kinds import APPLICATION, WORKLOAD

CONTAINER = "/spec/template/spec/containers/0"
PAGE = "app-main-2316253666"


def synced(obj):
    return objects.condition(obj, "Synced")


def essence(obj):
    return obj.get("spec") or obj["data"], objects.labels(obj), objects.controller(obj)


def replace(path, value):
    return [{"op": "replace", "path": path, "value": value}]


async def test_children_are_made_files_first_owned_and_listed(space):
    mark = space.audit_mark()
    files = [{"path": "/z/a", "value": "1"}, {"path": "/a/a", "value": "2"}]
    obj = await space.run(build.workload(build.web(config=files)))
    children = [await space.get(DEPLOYMENT), *await space.all(CONFIG_MAP), await space.get(SERVICE)]
    assert obj["status"]["resources"] == [objects.reference(child) for child in children]
    assert all(child["metadata"]["ownerReferences"] == build.owned_by(obj)["ownerReferences"] for child in children)
    assert (synced(obj)["status"], synced(obj)["reason"]) == ("True", "ReconcileSuccess")
    order = [
        resource for resource, _ in space.writes_since(mark) if resource in ("configmaps", "deployments", "services")
    ]
    assert order == ["configmaps", "configmaps", "deployments", "services"]


@pytest.mark.parametrize(
    ("kind", "name", "edit"),
    [
        (DEPLOYMENT, "app", replace(f"{CONTAINER}/image", "other")),
        (DEPLOYMENT, "app", replace(f"{CONTAINER}/command/0", "bash")),
        (DEPLOYMENT, "app", [{"op": "remove", "path": f"{CONTAINER}/readinessProbe"}]),
        (DEPLOYMENT, "app", replace(f"{CONTAINER}/ports/0/containerPort", 81)),
        (DEPLOYMENT, "app", replace(f"{CONTAINER}/readinessProbe", {"exec": {"command": ["true"]}})),
        (DEPLOYMENT, "app", replace("/spec/strategy", {"type": "Recreate"})),
        (DEPLOYMENT, "app", {"metadata": {"labels": {marks.MANAGED: None}}}),
        (DEPLOYMENT, "app", {"metadata": {"labels": None, "annotations": None}}),
        (DEPLOYMENT, "app", {"metadata": {"annotations": None}}),
        (DEPLOYMENT, "app", {"metadata": {"ownerReferences": None}}),
        (SERVICE, "app", replace("/spec/ports/0/port", 81)),
        (SERVICE, "app", replace("/spec/ports/0/targetPort", 81)),
        (SERVICE, "app", replace("/spec/ports/0/name", "other")),
        (SERVICE, "app", {"spec": {"selector": {"extra": "label"}}}),
        (SERVICE, "app", {"spec": {"type": "NodePort"}}),
        (CONFIG_MAP, PAGE, {"data": {"index.html": "defaced"}}),
        (CONFIG_MAP, PAGE, {"data": None}),
    ],
)
async def test_fault_5_an_edited_child_is_repaired(space, kind, name, edit):
    await space.run(build.workload())
    before = await space.get(kind, name)
    await space.edit(kind, edit, name)
    repaired = await space.until(
        kind, lambda obj: ("spec" in obj or "data" in obj) and essence(obj) == essence(before), name
    )
    assert objects.uid(repaired) == objects.uid(before)


@pytest.mark.parametrize(("kind", "name"), [(DEPLOYMENT, "app"), (SERVICE, "app"), (CONFIG_MAP, PAGE)])
async def test_fault_4_a_deleted_child_is_made_again_and_stays(space, kind, name):
    await space.run(build.workload())
    old, mark = await space.get(kind, name), space.audit_mark()
    await space.delete(kind, name)
    new = await space.until(kind, lambda obj: objects.uid(obj) != objects.uid(old), name)
    assert objects.reference(new) in (await space.settle())["status"]["resources"]
    assert not [request for request in space.requests_since(mark) if request["verb"] == "delete"]


async def test_other_managers_fields_stay_and_ours_go_when_dropped(space):
    await space.run(build.workload(build.web(env=[{"name": "OURS", "value": "1"}]), labels={"team": "a"}))
    theirs = {"name": "THEIRS", "value": "2"}
    await space.edit(
        DEPLOYMENT, [{"op": "add", "path": f"{CONTAINER}/env/-", "value": theirs}, *replace("/spec/replicas", 4)]
    )
    obj = await space.run(build.workload())
    deployment = await space.get(DEPLOYMENT)
    assert deployment["spec"]["template"]["spec"]["containers"][0]["env"] == [theirs]
    assert (deployment["spec"]["replicas"], obj["status"]["replicas"]) == (4, 4)
    assert "team" not in objects.labels(deployment)


async def test_faults_1_and_3_a_config_map_goes_after_the_rollout_even_with_no_status(space):
    await space.run(build.workload())
    await space.complete_rollout()
    await space.reaches("Ready")
    await space.run(build.workload(build.web(config=[{"path": "/opt/a", "value": "x"}])))
    await space.edit(WORKLOAD, {"status": {"resources": None}}, subresource="status")
    await space.settle()
    assert await space.get(CONFIG_MAP, PAGE)
    await space.complete_rollout()
    await space.gone(CONFIG_MAP, PAGE)
    assert await space.names(CONFIG_MAP) == ["app-main-2503566296"]


@pytest.mark.parametrize(("old", "new"), [(DEPLOYMENT, STATEFUL_SET), (STATEFUL_SET, DEPLOYMENT)])
async def test_faults_2_and_17_the_old_kind_goes_once_the_new_one_is_ready(space, old, new):
    await space.run(build.workload(type=old.name))
    await space.complete_rollout(old)
    await space.reaches("Ready")
    assert ready(await space.run(build.workload(type=new.name)))["status"] == "False"
    assert await space.get(old)
    await space.complete_rollout(new)
    assert (await space.reaches("Ready"))["status"]["resources"][0]["kind"] == new.name
    assert await space.get(old) is None


async def test_a_change_of_type_keeps_the_scale_and_frees_a_host_port_at_once(space):
    holder = build.container(ports=[{"containerPort": 80, "hostPort": 8099}])
    await space.run(build.workload(holder))
    await space.edit(DEPLOYMENT, {"spec": {"replicas": 3}})
    await space.until(WORKLOAD, lambda obj: obj["status"]["replicas"] == 3)
    await space.run(build.workload(holder, type="statefulset"))
    await space.gone(DEPLOYMENT)
    assert (await space.get(STATEFUL_SET))["spec"]["replicas"] == 3


async def test_the_pod_counts_stay_true_under_an_invalid_spec(space):
    await space.run(build.workload())
    await space.complete_rollout()
    await space.reaches("Ready")
    await space.run(build.workload(serviceType="nope"))
    await space.delete(DEPLOYMENT)
    await space.until(WORKLOAD, lambda obj: obj["status"]["readyReplicas"] == 0)


async def test_faults_3_8_and_17_with_no_port_there_is_no_service_and_all_is_well(space):
    await space.run(build.workload())
    assert synced(await space.run(build.workload(build.container())))["status"] == "True"
    assert await space.get(SERVICE) is None
    await space.complete_rollout()
    assert (await space.reaches("Ready"))["status"]["readyReplicas"] == 1


async def test_fault_13_a_bad_object_names_its_field_while_the_others_carry_on(space):
    bad = await space.run(build.workload(build.web(config=[{"path": "/etc/app/a"}]), name="bad"))
    assert (ready(bad)["reason"], is_stalled(bad), synced(bad)["status"]) == ("InvalidSpec", True, "False")
    assert synced(bad)["message"].startswith("cannot render workload: spec.containers[0].config[0]: has neither")
    assert (await space.event("cannot render workload"))["type"] == "Warning"
    assert synced(await space.run(build.workload(name="good")))["status"] == "True"
    assert await space.names(DEPLOYMENT) == ["good"]


async def test_a_bad_edit_leaves_what_runs_alone(space):
    good = await space.run(build.workload())
    before = await space.get(DEPLOYMENT)
    bad = await space.run(build.workload(build.web(env=[{"name": "A", "value": {"not": "text"}}])))
    assert "spec.containers[0].env[0].value: expected" in message(bad)
    assert (await space.get(DEPLOYMENT), bad["status"]["resources"]) == (before, good["status"]["resources"])


async def test_a_child_that_the_api_server_refuses_stalls_with_its_words(space):
    obj = await space.run(build.workload(nodeSelector={"not a label": "x"}))
    assert (ready(obj)["reason"], is_stalled(obj)) == ("Refused", True)
    assert message(obj).startswith("cannot apply the deployment: ")
    assert "nodeSelector: Invalid value" in message(obj)


async def test_fault_14_a_claim_outlives_its_volume_and_is_found_by_the_next_workload(space):
    stateful = build.workload(
        build.web(resources={"volumes": [{"name": "data", "mountPath": "/d", "disk": {"required": "1Gi"}}]})
    )
    await space.run(stateful)
    claim = await space.get(CLAIM, "app-data")
    assert "ownerReferences" not in claim["metadata"]
    await space.run(build.workload())
    await space.complete_rollout()
    await space.reaches("Ready")
    await space.delete(WORKLOAD)
    for kind, name in ((DEPLOYMENT, "app"), (SERVICE, "app"), (CONFIG_MAP, PAGE)):
        await space.delete(kind, name)  # as the garbage collector would
    await space.apply(stateful)
    assert objects.reference(claim) in (await space.reaches("Progressing"))["status"]["resources"]


async def test_fault_15_mesh_canary_and_host_port_changes_keep_the_child(space):
    await space.run(build.workload())
    before = await space.get(DEPLOYMENT)
    on_host = build.web(ports=[{"containerPort": 80, "hostPort": 90}])
    for changed in (build.workload(on_host, serviceMesh=True, pointToGrayName="stable"), build.workload()):
        assert synced(await space.run(changed))["status"] == "True"
        after = await space.get(DEPLOYMENT)
        assert (objects.uid(after), after["spec"]["selector"]) == (objects.uid(before), before["spec"]["selector"])
    assert after["spec"] == before["spec"]


@pytest.mark.parametrize("has_controller", [False, True])
async def test_fault_16_somebody_elses_service_is_reported_and_untouched(space, has_controller):
    other = await space.apply(build.manifest(CONFIG_MAP, "other"), CONFIG_MAP)
    metadata = build.owned_by(other) if has_controller else {}
    theirs = await space.apply(build.manifest(SERVICE, "app", metadata, spec={"ports": [{"port": 1}]}), SERVICE)
    obj = await space.run(build.workload())
    assert (ready(obj)["reason"], is_stalled(obj), synced(obj)["status"]) == ("Conflict", True, "False")
    assert f"Service/app exists and belongs to {'ConfigMap/other' if has_controller else 'somebody else'}" in message(
        obj
    )
    await space.settle()
    assert await space.get(SERVICE) == theirs

    await space.delete(SERVICE)
    await space.until(SERVICE, lambda service: objects.is_controlled_by(service, obj))


async def test_a_predecessors_children_are_waited_for(space):
    await space.run(build.workload(build.container()))
    await space.delete(WORKLOAD)
    obj = await space.run(build.workload(build.container()))
    assert (ready(obj)["reason"], is_stalled(obj)) == ("AwaitingDeletion", False)
    await space.delete(DEPLOYMENT)
    await space.until(DEPLOYMENT, lambda deployment: objects.is_controlled_by(deployment, obj))


async def test_fault_18_one_change_is_one_write_to_each_thing_that_it_changes(idle):
    mark, status = idle.audit_mark(), "containerizedworkloads/status"

    async def own_events():
        """All of ours have a count. One that Kubernetes itself records may have none."""
        return [event for event in await idle.all(EVENT) if "count" in event]

    async def is_on_record():
        """Events and the audit log both come after the status."""
        return idle.writes_since(mark).count((status, "app")) >= 2 and len(await own_events()) >= 4

    async with operating(idle):
        await idle.run(build.workload())
        await idle.run(build.workload(build.web(image="other")))
        await eventually(is_on_record)
    writes = [resource for resource, _ in idle.writes_since(mark) if resource != "events"]
    assert writes == ["configmaps", "deployments", "services", status, "deployments", status]
    events = sorted((event["reason"], event["count"]) for event in await own_events())
    assert events == [
        ("ConfigMap created", 1),
        ("Deployment created", 1),
        ("Deployment updated", 1),
        ("Service created", 1),
    ]


async def test_events_go_on_the_application(space):
    suspended = {"annotations": {"trimtab.dev/suspend": "true"}}
    application = await space.apply(build.manifest(APPLICATION, "shop", suspended), APPLICATION)
    manifest = build.workload()
    manifest["metadata"] |= build.owned_by(application)
    await space.run(manifest)
    event = await space.event("Deployment created")
    assert event["involvedObject"] == objects.reference(application) | {"namespace": space.name}
    assert event["source"]["component"] == "ContainerizedWorkload"


async def test_fields_not_acted_on_are_named_until_they_go(space):
    obj = await space.run(build.workload(build.web(ports=[{"containerPort": 80, "nodePort": 30080}])))
    assert "spec.containers[0].ports[0].nodePort" in objects.condition(obj, "Unsupported")["message"]
    assert not objects.condition(await space.run(build.workload()), "Unsupported")


async def test_a_new_object_does_not_read_as_up_to_date(idle):
    assert (await idle.apply(build.workload()) and await idle.get(WORKLOAD))["status"] == {"observedGeneration": -1}
