"""What the chart holds, with no cluster."""

import json
import re
from datetime import UTC, datetime

import prometheus_client
import pytest
from lupa import lua51

from tests.support.helm import helm, rendered
from tools import chart
from trimtab import features, programs
from trimtab.kube import manifests
from trimtab.runtime import status
from trimtab.runtime.status import Outcome, State
from trimtab.runtime.telemetry import metrics

NOW = datetime(2026, 1, 1, tzinfo=UTC)


def granted(found, role):
    roles = [obj for obj in found if obj["kind"] == "ClusterRole" and obj["metadata"]["name"].endswith(role)]
    return {resource for obj in roles for rule in obj["rules"] for resource in rule["resources"]}


def bound(found, role):
    bindings = [obj for obj in found if "roleRef" in obj and obj["roleRef"]["name"].endswith(role)]
    return [obj["metadata"].get("namespace") for obj in bindings]


def of_kind(found, kind):
    return [obj for obj in found if obj["kind"] == kind]


def seen_by(configuration):
    hook, *others = configuration["webhooks"]
    assert [other["namespaceSelector"] for other in others] == [hook["namespaceSelector"]] * 2
    return {term["operator"]: term["values"] for term in hook["namespaceSelector"]["matchExpressions"]}


def test_the_generated_files_are_current():
    assert [path.name for path, text in chart.files().items() if path.read_text() != text] == [], "run `make docs`"


def test_the_dockerfile_has_the_pinned_programs():
    text = (chart.CHART.parents[1] / "Dockerfile").read_text()
    assert all(programs.CONDA[name].replace("==", ":") in text for name in ("tofu", "cue"))


async def test_no_rule_has_a_wildcard_or_reaches_rbac():
    rules = json.dumps([obj["rules"] for obj in await rendered() if "rules" in obj])
    assert ("pods/exec" in rules, "*" in rules, "rbac" in rules) == (True, False, False)


async def test_a_feature_that_is_off_brings_no_rights():
    found = await rendered(features={"workloads": False, "reconfigure": False, "workflows": False})
    assert granted(found, "") & {"environments", "deployments", "pods/exec", "sonataflows"} == {"environments"}


async def test_workflows_alone_bring_the_rights_to_examine_a_dev_engine():
    found = await rendered(features={"workloads": False, "reconfigure": False, "environments": False})
    assert granted(found, "exec") == {"pods/exec", "pods/portforward"}


async def test_listed_namespaces_bound_every_namespaced_right():
    found = await rendered(shards={"a": ["x", "y"], "b": ["z"]}, execNamespaces=["y"], templateNamespaces=["t"])
    roles = ("own", "exec", "elsewhere", "leases", "cluster")
    assert [bound(found, role) for role in roles] == [["x", "y", "z"], ["y"], ["t"], ["system"], [None]]
    cluster_scoped = {resource.kind.plural for resource in features.RESOURCES if not resource.kind.namespaced}
    assert {name.partition("/")[0] for name in granted(found, "cluster")} == cluster_scoped | {
        "customresourcedefinitions",
        "apiservices",
        "storageclasses",
    }
    pods = [obj["spec"]["template"]["spec"] for obj in found if obj["kind"] == "Deployment"]
    listed = [[word for word in pod["containers"][0]["args"] if word.startswith("--namespace")] for pod in pods]
    assert listed == [["--namespace=x", "--namespace=y"], ["--namespace=z"]]


async def test_each_shard_has_a_webhook_for_its_namespaces_and_rights_to_that_alone():
    found = await rendered(shards={"a": ["x", "system"], "b": ["z"]}, webhook={"includeNamespaces": ["system"]})
    assert list(map(seen_by, of_kind(found, "MutatingWebhookConfiguration"))) == [
        {"In": ["x", "system"], "NotIn": ["kube-system"]},
        {"In": ["z"], "NotIn": ["kube-system"]},
    ]
    pods = [obj["spec"]["template"] for obj in of_kind(found, "Deployment")]
    assert [obj["spec"]["selector"] for obj in of_kind(found, "Service")] == [pod["metadata"]["labels"] for pod in pods]
    flags = {"--webhook-service=trimtab-b-webhook.system", "--webhook-include=system"}
    assert flags < set(pods[1]["spec"]["containers"][0]["args"])
    rules = {obj["metadata"]["name"].rpartition(":")[2]: obj["rules"] for obj in of_kind(found, "ClusterRole")}
    assert [(rules[role][0]["resourceNames"], bound(found, role)) for role in ("certificate", "webhook")] == [
        (["trimtab-a-webhook", "trimtab-b-webhook"], ["system"]),
        (["trimtab-a-webhook.system", "trimtab-b-webhook.system"], [None]),
    ]


