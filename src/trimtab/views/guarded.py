"""From a workload to what guards it, a Guard or a Configuration, and back."""

from trimtab.changes.api import CHANGE, GUARD
from trimtab.changes.history import timeline
from trimtab.guards import defaults
from trimtab.health import rollout
from trimtab.kube import objects
from trimtab.kube.client import Client
from trimtab.kube.kinds import Kind
from trimtab.kube.objects import Object, dig
from trimtab.kubeblocks.api import CONFIGURATION
from trimtab.views import lookup

KINDS = (CONFIGURATION, GUARD)


def is_guard(obj: Object) -> bool:
    return any(objects.is_of(obj, kind) for kind in KINDS)


def kind_of(guard: Object) -> Kind:
    return GUARD if objects.is_of(guard, GUARD) else CONFIGURATION


async def by_workload(client: Client, namespace: str) -> dict[str, Object]:
    """By the workload's title. Of several, it is the one that the user wrote, and then the one that has a history."""
    found = [guard for kind in KINDS for guard in await lookup.visible(client, kind, namespace)]
    found.sort(key=lambda guard: (defaults.is_default(guard), not dig(guard, "status", "liveRevision")))
    return {"/".join(ref): guard for guard in reversed(found) if (ref := reference(guard))}


async def guard_of(client: Client, workload: Object) -> Object | None:
    return (await by_workload(client, objects.namespace(workload))).get(objects.title(workload))


async def workload_of(client: Client, obj: Object) -> Object | None:
    """The one that its `workloadRef` names, if there is such a one."""
    kind_name, name = reference(obj) or ("", "")
    kind = next((kind for kind in rollout.KINDS if kind.name == kind_name), None)
    return await client.get(kind, objects.namespace(obj), name) if kind else None


async def changes_of(client: Client, guard: Object) -> list[Object]:
    """Those of its workload, oldest first."""
    if (ref := reference(guard)) is None:
        return []
    found = await lookup.Reader(client, objects.namespace(guard)).select(CHANGE, {"matchLabels": timeline.label(*ref)})
    return sorted(found, key=lambda change: dig(change, "status", "revision", default=0))


def reference(obj: Object) -> tuple[str, str] | None:
    kind, name = (dig(obj, "spec", "workloadRef", field) for field in ("kind", "name"))
    return (kind, name) if kind and name else None


async def not_isolated(client: Client, namespace: str) -> list[str]:
    """The guarded workloads with pods that read the ConfigMaps themselves."""
    guards = [each for kind in (GUARD, CONFIGURATION) for each in await lookup.visible(client, kind, namespace)]
    sharing = (each for each in guards if objects.condition(each, "Isolated").get("status") == "False")
    return [objects.title(workload) for each in sharing if (workload := await workload_of(client, each))]
