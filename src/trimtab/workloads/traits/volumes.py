"""VolumeTrait and VolumeClaim. Their controllers make the claims; the mounts are folded into the workload."""

from trimtab.kube import objects
from trimtab.kube.objects import Object, dig
from trimtab.runtime.controller.context import Context
from trimtab.runtime.crd import models
from trimtab.runtime.failures import InvalidError, step
from trimtab.runtime.status import Outcome, State
from trimtab.workloads import claims, kinds
from trimtab.workloads.traits import api, folding, target

_ACCESS_MODES = ("ReadWriteOnce", "ReadWriteOncePod", "ReadWriteMany", "ReadOnlyMany")


async def reconcile_trait(context: Context) -> Outcome:
    with step("cannot render the volumes"):
        spec = models.decode(context.obj.get("spec", {}), api.VolumeSpec, "spec")
        found = await target.workload(context, spec)
        if isinstance(found, Outcome):
            return found
        kind, workload = found
        if kind != kinds.WORKLOAD and objects.title(context.obj) not in (target.folded_into(workload) or {}):
            if objects.controller(context.obj):
                return target.waiting(f"{objects.title(workload)} to take it up")
            problem = "must be a ContainerizedWorkload; for other kinds, put the trait in the workload's application"
            raise InvalidError("spec.workloadRef", problem)
        manifests = claims_of_trait(context.obj, objects.name(workload))
    folded = target.folded_into(workload) or {}

    def is_renamed(owner: str) -> bool:
        return (
            owner.startswith(f"{kinds.VOLUME_TRAIT.name}/")
            and owner not in folded
            and objects.title(context.obj) in folded
        )

    made = await claims.provide(context, manifests, is_renamed)
    message = f"{objects.title(workload)} mounts its volumes"
    done = Outcome(State.READY, "Ready", message, status=api.TraitStatus.of(*made))
    return target.until_folded(context.obj, workload) or done


async def reconcile_claim(context: Context) -> Outcome:
    with step("cannot render the claim"):
        manifest = claim_of(context.obj)
    (claim,) = await claims.provide(context, [manifest])
    # Pending is no fault: most classes bind a claim only once a pod needs it, and that pod says if it waits in vain.
    phase = dig(claim, "status", "phase", default="Pending")
    state, reason = (State.STALLED, "ClaimLost") if phase == "Lost" else (State.READY, "Ready")
    return Outcome(state, reason, f"{objects.title(claim)} is {phase}", status=api.TraitStatus.of(claim))


def claims_of_trait(trait: Object, workload: str) -> list[Object]:
    found = {}
    for mount in folding.Traits({objects.title(trait): folding.folded_part(trait)}).mounts():
        if name := mount.own_claim(workload):
            field, path = f"{mount.field.partition(' ')[2]}.size", mount.path
            found[name] = claims.render(
                trait, name, size=str(path.size), field=field, storage_class=path.storage_class_name
            )
    return list(found.values())


def claim_of(obj: Object) -> Object:
    spec = models.decode(obj.get("spec", {}), api.VolumeClaimSpec, "spec")
    if spec.type not in ("", "StorageClass"):
        raise InvalidError(
            "spec.type", "must be StorageClass. A host path goes in a VolumeTrait, or in an application's volumeClaims"
        )
    if spec.access_mode not in ("", *_ACCESS_MODES):
        raise InvalidError("spec.accessMode", f"{spec.access_mode!r} is not one of {', '.join(_ACCESS_MODES)}")
    return claims.render(
        obj,
        objects.name(obj),
        size=str(spec.size or "1Gi"),
        field="spec.size",
        storage_class=spec.storage_class_name,
        access_mode=spec.access_mode,
    )
