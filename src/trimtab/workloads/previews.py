"""What the controllers would do, for `diff`, `render` and `validate`."""

from trimtab.changes.specs import copies
from trimtab.changes.specs.trial import HAS_FAILED, is_history
from trimtab.kube import objects
from trimtab.kube.kinds import CLAIM
from trimtab.kube.objects import Object, dig
from trimtab.runtime import status
from trimtab.runtime.crd import models
from trimtab.runtime.failures import InvalidError
from trimtab.runtime.preview import Preview, PreviewContext
from trimtab.runtime.status import Outcome
from trimtab.workloads import allowance, claims, controller
from trimtab.workloads.apps import component as components
from trimtab.workloads.apps import controller as applications
from trimtab.workloads.apps import records
from trimtab.workloads.render import render
from trimtab.workloads.traits import api, autoscaler, canary, folding, target, volumes
from trimtab.workloads.workload import Workload


async def workload(context: PreviewContext) -> Preview:
    trial = await controller.trial_of(context)
    subject = Workload.of(context.obj, trial.running.spec, controller.attached_traits(context))
    rendered, remarks = render(subject, context.children.all()), []
    try:
        subject.traits.check(allow_host_paths=False)
    except InvalidError as error:
        remarks.append(str(error))
    if trial.is_rolled_back:
        remarks.append(HAS_FAILED)
    main = {"apiVersion": rendered.main["apiVersion"], "kind": rendered.main["kind"], "name": subject.name}

    def removes(child: Object) -> bool:
        return not (is_history(child) or copies.original_of(child)) and objects.is_controlled_by(child, context.obj)

    return Preview(
        # An original shows the lines that change, where its copies would each show the whole file.
        [*rendered.originals, *(manifest for manifest in rendered.manifests if not copies.original_of(manifest))],
        removes=removes,
        status={"resources": [main], "traits": subject.traits.digests},
        remarks=remarks,
        unsupported=rendered.unsupported,
    )


async def component(context: PreviewContext) -> Preview:
    components.checked(context.obj.get("spec", {}))
    latest = dig(context.obj, "status", "latestRevision")
    if not (latest and status.is_current(context.obj)):
        number = dig(latest, "revision", default=0) + 1
        latest = {"name": components.revision_name(objects.name(context.obj), number), "revision": number}
    ready = status.condition("Ready", True, "Ready", "")
    generation = context.obj["metadata"]["generation"]
    return Preview(status={"latestRevision": latest, "observedGeneration": generation, "conditions": [ready]})


async def application(context: PreviewContext) -> Preview:
    this = await applications.prepared(context)
    manifests, remarks = this.foreseen()
    for member in this.assembly.members:
        about = member.manifest["apiVersion"], member.manifest["kind"]
        if problem := allowance.refusal(*about, member.kind, frozenset()):
            remarks.append(f"{member.field}: {problem}")
    wanted = {objects.identity(member.manifest) for member in this.assembly.members}
    await this.own_recorded_kinds()

    def removes(child: Object) -> bool:
        is_kept = objects.identity(child) in wanted or records.is_history(child, this.assembly.parts)
        return not is_kept and objects.is_controlled_by(child, context.obj)

    return Preview(manifests, removes=removes, remarks=remarks, unsupported=tuple(this.unsupported))


async def autoscaler_trait(context: PreviewContext) -> Preview:
    spec = models.decode(context.obj.get("spec", {}), api.AutoscalerSpec, "spec")
    found = await target.workload(context, spec) if spec.workload_ref else None
    scaled = await autoscaler.scaled_by(context, *found) if isinstance(found, tuple) else None
    manifest = autoscaler.render(context.obj, spec, scaled or dict.fromkeys(("apiVersion", "kind", "name")))
    return Preview([manifest]) if scaled else _waiting(found)


async def scaler_trait(context: PreviewContext) -> Preview:
    spec = models.decode(context.obj.get("spec", {}), api.ScalerSpec, "spec")
    found = await target.workload(context, spec) if spec.workload_ref else None
    if not isinstance(found, tuple):
        return _waiting(found)
    if target.folded_into(found[1]) or dig(found[1], *(path := folding.replicas_path(found[1]))) is None:
        return Preview()
    return Preview(patches=[(found[1], folding.with_value({}, path, spec.replica_count))])


async def volume_trait(context: PreviewContext) -> Preview:
    spec = models.decode(context.obj.get("spec", {}), api.VolumeSpec, "spec")
    if spec.workload_ref is None:
        return _waiting(None)
    return _of_claims(context, volumes.claims_of_trait(context.obj, spec.workload_ref.name))


async def volume_claim(context: PreviewContext) -> Preview:
    return _of_claims(context, [volumes.claim_of(context.obj)])


async def canary_trait(context: PreviewContext) -> Preview:
    spec = models.decode(context.obj.get("spec", {}), api.CanarySpec, "spec")
    manifests = canary.render(context.obj, spec, await canary.host_of(context, spec))
    return Preview(manifests) if all(map(context.serves, canary.OWNS)) else Preview(remarks=["it waits for Istio"])


def _of_claims(context: PreviewContext, manifests: list[Object]) -> Preview:
    kept = [claims.with_its_class(m, context.children.get(CLAIM, objects.name(m))) for m in manifests]
    return Preview(kept, removes=lambda claim: objects.is_controlled_by(claim, context.obj))


def _waiting(found: object) -> Preview:
    return Preview(remarks=[found.message if isinstance(found, Outcome) else "spec.workloadRef: names no workload"])
