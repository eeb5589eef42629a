"""`diff`, held against what the operator then does."""

import json

import pytest

from tests.support import apps, build, clusters, component, flows, terraform
from tests.support.component import FILE, TEXT, Component, request
from tests.support.programs import given, trimtab, within
from trimtab.environments.api import ENVIRONMENT
from trimtab.kube import objects
from trimtab.kube.kinds import CONFIG_MAP, DEPLOYMENT, JOB, NAMESPACE, SECRET, SERVICE, STATEFUL_SET
from trimtab.kubeblocks.api import CONFIGURATION
from trimtab.runtime import marks
from trimtab.workloads.kinds import WORKLOAD


async def foreseen(space, *documents, code=1):
    """The changes as `action Kind/name`, and the costs."""
    result = await given(space, documents, "diff", "-o", "json")
    assert result.code == code, result
    entries = json.loads(result.out)
    changes = [f"{entry['action']} {entry['kind']}/{entry['name']}" for entry in entries if entry["action"] != "none"]
    return changes, [(cost["type"], cost["pods"]) for entry in entries for cost in entry.get("costs", ())]


async def test_it_foresees_what_the_operator_does_and_writes_nothing(space):
    await space.run(build.workload())
    await space.edit(DEPLOYMENT, {"spec": {"replicas": 3}})
    same = await given(space, [build.workload()], "diff")
    assert (same.code, same.out) == (0, "No difference.\n")

    changed = build.workload(build.container(env=[{"name": "COLOR", "value": "red"}]))
    before = [(await space.get(kind))["metadata"]["generation"] for kind in (WORKLOAD, DEPLOYMENT)]
    assert await foreseen(space, changed) == (
        [
            "update ContainerizedWorkload/app",
            "update Deployment/app",
            "delete ConfigMap/app-main-2316253666",
            "delete Service/app",
        ],
        [("restart", 3), ("delete", 0), ("delete", 0)],
    )
    text = (await given(space, [changed], "diff")).out
    assert "\n  restart: Deployment/app restarts 3 pods, in a rolling update\n" in text
    assert "\x1b" not in text
    assert [(await space.get(kind))["metadata"]["generation"] for kind in (WORKLOAD, DEPLOYMENT)] == before

    await space.run(changed)
    await space.complete_rollout()
    await space.gone(CONFIG_MAP, "app-main-2316253666")
    assert await foreseen(space, changed, code=0) == ([], [])
    annotated = build.workload(serviceAnnotation={"a": "b"}, name="other")
    await space.run(build.workload(name="other"))
    assert await foreseen(space, annotated) == (["update ContainerizedWorkload/other", "update Service/other"], [])


async def test_a_component_reaches_its_applications_and_a_trait_only_scales(space):
    await space.put(apps.component(), apps.component("idle"), apps.app(apps.entry("web", apps.scaler(2, "count"))))
    await space.put(apps.app(apps.entry("idle"), name="unrelated"))
    await space.until(DEPLOYMENT, lambda obj: obj["spec"]["replicas"] == 2, "web")
    await space.until(SERVICE, name="web")

    changes, costs = await foreseen(space, apps.component(workload=build.workload(build.web("two"), name="")))
    assert ("update Deployment/web" in changes, "idle" in str(changes), costs) == (True, False, [("restart", 2)])
    assert (await foreseen(space, apps.app(apps.entry("web", apps.scaler(5, "count")))))[1] == [("scale", 3)]
    changes, costs = await foreseen(space, apps.app())
    assert ({"delete ContainerizedWorkload/web", "delete Deployment/web"} <= set(changes), ("delete", 2) in costs) == (
        True,
        True,
    )


async def test_a_dev_workflow_reloads_and_a_gitops_one_restarts_for_its_properties(space):
    for name, profile in (("dev", "dev"), ("prod", "gitops")):
        await flows.run(space, flows.workflow(profile, name=name))
        await space.until(SERVICE, name=name)
    edited = flows.workflow(name="dev", flow={"states": [flows.state("Bye")]})
    changes = ["update SonataFlow/dev", "update ConfigMap/dev-managed-props", "update ConfigMap/dev"]
    assert await foreseen(space, edited) == (changes, [("reload", 1)])
    for name, cost in (("dev", "reload"), ("prod", "restart")):
        properties = build.manifest(CONFIG_MAP, f"{name}-props", data={"application.properties": "a=b"})
        assert (await foreseen(space, properties))[1] == [(cost, 1)]


