"""Conformance with upstream's own examples and schemas."""

from tests.support import samples
from trimtab.kube import objects
from trimtab.kube.objects import dig
from trimtab.runtime import schema
from trimtab.workloads.api import WORKLOAD, WorkloadSpec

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
