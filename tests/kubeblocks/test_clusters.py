"""Clusters, against a real API server with no controllers."""

import base64

import pytest

from tests.support import build, clusters, component, samples
from tests.support.clusters import Member, cluster, part, template
from tests.support.programs import operating, trimtab
from tests.support.space import message
from trimtab import templates
from trimtab.kube import manifests, objects
from trimtab.kube.kinds import CLAIM, CONFIG_MAP, DEPLOYMENT, SECRET, SERVICE, STATEFUL_SET
from trimtab.kubeblocks.api import CLUSTER, CLUSTER_DEFINITION, CLUSTER_VERSION, CONFIGURATION
from trimtab.kubeblocks.clusters import helpers, phases
from trimtab.kubeblocks.clusters.blueprint import Blueprint


async def reaches(space, reason, saying=""):
    return await space.reaches(reason, "shop", saying, CLUSTER)


async def running(space, name="shop-db"):
    await space.complete_rollout(STATEFUL_SET, name)
    return await clusters.phase(space, "Running")


async def text(space, wanted):
    await space.until(CONFIG_MAP, lambda obj: obj["data"][component.FILE] == wanted, "shop-db-main")


async def credential(space):
    return {
        k: base64.b64decode(v).decode() for k, v in (await space.get(SECRET, "shop-conn-credential"))["data"].items()
    }


async def test_its_objects_are_upstreams_and_a_restart_writes_nothing(idle):
    scripts = [{"name": "scripts", "templateRef": "scripts", "namespace": idle.name, "volumeName": "scripts"}]
    await clusters.define(idle, scriptSpecs=scripts, monitor={"builtIn": True})
    overlay = {"componentDefRef": "toy", "versionsContext": {"containers": [{"name": "main", "image": "toy:2"}]}}
    version = build.manifest(
        CLUSTER_VERSION, idle.name, spec={"clusterDefinitionRef": idle.name, "componentVersions": [overlay]}
    )
    await idle.put(version, template("echo {{ .cluster.metadata.name }} {{ randAlpha 9 }}", "scripts"))
    await idle.put(cluster(idle, part(replicas=2), clusterVersionRef=idle.name))
    async with operating(idle):
        await clusters.phase(idle, "Creating")
        await running(idle)
        done = await idle.reaches("Ready", "shop", "2 of 2 pods are ready", CLUSTER)
        first = await credential(idle)
    assert "componentDefs[0].monitor: has no effect" in objects.condition(done, "Unsupported")["message"]
    assert first == {"password": first["password"], "url": f"shop-db.{idle.name}.svc:8080/{first['password']}"}
    assert await idle.names(SERVICE) == ["shop-db", "shop-db-headless"]
    assert (await idle.get(CONFIG_MAP, "shop-db-env"))["data"]["KB_1_HOSTNAME"] == "shop-db-1.shop-db-headless"
    assert (await idle.get(CONFIG_MAP, "shop-db-scripts"))["data"][component.FILE].startswith("echo shop ")
    await text(idle, "mode = fine\nlevel = 64\n")
    workload = await idle.get(STATEFUL_SET, "shop-db")
    assert workload["spec"]["selector"]["matchLabels"] == {
        "app.kubernetes.io/managed-by": "kubeblocks",
        "app.kubernetes.io/name": idle.name,
        "app.kubernetes.io/instance": "shop",
        "apps.kubeblocks.io/component-name": "db",
    }
    (container,) = workload["spec"]["template"]["spec"]["containers"]
    assert (container["image"], container["env"][0]["name"], container["env"][-1]["name"]) == (
        "toy:2",
        "KB_POD_NAME",
        "TOY",
    )

    mark = idle.audit_mark()
    async with operating(idle):
        await idle.edit(CLUSTER, {"metadata": {"annotations": {"trimtab.dev/suspend": "true"}}}, "shop")
        await idle.until(CLUSTER, lambda obj: "suspended" in message(obj), "shop")
        await idle.edit(CLUSTER, {"metadata": {"annotations": {"trimtab.dev/suspend": None}}}, "shop")
        await reaches(idle, "Ready")
        assert {resource for resource, _ in idle.writes_since(mark)} <= {"clusters/status", "events"}

        await idle.delete(SECRET, "shop-conn-credential")
        await reaches(idle, "CredentialLost")
        await idle.settle("shop", CLUSTER)
        assert await credential(idle) != first