async def test_an_environment_names_the_steps_that_run_again(idle):
    def environment(**infra):
        return terraform.environment("https://example.test/a.git", varsFrom=[{"secretRef": {"name": "s"}}], **infra)

    await idle.put(build.manifest(SECRET, "s", stringData={"a": "first value"}), environment())
    await idle.edit(
        ENVIRONMENT,
        {"status": {"steps": {"Infra": {"state": "Ready", "lastTransitionTime": "2026-01-01T00:00:00Z"}}}},
        subresource="status",
    )
    assert await foreseen(idle, environment(timeout="5m")) == (["update Environment/app"], [])
    assert (await foreseen(idle, environment(vars={"size": 2})))[1] == [("step", 0)]
    text = (await given(idle, [build.manifest(SECRET, "s", stringData={"a": "second value"})], "diff")).out
    assert "the step Infra runs again" in text
    text = (await given(idle, [terraform.environment("https://hunter-token@example.test/a.git")], "diff")).out
    assert "https://***@example.test/a.git" in text


async def test_a_cluster_shows_its_files_and_pods(space):
    await clusters.define(space)
    await space.put(clusters.cluster(space))
    await space.until(CONFIGURATION, lambda obj: obj["status"].get("liveRevision"), "shop-db")
    await space.until(STATEFUL_SET, name="shop-db")
    assert await foreseen(space, clusters.cluster(space), code=0) == ([], [])
    result = await given(space, [clusters.cluster(space, clusters.part(memory="128Mi"))], "diff")
    assert (result.code, "level = 128" in result.out, "StatefulSet/shop-db restarts 1 pod" in result.out) == (
        1,
        True,
        True,
    )


async def test_a_clusters_password_and_secret_parameters_are_masked_in_its_files(space):
    definition = clusters.toy_definition(space)
    origin = {"secretKeyRef": {"name": "$(CONN_CREDENTIAL_SECRET_NAME)", "key": "password"}}
    definition["spec"]["componentDefs"][0]["podSpec"]["containers"][0]["env"] = [{"name": "P", "valueFrom": origin}]
    text = clusters.TEMPLATE + 'login = {{ getEnvByName (index .podSpec.containers 0) "P" }}\nlicence = hunter\n'
    await component.constraint(space, secretParameters=["licence"])
    await space.put(clusters.template(text), definition, clusters.cluster(space))
    await space.until(CONFIGURATION, lambda obj: obj["status"].get("liveRevision"), "shop-db")
    result = await given(space, [clusters.cluster(space, clusters.part(memory="128Mi"))], "diff")
    assert ("login = *** (secret" in result.out, "licence = *** (secret" in result.out) == (True, True), result


@pytest.mark.real_node
async def test_a_reconfiguration_is_a_reload_a_restart_or_refused(node):
    app = await Component.start(node)
    await app.reaches("Ready")
    lives = await app.lives()
    assert await foreseen(node, request("one", {"level": "2"})) == (
        ["create OpsRequest/one", "update ConfigMap/conf"],
        [("reload", 2)],
    )
    edit = build.manifest(CONFIG_MAP, "conf", data={FILE: TEXT.replace("fine", "slow")})
    assert await foreseen(node, edit) == (["update ConfigMap/conf"], [("restart", 2)])
    refused = await given(node, [request("two", {"level": "2"}, component="nope")], "diff")
    assert "has no component nope" in refused.out
    assert (await app.text(), await app.live("level"), await app.changed_since(lives)) == (TEXT, ["1", "1"], [])


async def test_secret_values_are_masked_wherever_they_are(space):
    def everything(word):
        env = [{"name": "DB_PASSWORD", "value": f"{word}-env"}, {"name": "URL", "value": f"db://me:{word}-url@host"}]
        config = [{"path": "/etc/a/app.conf", "value": f"size = 1\npassword = {word}-file\n"}]
        embedded = build.manifest(SECRET, "", stringData={"k": f"{word}-embedded"})
        return [
            build.manifest(SECRET, "plain", stringData={"k": f"{word}-secret"}),
            build.workload(build.container(env=env, config=config)),
            apps.component("keys", embedded),
            apps.app(apps.entry("keys")),
        ]

    await space.put(*everything("hunter"))
    await space.until(SECRET, name="keys")
    await space.until(DEPLOYMENT)
    for form in ([], ["-o", "json"]):
        result = await given(space, everything("tiger"), "diff", *form)
        assert (result.code, result.err) == (1, "")
        assert [word for word in ("hunter", "tiger", "aHVudGVy", "dGlnZXI") if word in result.out] == []
        assert "k: '*** (secret" in result.out


