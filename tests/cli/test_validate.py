"""`validate` and `graph`, and plain workflow definitions."""

import json

import pytest

from tests.support import build, flows
from tests.support.programs import trimtab
from trimtab.kube import manifests
from trimtab.workflows.kinds import WORKFLOW

PLAIN = """\
id: helloWorld
version: 1.10
specVersion: 0.8
start: Hello
states:
  - name: Hello
    type: inject
    data: {y: null}
    transition: Bye
"""


@pytest.mark.parametrize(
    ("name", "data", "line"),
    [
        ("a.sw.yaml", PLAIN.encode(), 9),
        ("a.sw.yaml", ("# mine\n" + PLAIN).replace("\n", "\r\n").encode("utf-16"), 10),
        ("a.sw.json", json.dumps(manifests.parse(PLAIN.encode(), "")[0], indent="\t").encode(), 13),
    ],
)
async def test_a_finding_has_its_file_and_line(tmp_path, name, data, line):
    (path := tmp_path / name).write_bytes(data)
    result = await trimtab("validate", "-f", path)
    assert (result.code, result.err) == (1, "Found 1 problem in 1 object.\n")
    assert result.out.splitlines()[-1] == (
        f"{path}:{line}: warning: SonataFlow/helloworld: states[0].transition: "
        "there is no state Bye; declare it under states"
    )


async def test_every_kind_is_validated_in_documents_and_lists():
    bad = flows.workflow(resources={"configMaps": [{"configMap": {"name": "a"}, "workflowPath": "../x"}]})
    others = [{"apiVersion": "serving.knative.dev/v1", "kind": "Configuration", "metadata": {"name": "theirs"}}]
    documents = [build.workload(serviceType="nope"), {"apiVersion": "v1", "kind": "List", "items": [*others, bad]}]
    text = manifests.as_yaml(documents)
    result = await trimtab("validate", "-f", "-", "-o", "json", stdin=text.encode())
    found = [
        (problem["severity"], text.splitlines()[problem["line"] - 1].strip()) for problem in json.loads(result.out)
    ]
    assert (result.code, found) == (1, [("error", "serviceType: nope"), ("error", "workflowPath: ../x")])


async def test_render_turns_a_plain_definition_into_a_sonata_flow_that_the_api_server_takes(idle):
    result = await trimtab("render", "-f", "-", stdin=PLAIN.encode())
    (obj,) = manifests.parse(result.out.encode(), "output")
    assert obj["metadata"] == {
        "name": "helloworld",
        "annotations": {"sonataflow.org/version": "1.10", "sonataflow.org/profile": "dev"},
    }
    assert "id: becomes helloworld" in result.err
    stored = (await idle.apply(obj, WORKFLOW))["spec"]["flow"]
    assert (stored.keys(), stored["states"][0]["data"]) == ({"start", "states"}, {"y": None})


@pytest.mark.parametrize(
    ("text", "code", "words"),
    [
        (PLAIN, 0, "s0 --> s1"),
        (PLAIN.replace("0.8", "1.0"), 1, "specVersion: only Serverless Workflow 0.8 is supported"),
        (PLAIN.replace("inject", "injct"), 1, "states[0].type: 'injct' is not one of"),
        ("states: []", 1, "id: is required"),
        ("apiVersion: other.io/v1\nkind: SonataFlow", 2, "holds no SonataFlow"),
        ("apiVersion: v1\nkind: Pod", 2, "holds no SonataFlow"),
    ],
)
async def test_graph(text, code, words):
    result = await trimtab("graph", "-f", "-", stdin=text.encode())
    assert (result.code, words in result.out + result.err) == (code, True)
