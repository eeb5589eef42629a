"""What edit sequences edit. A spec is a choice for each knob, of which the first is where it starts."""

from collections.abc import Callable
from dataclasses import dataclass

from tests.faults import scenarios
from tests.faults.kubelet import CRASHING
from tests.support import apps, build, clusters, component, flows
from trimtab.changes.api import GUARD
from trimtab.environments.api import ENVIRONMENT
from trimtab.guards import defaults
from trimtab.kube.kinds import AUTOSCALER, CONFIG_MAP, DEPLOYMENT, SECRET, SERVICE, STATEFUL_SET, Kind
from trimtab.kubeblocks.api import CLUSTER, CONFIGURATION
from trimtab.runtime.names import digest
from trimtab.workflows.kinds import WORKFLOW
from trimtab.workloads.kinds import APPLICATION, AUTOSCALER_TRAIT, HEALTH_SCOPE, WORKLOAD

REFUSED = {"not a label": "x"}


@dataclass(frozen=True)
class Subject:
    scenario: str  # whose feature and kinds it has
    root: tuple[Kind, str]
    render: Callable  # given the World, a mistake or None, and the knobs: the manifests
    knobs: dict[str, tuple]
    mistakes: tuple[str, ...]
    more_kinds: tuple[Kind, ...] = ()
    share: float = 1  # of the sequences: less for what is slow
    begin: Callable | None = None  # given the World and the manifests, if the first must be live before any edit


def _workload(_, mistake, *, image, env, ports, files, disk, probe, sidecar, labels, rollback, **spec):
    volumes = [{"name": "data", "mountPath": "/data"} | disk] if disk is not None else []
    main = build.container(
        image=CRASHING if mistake == "crash" else image,
        env=[{"name": name, "value": "x"} for name in env],
        ports=[{"name": name, "containerPort": number} | more for name, number, more in ports],
        config=[{"path": path, "value": path} for path in files] + [{"path": "/no/value"}] * (mistake == "no value"),
        resources={"volumes": volumes} | ({"cpu": {"required": "much"}} if mistake == "no quantity" else {}),
        **probe,
    )
    spec = {key: value for key, value in spec.items() if value} | (
        {"nodeSelector": REFUSED} if mistake == "refused" else {}
    )
    containers = [main, *[build.container(name="side")] * sidecar]
    return [build.workload(*containers, labels=labels, annotations=rollback, **spec)]


def _application(_, mistake, *, image, value, scaling, volume, settings, scoped, plain, labels):
    web = apps.component(
        "web",
        build.workload(build.web(image=image), name="", type="deployment"),
        page="spec.containers[0].config[0].value",
    )
    count = {"autoscaler": [apps.trait(AUTOSCALER_TRAIT, maxReplicas=3, targetCPUUtilizationPercentage=50)], None: []}
    traits = count.get(scaling, [apps.scaler(scaling)]) + [apps.volume(size="1Gi")] * volume
    traits += [apps.trait(Kind("rbac.authorization.k8s.io/v1", "Role", "roles"))] * (mistake == "forbidden kind")
    values = ({"page": value} if value else {}) | ({"unknown": "x"} if mistake == "unknown parameter" else {})
    scopes = [{"scopeRef": apps.ref(HEALTH_SCOPE, "all")}] * scoped
    others = ["settings"] * settings + ["plain"] * plain + ["absent"] * (mistake == "no such Component")
    entries = [apps.entry("web", *traits, values=values, scopes=scopes), *map(apps.entry, others)]
    return [
        build.manifest(HEALTH_SCOPE, "all", spec={"probe-timeout": 5}),
        web,
        apps.component("settings", build.manifest(CONFIG_MAP, "", data={"a": "b"})),
        apps.component("plain", apps.plain()),
        apps.app(*entries, metadata={"labels": labels}),
    ]


