"""Deleting a Cluster, by its termination policy."""

from trimtab.kube import objects
from trimtab.kube.kinds import CLAIM, CONFIG_MAP, SECRET
from trimtab.kube.objects import Object, dig
from trimtab.kubeblocks import renderings
from trimtab.kubeblocks.api import CONFIGURATION
from trimtab.kubeblocks.clusters import remains
from trimtab.runtime.controller.context import Context
from trimtab.runtime.failures import StepError


async def finalize(context: Context) -> None:
    policy = dig(context.obj, "spec", "terminationPolicy")
    if policy not in ("Halt", "Delete", "WipeOut"):
        problem = "spec.terminationPolicy is DoNotTerminate, so it keeps running; set Halt to keep its data, or Delete"
        raise StepError("cannot delete the cluster", problem, reason="DoNotTerminate", stalled=True, retry=False)
    children = context.children
    for child in children.all():
        if remains.is_foreign(child, context.obj):
            continue
        if policy == "Halt" and _belongs_with_the_data(child):
            await children.release(child)
        else:
            await children.delete(child)
    if policy != "Halt":  # after the StatefulSets, which would make them again
        for claim in await remains.claims(context):
            await context.client.delete(CLAIM, claim)


async def protect(context: Context) -> None:
    """Put the policy in force although the rest of the spec cannot be. A foreground deletion follows owners alone."""
    policy = dig(context.obj, "spec", "terminationPolicy")
    for child in context.children.all():
        if policy == "DoNotTerminate" or (policy == "Halt" and _belongs_with_the_data(child)):
            await context.children.release(child)


def _belongs_with_the_data(child: Object) -> bool:
    """The password that is in the data, and the settings that it was written with."""
    is_configuration = objects.is_of(child, CONFIG_MAP) and renderings.of(child) is not None
    return is_configuration or objects.is_of(child, SECRET) or objects.is_of(child, CONFIGURATION)
