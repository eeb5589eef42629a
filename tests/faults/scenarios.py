"""What users do, step by step. Each step starts at rest, and names how it ends."""

from collections.abc import Callable
from dataclasses import dataclass

from tests.faults.kubelet import CRASHING
from tests.support import apps, build, clusters, component, flows, terraform
from tests.support.space import Space
from trimtab.environments import api as environments
from trimtab.kube import objects
from trimtab.kube.kinds import (
    CLAIM,
    CONFIG_MAP,
    CONTROLLER_REVISION,
    DEPLOYMENT,
    DISRUPTION_BUDGET,
    NAMESPACE,
    POD,
    REPLICA_SET,
    SECRET,
    SERVICE,
    STATEFUL_SET,
    Kind,
)
from trimtab.reconfigure.api import CLUSTER, CONFIGURATION, REQUEST
from trimtab.runtime import status
from trimtab.workflows.kinds import WORKFLOW
from trimtab.workloads.kinds import APPLICATION, COMPONENT, HEALTH_SCOPE, SCALER_TRAIT, VOLUME_TRAIT, WORKLOAD

SHARED = "faults"  # the name of the cluster-scoped objects that all cases use, and of their templates' namespace
_PODS = (DEPLOYMENT, REPLICA_SET, STATEFUL_SET, POD)


@dataclass(frozen=True)
class Step:
    name: str
    act: Callable  # given the World
    has_ended: Callable  # given the Mirror
    root: tuple[Kind, str] | None = None  # an object that leads to the same end if it is re-created on the way


@dataclass(frozen=True)
class Scenario:
    name: str
    feature: str
    kinds: tuple[Kind, ...]
    steps: tuple[Step, ...]
    spacing: int | None = 4  # the writes from one fault in a step to the next; None for one fault a step


async def share(cluster, client):
    await client.apply(NAMESPACE, build.manifest(NAMESPACE, SHARED), manager="test")
    await clusters.define(Space(cluster, client, SHARED))


def says(kind, reason="Ready", name="app"):
    def holds(mirror):
        obj = mirror.get(kind, name)
        return obj and status.is_current(obj) and objects.condition(obj, "Ready").get("reason") == reason

    return holds


def lacks(*kinds):
    return lambda mirror: not any(map(mirror.all, kinds))


def both(*conditions):
    return lambda mirror: all(holds(mirror) for holds in conditions)


def putting(*manifests):
    return lambda world: world.put(*manifests)


def deleting(kind, name="app"):
    return lambda world: world.delete(kind, name)


def replacing(kind, name="app"):
    return lambda world: world.replace(kind, name)


def _workload():
    disk = {"volumes": [{"name": "data", "mountPath": "/data", "disk": {"required": "1Gi"}}]}
    first, second = (build.workload(build.web(page, resources=disk)) for page in ("one", "two"))
    third = build.workload(build.container(resources=disk), type="statefulset")
    ready, root = says(WORKLOAD), (WORKLOAD, "app")
    steps = (
        Step("create", putting(first), ready, root),
        Step("edit a file", putting(second), ready, root),
        Step("repair", deleting(SERVICE), both(ready, lambda mirror: mirror.get(SERVICE))),
        Step("re-create", replacing(WORKLOAD), ready),
        Step("change type", putting(third), both(ready, lacks(DEPLOYMENT, SERVICE, CONFIG_MAP)), root),
        Step("delete", deleting(WORKLOAD), lacks(POD)),
    )
    return Scenario("workload", "workloads", (WORKLOAD, *_PODS, CONFIG_MAP, SERVICE, CLAIM), steps, None)


def _rollback():
    def version(page, **fields):
        return putting(build.workload(build.web(page, **fields), annotations=build.ROLLBACK, type="statefulset"))

    def runs(image):
        return lambda mirror: (
            [
                (pod["spec"]["containers"][0]["image"], objects.condition(pod, "Ready").get("status"))
                for pod in mirror.all(POD)
            ]
            == [(image, "True")]
        )

    steps = (
        Step("create", version("one", image="app:good"), says(WORKLOAD)),
        Step("fail", version("two", image=CRASHING), both(says(WORKLOAD, "RolledBack"), runs("app:good"))),
        Step("correct", version("three", image="app:better"), says(WORKLOAD)),
    )
    return Scenario("rollback", "workloads", (WORKLOAD, *_PODS, CONFIG_MAP, SERVICE, SECRET), steps)


def _application():
    def web(image):
        return apps.component("web", build.workload(build.container(image=image), name=""))

    def runs(image):
        return lambda mirror: {pod["spec"]["containers"][0]["image"] for pod in mirror.all(POD)} == {image}

    scope = build.manifest(HEALTH_SCOPE, "all", spec={"workloadRefs": []})
    settings = apps.component("settings", build.manifest(CONFIG_MAP, "", data={"a": "b"}))
    scopes = [{"scopeRef": apps.ref(HEALTH_SCOPE, "all")}]
    whole = apps.app(apps.entry("web", apps.scaler(1), apps.volume(size="1Gi"), scopes=scopes), apps.entry("settings"))
    less = apps.app(apps.entry("web", apps.volume(size="1Gi"), scopes=scopes))
    ready = says(APPLICATION)
    steps = (
        Step("create", putting(scope, web("one"), settings, whole), ready),
        Step("new revision", putting(web("two")), both(ready, runs("two"))),
        Step("drop members", putting(less), both(ready, lacks(CONFIG_MAP, SCALER_TRAIT))),
        Step("delete", deleting(APPLICATION), lacks(POD, WORKLOAD, VOLUME_TRAIT)),
    )
    own = (APPLICATION, COMPONENT, CONTROLLER_REVISION, HEALTH_SCOPE, WORKLOAD, SCALER_TRAIT, VOLUME_TRAIT)
    return Scenario("application", "workloads", (*own, *_PODS, CONFIG_MAP, CLAIM), steps)


