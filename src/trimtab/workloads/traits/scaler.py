"""ManualScalerTrait."""

from trimtab.kube import objects
from trimtab.kube.kinds import Kind
from trimtab.kube.objects import Object, dig
from trimtab.runtime.controller.context import Context
from trimtab.runtime.crd import models
from trimtab.runtime.failures import InvalidError, step
from trimtab.runtime.status import Outcome, State
from trimtab.workloads import kinds
from trimtab.workloads.traits import api, folding, target


async def reconcile(context: Context) -> Outcome:
    with step("cannot scale the workload"):
        spec = models.decode(context.obj.get("spec", {}), api.ScalerSpec, "spec")
        found = await target.workload(context, spec)
        if isinstance(found, Outcome):
            return found
        kind, workload = found
        folded, title = target.folded_into(workload), objects.title(context.obj)
        if folded is None or (kind != kinds.WORKLOAD and not folded):
            await _scale(context, kind, workload, spec.replica_count)
        elif waiting := target.until_folded(context.obj, workload):
            return waiting
        elif autoscalers := folding.titles(folded, kinds.AUTOSCALER_TRAIT.name):
            note = f"spec.replicaCount: {autoscalers[0]} decides the count"
            return Outcome(State.READY, "Ready", f"{objects.title(workload)} is autoscaled", unsupported=(note,))
        elif (first := folding.titles(folded, kinds.SCALER_TRAIT.name)[0]) != title:
            return Outcome(State.STALLED, "Conflict", f"{first} scales {objects.title(workload)} too; remove one")
    return Outcome(State.READY, "Ready", f"{objects.title(workload)} is scaled to {spec.replica_count}", unsupported=())


async def _scale(context: Context, kind: Kind, workload: Object, count: int) -> None:
    """For a workload that another controller runs: its children that have a count, or else itself."""
    children = await target.children(context, kind, workload)
    scalable = [(k, obj) for k, obj in children if dig(obj, *folding.replicas_path(obj)) is not None]
    if not scalable and dig(workload, *folding.replicas_path(workload)) is None and kind.name != "SonataFlow":
        problem = f"{objects.title(workload)} has no spec.replicas, and no child with one; see its WorkloadDefinition"
        raise InvalidError("spec.workloadRef", problem)
    for its_kind, obj in scalable or [(kind, workload)]:
        if dig(obj, *(path := folding.replicas_path(obj))) != count:
            await context.client.patch_if_unchanged(its_kind, obj, folding.with_value({}, path, count))
            context.report("Manual scalar applied", f"scaled {objects.title(obj)} to {count}")  # upstream's spelling
