"""Finding what a trait acts on."""

from trimtab.health import members
from trimtab.kube import objects
from trimtab.kube.kinds import Kind
from trimtab.kube.objects import Object, dig
from trimtab.runtime import names
from trimtab.runtime.controller.context import Context
from trimtab.runtime.crd import models
from trimtab.runtime.failures import InvalidError, StepError
from trimtab.runtime.status import PROGRESSING, Outcome, State
from trimtab.workloads import allowance, definitions, kinds
from trimtab.workloads.traits import api, folding

READS = (kinds.WORKLOAD, kinds.WORKLOAD_DEFINITION)


async def workload(context: Context, spec: api.TraitSpec) -> tuple[Kind, Object] | Outcome:
    """Or the outcome of a pass that has to wait for it. Raises InvalidError and StepError."""
    ref = spec.workload_ref
    if ref is None or not (ref.kind and ref.name):
        raise InvalidError("spec.workloadRef", "names no workload; fill it in, or put the trait in an application")
    kind = await allowance.admitted(context, ref.api_version, ref.kind, "spec.workloadRef")
    found = await context.read(kind, ref.name)
    return (kind, found) if found else waiting(f"{ref.kind}/{ref.name} to exist")


async def children(context: Context, kind: Kind, parent: Object) -> list[tuple[Kind, Object]]:
    """Those of the kinds that the workload's definition lists."""
    name = objects.labels(parent).get("workload.oam.dev/type", kind.resource)
    definition = await context.read(kinds.WORKLOAD_DEFINITION, name)
    if definition is None:
        return []
    spec = models.decode(
        definition.get("spec", {}), definitions.WorkloadDefinitionSpec, f"{objects.title(definition)} spec"
    )
    found = []
    for entry in spec.child_resource_kinds:
        try:
            child_kind = await allowance.admitted(context, entry.api_version, entry.kind, objects.title(definition))
        except StepError:  # what we may not touch is not ours to scale
            continue
        for child in await context.select(child_kind, {"matchLabels": entry.selector}):
            if any(ref["uid"] == objects.uid(parent) for ref in child["metadata"].get("ownerReferences", ())):
                found.append((child_kind, child))
    return found


def folded_into(obj: Object) -> dict[str, str] | None:
    """The traits that the workload runs with, by a digest of each. None if nobody folds traits into it."""
    if objects.is_of(obj, kinds.WORKLOAD):
        return dict(dig(obj, "status", "traits", default={}))
    return folding.Traits.of(obj).digests if folding.ANNOTATION in objects.annotations(obj) else None


def until_folded(trait: Object, obj: Object) -> Outcome | None:
    """The outcome while the workload does not run with this spec of the trait."""
    if (folded_into(obj) or {}).get(objects.title(trait)) == names.digest(folding.folded_part(trait), 8):
        return None
    if objects.condition(obj, "Synced").get("status") == "False":
        health = members.by_its_status(obj)
        return Outcome(
            health.state, health.reason, f"{objects.title(obj)}: {health.summary}", failed_step="cannot apply the trait"
        )
    return waiting(f"{objects.title(obj)} to take it up")


def waiting(what: str) -> Outcome:
    return Outcome(State.RECONCILING, PROGRESSING, f"waiting for {what}")
