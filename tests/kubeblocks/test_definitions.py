"""What real charts use in their definitions."""

import pytest
from aiohttp import web
from structlog.testing import capture_logs

from tests.support import build, clusters, component
from tests.support.clusters import cluster, part
from tests.support.programs import operating, trimtab
from tests.support.space import Space, eventually
from trimtab.kube import manifests, objects
from trimtab.kube.kinds import CONFIG_MAP, SERVICE, STATEFUL_SET
from trimtab.kubeblocks.api import CLUSTER, CLUSTER_DEFINITION, CONSTRAINT, SERVICE_DESCRIPTOR
from trimtab.kubeblocks.api.companions import WHY_NO_EFFECT
from trimtab.kubeblocks.scripts import Script
from trimtab.profiles.errors import RejectedError


def unsupported(obj):
    return objects.condition(obj, "Unsupported")["message"]


async def test_a_component_is_told_of_its_neighbours_and_gets_its_labels(space):
    sources = {
        "PEER": {"type": "ServiceRef"},
        "PEERS": {"type": "HeadlessServiceRef", "format": "$(POD_ORDINAL)=$(POD_FQDN):1", "joinWith": ";"},
        "PORT": {"type": "FieldRef", "fieldPath": '$.componentDef.service.ports[?(@.name == "http")].port'},
    }
    reference = {
        "componentDefName": "toy",
        "componentRefEnv": [{"name": n, "valueFrom": s} for n, s in sources.items()],
    }
    label = {"key": "scope", "value": "$(KB_CLUSTER_NAME)-$(KB_COMP_NAME)", "resources": [{"gvk": "v1/Pod"}]}
    await clusters.define(space, componentDefRef=[reference], customLabelSpecs=[label])
    given = cluster(space, part(replicas=2))
    given["metadata"]["annotations"] = {"kubeblocks.io/extra-env": '{"HEAP": "-Xmx1g"}'}
    await space.put(given)
    workload = await space.until(STATEFUL_SET, name="shop-db")
    peers = ";".join(f"{n}=shop-db-{n}.shop-db-headless.{space.name}.svc:1" for n in (0, 1))
    wanted = {"PEER": "shop-db", "PEERS": peers, "PORT": "8080", "HEAP": "-Xmx1g", "KB_TOY_N": "2"}
    assert wanted.items() <= (await space.get(CONFIG_MAP, "shop-db-env"))["data"].items()
    assert objects.labels(workload["spec"]["template"])["scope"] == "shop-db"
    assert "scope" not in objects.labels(workload) | objects.labels(await space.get(SERVICE, "shop-db"))


async def test_a_template_reads_the_address_of_another_service_once_that_exists(space):
    declared = {"name": "zk", "serviceRefDeclarationSpecs": [{"serviceKind": "zookeeper", "serviceVersion": "^3"}]}
    await clusters.define(space, serviceRefDeclarations=[declared])
    text = "{{ with .component.serviceReferences.zk.spec }}peer = {{ .endpoint.value }}:{{ .port.value }}{{ end }}"
    await space.put(
        clusters.template(text), cluster(space, part(serviceRefs=[{"name": "zk", "serviceDescriptor": "zoo"}]))
    )
    await space.reaches("NotFound", "shop", "there is no ServiceDescriptor/zoo", CLUSTER)
    spec = {"serviceKind": "ZK", "serviceVersion": "2.0", "endpoint": {"value": "zoo"}, "port": {"value": "2181"}}
    await space.put(build.manifest(SERVICE_DESCRIPTOR, "zoo", spec=spec))
    await space.reaches("InvalidSpec", "shop", "describes ZK 2.0, and the definition takes zookeeper ^3", CLUSTER)
    await space.edit(SERVICE_DESCRIPTOR, {"spec": {"serviceVersion": "3.8"}}, "zoo")
    assert (await space.until(CONFIG_MAP, name="shop-db-main"))["data"] == {component.FILE: "peer = zoo:2181"}

    await space.put(cluster(space, part(serviceRefs=[{"name": "zk", "cluster": "zoo", "namespace": "kube-system"}])))
    await space.reaches("InvalidSpec", "shop", "--allow-namespace kube-system", CLUSTER)