def _workflow(_, mistake, *, profile, image, state, replicas, budget, env, resources, labels):
    pod = ({"replicas": replicas} if replicas else {}) | (
        {"podDisruptionBudget": {"minAvailable": 1}} if budget else {}
    )
    pod |= {"refused": {"nodeSelector": REFUSED}, "no Knative": {"deploymentModel": "knative"}}.get(mistake, {})
    used = [*resources, *["absent"] * (mistake == "no such ConfigMap")]
    workflow = flows.workflow(
        profile,
        image={"crash": CRASHING, "no image": None}.get(mistake, image),
        container={"env": [{"name": name, "value": "x"} for name in env]},
        pod=pod,
        flow={"states": [flows.state(state, transition="Nowhere") if mistake == "bad flow" else flows.state(state)]},
        metadata={"labels": labels},
        resources={"configMaps": [{"configMap": {"name": name}, "workflowPath": "specs"} for name in used]},
    )
    return [build.manifest(CONFIG_MAP, "specs", data={"api.json": "{}"}), workflow]


def _configuration(kind):
    def render(_, mistake, *, text, **parameters):
        parameters = {name: value for name, value in parameters.items() if value}
        file = "absent.conf" if mistake == "no such file" else component.FILE
        given = {file: {"parameters": parameters | ({"mode": "crash"} if mistake == "crash" else {})}}
        item = component.item("absent" if mistake == "no such constraint" else scenarios.SHARED)
        workload = component.toy(kind, metadata=component.OPTED_IN)
        return [
            build.manifest(CONFIG_MAP, "conf", data={component.FILE: text}),
            workload,
            component.configuration(workload, [item | {"configFileParams": given}]),
        ]

    knobs = {
        "text": (component.TEXT, component.TEXT + "size = 2\n", "mode = fine\nlevel = 5\n"),
        "level": (None, "2", "3"),
        "color": (None, "red"),
        "mode": (None, "other"),
    }
    mistakes = ("crash", "no such file", "no such constraint")
    return Subject(kind.name.lower(), (CONFIGURATION, "shop-db"), render, knobs, mistakes, share=0.5)


def _guard(kind, *, has_checksum):
    """Without a checksum the image stays, since an earlier pod template rightly brings back its earlier files."""

    def render(_, mistake, *, replicas, image="app:1", **parameters):
        parameters |= {"mode": "crash"} if mistake in ("crash", "crash with a checksum") else {}
        text = "".join(f"{name} = {value}\n" for name, value in parameters.items() if value)
        checksum = digest(text) if has_checksum or mistake == "crash with a checksum" else ""
        files, workload = scenarios.commit(kind, text, checksum, replicas=replicas)
        workload["spec"]["template"]["spec"]["containers"][0]["image"] = CRASHING if mistake == "bad image" else image
        return [files, workload]

    async def begin(world, manifests):
        world.kubelet.proven.add(manifests[0]["data"][component.FILE])  # the first has nothing to protect
        with world.controllers.paused():  # so that every pod gets a copy
            await world.put(*manifests)
            await world.until_isolating()
        await world.mirror.until(lambda: scenarios.says(GUARD, name=name)(world.mirror))

    name = defaults.name_for(kind.name, "app")
    knobs = {"mode": ("fine", "other"), "level": ("1", "2", "3"), "color": (None, "red"), "replicas": (2, 3)}
    knobs |= {"image": ("app:1", "app:2")} if has_checksum else {}
    mistakes = ("crash", "crash with a checksum", "bad image")
    return Subject(f"isolated-{kind.name.lower()}", (GUARD, name), render, knobs, mistakes, share=0.5, begin=begin)


def _cluster(_, mistake, *, memory, replicas, second, policy, tolerations):
    wrong = {"no such definition": {"componentDefRef": "absent"}, "not supported": {"tls": True}}.get(mistake, {})
    parts = [clusters.part(memory=memory, replicas=replicas) | wrong, *[clusters.part("cache")] * second]
    version = {"clusterVersionRef": "absent"} if mistake == "no such version" else {}
    return [scenarios.shop(*parts, policy=policy, tolerations=tolerations, **version)]


