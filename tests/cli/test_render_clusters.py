"""`render` and `validate` for a Cluster whose files have a constraint."""

import json
from types import SimpleNamespace

import pytest

from tests.support import build, clusters
from tests.support.programs import trimtab
from trimtab.kube import manifests, objects
from trimtab.kubeblocks.api import CONSTRAINT
from trimtab.kubeblocks.clusters.blueprint import Blueprint

HERE = SimpleNamespace(name="default")


def chart(text, format="properties", **schema):
    spec = {"formatterConfig": {"format": format}} | ({"configurationSchema": schema} if schema else {})
    constraint = build.manifest(CONSTRAINT, HERE.name, spec=spec)
    return [clusters.cluster(HERE), clusters.toy_definition(HERE), clusters.template(text), constraint]


async def run(command, documents):
    return await trimtab(command, "-f", "-", "-o", "json", stdin=manifests.as_yaml(documents).encode())


@pytest.mark.parametrize(
    "documents",
    [
        chart("rate=1\n", cue='#P: {"rate"?: number, ...}'),
        chart("rate=1.7976931348623157E308\n", cue='#P: {"rate"?: number, ...}'),
        chart("limit: null\nother:\n", "yaml"),
        chart("limit: ~\n", "yaml", cue="#P: {limit?: int | null}"),
    ],
)
async def test_the_children_are_printed(documents):
    result = await run("render", documents)
    made = {objects.title(obj): obj for obj in json.loads(result.out)["items"]}
    assert (result.code, "StatefulSet/shop-db" in made) == (0, True), result.err
    assert made["ConfigMap/shop-db-main"]["data"] == documents[2]["data"]


@pytest.mark.parametrize("command", ["render", "validate"])
@pytest.mark.parametrize(
    ("cue", "words"),
    [("#P: {rate?: int & <5}", "rate: '7' is out of range"), ("#P: {rate?: integer}", "configurationSchema.cue")],
)
async def test_cue_is_checked_with_no_cluster(command, cue, words):
    result = await run(command, chart("rate=7\n", cue=cue))
    assert (result.code, words in result.out + result.err) == (1, True), result


@pytest.mark.parametrize(("missing", "words"), [(1, "ClusterDefinition"), (2, "ConfigMap/template"), (3, "Constraint")])
async def test_render_fails_if_it_has_to_leave_an_object_out(missing, words):
    documents = chart("rate=1\n")
    del documents[missing]
    result = await run("render", documents)
    assert (result.code, words in result.err, "Cluster/shop: cannot be rendered" in result.err) == (1, True, True)
    assert (await run("validate", documents)).code == 0


def test_a_null_in_a_pod_is_an_absent_field():
    cluster, definition, *_ = chart("")
    definition["spec"]["componentDefs"][0]["podSpec"] |= {"initContainers": None, "volumes": None}
    assert Blueprint.of(cluster, definition, None).components[0].pod.keys() == {"containers"}