async def test_the_webhook_spares_the_system_and_is_there_only_for_guards():
    (configuration,) = of_kind(await rendered(), "MutatingWebhookConfiguration")
    assert seen_by(configuration) == {"NotIn": ["kube-system", "system"]}
    for values in ({"webhook": {"enabled": False}}, {"features": {"reconfigure": False}}):
        assert "webhook" not in json.dumps(await rendered(**values)).lower()


async def test_a_key_with_nothing_after_it_is_empty():
    found = await rendered(namespaces=["x"], allowNamespaces=None, templateNamespaces=None, monitoring={"labels": None})
    assert (bound(found, "own"), bound(found, "elsewhere")) == (["x"], [])


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"shards": {"a": ["x"], "b": ["x"]}}, "the namespace x is listed twice"),
        ({"shards": {"a": []}}, "/shards/a"),
        ({"shards": {"a": ["x"]}, "namespaces": ["y"]}, "keep one"),
        ({"webhook": {"port": 8080}}, "/webhook/port"),
        ({"namespace": ["x"]}, "namespace"),
        ({"allowKinds": ["*.example.test"]}, "/allowKinds/0"),
        ({"allowKinds": ["roles.rbac.authorization.k8s.io"]}, "/allowKinds/0"),
        ({"features": {feature.name: False for feature in features.ALL}}, "switch at least one on"),
    ],
)
async def test_wrong_values_are_refused(values, words):
    result = await helm("template", "trimtab", values=values)
    assert (result.code, words in result.err) == (1, True), result.err


async def test_alerts_and_panels_use_only_metrics_that_there_are():
    found = {obj["kind"]: obj for obj in await rendered(monitoring={"prometheus": True, "dashboard": True})}
    queries = [rule["expr"] for rule in found["PrometheusRule"]["spec"]["groups"][0]["rules"]]
    queries += [
        panel["targets"][0]["expr"] for panel in json.loads(found["ConfigMap"]["data"]["trimtab.json"])["panels"]
    ]
    endings = {"counter": ["_total"], "histogram": ["_bucket", "_sum", "_count"]}
    known = {m.name + end for m in prometheus_client.REGISTRY.collect() for end in endings.get(m.type, [""])}
    used = {name for query in queries for name in re.findall(r"\b[a-z]+_\w+\b(?!\()", query)} - {"rate_interval"}
    assert used - known == set()
    assert metrics.ROLLBACKS.describe()[0].name + "_total" in used


def argo_says(script, obj):
    lua = lua51.LuaRuntime()
    lua.execute("string = nil")
    lua.globals().obj = lua.table_from(obj, recursive=True)
    return lua.execute(script)["status"]


@pytest.mark.parametrize("kind", [r.kind for r in features.RESOURCES if r.status], ids=lambda kind: kind.resource)
def test_argo_cd_has_a_health_check(kind):
    (patch,) = manifests.values((chart.CHART / "files/argocd-cm.yaml").read_text(), "argocd-cm.yaml")
    script = patch["data"][f"resource.customizations.health.{kind.group}_{kind.name}"]
    new = {"metadata": {"generation": 2}}

    def after(state, reason):
        return new | {"status": status.after(new, Outcome(state, reason, "words"), NOW)}

    ready = after(State.READY, "Ready")
    cases = [
        (new, "Progressing"),
        (ready, "Healthy"),
        (ready | {"metadata": {"generation": 3}}, "Progressing"),
        (after(State.RECONCILING, "Progressing"), "Progressing"),
        (after(State.STALLED, "RolledBack"), "Degraded"),
        (after(State.STALLED, "AwaitingApproval"), "Suspended"),
        (new | {"status": status.while_suspended(new, NOW)}, "Suspended"),
    ]
    assert [argo_says(script, obj) for obj, _ in cases] == [verdict for _, verdict in cases]