async def test_a_new_rendering_keeps_the_overrides_and_a_bad_one_is_not_written(space):
    await clusters.define(space, schema={"properties": {"level": {"type": "integer", "maximum": 500}}})
    item = {"name": "main", "configFileParams": {component.FILE: {"parameters": {"mode": "mine"}}}}
    first = {"clusterRef": "shop", "componentName": "db", "configItemDetails": [item]}
    await space.put(build.manifest(CONFIGURATION, "shop-db", spec=first), cluster(space))
    assert (await space.until(CONFIG_MAP, name="shop-db-main"))["data"] == {component.FILE: "mode = mine\nlevel = 64\n"}
    await running(space)

    await space.put(cluster(space, part(memory="128Mi")))
    await text(space, "mode = mine\nlevel = 128\n")
    for change, words in [
        (cluster(space, part(memory="1Gi")), "level: '1024' "),
        (template("\n{{ nope }}"), "the template template/app.conf fails"),
    ]:
        await space.put(change)
        await space.until(CLUSTER, lambda obj, words=words: words in message(obj), "shop")
    limits = (await space.get(STATEFUL_SET, "shop-db"))["spec"]["template"]["spec"]["containers"][0]["resources"]
    assert (await Member(space).text(), limits["limits"]) == ("mode = mine\nlevel = 128\n", {"memory": "128Mi"})


@pytest.mark.parametrize(
    ("policy", "result"),
    [("patch", "mode = fine\nlevel = 7\n"), ("replace", "level = 7\n"), ("none", "level = 7\n")],
)
async def test_an_imported_template_is_laid_over_the_definitions(space, policy, result):
    await clusters.define(space)
    item = {"name": "main", "importTemplateRef": {"templateRef": "mine", "policy": policy}}
    first = {"clusterRef": "shop", "componentName": "db", "configItemDetails": [item]}
    await space.put(template("level = {{ add 3 4 }}\n", "mine"), build.manifest(CONFIGURATION, "shop-db", spec=first))
    await space.put(cluster(space))
    await text(space, result)
    elsewhere = [{"op": "add", "path": "/spec/configItemDetails/0/importTemplateRef/namespace", "value": "kube-system"}]
    await space.edit(CONFIGURATION, elsewhere, "shop-db")
    await reaches(space, "InvalidSpec", "--allow-namespace kube-system")


@pytest.mark.parametrize(
    ("definition", "spec", "reason", "words"),
    [
        ({"workloadType": "Replication"}, {}, "InvalidSpec", "nothing tells the role of a pod of toy"),
        ({"workloadType": "Sharded"}, {}, "InvalidSpec", "'Sharded' is not one of Stateless"),
        ({}, {"componentSpecs": [part(switchPolicy={"type": "MaximumAvailability"})]}, "NotSupported", "a failover"),
        ({}, {"componentSpecs": [part(serviceRefs=[{"name": "zk"}])]}, "InvalidSpec", "declares no service zk"),
        ({}, {"backup": {"enabled": True}}, "NotSupported", "spec.backup.enabled: needs backups"),
        ({}, {"componentSpecs": [part(tls=True)]}, "NotSupported", "spec.componentSpecs[0].tls: needs TLS"),
        ({}, {"componentSpecs": [part(componentDefRef="x")]}, "InvalidSpec", "no component 'x'; it has toy"),
        ({"podSpec": {"containers": [{"name": "a"}]}}, {}, "InvalidSpec", "gives the container a no image"),
        ({"podSpec": {"containers": "a"}}, {}, "InvalidSpec", "podSpec.containers: expected a list"),
        ({"podSpec": {"containers": [{"name": "a"}], "affinity": "a"}}, {}, "InvalidSpec", "affinity: expected"),
        ({"config": {"name": "env"}}, {}, "InvalidSpec", "the name shop-db-env comes up twice"),
        ({}, {"componentSpecs": [part(), part("db-headless")]}, "InvalidSpec", "shop-db-headless comes up twice"),
    ],
)
async def test_what_cannot_be_run_is_refused_by_name_and_nothing_is_made(space, definition, spec, reason, words):
    await clusters.define(space, **definition)
    await space.put(cluster(space, **spec))
    assert (await reaches(space, reason, words))["status"]["phase"] == "Failed"
    assert await space.all(STATEFUL_SET) == []
    assert "declares" in words or await space.all(SECRET) == []
    if "workloadType" in definition:
        await space.until(CLUSTER_DEFINITION, lambda obj: obj["status"].get("phase") == "Unavailable", space.name)