async def test_stray_and_empty_fields_are_left_out_and_named_offline_too(space):
    await clusters.define(space, probes=None, scriptSpecs=None)
    definition = clusters.toy_definition(space, probes=None)
    definition["spec"]["componentDefs"][0]["podSpec"]["containers"][0] |= {
        "dnsPolicy": "Default",
        "imagePulPolicy": "a",
    }
    await space.put(definition, cluster(space, affinity=None))
    await space.until(STATEFUL_SET, name="shop-db")
    words = "containers[0].imagePulPolicy: is no field of a Container, and is left out; did you mean imagePullPolicy?"
    assert words in unsupported(await space.settle("shop", CLUSTER))
    assert words in unsupported(await space.reaches("Ready", space.name, kind=CLUSTER_DEFINITION))
    checked = await trimtab("validate", "-f", "-", stdin=manifests.as_yaml([definition]).encode())
    assert words in checked.out + checked.err


@pytest.mark.parametrize(
    ("format_", "text", "schema"),
    [
        ("yaml", "limit: null\nother:\nthird: ~\n", None),
        ("properties", "rate=1.7976931348623157E308\n", {"properties": {"rate": {"type": "number"}}}),
    ],
)
async def test_a_null_and_the_largest_double_are_values(space, format_, text, schema):
    await component.constraint(
        space, formatterConfig={"format": format_}, configurationSchema=schema and {"schema": schema}
    )
    await space.put(clusters.template(text), clusters.toy_definition(space), cluster(space))
    await space.until(STATEFUL_SET, name="shop-db")


async def test_a_kind_that_only_accompanies_a_chart_says_so(space):
    for kind in WHY_NO_EFFECT:
        await space.client.apply(kind, build.manifest(kind, space.name, spec={"any": "thing"}), manager="test")
        assert "has no effect, since" in unsupported(await space.reaches("NoEffect", space.name, kind=kind))


async def test_a_constraint_whose_script_cannot_run_is_not_ready(space):
    trigger = {"tplScriptTrigger": {"scriptConfigMapRef": "script", "namespace": space.name}}
    await component.constraint(space, reloadOptions=trigger)
    await space.reaches("NotFound", space.name, "there is no ConfigMap/script", CONSTRAINT)
    for source, reason, words in (
        ("{{ nope }}", "InvalidSpec", "nope"),
        ('{{ regexStringSubmatch "a" "a" }}', "Ready", ""),
    ):
        await space.put(build.manifest(CONFIG_MAP, "script", data={"reload.yaml": "scripts: a.tpl", "a.tpl": source}))
        await space.reaches(reason, space.name, words, CONSTRAINT)


async def test_a_script_that_the_operator_may_not_read_is_left_unchecked(idle, proxy):
    other = await Space.new(idle.cluster, idle.client)
    await other.put(build.manifest(CONFIG_MAP, "script", data={"reload.yaml": "scripts: a.tpl", "a.tpl": ""}))
    proxy.intercept = lambda request: web.Response(status=403) if other.name in request.path else None
    trigger = {"tplScriptTrigger": {"scriptConfigMapRef": "script", "namespace": other.name}}

    async def has_said_so():
        return any(f"may not read {other.name}" in line["event"] for line in lines)

    with capture_logs() as lines:
        async with operating(idle, kubeconfig=proxy.kubeconfig):
            await component.constraint(idle, reloadOptions=trigger)
            await eventually(has_said_so)
            await idle.reaches("Ready", idle.name, kind=CONSTRAINT)


def test_a_reload_script_has_upstreams_functions():
    source = """
    {{- $sized := $.Files.Get "sized.yaml" | fromYamlArray }}
    {{- range $name, $value := $.arg0 }}
      {{- if has $name $sized }}{{ execSql ($value | regexStringSubmatch "^([0-9]+)M$" | last) }}
      {{- else }}{{ failed $name }}{{ end }}
    {{- end }}"""
    script, sent = Script.of("a", {"reload.yaml": "scripts: a.tpl", "a.tpl": source, "sized.yaml": "[size]"}), []
    script.run({"size": "12M"}, {"execSql": lambda text: sent.append(text) or ""})
    assert sent == ["12"]
    with pytest.raises(RejectedError, match="the reload script failed: other"):
        script.run({"other": "1"}, {"execSql": str})
