"""CanaryTrait: dividing a Service's requests between its stable pods and a canary's, with Istio."""

from trimtab.changes.specs import restores
from trimtab.kube import objects
from trimtab.kube.kinds import SERVICE, Kind
from trimtab.kube.objects import Object
from trimtab.runtime.controller.context import Context
from trimtab.runtime.crd import models
from trimtab.runtime.failures import InvalidError, step
from trimtab.runtime.status import Outcome, State
from trimtab.workloads import allowance
from trimtab.workloads.traits import api

DESTINATION_RULE = Kind("networking.istio.io/v1alpha3", "DestinationRule", "destinationrules")
VIRTUAL_SERVICE = Kind("networking.istio.io/v1alpha3", "VirtualService", "virtualservices")
OWNS = (DESTINATION_RULE, VIRTUAL_SERVICE)


async def reconcile(context: Context) -> Outcome:
    with step("cannot render the routes"):
        spec = models.decode(context.obj.get("spec", {}), api.CanarySpec, "spec")
        host = await host_of(context, spec)
        manifests = render(context.obj, spec, host)
        if missing := [kind for kind in OWNS if not context.serves(kind)]:
            problem = allowance.not_installed(missing[0].api_version, missing[0].name)
            return Outcome(State.RECONCILING, "KindNotInstalled", f"it needs Istio: {problem}")
    await restores.take_fields(context.children, context.children.all())
    made = await context.children.apply(manifests)
    share = f"{100 - spec.proportion}% of" if spec.type == "traffic" else "the matching"
    message = f"the canary gets {share} requests to Service/{host}"
    return Outcome(State.READY, "Ready", message, status=api.TraitStatus.of(*made))


async def host_of(context: Context, spec: api.CanarySpec) -> str:
    """Upstream takes the trait's name for the Service's, which a trait with a generated name cannot have."""
    own = objects.name(context.obj)
    if spec.workload_ref and spec.workload_ref.name not in ("", own) and not await context.read(SERVICE, own):
        return spec.workload_ref.name
    return own


def render(trait: Object, spec: api.CanarySpec, host: str) -> list[Object]:
    def to(subset: str, **more: int) -> Object:
        return {"destination": {"host": host, "subset": subset}} | more

    def manifest(kind: Kind, **spec: object) -> Object:
        metadata = {"name": objects.name(trait), "labels": objects.labels(trait)}
        return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, "spec": spec}

    routes: list[Object]
    if spec.type == "traffic":
        routes = [{"route": [to("v1", weight=spec.proportion), to("v2", weight=100 - spec.proportion)]}]
    elif spec.header:
        headers = {
            name.lower(): how if isinstance(how, dict) else {"exact": models.as_text(how)}
            for name, how in spec.header.items()
        }
        routes = [{"match": [{"headers": headers}], "route": [to("v2")]}, {"route": [to("v1")]}]
    else:
        raise InvalidError("spec.header", "is required for the type header; name the headers of the canary's requests")
    subsets = [{"name": version, "labels": {"version": version}} for version in ("v1", "v2")]
    return [
        manifest(DESTINATION_RULE, host=host, subsets=subsets),
        manifest(VIRTUAL_SERVICE, hosts=[host], http=routes),
    ]
