"""The start-up gate: what a workload waits for before its spec is rolled out."""

from trimtab.health import rollout
from trimtab.kube import objects
from trimtab.kube.objects import Object, dig
from trimtab.runtime import names
from trimtab.runtime.controller.context import Context
from trimtab.workloads.api import Dependency
from trimtab.workloads.kinds import WORKLOAD
from trimtab.workloads.workload import APP, COMPONENT, MAIN_KINDS, Workload


async def awaited(context: Context, workload: Workload) -> list[str]:
    """Describe each dependency that is not ready."""
    found = []
    for dependency in workload.spec.dependency:
        if why := await _why_not_ready(context, workload, dependency):
            found.append(f"{dependency.kind}/{dependency.name} ({why})")
    return found


def why_not_serving(children: list[Object]) -> str | None:
    """Nothing passes by being empty: no children and no replicas are both not ready."""
    for child in children:
        if rollout.desired(child) == 0:
            return f"{objects.title(child)} is scaled to zero"
        if remaining := rollout.remaining(child):
            return remaining
    return None if children else "it has no Deployment or StatefulSet"


async def _why_not_ready(context: Context, workload: Workload, dependency: Dependency) -> str | None:
    match dependency.kind:
        case "Third":
            return None
        case "HelmRelease":
            labels = {"matchLabels": {COMPONENT: names.shortened(dependency.name), APP: workload.app}}
            return why_not_serving([child for kind in MAIN_KINDS for child in await context.select(kind, labels)])
        case "ContainerizedWorkload":
            target = await context.read(WORKLOAD, dependency.name)
            if target is None or objects.is_terminating(target):
                return "it does not exist"
            named = [await context.read(kind, dependency.name) for kind in MAIN_KINDS]
            why = why_not_serving([child for child in named if child and objects.is_controlled_by(child, target)])
            if why and await _depends_on(context, target, workload.name):
                return f"{why}, and it depends on this workload in turn; remove one of the dependencies"
            return why


async def _depends_on(context: Context, start: Object, name: str) -> bool:
    seen, unvisited = {objects.name(start)}, [start]
    while unvisited and name not in seen:
        for entry in dig(unvisited.pop(), "spec", "dependency", default=()):
            if entry["kind"] == WORKLOAD.name and entry["name"] not in seen:
                seen.add(entry["name"])
                unvisited += filter(None, [await context.read(WORKLOAD, entry["name"])])
    return name in seen