async def test_a_field_dropped_since_a_client_side_apply_goes(idle):
    old = build.workload(build.container(), type="deployment")
    old["metadata"]["annotations"] = {marks.LAST_APPLIED: json.dumps(old)}
    await idle.create(old, WORKLOAD, manager="kubectl-client-side-apply")
    new = build.workload(build.container())
    assert "\n    -  type: deployment\n" in (await given(idle, [new], "diff")).out
    assert (await given(idle, [new], "apply")).out == "ContainerizedWorkload/app configured\n"
    stored = await idle.get(WORKLOAD)
    assert (
        "type" not in stored["spec"].keys() | json.loads(objects.annotations(stored)[marks.LAST_APPLIED])["spec"].keys()
    )


async def test_a_key_dropped_from_string_data_goes(idle):
    old, new = (build.manifest(SECRET, "s", stringData=dict.fromkeys(keys, "value")) for keys in ("ab", "a"))
    assert (await given(idle, [old], "apply")).code == 0
    assert (await given(idle, [new], "apply")).out == "Secret/s configured\n"
    assert list((await idle.get(SECRET, "s"))["data"]) == ["a"]


async def test_what_kubectl_applied_differs_only_where_it_changed(idle):
    place = build.manifest(NAMESPACE, f"{idle.name}-other")
    old, new = (build.manifest(SECRET, "s", stringData=dict.fromkeys(keys, "value")) for keys in ("ab", "a"))
    for kind, obj, more in ((NAMESPACE, place, {}), (SECRET, old, {"namespace": idle.name})):
        metadata = obj["metadata"] | more | {"annotations": {marks.LAST_APPLIED: json.dumps(obj)}}
        await idle.client.create(kind, obj | {"metadata": metadata}, manager="kubectl-client-side-apply")
    assert await foreseen(idle, place, new) == (["update Secret/s"], [])


async def test_a_refusal_quotes_no_secret(idle):
    def job(word):
        pod = {"restartPolicy": "Never", "containers": [build.container(env=[{"name": "TOKEN", "value": word}])]}
        return build.manifest(JOB, "app", spec={"template": {"spec": pod}})

    await idle.apply(job("hunter-two"), JOB)
    result = await given(idle, [job("tiger-three")], "diff")
    assert (result.code, "immutable" in result.err, "tiger" in result.err) == (2, True, False), result


async def test_a_trait_that_moves_reaches_the_workload_that_it_leaves(space):
    def volume(workload):
        trait = apps.volume({"name": "disk"}, size="1Gi")
        return trait | {"spec": trait["spec"] | {"workloadRef": apps.ref(WORKLOAD, workload)}}

    await space.put(volume("app"), build.workload())
    await space.until(DEPLOYMENT, lambda obj: "/data" in str(obj["spec"]))
    assert ("restart", 1) in (await foreseen(space, volume("other")))[1]


async def test_a_new_namespace_in_the_input_is_no_error(idle):
    inside = build.workload()
    inside["metadata"]["namespace"] = f"{idle.name}-new"
    changes, _ = await foreseen(idle, inside, build.manifest(NAMESPACE, f"{idle.name}-new"))
    assert "create Deployment/app" in changes


@pytest.mark.parametrize(
    ("document", "words"),
    [
        (build.workload(serviceType="nope"), "spec.serviceType: 'nope' is not one of"),
        (build.workload(build.container(imag="x")), "standard input:"),
        (build.manifest(SERVICE, "No", spec={}), "metadata.name"),
        ({"apiVersion": "example.test/v1", "kind": "Thing", "metadata": {"name": "a"}}, "Install its CRD"),
        ({"apiVersion": "v1", "kind": "ConfigMap", "metadata": 3}, "metadata"),
    ],
)
async def test_an_error_exits_with_2(idle, document, words):
    result = await given(idle, [document], "diff")
    assert (result.code, words in result.out + result.err) == (2, True), result


async def test_no_cluster_is_an_error_and_no_difference(idle):
    result = await trimtab(
        "diff", "-f", "-", *within(idle), "--context", "nope", stdin=json.dumps(build.workload()).encode()
    )
    assert result.code == 2
