"""Workflows on a real API server with no controllers."""

import pytest

from tests.support import build, flows, samples
from tests.support.flows import main_container, reaches, run, running, unsupported, workflow
from tests.support.programs import operating
from tests.support.space import message
from trimtab import features
from trimtab.kube import objects
from trimtab.kube.errors import ApiError
from trimtab.kube.kinds import CONFIG_MAP, DEPLOYMENT, DISRUPTION_BUDGET, SECRET, SERVICE
from trimtab.kube.objects import dig
from trimtab.runtime import installation, status
from trimtab.runtime.crd import schema
from trimtab.workflows.kinds import PLATFORM, WORKFLOW


async def properties(space):
    return "".join((await space.get(CONFIG_MAP, "app-managed-props"))["data"].values())


def has_property(line):
    return lambda config_map: line in "".join(config_map["data"].values()).splitlines()


async def with_platform(space, **spec):
    """Platforms have a watch of their own, so a workflow that is applied next could otherwise be seen first."""
    await space.apply(flows.platform(**spec), PLATFORM)
    await space.until(PLATFORM, status.is_current, "platform")


async def rolls(space, change):
    before = (await space.get(DEPLOYMENT))["spec"]["template"]
    await change
    await space.until(DEPLOYMENT, lambda deployment: deployment["spec"]["template"] != before)


@samples.needed
async def test_every_sample_is_accepted_and_so_are_its_children_and_a_second_pass_writes_nothing(idle):
    found = [obj for path, obj in samples.read("workflows") if "crds" not in path.parts]
    kinds = {kind.name: kind for kind in (WORKFLOW, PLATFORM, CONFIG_MAP)}
    names = []
    async with operating(idle):
        for number, obj in enumerate(sorted(found, key=lambda obj: obj["kind"] == WORKFLOW.name)):
            kind = kinds[obj["kind"]]
            obj["metadata"]["name"] += "" if kind == CONFIG_MAP else f"-{number}"
            if obj["kind"] == WORKFLOW.name and not obj["spec"]["flow"]:
                with pytest.raises(ApiError, match=r"spec\.flow\.states: Required"):
                    await idle.apply(obj, kind)
                continue
            assert (await idle.apply(obj, kind)).get("spec") == obj.get("spec")
            names += [objects.name(obj)] * (kind == WORKFLOW)
        reasons = [objects.condition(await idle.settle(name, WORKFLOW), "Ready")["reason"] for name in names]
        assert sorted(reasons) == ["Progressing"] * 8 + ["WaitingForBuild"] * 2
    mark = idle.audit_mark()
    async with operating(idle):
        await run(idle, workflow(name="last"))  # by then the start-up pass over the others has begun
    assert [
        write for write in idle.writes_since(mark) if write[0] != "events" and not write[1].startswith("last")
    ] == []


@samples.needed
def test_our_schemas_have_every_field_that_upstreams_do_not_leave_open():
    def example(node):
        if "properties" in node:
            return {name: example(inner) for name, inner in node["properties"].items()}
        return [example(node["items"])] if "items" in node else None

    for path in (samples.ROOT / "workflows/crds").glob("sonataflow.org_*.yaml"):
        (theirs,) = samples.parsed(path)
        (resource,) = (r for r in features.RESOURCES if r.kind.resource == objects.name(theirs))
        roots = (
            crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
            for crd in (theirs, installation.definition(resource))
        )
        assert list(schema.unknown_fields(example(next(roots)), next(roots), "")) == []


async def test_fault_9_the_status_follows_every_generation_with_upstreams_conditions(space):
    assert running(await run(space, workflow())) == ("False", "WaitingForDeployment")
    await space.complete_rollout()
    first = await reaches(space, "Ready")
    assert [(c["type"], c["status"]) for c in first["status"]["conditions"]] == [
        ("Built", "Unknown"),
        ("FlowValid", "True"),
        ("Ready", "True"),
        ("Running", "True"),
    ]
    assert first["status"]["address"] == {"url": f"http://app.{space.name}.svc.cluster.local/app"}
    deployment = await space.get(DEPLOYMENT)

    second = await run(space, workflow(flow={"states": [flows.state("Other")]}))
    assert (second["status"]["observedGeneration"], await space.get(DEPLOYMENT)) == (2, deployment)
    assert (
        objects.condition(second, "Running")["lastUpdateTime"] == objects.condition(first, "Running")["lastUpdateTime"]
    )


