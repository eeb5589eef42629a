"""The commands, run as a user runs them."""

import json
import sys
from pathlib import Path

import pytest

from tests.support import build
from tests.support.programs import trimtab, within
from tests.support.proxy import Proxy, write_kubeconfig
from trimtab.kube import manifests, objects
from trimtab.kube.discovery import Discovery
from trimtab.kube.kinds import CONFIG_MAP, DEPLOYMENT, SERVICE, Kind

EXAMPLES = Path(__file__).parents[2] / "examples"
ACCOUNT = Kind("v1", "ServiceAccount", "serviceaccounts")
ONLINE = [["run"], ["install"], ["status"], ["why", "cw/app"]]


def is_one_line_with(result, words):
    return (result.code, result.out, result.err.count("\n")) == (1, "", 1) and words in result.err


async def test_render_prints_what_the_operator_applies(space):
    owner = await space.run(build.workload())
    result = await trimtab("render", "-f", "-", stdin=json.dumps(owner).encode())
    printed = manifests.parse(result.out.encode(), "output")
    for child, kind in zip(printed, (CONFIG_MAP, DEPLOYMENT, SERVICE), strict=True):
        live = await space.get(kind, objects.name(child))
        assert objects.annotations(child) == objects.annotations(live)  # the hash of the whole manifest among them


async def test_render_takes_a_folder_and_the_api_server_takes_its_output(idle):
    result = await trimtab("render", "-f", EXAMPLES, "-n", idle.name, "-o", "json")
    children, discovery = json.loads(result.out)["items"], Discovery(idle.client)
    assert {"Deployment/hello", "Deployment/checkout", "Deployment/greeting"} <= set(map(objects.title, children))
    for child in children:
        assert await idle.client.apply(await discovery.kind(child["apiVersion"], child["kind"]), child, dry_run=True)


async def test_render_names_file_object_field_and_fix_and_carries_on(tmp_path):
    documents = [
        build.workload(build.container(imagePullSecrets="x"), name="typo"),
        build.manifest(CONFIG_MAP, "other"),
        build.workload(build.container(), name="good", type="job"),
        build.workload(name="label", labels={"version": 1}),
        build.workload(build.container(), name="No Name"),
    ]
    (path := tmp_path / "all.yaml").write_text(manifests.as_yaml(documents))
    result = await trimtab("render", "-f", path)
    assert result.code == 1
    assert [objects.title(obj) for obj in manifests.parse(result.out.encode(), "output")] == ["Deployment/good"]
    assert result.err.replace(f"{path}: ", "").replace("ContainerizedWorkload/", "").splitlines() == [
        "error: typo: spec.containers[0].imagePullSecrets: unknown field; did you mean imagePullSecret?",
        "skipped ConfigMap/other: Trimtab does not render this kind",
        "warning: good: spec.type: 'job' is neither deployment nor statefulset, so a Deployment is used",
        "error: label: metadata.labels[...]: expected a string, got an integer; put it in quotes",
        "error: No Name: metadata.name: must be at most 253 lower-case letters, digits, '-' and '.'",
    ]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["render", "-f", "absent.yaml"], "absent.yaml: cannot be read"),
        (["render", "-f", "-"], "holds no object"),
        (["run", "--controllers", "nope"], "Choose from: workloads"),
        (["demo", "--node", "none"], "needs pods"),
    ],
)
async def test_wrong_usage_exits_with_2(arguments, words):
    result = await trimtab(*arguments)
    assert result.code == 2
    assert words in result.err


async def test_status_is_a_tree(space):
    await space.run(build.workload())
    await space.complete_rollout()
    await space.reaches("Ready")
    await space.run(build.workload(build.container(config=[{"path": "/a/[bold]"}], env=[]), name="bad"))
    address = (await space.get(SERVICE))["spec"]["clusterIP"]
    assert (await trimtab("status", *within(space))).out.splitlines() == [
        "ContainerizedWorkload/app  Ready  1 of 1 pods are ready",
        "├── Deployment/app  Ready  1/1 ready",
        "├── ConfigMap/app-main-2316253666  index.html",
        f"└── Service/app  ClusterIP {address} 8080/TCP",
        "ContainerizedWorkload/bad  Stalled (InvalidSpec)  cannot render workload: spec.containers[0].config[0]: "
        "has neither value nor fromSecret; set one of them",
    ]
    (tree,) = json.loads((await trimtab("status", "cw/app", "-o", "json", *within(space))).out)
    assert (tree["state"], [child["kind"] for child in tree["children"]]) == (
        "Ready",
        ["Deployment", "ConfigMap", "Service"],
    )
    assert [(await trimtab("why", f"cw/{name}", *within(space))).code for name in ("app", "bad")] == [0, 1]


async def test_why_notices_that_no_operator_runs_and_that_a_name_is_wrong(idle):
    await idle.apply(build.workload())
    assert "check that `trimtab run` is running" in (await trimtab("why", "cw/app", *within(idle))).out
    assert is_one_line_with(await trimtab("why", "deploy/nope", *within(idle)), "there is no Deployment/nope")
    assert (await trimtab("why", "app", *within(idle))).code == 2


@pytest.mark.parametrize("command", ONLINE, ids=" ".join)
async def test_no_cluster_gives_one_clear_line(idle, tmp_path, command):
    assert is_one_line_with(await trimtab(*command), "no cluster: there is no kubeconfig")
    async with Proxy(idle.client, tmp_path / "gone") as gone:
        pass
    assert is_one_line_with(await trimtab(*command, "--kubeconfig", gone.kubeconfig), "connection refused")


@pytest.mark.parametrize("command", ONLINE, ids=" ".join)
async def test_no_permission_gives_one_clear_line(idle, tmp_path, command):
    await idle.apply(build.manifest(ACCOUNT, "nobody"), ACCOUNT)
    answer = await idle.client.request("POST", ACCOUNT.path(idle.name, "nobody", "token"), body={"spec": {}})
    user = {"token": json.loads(answer)["status"]["token"]}
    kubeconfig = write_kubeconfig(
        tmp_path / "config", idle.client.credentials.server, user, **{"insecure-skip-tls-verify": True}
    )
    result = await trimtab(*command, "--kubeconfig", kubeconfig)
    assert is_one_line_with(result, ':nobody" cannot ')
    assert "Ask the cluster's administrator" in result.err


async def test_help_imports_no_heavy_library():
    result = await trimtab("--help", program=(sys.executable, "-X", "importtime", "-m", "trimtab"))
    imported = {line.rpartition("|")[2].strip() for line in result.err.splitlines()}
    assert "typer" in imported
    assert not imported & {"aiohttp", "rattler", "msgspec"}