async def test_requests_are_admitted_by_phase_and_wrong_names_fail_at_once(space):
    await clusters.define(space)
    await space.put(cluster(space, part(), part("cache")))
    db = Member(space)
    assert "Cluster/shop is Creating" in message(await db.change({"level": "1"}, "Failed"))
    patient = await db.ask({"level": "64"}, preConditionDeadlineSeconds=600)
    await space.complete_rollout(STATEFUL_SET, "shop-cache")
    await running(space)
    assert (
        objects.reference(await space.get(CLUSTER, "shop"))
        in (await db.ended(patient, "Succeed"))["metadata"]["ownerReferences"]
    )

    for wrong, words in [
        (Member(space, name="nope"), "cluster shop has no component nope; it has cache, db"),
        (Member(space, item="nope"), "StatefulSet/shop-db has no configuration nope; it has main"),
        (Member(space, file="nope"), "configuration main has no file nope; it has app.conf"),
    ]:
        db._requests = wrong._requests = db._requests + 1
        assert words in message(await wrong.change({"level": "1"}, "Failed"))
    db._requests += 1
    assert "Switchover is not supported" in message(await db.change(None, "Failed", type="Switchover"))

    where = ("-n", space.name, "--kubeconfig", space.cluster.kubeconfig)
    assert "db, cache. Choose one with --component" in (await trimtab("config", "history", "cluster/shop", *where)).err
    assert "64" in (await trimtab("config", "get", "cluster/shop", "--component", "db", *where)).out


@pytest.mark.parametrize("policy", ["DoNotTerminate", "Halt", "Delete", "WipeOut"])
async def test_data_is_deleted_only_when_the_policy_says_so(space, policy):
    await clusters.define(space)
    await space.put(cluster(space, part(), part("gone"), policy="DoNotTerminate"))
    labels = (await space.until(STATEFUL_SET, name="shop-gone"))["spec"]["selector"]["matchLabels"]
    size = {"accessModes": ["ReadWriteOnce"]} | clusters.CLAIM_TEMPLATE["spec"]
    await space.put(
        *(build.manifest(CLAIM, name, {"labels": labels}, spec=size) for name in ("data-shop-gone-0", "copy"))
    )
    await space.put(cluster(space, policy=policy))
    await running(space)
    assert (await space.names(STATEFUL_SET), await space.names(CLAIM)) == (["shop-db"], ["copy", "data-shop-gone-0"])
    password = await credential(space)

    await space.delete(CLUSTER, "shop")
    if policy == "DoNotTerminate":
        await space.until(CLUSTER, lambda obj: "set Halt to keep its data" in message(obj), "shop")
        assert objects.controller(await space.get(STATEFUL_SET, "shop-db")) is None
        await space.edit(CLUSTER, {"spec": {"terminationPolicy": "Halt"}}, "shop")
    await space.gone(CLUSTER, "shop")
    assert await space.all(STATEFUL_SET) == await space.all(SERVICE) == []
    if policy in ("Delete", "WipeOut"):
        assert (await space.names(CLAIM), await space.names(CONFIG_MAP)) == (["copy"], ["template"])
        assert await space.get(SECRET, "shop-conn-credential") is None
        return
    assert len(await space.all(CLAIM)) == 2
    assert objects.controller(await space.get(SECRET, "shop-conn-credential")) is None
    await space.put(cluster(space))
    await running(space)
    assert await credential(space) == password