async def test_a_flow_with_a_mistake_is_deployed_with_a_warning(space):
    obj = await run(space, workflow(flow={"states": [flows.state(transition="Gone")]}))
    warning = objects.condition(obj, "FlowValid")
    assert (warning["status"], await space.names(DEPLOYMENT)) == ("False", ["app"])
    assert (await space.event("FlowHasProblems"))["message"] == warning["message"]
    assert warning["message"].startswith("spec.flow.states[0].transition: there is no state Gone")


async def test_the_scale_subresource_scales_and_brings_the_budget(space):
    obj = await run(space, workflow("gitops", pod={"podDisruptionBudget": {"maxUnavailable": 1}}))
    assert ("replicas" in obj["spec"]["podTemplate"], await space.all(DISRUPTION_BUDGET)) == (False, [])
    scale = await space.edit(WORKFLOW, {"spec": {"replicas": 3}}, subresource="scale")
    assert "sonataflow.org/workflow-app=app" in scale["status"]["selector"]
    await space.until(DEPLOYMENT, lambda deployment: deployment["spec"]["replicas"] == 3)
    await space.until(DISRUPTION_BUDGET)
    await space.edit(WORKFLOW, {"spec": {"replicas": 1}}, subresource="scale")
    await space.gone(DISRUPTION_BUDGET)


async def test_faults_12_and_17_what_is_no_longer_wanted_goes(space):
    await run(space, workflow(pod={"nodeSelector": {"a": "b"}}))
    address = (await space.get(SERVICE))["spec"]["clusterIP"]
    obj = await run(space, workflow("gitops"))
    await space.gone(CONFIG_MAP)
    service = (await space.get(SERVICE))["spec"]
    assert (service["type"], service["clusterIP"]) == ("ClusterIP", address)
    assert "nodeSelector" not in (await space.get(DEPLOYMENT))["spec"]["template"]["spec"]
    assert list((await space.get(CONFIG_MAP, "app-managed-props"))["data"]) == ["application-prod.properties"]
    assert objects.condition(obj, "Built")["reason"] == "BuildSkipped"


async def test_fault_15_the_users_properties_are_never_ours_to_change_or_delete(space):
    await space.apply(build.manifest(CONFIG_MAP, "theirs-props", data={"application.properties": "a=1"}), CONFIG_MAP)
    theirs = await space.get(CONFIG_MAP, "theirs-props")
    await run(space, workflow(name="theirs"))
    obj = await run(space, workflow())
    assert objects.is_controlled_by(await space.get(CONFIG_MAP, "app-props"), obj)
    unforced = {"params": {"fieldManager": "kubectl"}, "content_type": "application/apply-patch+yaml"}
    edited = build.manifest(CONFIG_MAP, "app-props", data={"application.properties": "b=2"})
    await space.client.request("PATCH", CONFIG_MAP.path(space.name, "app-props"), body=edited, **unforced)
    await space.settle(kind=WORKFLOW)
    made = await space.get(CONFIG_MAP, "app-props")
    assert (made["data"], objects.controller(made)) == ({"application.properties": "b=2"}, None)
    assert await space.get(CONFIG_MAP, "theirs-props") == theirs
    assert objects.labels(await space.get(CONFIG_MAP, "app-managed-props"))["sonataflow.org/workflow-app"] == "app"


