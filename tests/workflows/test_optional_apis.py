"""Knative, OpenShift and Prometheus. None of them runs: the test installs their CRDs, and writes their status.

Knative's Service and the Route have their real CRDs. The other kinds get one with no schema.
"""

import pytest

from tests.support import backups, build, flows, samples
from tests.support.flows import main_container, reaches, run, running, unsupported, workflow
from tests.support.programs import operating, trimtab
from tests.support.space import Space, eventually, ready
from trimtab.kube import objects
from trimtab.kube.client import connect
from trimtab.kube.errors import ApiError
from trimtab.kube.kinds import CONFIG_MAP, CRD, DEPLOYMENT, SERVICE, Kind
from trimtab.kube.objects import dig
from trimtab.workflows.kinds import (
    BROKER,
    KNATIVE_SERVICE,
    PLATFORM,
    REVISION,
    ROUTE,
    SERVICE_MONITOR,
    SINK_BINDING,
    TRIGGER,
    WORKFLOW,
)

KNATIVE = {"deploymentModel": "knative"}


@pytest.fixture
async def plain(own_cluster):
    async with connect(own_cluster.kubeconfig, user_agent="test") as client:
        yield await Space.new(own_cluster, client)


async def install(space, *kinds):
    for kind in kinds:
        real = samples.ROOT / f"workflows/crds/{kind.group}_{kind.plural}.yaml"
        await space.install(kind, samples.parsed(real)[0] if kind in (KNATIVE_SERVICE, ROUTE) else None)


def condition(type_, status="True", **more):
    return {"conditions": [{"type": type_, "status": status} | more]}


def broker(name, namespace=None):
    return {
        "ref": {"apiVersion": BROKER.api_version, "kind": "Broker", "name": name}
        | ({"namespace": namespace} if namespace else {})
    }


@samples.needed
async def test_faults_10_and_18_knative_serving(plain):
    space = plain

    async def knative_says(**status):
        service = await space.get(KNATIVE_SERVICE)
        await space.edit(
            KNATIVE_SERVICE,
            {"status": status | {"observedGeneration": service["metadata"]["generation"]}},
            subresource="status",
        )

    async with operating(space):
        await run(space, workflow("gitops"))
        wanted = workflow("gitops", pod=KNATIVE, sink={"uri": "http://sink"})
        assert running(await run(space, wanted)) == ("False", "KnativeServingNotAvailable")
        assert (await space.event("KnativeServingNotAvailable"))["type"] == "Warning"

        await install(space, REVISION, SINK_BINDING, KNATIVE_SERVICE)
        binding = await space.until(SINK_BINDING, name="app-sb")
        assert binding["spec"]["subject"]["apiVersion"] == KNATIVE_SERVICE.api_version
        await space.gone(DEPLOYMENT)
        assert (running(await reaches(space, "Progressing", "Knative has yet")), await space.all(SERVICE)) == (
            ("False", "WaitingForDeployment"),
            [],
        )
        await knative_says(**condition("Ready", "False", reason="RevisionMissing", message="no such image"))
        assert running(await reaches(space, "RevisionMissing", "no such image")) == ("False", "DeploymentFailure")

        # What a SinkBinding does.
        pod = "/spec/template/spec"
        injection = {
            f"{pod}/containers/0/env": [{"name": "K_SINK", "value": "http://sink"}],
            f"{pod}/containers/0/volumeMounts/-": {"name": "kne-bundle-volume", "mountPath": "/certs"},
            f"{pod}/volumes/-": {"name": "kne-bundle-volume", "configMap": {"name": "bundle"}},
        }
        await space.edit(
            KNATIVE_SERVICE, [{"op": "add", "path": path, "value": value} for path, value in injection.items()]
        )
        injected = (await space.get(KNATIVE_SERVICE))["spec"]
        await space.settle(kind=WORKFLOW)
        assert (await space.get(KNATIVE_SERVICE))["spec"] == injected
        await space.edit(CONFIG_MAP, {"data": {"application.properties": "a=1"}}, "app-props")
        rolled = await space.until(KNATIVE_SERVICE, lambda service: service["spec"] != injected)
        before, after = injected["template"]["spec"], rolled["spec"]["template"]["spec"]
        assert (after["containers"], after["volumes"][1:]) == (before["containers"], before["volumes"][1:])
        await knative_says(latestCreatedRevisionName="app-3", latestReadyRevisionName="app-2")
        await space.settle(kind=WORKFLOW)
        earlier = before["volumes"][0]["projected"]["sources"][0]["configMap"]["name"]
        assert await space.get(CONFIG_MAP, earlier)  # the Revision that serves may have no pod just now
        await knative_says(latestReadyRevisionName="app-3")
        await space.gone(CONFIG_MAP, earlier)
        assert main_container(rolled)["volumeMounts"][-1]["name"] == "kne-bundle-volume"

        for name, env in (("app-1", []), ("app-2", injection[f"{pod}/containers/0/env"]), ("app-3", [])):
            labels = {"labels": {"serving.knative.dev/service": "app"}}
            await space.apply(build.manifest(REVISION, name, labels, spec={"containers": [{"env": env}]}), REVISION)
        await space.edit(SINK_BINDING, {"status": condition("SinkProvided")}, "app-sb")
        await space.gone(REVISION, "app-1")
        await knative_says(**condition("Ready"), url="https://app.example.test", address={"url": "http://app.inside"})
        status = (await reaches(space, "Ready"))["status"]
        assert (status["endpoint"], status["address"]["url"]) == (
            "https://app.example.test/app",
            "http://app.inside/app",
        )
        assert await space.names(REVISION) == ["app-2", "app-3"]
        shown = await trimtab("status", "sf", "-n", space.name, "--kubeconfig", space.cluster.kubeconfig)
        assert "Service/app  Ready  https://app.example.test" in shown.out

        await run(space, workflow("gitops"))
        await space.until(SERVICE)
        await space.gone(SINK_BINDING, "app-sb")
        assert await space.all(KNATIVE_SERVICE) == []