async def halted(space):
    await clusters.define(space)
    await space.put(cluster(space, policy="Halt"))
    await running(space)
    labels = (await space.get(STATEFUL_SET, "shop-db"))["spec"]["selector"]["matchLabels"]
    size = {"accessModes": ["ReadWriteOnce"]} | clusters.CLAIM_TEMPLATE["spec"]
    await space.put(build.manifest(CLAIM, "data-shop-db-0", {"labels": labels}, spec=size))
    await space.delete(CLUSTER, "shop")
    await space.gone(CLUSTER, "shop")


async def test_a_cluster_of_another_definition_neither_uses_nor_deletes_what_was_kept(space):
    await halted(space)
    password, other = await credential(space), f"{space.name}-other"
    await space.put(clusters.toy_definition(space) | {"metadata": {"name": other}})
    for definition, reason in (("misspelt", "NotFound"), (other, "Conflict")):
        await space.put(cluster(space, clusterDefinitionRef=definition))
        await reaches(space, reason)
        await space.delete(CLUSTER, "shop")
        await space.gone(CLUSTER, "shop")
    assert (await space.names(CLAIM), await space.names(CONFIGURATION)) == (["data-shop-db-0"], ["shop-db"])
    assert await credential(space) == password


async def test_kept_data_gets_no_new_password_unasked(space):
    await halted(space)
    await space.delete(SECRET, "shop-conn-credential")
    await space.put(cluster(space))
    await reaches(space, "CredentialLost")


async def test_a_stricter_policy_holds_even_while_the_spec_is_refused(space):
    await clusters.define(space)
    await space.put(cluster(space))
    await running(space)
    await space.put(cluster(space, part(componentDefRef="x"), policy="Halt"))
    await reaches(space, "InvalidSpec")
    for kind, name in ((SECRET, "shop-conn-credential"), (CONFIGURATION, "shop-db"), (CONFIG_MAP, "shop-db-main")):
        assert objects.controller(await space.get(kind, name)) is None


async def test_overrides_for_an_unknown_item_are_named_and_stay(space):
    await clusters.define(space)
    item = {"name": "mian", "configFileParams": {component.FILE: {"parameters": {"mode": "mine"}}}}
    first = {"clusterRef": "shop", "componentName": "db", "configItemDetails": [item]}
    await space.put(build.manifest(CONFIGURATION, "shop-db", spec=first), cluster(space))
    await reaches(space, "InvalidSpec", "no configuration mian; it has main")
    assert (await space.get(CONFIGURATION, "shop-db"))["spec"]["configItemDetails"] == [item]


async def test_a_deleted_file_comes_back_without_overrides_that_were_refused(space):
    await clusters.define(space, schema={"properties": {"level": {"type": "integer", "maximum": 500}}})
    await space.put(cluster(space))
    await running(space)
    bad = {component.FILE: {"parameters": {"level": "999"}}}
    await space.edit(
        CONFIGURATION, [{"op": "add", "path": "/spec/configItemDetails/0/configFileParams", "value": bad}], "shop-db"
    )
    await Member(space).reaches("Refused")
    await space.delete(CONFIG_MAP, "shop-db-main")
    await text(space, "mode = fine\nlevel = 64\n")