async def test_fault_17_gitops_rolls_when_anything_that_it_reads_changes(space):
    def secret(**values):
        return space.apply(build.manifest(SECRET, "db", stringData=values), SECRET)

    await secret(POSTGRESQL_USER="a", other="1")
    await run(
        space,
        workflow("gitops", persistence=flows.DATABASE, container={"envFrom": [{"configMapRef": {"name": "env"}}]}),
    )
    await rolls(space, space.apply(build.manifest(CONFIG_MAP, "env", data={"A": "1"}), CONFIG_MAP))
    await rolls(space, secret(POSTGRESQL_USER="b", other="1"))
    await rolls(space, space.edit(CONFIG_MAP, {"data": {"application.properties": "a=1"}}, "app-props"))
    await rolls(space, space.apply(flows.platform(), PLATFORM))
    await rolls(space, space.apply(flows.platform(properties={"flow": [{"name": "a", "value": "1"}]}), PLATFORM))
    before = await space.get(DEPLOYMENT)
    await secret(POSTGRESQL_USER="b", other="2")
    await space.settle(kind=WORKFLOW)
    await space.delete(SECRET, "db")  # new pods could not start
    await space.settle(kind=WORKFLOW)
    assert await space.get(DEPLOYMENT) == before


async def test_fault_14_platform_secrets_never_land_in_a_config_map(space):
    given = [
        {"name": "db.password", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}},
        {"name": "plain", "valueFrom": {"configMapKeyRef": {"name": "c", "key": "k", "optional": True}}},
    ]
    await with_platform(space, properties={"flow": given})
    obj = await run(space, workflow())
    assert running(obj) == ("False", "WaitingForPlatform")
    assert "the property db.password of SonataFlowPlatform/platform needs the key k of the Secret s" in message(obj)

    await space.apply(build.manifest(SECRET, "s", stringData={"k": "hunter2"}), SECRET)
    (variable,) = main_container(await space.until(DEPLOYMENT))["env"]
    assert variable["valueFrom"] == {"secretKeyRef": {"name": "s", "key": "k"}}
    assert f"db.password=${{{variable['name']}:}}" in await properties(space)
    assert "hunter2" not in str([await space.all(kind) for kind in (CONFIG_MAP, DEPLOYMENT, WORKFLOW)])
    await space.apply(build.manifest(CONFIG_MAP, "c", data={"k": "seen"}), CONFIG_MAP)
    await space.until(CONFIG_MAP, has_property("plain=seen"), "app-managed-props")


async def test_fault_18_one_platform_is_active_and_no_reference_is_followed(space):
    await run(space, workflow())
    assert await space.all(PLATFORM) == []
    await space.apply(
        flows.platform("a-second", {"annotations": {"sonataflow.org/secondary.platform": "true"}}), PLATFORM
    )
    await space.apply(flows.platform("first"), PLATFORM)
    loop = {"clusterPlatformRef": {"name": "c", "platformRef": {"name": "first", "namespace": space.name}}}
    await space.edit(PLATFORM, {"status": loop}, "first", "status")
    await space.apply(flows.platform("later"), PLATFORM)
    duplicate = await space.reaches("Duplicated", "later", "SonataFlowPlatform/first is the active", PLATFORM)
    assert (objects.condition(duplicate, "Succeed")["reason"], duplicate["status"]["cluster"]) == (
        "Duplicated",
        "kubernetes",
    )
    await space.until(WORKFLOW, lambda obj: dig(obj, "status", "platform", "name") == "first")
    await space.reaches("Secondary", "a-second", kind=PLATFORM)
    await space.edit(PLATFORM, {"metadata": {"annotations": None}}, "a-second")
    await space.reaches("Duplicated", "a-second", kind=PLATFORM)  # though it is the oldest
    await space.delete(PLATFORM, "a-second")
    await space.delete(PLATFORM, "first")
    assert objects.condition(await space.reaches("Ready", "later", kind=PLATFORM), "Succeed")["status"] == "True"
    await space.until(WORKFLOW, lambda obj: dig(obj, "status", "platform", "name") == "later")


async def test_bad_platform_persistence_stops_only_those_that_use_it(space):
    await with_platform(space, persistence={"postgresql": {"secretRef": {"name": "s"}}})
    assert running(await run(space, workflow())) == ("False", "WaitingForDeployment")
    assert running(await run(space, workflow("gitops", name="other"))) == ("False", "WaitingForPlatform")


