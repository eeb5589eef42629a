"""Pure rendering."""

import pytest

from tests.support import flows
from tests.support.flows import DATABASE, main_container
from trimtab import formats
from trimtab.runtime.failures import InvalidError
from trimtab.workflows import kinds, unsupported
from trimtab.workflows.render import eventing, properties, render
from trimtab.workflows.render.pod import DEV_ROOT
from trimtab.workflows.render.world import World
from trimtab.workflows.workflow import Platform, Workflow

EVERYTHING = World(served=frozenset(kinds.OPTIONAL))
BROKER = {"ref": {"apiVersion": "eventing.knative.dev/v1", "kind": "Broker", "name": "default"}}
EVENTS = {
    "states": [flows.state()],
    "events": [{"name": "In", "type": "in"}, {"name": "Out", "type": "out", "kind": "produced"}],
}


def read(*arguments, platform=None, **options):
    obj = flows.workflow(*arguments, **options)
    obj["metadata"] |= {"namespace": "shop", "uid": "0123"}
    return Workflow.of(obj, Platform.of(platform and flows.platform(**platform)))


def rendered(*arguments, world=None, **options):
    return render(read(*arguments, **options), world or World())


def managed(result):
    (text,) = result.config_maps[0]["data"].values()
    return {name: setting.value for name, setting in formats.named("props-plus").read(text).items()}


def env(result):
    return {variable["name"]: variable for variable in main_container(result.main).get("env", ())}


def resources(*paths):
    return {"configMaps": [{"configMap": {"name": f"cm{n}"}, "workflowPath": path} for n, path in enumerate(paths)]}


def test_a_dev_workflow_has_upstreams_children():
    result = rendered(image=None)
    assert [(obj["kind"], obj["metadata"]["name"]) for obj in result.manifests] == [
        ("ConfigMap", "app-props"),
        ("ConfigMap", "app-managed-props"),
        ("ConfigMap", "app"),
        ("Deployment", "app"),
        ("Service", "app"),
    ]
    container = main_container(result.main)
    assert (container["name"], container["image"].partition(":")[0]) == (
        "workflow",
        "docker.io/apache/incubator-kie-sonataflow-devmode",
    )
    assert container["startupProbe"] == {
        "httpGet": {"path": "/q/health/started", "port": 8080},
        "initialDelaySeconds": 10,
        "timeoutSeconds": 3,
        "periodSeconds": 15,
        "failureThreshold": 50,
    }
    assert result.others[0]["spec"]["type"] == "NodePort"
    assert managed(result).items() >= {"kogito.service.url": "http://app.shop", "quarkus.http.port": "8080"}.items()


def test_the_container_is_laid_over_the_defaults():
    given = {
        "ports": [{"name": "h2c", "containerPort": 1}, {"containerPort": 9}],
        "env": [{"name": "A", "value": "1"}, {"name": "A", "value": "2"}],
        "livenessProbe": {"tcpSocket": {"port": 9}},
        "securityContext": {"runAsNonRoot": False},
    }
    sidecars = [{"name": "workflow", "image": "replaced"}, {"name": "side", "image": "s"}]
    result = rendered(container=given, pod={"containers": sidecars, "serviceAccountName": "sa", "replicas": 0})
    pod = result.main["spec"]["template"]["spec"]
    container = pod["containers"][0]
    assert ([c["image"] for c in pod["containers"]], pod["serviceAccountName"]) == ([flows.STAND_IN, "s"], "sa")
    assert [port["containerPort"] for port in container["ports"]] == [9, 8080]
    assert (container["env"], result.main["spec"]["replicas"]) == ([{"name": "A", "value": "2"}], 0)
    assert container["livenessProbe"] == {"tcpSocket": {"port": 9}, "timeoutSeconds": 3, "periodSeconds": 15}
    assert (container["securityContext"]["runAsNonRoot"], container["securityContext"]["privileged"]) == (False, False)


@pytest.mark.parametrize(("image", "policy"), [("host:5000/dev", "Always"), ("dev:latest", "Always"), ("dev:1", None)])
def test_the_platform_chooses_the_dev_image(image, policy):
    container = main_container(rendered(image=None, platform={"devMode": {"baseImage": image}}).main)
    assert (container["image"], container.get("imagePullPolicy")) == (image, policy)


