"""Conformance with upstream's own examples and schemas."""

import re

import pytest

from tests.support import apps, samples
from tests.support.programs import operating
from tests.support.space import ready
from trimtab.kube import objects
from trimtab.kube.kinds import AUTOSCALER, CLAIM, DEPLOYMENT, SERVICE, STATEFUL_SET, Kind
from trimtab.kube.objects import dig
from trimtab.runtime.crd import schema
from trimtab.workloads import kinds
from trimtab.workloads.api import WorkloadSpec
from trimtab.workloads.feature import FEATURE
from trimtab.workloads.kinds import WORKLOAD
from trimtab.workloads.settings import WorkloadSettings
from trimtab.workloads.traits import canary

pytestmark = samples.needed


async def test_every_embedded_workload_is_accepted_whole_and_so_are_its_children(space):
    embedded = [
        (path, dig(obj, "spec", "workload", default={})) for path, obj in samples.read("workloads", WORKLOAD.name)
    ]
    workloads = [(path, obj) for path, obj in embedded if obj.get("kind") == WORKLOAD.name]
    assert len(workloads) >= 8
    for number, (path, obj) in enumerate(workloads):
        result = await space.run(obj | {"metadata": obj.get("metadata", {}) | {"name": f"sample-{number}"}})
        assert result["spec"] == obj["spec"], path
        assert objects.condition(result, "Synced")["status"] == "True", (path, result["status"])
        assert result["status"]["resources"][0]["kind"] == "Deployment"


def test_our_schema_has_every_field_of_every_dialect_and_requires_no_more():
    ours = dict(samples.fields(schema.of(WorkloadSpec)))
    crds = [crd for _, crd in samples.read("workloads/crds", WORKLOAD.name) if objects.name(crd) == WORKLOAD.resource]
    assert len(crds) == 2
    for crd in crds:
        root = crd["spec"].get("validation") or crd["spec"]["versions"][0]["schema"]
        theirs = dict(samples.fields(root["openAPIV3Schema"]["properties"]["spec"]))
        assert theirs.keys() - ours.keys() == set()
        assert [path for path, required in theirs.items() if ours[path] and not required] == []


@pytest.mark.parametrize("resource", FEATURE.resources, ids=lambda resource: resource.kind.name)
def test_our_other_schemas_have_every_field_too(resource):
    paths = samples.ROOT.glob(f"workloads/crds/*/core.oam.dev_{resource.kind.plural}.yaml")
    readable = [path for path in paths if path.parts[-2:] != ("fork", "core.oam.dev_volumetraits.yaml")]  # not YAML
    assert readable
    for (crd,) in map(samples.parsed, readable):
        root = (crd["spec"].get("validation") or crd["spec"]["versions"][0]["schema"])["openAPIV3Schema"]["properties"]
        ours = dict(samples.fields(schema.of(resource.spec)))
        for path, required in samples.fields(root["spec"]):
            if not re.search(r"(metrics|Store)\.", path):  # we keep whatever is below those
                assert ours[path] <= required, path


async def sample(space, *paths):
    """Apply upstream's files as they are, and wait for the application in them."""
    files = [file for path in paths for file in sorted((samples.ROOT / "workloads").glob(path))]
    found = [obj for file in files for obj in samples.parsed(file) if obj["kind"] != "ClusterRole"]
    await space.put(*found)
    return await apps.synced(space, next(objects.name(obj) for obj in found if obj["kind"] == kinds.APPLICATION.name))


async def test_the_wordpress_sample(space):
    await sample(space, "original/wordpress/*")
    child = await space.until(DEPLOYMENT, name="example-component")
    assert (child["spec"]["replicas"], child["spec"]["template"]["spec"]["containers"][0]["image"]) == (
        3,
        "wordpress:php7.2",
    )
    await space.complete_rollout(name="example-component")
    scope = await space.until(
        kinds.HEALTH_SCOPE, lambda obj: "1 of 1" in ready(obj).get("message", ""), "example-health-scope"
    )
    assert scope["status"]["healthConditions"][0]["diagnosis"] == "Ready:3/3 "


async def test_the_init_sample(space):
    await sample(space, "fork/init/*")
    child = await space.until(DEPLOYMENT, name="test")
    assert child["spec"]["template"]["spec"]["initContainers"][0]["name"] == "init-0"
    await space.reaches("Ready", "test", "ContainerizedWorkload/test is scaled to 1", kinds.SCALER_TRAIT)


async def test_the_autoscaler_sample(space):
    await sample(space, "fork/hpa/*")
    made = (await space.until(AUTOSCALER, name="example-hpa"))["spec"]
    assert (made["scaleTargetRef"], made["maxReplicas"]) == (apps.ref(DEPLOYMENT, "compent-hpa"), 5)
    assert made["metrics"][0]["resource"] == {
        "name": "memory",
        "target": {"type": "Utilization", "averageUtilization": 60},
    }
    assert made["metrics"][2]["object"] == {
        "describedObject": {"apiVersion": "v1", "kind": "service", "name": "compent-hpa"},
        "metric": {"name": "istio_requests_per_min"},
        "target": {"type": "Value", "value": "100"},
    }


async def test_the_early_volume_sample(space):
    await sample(space, "fork-2020/sts-configmap/*")
    child, name = await space.until(STATEFUL_SET, name="oam-sts-config"), "oam-sts-config-0-path-1"
    assert {"name": name, "mountPath": "/var/log/test"} in child["spec"]["template"]["spec"]["containers"][0][
        "volumeMounts"
    ]
    claim = (await space.until(CLAIM, name=name))["spec"]
    assert (claim["storageClassName"], claim["resources"]["requests"]) == (
        "alicloud-disk-efficiency",
        {"storage": "20Gi"},
    )


async def test_the_canary_sample(space):
    for kind in canary.OWNS:
        await space.install(kind)
    await sample(space, "fork/canary/*")
    routes = (await space.until(canary.VIRTUAL_SERVICE, name="compent-canary-v1"))["spec"]
    assert routes["hosts"] == ["compent-canary-v1"]
    assert [(to["destination"]["subset"], to["weight"]) for to in routes["http"][0]["route"]] == [
        ("v1", 20),
        ("v2", 80),
    ]
    subsets = (await space.get(canary.DESTINATION_RULE, "compent-canary-v1"))["spec"]["subsets"]
    selector = (await space.until(SERVICE, name="compent-canary-v1"))["spec"]["selector"]
    for subset in subsets:
        child = await space.until(DEPLOYMENT, name=f"compent-canary-{subset['name']}")
        assert (selector | subset["labels"]).items() <= child["spec"]["template"]["metadata"]["labels"].items()


async def test_the_dependency_sample(idle):
    foo = Kind("example.com/v1", "Foo", "foo")
    await idle.install(foo)
    async with operating(idle, WorkloadSettings(other_kinds=frozenset({"Foo.example.com"}))):
        waiting = await sample(idle, "original/dependency-demo.yaml")
        assert waiting["status"]["dependency"]["unsatisfied"][0]["from"]["fieldPath"] == "status.key"
        await idle.edit(kinds.COMPONENT, {"spec": {"workload": {"status": {"key": [{"name": "a"}]}}}}, "source")
        assert (await idle.until(foo, name="sink"))["spec"]["key"] == [
            {"name": "exist", "value": "existtt"},
            {"name": "a"},
        ]
