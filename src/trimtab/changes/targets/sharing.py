"""The other workloads that use a target's ConfigMaps."""

from collections.abc import Collection

from trimtab.changes.targets import mounts
from trimtab.kube import objects
from trimtab.kube.client import Client, Query
from trimtab.kube.kinds import DAEMON_SET, DEPLOYMENT, STATEFUL_SET
from trimtab.kube.objects import Object


async def others(client: Client, workload: Object, sources: Collection[str]) -> list[tuple[Object, set[str]]]:
    """Each with those of the ConfigMaps that it uses. This lists the namespace, so it is done only for a change."""
    found = []
    for kind in (STATEFUL_SET, DEPLOYMENT, DAEMON_SET) if sources else ():
        async for page in client.pages(Query(kind, objects.namespace(workload))):
            for other in page.objects(kind):
                shared = set(mounts.config_maps_used(other)).intersection(sources)
                if shared and objects.title(other) != objects.title(workload):
                    found.append((other, shared))
    return found