def test_fault_13_spellings_of_a_path_are_one_mount_and_order_does_not_matter():
    result = rendered(resources=resources("specs", "a/b", "specs/", "", "./specs", "a-b", "META-INF", "/"))
    volumes = {
        v["name"]: [s["configMap"]["name"] for s in v["projected"]["sources"]]
        for v in result.main["spec"]["template"]["spec"]["volumes"]
    }
    assert [
        (m["mountPath"].removeprefix(DEV_ROOT), volumes[m["name"]]) for m in main_container(result.main)["volumeMounts"]
    ] == [
        ("", ["app-props", "app-managed-props", "app", "cm3", "cm7"]),
        ("/META-INF", ["cm6"]),
        ("/a-b", ["cm5"]),
        ("/a/b", ["cm1"]),
        ("/specs", ["cm0", "cm2", "cm4"]),
    ]


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"resources": resources("../x")}, r"spec.resources.configMaps\[0\].workflowPath: '../x' leaves"),
        ({"resources": resources("a/../../x")}, "spec.resources.configMaps"),
        ({"name": "1st"}, "metadata.name"),
        ({"profile": "gitops", "image": None}, "spec.podTemplate.container.image: is required"),
        ({"pod": {"nodeSelecter": {}}}, "spec.podTemplate.nodeSelecter: unknown field; did you mean nodeSelector"),
        ({"container": {"env": {"A": "1"}}}, "spec.podTemplate.container.env: expected a list of maps"),
        (
            {"pod": {"podDisruptionBudget": {"minAvailable": 1, "maxUnavailable": 1}}},
            "spec.podTemplate.podDisruptionBudget",
        ),
        (
            {"persistence": {"postgresql": {"secretRef": {"name": "s"}}}},
            "spec.persistence.postgresql: needs exactly one",
        ),
        ({"container": {"env": [{"name": "A", "value": 1}]}}, r"spec.podTemplate.container.env\[0\].value: expected a"),
        ({"flow": {"states": []}}, "spec.flow.states: is empty"),
    ],
)
def test_a_bad_spec_is_refused_by_its_field(options, error):
    with pytest.raises(InvalidError, match=f"^{error}"):
        rendered(**options)


def test_fault_12_the_selector_is_fixed_and_the_labels_are_not():
    result = rendered(
        metadata={"labels": {"team": "a", "sonataflow.org/workflow-namespace": ""}}, platform={"name": "p"}
    )
    selector, labels = (
        result.main["spec"]["selector"]["matchLabels"],
        result.main["spec"]["template"]["metadata"]["labels"],
    )
    assert selector == rendered().main["spec"]["selector"]["matchLabels"] == result.others[0]["spec"]["selector"]
    assert labels.items() >= (selector | {"team": "a", "app.kubernetes.io/part-of": "p"}).items()
    assert selector["sonataflow.org/workflow-namespace"] == "shop"


def test_persistence_comes_from_the_workflow_or_else_the_platform():
    inherited = env(rendered("gitops", platform={"persistence": DATABASE}))
    assert (
        inherited["QUARKUS_DATASOURCE_JDBC_URL"]["value"]
        == "jdbc:postgresql://pg.shop:5432/sonataflow?currentSchema=app"
    )
    assert inherited["QUARKUS_DATASOURCE_PASSWORD"]["valueFrom"] == {
        "secretKeyRef": {"name": "db", "key": "POSTGRESQL_PASSWORD"}
    }
    assert env(rendered("gitops", platform={"persistence": DATABASE}, persistence={})) == {}


def test_fault_16_dev_ignores_production_settings():
    platform = {"persistence": DATABASE, "eventing": {"broker": BROKER}}
    options = {"flow": EVENTS, "platform": platform, "sink": BROKER, "pod": {"deploymentModel": "knative"}}
    result = rendered(world=World(served=EVERYTHING.served - {kinds.ROUTE}), **options)
    assert (env(result), "K_SINK" in str(result.manifests), result.triggers) == ({}, False, [])
    assert [obj["kind"] for obj in (result.main, *result.others)] == ["Deployment", "Service"]
    assert [note.partition(":")[0] for note in unsupported.of_workflow(read(**options), World())] == [
        "spec.sink",
        "spec.podTemplate.deploymentModel",
    ]


