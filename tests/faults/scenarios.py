"""What users do, step by step. Each step starts at rest, and names how it ends."""

from collections.abc import Callable
from dataclasses import dataclass

from tests.faults.faults import OPERATOR, Point
from tests.faults.kubelet import CRASHING
from tests.support import apps, build, clusters, component, flows, guarded, terraform
from tests.support.space import Space
from trimtab.changes.api import CHANGE, GUARD
from trimtab.environments import api as environments
from trimtab.guards import defaults
from trimtab.health.pods import is_ready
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
from trimtab.kubeblocks.api import CLUSTER, CONFIGURATION, REQUEST
from trimtab.runtime import marks, status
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
    is_restorable: bool = True  # a backup from the middle of it leads to the same end
    restorable_from: Point | None = None  # but only once this is written


@dataclass(frozen=True)
class Scenario:
    name: str
    feature: str
    kinds: tuple[Kind, ...]
    steps: tuple[Step, ...]
    spacing: int | None = 4  # the writes from one fault in a step to the next; None for one fault a step
    attend: Callable | None = None  # given the World: what a user does whenever a restored object asks for it
    has_webhook: bool = False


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


def deletion(name, kind, has_ended, obj="app"):
    """A backup lacks an object that is being deleted, so nothing would tell whose its children were."""
    return Step(name, deleting(kind, obj), has_ended, is_restorable=False)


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
        deletion("delete", WORKLOAD, lacks(POD)),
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
    return Scenario("rollback", "workloads", (WORKLOAD, CHANGE, *_PODS, CONFIG_MAP, SERVICE, SECRET), steps)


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
        deletion("delete", APPLICATION, lacks(POD, WORKLOAD, VOLUME_TRAIT)),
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
        deletion("delete", WORKFLOW, lacks(POD)),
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
    kinds = (CONFIGURATION, REQUEST, CHANGE, *_PODS, CONFIG_MAP, SECRET)
    return Scenario(kind.name.lower(), "reconfigure", kinds, (configured(kind), *steps))


def _guard():
    workload, name = component.toy(DEPLOYMENT, metadata=guarded.OPTED_IN), "app-deployment"
    files = build.manifest(CONFIG_MAP, "conf", data={component.FILE: component.TEXT})

    def ends(phase, reason):
        def holds(mirror):
            newest = max(
                (c.get("status", {}) for c in mirror.all(CHANGE)), key=lambda s: s.get("revision", 0), default={}
            )
            is_idle = not mirror.get(GUARD, name)["metadata"].get("finalizers")
            is_clean = mirror.get(CONFIG_MAP, "conf")["data"][component.FILE] not in (crashing, unreadable)
            return is_idle and is_clean and newest.get("phase") == phase and newest["revision"] > 1

        return both(says(GUARD, reason, name), holds)

    def editing(text):
        return lambda world: world.edit(CONFIG_MAP, {"data": {component.FILE: text}}, "conf")

    good = component.TEXT.replace("level = 1", "level = 2")
    crashing, unreadable, better = (good.replace("fine", mode) for mode in ("crash", r"\u12", "other"))
    taken_out = Point(OPERATOR, "PATCH configmaps/conf", 1)  # until then, every restored pod would start with it
    asked = guarded.change("asked", DEPLOYMENT.name, level="2")
    steps = (
        Step("opt in", putting(files, workload, guarded.guard(workload)), says(GUARD, name=name)),
        Step("restart", putting(asked), ends("Succeeded", "Ready")),
        Step("crash", editing(crashing), ends("RolledBack", "RolledBack")),
        Step("refuse", editing(unreadable), ends("Refused", "Refused"), restorable_from=taken_out),
        Step("correct", editing(better), ends("Succeeded", "Ready")),
    )
    return Scenario("guard", "guards", (GUARD, CHANGE, *_PODS, CONFIG_MAP, SECRET), steps)


def commit(kind, text, checksum="", **toy):
    """The manifests of an annotated workload, in Helm's order."""
    workload = component.toy(kind, metadata=guarded.OPTED_IN, **toy)
    workload["spec"]["template"]["metadata"] |= {"annotations": {"checksum": checksum}} if checksum else {}
    return [build.manifest(CONFIG_MAP, "conf", data={component.FILE: text}), workload]


