"""`validate` and `graph`, and plain workflow definitions."""

import json
from types import SimpleNamespace

import pytest

from tests.support import apps, build, clusters, flows
from tests.support.programs import trimtab
from trimtab.environments.api import ENVIRONMENT
from trimtab.kube import manifests, objects
from trimtab.views import validate
from trimtab.views.inputs import reading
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


async def problems(*documents):
    text = manifests.as_yaml(documents)
    found = json.loads((await trimtab("validate", "-f", "-", "-o", "json", stdin=text.encode())).out)
    return [(p["severity"], text.splitlines()[p["line"] - 1].strip(" -"), p["message"]) for p in found]


async def test_every_problem_of_an_object_is_named():
    mistyped = build.workload(build.container(image=3, ports=[{"containerPort": "x"}], comand=[]))
    unruly = build.workload(build.container(name="No", ports=[{"containerPort": 0}]), name="b", serviceType="x")
    misspelt = build.workload(name="c") | {"kind": "ContainerisedWorkload"}
    found = await problems(mistyped, unruly, misspelt)
    assert [line for _, line, _ in found] == [
        *("image: 3", "containerPort: x", "comand: []"),
        *("name: 'No'", "containerPort: 0", "serviceType: x", "kind: ContainerisedWorkload"),
    ]
    assert [message for *_, message in found if "did you mean" in message] == [
        "unknown field; did you mean command?",
        "there is no ContainerisedWorkload; did you mean ContainerizedWorkload?",
    ]


async def test_an_embedded_workload_is_checked_where_it_is_written():
    component = apps.component(workload=build.workload(build.container(imag="x"), name="", serviceType="nope"))
    found = await problems(component, apps.app(apps.entry()), apps.app(apps.entry("absent"), name="other"))
    assert [(severity, line) for severity, line, _ in found] == [
        ("warning", "imag: x"),
        ("error", "serviceType: nope"),
        ("note", "componentName: absent"),
    ]


async def test_render_resolves_components_platforms_and_definitions_in_any_order():
    here = SimpleNamespace(name="default")
    documents = [
        apps.app(apps.entry("web", apps.scaler(4), values={"image": "mine"})),
        apps.component(image="spec.containers[0].image"),
        flows.workflow(image=None),
        flows.platform(devMode={"baseImage": "the-platforms"}),
        clusters.cluster(here),
        clusters.toy_definition(here, {"constraintRef": ""}),
        clusters.template(),
    ]
    result = await trimtab("render", "-f", "-", "-o", "json", stdin=manifests.as_yaml(documents).encode())
    made = {objects.title(obj): obj for obj in json.loads(result.out)["items"]}
    assert made["Deployment/web"]["spec"]["replicas"] == 4
    assert [flows.main_container(made[f"Deployment/{name}"])["image"] for name in ("web", "app")] == [
        "mine",
        "the-platforms",
    ]
    assert made["ConfigMap/shop-db-main"]["data"] == {"app.conf": "mode = fine\nlevel = 64\n"}


@pytest.mark.parametrize("owners", ["x", [{"controller": True}]])
def test_broken_owner_references_are_named(tmp_path, owners):
    workload = build.workload()
    workload["metadata"]["ownerReferences"] = owners
    (path := tmp_path / "a.json").write_text(json.dumps(workload))
    assert validate.examine([str(path)])[0].problems[0].field.startswith("metadata.ownerReferences")


def test_a_null_is_kept_where_it_is_data(tmp_path):
    environment = build.manifest(ENVIRONMENT, "a", spec={"infra": {"vars": {"a": {"b": None}}, "env": None}})
    workload = build.workload(build.container(env=None), labels=None)
    documents = [environment, workload, apps.component(workload=environment)]
    (path := tmp_path / "a.json").write_text("".join(map(json.dumps, documents)))
    first, second, third = (examined.obj for examined in reading.read([str(path)]))
    assert first["spec"] == third["spec"]["workload"]["spec"] == {"infra": {"vars": {"a": {"b": None}}}}
    assert "null" not in json.dumps(second)