def _workflow():
    edited = flows.workflow(flow={"states": [flows.state("Other")]})
    gitops = flows.workflow("gitops", image="built:1", pod={"replicas": 2, "podDisruptionBudget": {"minAvailable": 1}})
    ready, root = says(WORKFLOW), (WORKFLOW, "app")
    steps = (
        Step("create", putting(flows.workflow()), ready, root),
        Step("edit the flow", putting(edited), ready, root),
        Step("go to gitops", putting(gitops), both(ready, lambda mirror: mirror.get(DISRUPTION_BUDGET)), root),
        Step("re-create", replacing(WORKFLOW), ready),
        Step("delete", deleting(WORKFLOW), lacks(POD)),
    )
    return Scenario("workflow", "workflows", (WORKFLOW, *_PODS, CONFIG_MAP, SERVICE, DISRUPTION_BUDGET), steps, None)


def has_phase(phase, name):
    def holds(mirror):
        is_idle = not any(
            "run" in obj["status"] or obj["metadata"].get("finalizers") for obj in mirror.all(CONFIGURATION)
        )
        return is_idle and objects.dig(mirror.get(REQUEST, name), "status", "phase") == phase

    return holds


def is_live(revision):
    return lambda mirror: mirror.get(CONFIGURATION, "shop-db")["status"].get("liveRevision") == revision


def asking(name, parameters, phase="Succeed"):
    return Step(name, putting(component.request(name, parameters)), has_phase(phase, name))


def configured(kind):
    workload = component.toy(kind, metadata=component.OPTED_IN)
    files = build.manifest(CONFIG_MAP, "conf", data={component.FILE: component.TEXT})
    manifests = putting(files, workload, component.configuration(workload, [component.item(SHARED)]))
    return Step("opt in", manifests, says(CONFIGURATION, name="shop-db"))


def _reconfiguration(kind, *steps):
    kinds = (CONFIGURATION, REQUEST, *_PODS, CONFIG_MAP, SECRET)
    return Scenario(kind.name.lower(), "reconfigure", kinds, (configured(kind), *steps))


def shop(*parts, **spec):
    return clusters.cluster(Space(None, None, SHARED), *parts, **spec)


def _cluster():
    async def create(world):
        item = {"name": "main", "configFileParams": {component.FILE: {"parameters": {"color": "red"}}}}
        overrides = {"clusterRef": "shop", "componentName": "db", "configItemDetails": [item]}
        await world.put(build.manifest(CONFIGURATION, "shop-db", spec=overrides), shop(policy="Halt"))

    ready = both(says(CLUSTER, name="shop"), says(CONFIGURATION, name="shop-db"))
    steps = (
        Step("create", create, ready),
        Step("resize", putting(shop(clusters.part(memory="96Mi"), policy="Halt")), both(ready, is_live(2))),
        Step("halt", deleting(CLUSTER, "shop"), lacks(POD, SERVICE)),
        Step("carry on", putting(shop(clusters.part(memory="96Mi"))), ready),
        Step("delete", deleting(CLUSTER, "shop"), lacks(POD, CLAIM, SECRET, CONFIGURATION)),
    )
    kinds = (CLUSTER, CONFIGURATION, STATEFUL_SET, POD, CONFIG_MAP, SECRET, SERVICE, CLAIM)
    return Scenario("cluster", "reconfigure", kinds, steps)


# Every resource that is really created or destroyed leaves a line in a file.
_CODE = """
variable "names" {}
variable "journal" {}
resource "terraform_data" "thing" {
  for_each = toset(var.names)
  input    = var.journal
  provisioner "local-exec" { command = "echo created ${each.key} >> ${self.input}" }
  provisioner "local-exec" {
    when    = destroy
    command = "echo destroyed ${each.key} >> ${self.input}"
  }
}
output "names" { value = join(",", var.names) }
"""


def environment(world, names, **infra):
    (code := world.folder / "code").mkdir(exist_ok=True)
    if not (code / "main.tf").exists():
        (code / "main.tf").write_text(_CODE)
    variables = {"names": list(names), "journal": str(world.folder / "journal")}
    usual = {"source": {"type": "local"}, "vars": variables, "budget": {"deleteLimit": 9}, "outputsSecret": "outputs"}
    return terraform.environment(str(code), **usual | infra)


def no_run(mirror):
    return not mirror.get(SECRET, "app-trimtab-run")


def _environment():
    ready = both(says(environments.ENVIRONMENT), no_run)
    steps = (
        Step("create", lambda world: world.put(environment(world, "a")), ready),
        Step("replace a resource", lambda world: world.put(environment(world, "b")), ready),
    )
    return Scenario("environment", "environments", (environments.ENVIRONMENT, SECRET, CONFIG_MAP), steps)


ALL = (
    _workload(),
    _rollback(),
    _application(),
    _workflow(),
    _reconfiguration(
        STATEFUL_SET,
        asking("reload", {"level": "2"}),
        asking("restart", {"mode": "other"}),
        asking("crash", {"mode": "crash"}, "Failed"),
    ),
    _reconfiguration(DEPLOYMENT, asking("crash", {"mode": "crash"}, "Failed"), asking("restart", {"mode": "other"})),
    _cluster(),
    _environment(),
)
NAMED = {scenario.name: scenario for scenario in ALL}
