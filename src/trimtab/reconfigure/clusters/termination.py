"""Deleting a Cluster, by its termination policy."""

import re

from trimtab.kube import objects
from trimtab.kube.client import Query
from trimtab.kube.kinds import CLAIM, CONFIG_MAP, SECRET
from trimtab.kube.objects import Object, dig
from trimtab.reconfigure import renderings
from trimtab.reconfigure.api import CONFIGURATION
from trimtab.reconfigure.clusters.blueprint import COMPONENT, MANAGED_BY
from trimtab.runtime import marks, names
from trimtab.runtime.context import Context
from trimtab.runtime.failures import StepError


async def finalize(context: Context) -> None:
    policy = dig(context.obj, "spec", "terminationPolicy")
    if policy not in ("Halt", "Delete", "WipeOut"):
        problem = "spec.terminationPolicy is DoNotTerminate, so it keeps running; set Halt to keep its data, or Delete"
        raise StepError("cannot delete the cluster", problem, reason="DoNotTerminate", stalled=True, retry=False)
    children = context.children
    for child in children.all():
        if policy == "Halt" and _belongs_with_the_data(child):
            await children.release(child)
        else:
            await children.delete(child)
    if policy != "Halt":  # after the StatefulSets, which would make them again
        for claim in await _claims(context):
            await context.client.delete(CLAIM, claim)


def _belongs_with_the_data(child: Object) -> bool:
    """The password that is in the data, and the settings that it was written with."""
    is_configuration = objects.is_of(child, CONFIG_MAP) and renderings.of(child) is not None
    return is_configuration or objects.is_of(child, SECRET) or objects.is_of(child, CONFIGURATION)


async def _claims(context: Context) -> list[Object]:
    """Those that its StatefulSets have made, also for pods and components that are gone. Labels alone are no proof."""
    name = objects.name(context.obj)
    if not names.is_dns_label(name):  # it was refused, and has made nothing
        return []
    selector = objects.label_selector({"matchLabels": MANAGED_BY | {marks.INSTANCE: name}})
    found = await context.client.select(Query(CLAIM, objects.namespace(context.obj), selector, metadata_only=True))

    def is_a_pods(claim: Object) -> bool:
        workload = f"{name}-{objects.labels(claim).get(COMPONENT)}"
        return re.fullmatch(rf".+-{re.escape(workload)}-\d+", objects.name(claim)) is not None

    return list(filter(is_a_pods, found))