async def test_a_template_shows_no_password_in_its_error_and_may_not_be_empty(space):
    source = {"secretKeyRef": {"name": "$(CONN_CREDENTIAL_SECRET_NAME)", "key": "password"}}
    definition = clusters.toy_definition(space)
    definition["spec"]["componentDefs"][0]["podSpec"]["containers"][0]["env"].append({"name": "P", "valueFrom": source})
    await component.constraint(space)
    failing = template('{{ getEnvByName (index .podSpec.containers 0) "P" | mustToDate "2006" }}')
    await space.put(definition, failing, cluster(space))
    said = message(await reaches(space, "InvalidSpec", 'parsing time "***"'))
    assert (await credential(space))["password"] not in said
    await space.put(template() | {"data": {}})
    await reaches(space, "InvalidSpec", "must have its files in data")


async def test_a_stateless_component_is_a_deployment_and_claims_cannot_change(space):
    await clusters.define(space)
    await space.put(cluster(space))
    await running(space)
    smaller = {"name": "data", "spec": {"resources": {"requests": {"storage": "1Mi"}}}}
    await space.put(cluster(space, part(volumeClaimTemplates=[smaller])))
    await space.complete_rollout(STATEFUL_SET, "shop-db")
    assert "no volume can shrink" in objects.condition(await space.settle("shop", CLUSTER), "Unsupported")["message"]
    await space.put(
        cluster(space, part(volumeClaimTemplates=[])), clusters.toy_definition(space, workloadType="Stateless")
    )
    await space.until(DEPLOYMENT, name="shop-db")
    await space.gone(STATEFUL_SET, "shop-db")


@pytest.mark.parametrize(
    ("memory", "cores", "size"),
    [
        (1024, 4, "128M"),
        (4096, 0, "128M"),
        (2048, 2, "256M"),
        (4096, 2, "1024M"),
        (8192, 4, "4096M"),
        (1100, 2, "128M"),
    ],
)
def test_the_buffer_size_follows_upstreams_formula(memory, cores, size):
    assert helpers.buffer_size(memory, cores) == size


@pytest.mark.parametrize(
    ("components", "phase"),
    [
        ("Running Running", "Running"),
        ("Creating", "Creating"),
        ("Creating Running", "Updating"),
        ("Stopped", "Stopped"),
        ("Stopping Failed", "Stopping"),
        ("Failed Failed", "Failed"),
        ("Failed Running", "Abnormal"),
        ("Stopped Running", "Abnormal"),
    ],
)
def test_a_clusters_phase_follows_from_its_components(components, phase):
    assert phases.of_cluster(components.split()) == phase


@samples.needed
def test_upstreams_mysql_definition_and_template_render():
    text = (samples.ROOT / "reconfigure/cluster/oracle-mysql-clusterdefinition.helm.yaml").read_text()
    values = {"Release": {"Namespace": "kb"}, "Values": {"dataMountPath": "/var/lib/mysql", "auth": {"rootHost": ""}}}
    (definition,) = manifests.parse(templates.render("", text, values, {"include": lambda *_: "a: b"}).encode(), "")
    images = [{"name": name, "image": "any"} for name in ("mysql-container", "mysql-exporter")]
    overlay = {"componentDefRef": "mysql-compdef", "versionsContext": {"containers": images}}
    version = build.manifest(
        CLUSTER_VERSION, "v", spec={"clusterDefinitionRef": "oracle-mysql", "componentVersions": [overlay]}
    )
    own = part(componentDefRef="mysql-compdef", resources={"limits": {"memory": "4Gi", "cpu": "1500m"}})
    spec = {"clusterDefinitionRef": "oracle-mysql", "terminationPolicy": "Halt", "componentSpecs": [own]}
    blueprint = Blueprint.of(build.manifest(CLUSTER, "shop", spec=spec), definition, version)

    data = helpers.data(blueprint, blueprint.components[0], "cluster.local", {})
    source = (samples.ROOT / "reconfigure/configs/oracle-mysql-config.tpl").read_text()
    lines = templates.render("my.cnf", source, data, helpers.functions(blueprint, {})).splitlines()
    assert {"innodb_buffer_pool_size=1024M", "max_connections=668"} <= set(lines)
    assert data["podSpec"]["containers"][0]["env"][-1]["valueFrom"]["secretKeyRef"]["name"] == "shop-conn-credential"