async def test_triggers_follow_their_brokers_and_need_leave_to_cross_namespaces(plain):
    space, other = plain, await Space.new(plain.cluster, plain.client)
    events = [
        {"name": "Near", "type": "near"},
        {"name": "Far", "type": "far"},
        {"name": "Out", "type": "o", "kind": "produced"},
    ]
    wanted = workflow(
        "gitops",
        flow={"states": [flows.state()], "events": events},
        sources=[broker("far", other.name) | {"eventType": "far"}],
    )
    await space.apply(flows.platform(eventing={"broker": broker("near")}), PLATFORM)
    async with operating(space):
        assert "the cluster has no Triggers; install Knative Eventing" in unsupported(await run(space, wanted))
        await install(space, BROKER, SINK_BINDING, TRIGGER)
        await other.apply(build.manifest(BROKER, "far", status=condition("Ready")), BROKER)
        await space.until(SINK_BINDING, name="app-sb")
        await space.until(WORKFLOW, lambda obj: f"--allow-namespace {other.name}" in unsupported(obj))
        await space.complete_rollout()
        await reaches(space, "BrokerNotReady", "near does not exist")
        await space.apply(build.manifest(BROKER, "near", status=condition("Ready")), BROKER)
        obj = await reaches(space, "Ready")
        (near,) = await space.all(TRIGGER)
        assert (objects.name(near), objects.is_controlled_by(near, obj)) == (f"app-near-{objects.uid(obj)}", True)
        assert (near["spec"]["filter"], await other.all(TRIGGER)) == ({"attributes": {"type": "near"}}, [])

    async with operating(space, other_namespaces=frozenset([other.name])):
        far = await other.until(TRIGGER, name=f"app-far-{objects.uid(obj)}")
        assert (objects.controller(far), far["spec"]["subscriber"]["ref"]["namespace"]) == (None, space.name)
        await space.apply(build.manifest(BROKER, "next", status=condition("Ready")), BROKER)
        await space.apply(flows.platform(eventing={"broker": broker("next")}), PLATFORM)
        moved = await space.until(TRIGGER, lambda trigger: trigger["spec"]["broker"] == "next", objects.name(near))
        assert objects.uid(moved) != objects.uid(near)
        await other.delete(TRIGGER, objects.name(far))
        await other.until(TRIGGER, name=objects.name(far))
    async with operating(space):
        assert len((await space.settle(kind=WORKFLOW))["status"]["triggers"]) == 2
    async with operating(space, other_namespaces=frozenset("*")):
        await space.delete(WORKFLOW)
        await space.gone(WORKFLOW)
        assert await other.all(TRIGGER) == []