async def test_what_is_not_ours_to_run_is_named_with_what_to_do(space):
    await with_platform(space, services={"dataIndex": {}, "jobService": {"enabled": False}})
    unbuilt = await run(space, workflow("preview", name="unbuilt", image=None))
    assert (running(unbuilt), await space.all(DEPLOYMENT)) == (("False", "WaitingForBuild"), [])
    assert "set spec.podTemplate.container.image" in unsupported(unbuilt)

    assert unsupported(await run(space, workflow("prod"))).endswith("a Service named platform-data-index-service")
    assert "kogito.data-index.url" not in await properties(space)
    await space.apply(build.manifest(SERVICE, "platform-data-index-service", spec={"ports": [{"port": 80}]}), SERVICE)
    obj = await space.until(WORKFLOW, lambda obj: "services" in obj["status"])
    assert f"kogito.data-index.url={obj['status']['services']['dataIndexRef']['url']}" in await properties(space)


async def test_services_are_discovered_but_not_in_other_namespaces(space):
    text = "a=${kubernetes:services.v1/db?port=admin}\nb=${kubernetes:services.v1/default/kubernetes}\nc=${other}\n"
    await space.apply(build.manifest(CONFIG_MAP, "app-props", data={"application.properties": text}), CONFIG_MAP)
    problems = objects.condition(await run(space, workflow("gitops")), "Discovered")["message"].splitlines()
    assert ("there is no Service db" in problems[0], "--allow-namespace default" in problems[1]) == (True, True)
    ports = [{"name": "web", "port": 80}, {"name": "admin", "port": 81}]
    await space.apply(build.manifest(SERVICE, "db", spec={"ports": ports}), SERVICE)
    address = f"http://db.{space.name}.svc:81"
    await space.until(CONFIG_MAP, has_property(f"a={address}"), "app-managed-props")
    await space.delete(SERVICE, "db")  # the address stays, since rolling the pods would not help
    await space.settle(kind=WORKFLOW)
    assert rf"org.kie.kogito.addons.discovery.kubernetes\:services.v1/db?port\=admin={address}" in await properties(
        space
    )


async def test_a_field_that_only_the_api_server_knows_to_be_wrong_stalls(space):
    obj = await run(space, workflow(container={"resources": {"limit": {"cpu": "1"}}}))
    assert (objects.condition(obj, "Stalled")["reason"], running(obj)) == (
        "Refused",
        ("False", "DeploymentIsUnavailable"),
    )
    assert "resources.limit: field not declared" in message(obj)


async def test_upstreams_children_are_taken_over_in_place(idle):
    owner = await idle.apply(workflow("gitops", metadata={"finalizers": ["workflow-deletion"]}), WORKFLOW)
    selector = {"app": "app", "app.kubernetes.io/version": "10.1"}
    pod = {"containers": [{"name": "workflow", "image": "old"}], "nodeSelector": {"left": "behind"}}
    theirs = await idle.create(
        build.rollout(DEPLOYMENT, "app", pod, selector, build.owned_by(owner)), DEPLOYMENT, "manager"
    )
    props = build.manifest(CONFIG_MAP, "app-props", build.owned_by(owner), data={"application.properties": "a=1"})
    await idle.create(props, CONFIG_MAP, "manager")
    async with operating(idle):
        obj = await reaches(idle, "Progressing")
    ours = await idle.get(DEPLOYMENT)
    assert (objects.uid(ours), ours["spec"]["selector"]) == (objects.uid(theirs), theirs["spec"]["selector"])
    assert ((await idle.get(SERVICE))["spec"]["selector"], "nodeSelector" in ours["spec"]["template"]["spec"]) == (
        selector,
        False,
    )
    assert (objects.controller(await idle.get(CONFIG_MAP, "app-props")), obj["metadata"].get("finalizers")) == (
        None,
        None,
    )