def test_a_sink_counts_only_where_a_binding_can_supply_it():
    options = {"flow": EVENTS, "platform": {"eventing": {"broker": BROKER}}}
    assert "K_SINK" not in str(rendered("gitops", **options).manifests)
    values = managed(rendered("gitops", world=EVERYTHING, **options))
    assert values["mp.messaging.outgoing.kogito_outgoing_stream.url"] == "${K_SINK}"
    assert values["mp.messaging.incoming.kogito_incoming_stream.path"] == "/"


def test_any_platform_property_reads_back_and_none_overrides_the_immutable_ones():
    given = {"a b:c=d": " x\\y\nquarkus.http.port=1 é😀", "quarkus.http.port": "9"}
    values = managed(rendered(platform={"properties": {"flow": [{"name": k, "value": v} for k, v in given.items()]}}))
    assert (values["a b:c=d"], values["quarkus.http.port"]) == (given["a b:c=d"], "8080")


def test_platform_services_are_used_once_somebody_runs_them():
    flow = {"states": [flows.state(type="sleep", duration="PT1S", end=True)]}
    values = managed(
        rendered(
            "gitops", flow=flow, world=World(platform_services={"dataIndex": "http://d", "jobService": "http://j"})
        )
    )
    assert (
        values.items()
        >= {
            "kogito.events.processinstances.enabled": "true",
            "mp.messaging.outgoing.kogito-processinstances-events.url": "http://d/processes",
            "mp.messaging.outgoing.kogito-job-service-job-request-events.url": "http://j/v2/jobs/events",
            "kogito.jobs-service.health-enabled": "true",
        }.items()
    )
    assert managed(rendered("gitops"))["kogito.events.processinstances.enabled"] == "false"


@pytest.mark.parametrize(
    ("replicas", "fewest", "made"), [(None, None, False), (2, None, True), (5, 1, False), (1, 2, True), (0, 2, False)]
)
def test_a_budget_is_made_only_over_several_pods(replicas, fewest, made):
    pod = {"replicas": replicas, "podDisruptionBudget": {"minAvailable": "50%"}}
    result = rendered("gitops", pod=pod, world=World(fewest_replicas=fewest))
    assert ("PodDisruptionBudget" in [obj["kind"] for obj in result.others]) == made


def test_every_source_gets_a_trigger_or_a_note():
    events = [{"name": "order", "type": "a"}, {"name": "Order", "type": "b"}, {"name": "third", "type": "c"}]
    sources = [BROKER | {"eventType": type_} for type_ in ("a", "b", "typo")] + [{"eventType": "c", "uri": "http://c"}]
    workflow = read("gitops", flow={"states": [flows.state()], "events": events}, sources=sources)
    assert len({trigger["metadata"]["name"] for trigger in render(workflow, EVERYTHING).triggers}) == 2
    notes = [note.partition(":")[0] for note in unsupported.of_workflow(workflow, EVERYTHING)]
    assert notes == ["spec.sources[2].eventType", "spec.sources[3]"]


def test_trigger_names_are_upstreams():
    uid = "a" * 8 + "-bbbb-cccc-dddd-" + "e" * 12
    assert eventing.trigger_name("vet", "Ask", uid) == f"vet-ask-{uid}"
    long = eventing.trigger_name("vet", "VetAppointmentRequestReceived", uid)
    assert (long[:31], len(long)) == ("vet-vetappointmentrequestreceiv", 63)
    assert eventing.trigger_name("vet", "a b", uid).startswith("vet-a-b-")


def test_the_hash_that_a_dev_engine_reports_changes_with_each_of_its_files():
    results = [
        rendered(),
        rendered(flow={"states": [flows.state("Other")]}),
        rendered(world=World(user_properties="a=1")),
        rendered(world=World(resources="other")),
        rendered(platform={"properties": {"flow": [{"name": "a", "value": "1"}]}}),
    ]
    assert len({managed(result)[properties.FILES_HASH] for result in results}) == len(results)
    assert properties.FILES_HASH not in managed(rendered("gitops"))
