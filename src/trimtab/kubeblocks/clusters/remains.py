"""What outlives a Cluster, and what a later Cluster of that name may do with it."""

import re

from trimtab.kube import objects
from trimtab.kube.client import Query
from trimtab.kube.kinds import CLAIM
from trimtab.kube.objects import Object, dig
from trimtab.kubeblocks.clusters.blueprint import COMPONENT, DEFINITION, MANAGED_BY
from trimtab.runtime import marks, names
from trimtab.runtime.controller.context import Context
from trimtab.runtime.failures import StepError


async def claims(context: Context) -> list[Object]:
    """Those that its StatefulSets have made, also for pods and components that are gone. Labels alone are no proof."""
    name = objects.name(context.obj)
    if not names.is_dns_label(name):  # it was refused, and has made nothing
        return []
    selector = objects.label_selector({"matchLabels": MANAGED_BY | {marks.INSTANCE: name}})
    found = await context.client.select(Query(CLAIM, objects.namespace(context.obj), selector, metadata_only=True))

    def is_a_pods(claim: Object) -> bool:
        workload = f"{name}-{objects.labels(claim).get(COMPONENT)}"
        return re.fullmatch(rf".+-{re.escape(workload)}-\d+", objects.name(claim)) is not None

    return [c for c in found if is_a_pods(c) and not objects.is_terminating(c) and not is_foreign(c, context.obj)]


def is_foreign(obj: Object, cluster: Object) -> bool:
    """Whether a Cluster of another definition left it. A misspelt definition, which cannot be edited, is one too."""
    if objects.is_controlled_by(obj, cluster):
        return False
    return objects.labels(obj).get(DEFINITION) not in (None, dig(cluster, "spec", "clusterDefinitionRef"))


def check_none_is_foreign(context: Context) -> None:
    if dig(context.obj, "status", "clusterDefGeneration"):  # it has run, so another label is drift
        return
    if left := [child for child in context.children.all() if is_foreign(child, context.obj)]:
        cause = (
            f"an earlier Cluster of this name, made from the definition {objects.labels(left[0])[DEFINITION]}, left "
            f"{', '.join(map(objects.title, left))}. Use that definition or another name, or delete all it left"
        )
        raise StepError("cannot run it", cause, reason="Conflict", stalled=True, retry=False)
