"""`trimtab apply` beside the real kubectl."""

import json

import pytest

from tests.support import build
from tests.support.programs import given, trimtab, within
from trimtab import programs
from trimtab.cli.examples import EXAMPLES
from trimtab.kube import manifests, objects
from trimtab.kube.kinds import CONFIG_MAP, CRD, SECRET, Kind
from trimtab.kubeblocks.api import CONFIGURATION
from trimtab.runtime import marks
from trimtab.workloads.kinds import WORKLOAD


@pytest.fixture
def apply(idle, tmp_path):
    async def run(tool, obj):
        name, *flags = tool.split()
        command = "apply", *flags, "-f", "-", *within(idle)
        kubectl = {"program": [programs.find("kubectl"), "--cache-dir", tmp_path]} if name == "kubectl" else {}
        result = await trimtab(*command, stdin=json.dumps(obj).encode(), **kubectl)
        assert (result.code, result.err) == (0, ""), tool

    return run


def example(name):
    return manifests.parse((EXAMPLES / name).read_bytes(), name)[0]


async def test_they_take_turns_with_the_examples(idle, apply):
    for tool, name in (("kubectl", "hello.yaml"), ("trimtab", "hello-v2.yaml"), ("kubectl", "hello.yaml")):
        await apply(tool, example(name))
        assert (await idle.get(WORKLOAD, "hello"))["spec"] == example(name)["spec"]


@pytest.mark.parametrize(
    "tools",
    [
        ["trimtab", "kubectl", "trimtab", "trimtab", "kubectl"],
        ["kubectl", "trimtab", "kubectl --server-side", "trimtab", "kubectl"],
    ],
)
async def test_each_removes_what_the_other_has_set(idle, apply, tools):
    for turn, tool in enumerate(tools):
        await apply(tool, build.manifest(CONFIG_MAP, "app", data={f"key{turn}": "x"}))
        assert (await idle.get(CONFIG_MAP))["data"] == {f"key{turn}": "x"}


async def test_a_record_that_holds_a_resource_version_is_mended(idle, apply):
    await apply("kubectl", obj := example("hello.yaml"))
    live = await idle.get(WORKLOAD, "hello")
    metadata = obj["metadata"] | {"resourceVersion": live["metadata"]["resourceVersion"]}
    spoilt = await idle.apply(obj | {"metadata": metadata}, manager="kubectl")
    assert "resourceVersion" in objects.annotations(spoilt)[marks.LAST_APPLIED]
    assert (await given(idle, [obj], "diff")).out.startswith("= ContainerizedWorkload/hello")
    await apply("trimtab", obj)
    await apply("kubectl", example("hello-v2.yaml"))


async def test_no_record_repeats_a_secret_or_refuses_a_large_object(idle, apply):
    await apply("trimtab", build.manifest(SECRET, "app", stringData={"password": "hunter2"}))
    await apply("trimtab", build.manifest(CONFIG_MAP, "app", data={"large": "x" * 500_000}))
    assert [objects.annotations(await idle.get(kind)) for kind in (SECRET, CONFIG_MAP)] == [{}, {}]


def configuration(**parameters):
    item = {"name": "main", "version": None, "configFileParams": {"redis.conf": {"parameters": parameters}}}
    spec = {"clusterRef": "shop", "componentName": "db", "configItemDetails": [item]}
    return build.manifest(CONFIGURATION, "app", spec=spec)


async def test_a_null_parameter_is_shown_and_kept(idle, apply):
    await apply("trimtab", configuration(port="1"))
    assert "save: null" in (await given(idle, [configuration(port="1", save=None)], "diff")).out
    for parameters in ({"port": "1", "save": None}, {"port": None}, {"save": ""}):
        await apply("trimtab", configuration(**parameters))
        (item,) = (await idle.get(CONFIGURATION))["spec"]["configItemDetails"]
        assert item["configFileParams"]["redis.conf"]["parameters"] == parameters


async def test_another_operators_crd_decides_about_nulls(idle, apply):
    kind = Kind(f"{idle.name}.example.com/v1", "Release", "releases")
    fields = {"chart": {"type": "string"}, "set": {"type": "array", "items": {"type": "string"}}}
    fields["hooks"] = {"type": "object", "properties": {"before": {"type": "string"}}}
    fields["steps"] = {"type": "array", "items": fields["hooks"]}
    fields["byName"] = {"type": "object", "additionalProperties": {"type": "string"}}
    fields["values"] = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    root = {"type": "object", "properties": {"spec": {"type": "object", "properties": fields}}}
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": root}}
    names = {"kind": kind.name, "plural": kind.plural}
    spec = {"group": kind.group, "scope": "Namespaced", "names": names, "versions": [version]}
    await idle.install(kind, build.manifest(CRD, kind.resource, spec=spec))
    empty = dict.fromkeys(("chart", "set", "hooks")) | {"steps": [{"before": None}], "byName": {"a.b": None}}
    await apply("trimtab", build.manifest(kind, "app", spec=empty | {"values": {"probe": None}}))
    assert (await idle.get(kind))["spec"] == {"values": {"probe": None}, "steps": [{}], "byName": {}}