def _isolated(kind, *, has_own_guard):
    """Each pod has a copy of its own, by the webhook."""
    files, workload = commit(kind, component.TEXT)
    default = defaults.name_for(kind.name, "app")
    own = guarded.guard(workload)
    name = objects.name(own) if has_own_guard else default
    good = component.TEXT.replace("level = 1", "level = 2")
    crashing, better = (good.replace("fine", mode) for mode in ("crash", "other"))

    def are_ready(count):
        return lambda mirror: sum(map(is_ready, mirror.all(POD))) == count

    def rests(reason, changes, ready=2, name=name):
        def holds(mirror):
            (guard, *others), phases = mirror.all(GUARD), [c.get("status", {}).get("phase") for c in mirror.all(CHANGE)]
            is_idle = not others and not guard["metadata"].get("finalizers") and not guard["status"].get("change")
            return is_idle and len(phases) >= changes

        return both(says(GUARD, reason, name), are_ready(ready), holds)

    def is_isolated(mirror):
        return objects.condition(mirror.get(GUARD, name), "Isolated").get("status") == "True"

    async def opt_in(world):
        await world.put(files, component.toy(kind))
        await world.mirror.until(lambda: are_ready(2)(world.mirror))
        await world.put(workload)

    async def delete_pods(world):
        with world.controllers.paused():
            for pod in world.mirror.all(POD):
                await world.delete(POD, objects.name(pod))

    def committing(text, checksum=""):
        return lambda world: world.put_together(*commit(kind, text, checksum))

    held = 2 if kind == DEPLOYMENT else 1
    steps = (
        # After a restore every pod has a copy, and the older pod templates are gone.
        Step("opt in", opt_in, rests("Ready", 1, name=default), is_restorable=False),
        *[Step("take over", putting(own), rests("Ready", 1), is_restorable=False)] * has_own_guard,
        Step("isolate", delete_pods, both(rests("Ready", 1), is_isolated)),
        Step("edit", committing(good), rests("Ready", 2)),
        Step("crash", committing(crashing), rests("RolledBack", 3)),
        Step("delete the pods", delete_pods, rests("RolledBack", 3)),
        Step("checksum", committing(f"{crashing}size = 1\n", "bad"), rests("Failed", 4, held), is_restorable=False),
        Step("correct", committing(better, "good"), rests("Ready", 5), is_restorable=False),
    )
    kinds = (GUARD, CHANGE, *_PODS, CONTROLLER_REVISION, CONFIG_MAP, SECRET)
    return Scenario(f"isolated-{kind.name.lower()}", "guards", kinds, steps, has_webhook=True)


def shop(*parts, **spec):
    return clusters.cluster(Space(None, None, SHARED), *parts, **spec)


def _cluster():
    async def create(world):
        item = {"name": "main", "configFileParams": {component.FILE: {"parameters": {"color": "red"}}}}
        overrides = {"clusterRef": "shop", "componentName": "db", "configItemDetails": [item]}
        await world.put(build.manifest(CONFIGURATION, "shop-db", spec=overrides), shop(policy="Halt"))

    ready = both(says(CLUSTER, name="shop"), says(CONFIGURATION, name="shop-db"))
    noted = Point(OPERATOR, "PATCH clusters/shop", 2)  # after the finalizer, the note of what it has
    steps = (
        Step("create", create, ready, restorable_from=noted),
        Step("resize", putting(shop(clusters.part(memory="96Mi"), policy="Halt")), both(ready, is_live(2))),
        deletion("halt", CLUSTER, lacks(POD, SERVICE), "shop"),
        Step("carry on", putting(shop(clusters.part(memory="96Mi"))), ready, restorable_from=noted),
        deletion("delete", CLUSTER, lacks(POD, CLAIM, SECRET, CONFIGURATION), "shop"),
    )
    kinds = (CLUSTER, CONFIGURATION, CHANGE, STATEFUL_SET, POD, CONFIG_MAP, SECRET, SERVICE, CLAIM)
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


async def _approve(world):
    held = world.mirror.get(environments.ENVIRONMENT)
    if says(environments.ENVIRONMENT, "AwaitingApproval")(world.mirror):
        await world.edit(
            environments.ENVIRONMENT, {"metadata": {"annotations": {marks.APPROVE: held["status"]["plan"]["id"]}}}
        )


def _environment():
    ready = both(says(environments.ENVIRONMENT), no_run)
    steps = (
        Step("create", lambda world: world.put(environment(world, "a")), ready),
        Step("replace a resource", lambda world: world.put(environment(world, "b")), ready),
    )
    return Scenario(
        "environment", "environments", (environments.ENVIRONMENT, SECRET, CONFIG_MAP), steps, attend=_approve
    )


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
    _guard(),
    _isolated(DEPLOYMENT, has_own_guard=False),
    _isolated(STATEFUL_SET, has_own_guard=True),
    _cluster(),
    _environment(),
)
NAMED = {scenario.name: scenario for scenario in ALL}