async def test_a_restored_workflow_has_one_trigger_for_each_event(plain):
    space, other = plain, await Space.new(plain.cluster, plain.client)
    await install(space, BROKER, SINK_BINDING, TRIGGER)
    for each, name in ((space, "near"), (other, "far")):
        await each.apply(build.manifest(BROKER, name, status=condition("Ready")), BROKER)
    flow = {"states": [flows.state()], "events": [{"name": name, "type": name} for name in ("near", "far")]}
    sources = [broker("near") | {"eventType": "near"}, broker("far", other.name) | {"eventType": "far"}]

    async def triggers():
        async with operating(space, other_namespaces=frozenset("*")):
            await space.until(WORKFLOW, lambda obj: "yet to act" in ready(obj).get("message", ""))
            await space.complete_rollout()
            await reaches(space, "Ready")
        return [*await space.names(TRIGGER), *await other.names(TRIGGER)]

    obj = await space.apply(workflow("gitops", flow=flow, sources=sources), WORKFLOW)
    assert await triggers() == [f"app-{name}-{objects.uid(obj)}" for name in ("near", "far")]
    kinds = [*backups.CORE, TRIGGER, SINK_BINDING, WORKFLOW]
    saved = await backups.backup(space, kinds)
    await space.edit(WORKFLOW, {"metadata": {"finalizers": None}})
    for kind in kinds:
        for name in await space.names(kind):
            await space.delete(kind, name)
    await backups.restore(space, saved)
    obj = await space.get(WORKFLOW)
    assert await triggers() == [f"app-{name}-{objects.uid(obj)}" for name in ("near", "far")]


async def test_an_optional_api_that_is_down_holds_back_only_the_workflows(plain):
    kind = Kind("apiregistration.k8s.io/v1", "APIService", "apiservices", namespaced=False)
    spec = {"group": ROUTE.group, "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1}
    spec["service"] = {"namespace": plain.name, "name": "absent"}
    await plain.client.apply(kind, build.manifest(kind, f"v1.{ROUTE.group}", spec=spec))

    async def is_down():
        with pytest.raises(ApiError) as caught:
            await plain.all(ROUTE)
        return caught.value.code == 503

    await eventually(is_down)
    async with operating(plain):
        await plain.run(build.workload(name="other"))
        await plain.apply(workflow(), WORKFLOW)
        await reaches(plain, "ReconcileError", "cannot tell whether routes.route.openshift.io is served")
        await plain.delete(kind, f"v1.{ROUTE.group}")
        await plain.until(DEPLOYMENT)


@samples.needed
async def test_routes_and_service_monitors_are_noticed_as_they_come_and_go(plain):
    space = plain
    await space.apply(flows.platform(monitoring={"enabled": True}), PLATFORM)
    async with operating(space):
        assert "install the Prometheus operator" in unsupported(await run(space, workflow()))
        await install(space, SERVICE_MONITOR, ROUTE)
        assert (await space.until(SERVICE_MONITOR))["spec"]["endpoints"] == [{"port": "web", "path": "/q/metrics"}]
        assert (await space.until(ROUTE))["spec"]["tls"] == {"termination": "edge"}
        await space.edit(ROUTE, {"spec": {"host": "app.apps.test"}})
        obj = await space.until(WORKFLOW, lambda obj: "endpoint" in obj["status"])
        assert obj["status"]["endpoint"] == obj["status"]["address"]["url"] == "https://app.apps.test/app"
        assert "quarkus.dev-ui.hosts=app.apps.test" in str((await space.get(CONFIG_MAP, "app-managed-props"))["data"])
        assert ((await space.get(SERVICE))["spec"]["type"], unsupported(obj)) == ("ClusterIP", "")
        await space.until(PLATFORM, lambda platform: dig(platform, "status", "cluster") == "openshift", "platform")

        await space.delete(CRD, ROUTE.resource)
        await space.until(SERVICE, lambda service: service["spec"]["type"] == "NodePort")