def _environment(world, mistake, *, names, secret):
    wrong = {
        "bad schedule": {"schedule": "often"},
        "no such folder": {"main": "absent"},
        "over budget": {"budget": {"addLimit": 0, "deleteLimit": 0}},
    }
    return [scenarios.environment(world, names, outputsSecret=secret, **wrong.get(mistake, {}))]


_LABELS = ({}, {"team": "a"}, {"team": "b", "tier": "web"})
_NAMES = ((), ("A",), ("B", "A"))

ALL = {
    "workload": Subject(
        "workload",
        (WORKLOAD, "app"),
        _workload,
        {
            "image": ("app:1", "app:2"),
            "env": _NAMES,
            "ports": (
                [("http", 80, {})],
                [],
                [("web", 80, {})],
                [("http", 81, {}), ("dns", 53, {"protocol": "UDP"})],
                [("http", 80, {"hostPort": 8080})],
            ),
            "files": ((), ("/a/x",), ("/a/y", "/b/x")),
            "disk": (None, {}, {"disk": {"required": "1Gi"}}, {"disk": {"required": "1Gi", "ephemeral": True}}),
            "probe": (
                {},
                {"readinessProbe": {"tcpSocket": {"port": 80}}},
                {"readinessProbe": {"exec": {"command": ["true"]}}},
            ),
            "sidecar": (False, True),
            "labels": _LABELS,
            "rollback": ({}, build.ROLLBACK),
            "type": (None, "statefulset", "deployment"),
            "serviceType": (None, "NodePort", "LoadBalancer"),
            "nodeSelector": (None, {"a": "b"}, {"c": "d"}),
        },
        ("no value", "no quantity", "refused", "crash"),
        (SECRET,),
    ),
    "application": Subject(
        "application",
        (APPLICATION, "app"),
        _application,
        {
            "image": ("app:1", "app:2"),
            "value": (None, "other"),
            "scaling": (None, 1, 2, "autoscaler"),
            "volume": (False, True),
            "settings": (False, True),
            "scoped": (False, True),
            "plain": (False, True),
            "labels": _LABELS,
        },
        ("forbidden kind", "unknown parameter", "no such Component"),
        (AUTOSCALER_TRAIT, AUTOSCALER, SERVICE),
    ),
    "workflow": Subject(
        "workflow",
        (WORKFLOW, "app"),
        _workflow,
        {
            "profile": ("dev", "gitops", "preview"),
            "image": ("app:1", "app:2"),
            "state": ("Hello", "Other"),
            "replicas": (None, 1, 2),
            "budget": (False, True),
            "env": _NAMES,
            "resources": ((), ("specs",)),
            "labels": _LABELS,
        },
        ("refused", "no Knative", "no such ConfigMap", "crash", "no image", "bad flow"),
    ),
    "statefulset": _configuration(STATEFUL_SET),
    "deployment": _configuration(DEPLOYMENT),
    "guard": _guard(DEPLOYMENT, has_checksum=False),
    "isolated-deployment": _guard(DEPLOYMENT, has_checksum=True),
    "isolated-statefulset": _guard(STATEFUL_SET, has_checksum=True),
    "cluster": Subject(
        "cluster",
        (CLUSTER, "shop"),
        _cluster,
        {
            "memory": ("64Mi", "96Mi"),
            "replicas": (1, 2),
            "second": (False, True),
            "policy": ("Delete", "Halt"),
            "tolerations": ([], [{"key": "db", "operator": "Exists"}]),
        },
        ("no such definition", "not supported", "no such version"),
        share=0.5,
    ),
    "environment": Subject(
        "environment",
        (ENVIRONMENT, "app"),
        _environment,
        {"names": ("a", "ab", "b"), "secret": ("outputs", "other")},
        ("bad schedule", "no such folder", "over budget"),
        share=0.2,
    ),
}
