"""A component's references to other services, as its templates see them."""

import re

from trimtab.kube.kinds import SECRET, Kind
from trimtab.kube.objects import Object, dig
from trimtab.kubeblocks.api import CLUSTER, SERVICE_DESCRIPTOR
from trimtab.kubeblocks.api import cluster as api
from trimtab.kubeblocks.clusters import credential
from trimtab.kubeblocks.clusters.blueprint import Component
from trimtab.runtime.controller.context import Context, ElsewhereError
from trimtab.runtime.failures import InvalidError, StepError

_SAME_KIND = {
    "zk": "zookeeper",
    "pg": "postgresql",
    "postgres": "postgresql",
    "mongo": "mongodb",
    "es": "elasticsearch",
}


async def resolved(context: Context, component: Component) -> dict[str, Object]:
    """By name, each as a ServiceDescriptor. A password stays a reference. Raises InvalidError and StepError."""
    declared, found = {each.name: each for each in component.definition.service_ref_declarations}, {}
    for index, reference in enumerate(component.spec.service_refs):
        at = f"{component.field}.serviceRefs[{index}]"
        if reference.name not in declared:
            known = ", ".join(declared) or "none"
            raise InvalidError(
                f"{at}.name", f"the definition declares no service {reference.name}; it declares {known}"
            )
        if reference.cluster:
            spec = await _of_a_cluster(context, reference, at)
        elif reference.service_descriptor:
            spec = (await _required(context, SERVICE_DESCRIPTOR, reference.service_descriptor, reference, at))["spec"]
            _check(spec, declared[reference.name], at)
        else:
            raise InvalidError(at, "needs either cluster or serviceDescriptor")
        found[reference.name] = {"spec": spec}
    return found


async def _of_a_cluster(context: Context, reference: api.ServiceRef, at: str) -> Object:
    await _required(context, CLUSTER, reference.cluster, reference, at)
    name = f"{reference.cluster}-conn-credential"
    values = credential.values_of(await _required(context, SECRET, name, reference, at))
    auth = {
        key: {"valueFrom": {"secretKeyRef": {"name": name, "key": key}}}
        for key in ("username", "password")
        if key in values
    }
    # An endpoint may have the port in it, and templates add the port themselves.
    host = values.get("host") or values.get("endpoint", "").removesuffix(f":{values.get('port')}")
    given = {"endpoint": host, "port": values.get("port")}
    return {key: {"value": value} for key, value in given.items() if value} | {"auth": auth}


async def _required(context: Context, kind: Kind, name: str, reference: api.ServiceRef, at: str) -> Object:
    try:
        found = await context.read(kind, name, namespace=reference.namespace)
    except ElsewhereError as error:
        raise InvalidError(f"{at}.namespace", str(error)) from None
    if found is None:
        cause = f"{at}: there is no {kind.name}/{name}; create it"
        raise StepError("cannot render the cluster", cause, reason="NotFound", stalled=False, retry=False)
    return found


def _check(spec: Object, declaration: api.ServiceDeclaration, at: str) -> None:
    def kind(name: str) -> str:
        return _SAME_KIND.get(name.lower(), name.lower())

    own, version, wanted = (
        spec.get("serviceKind", ""),
        spec.get("serviceVersion", ""),
        declaration.service_ref_declaration_specs,
    )
    try:
        fits = any(
            kind(each.service_kind) == kind(own) and re.search(each.service_version, version[:100]) for each in wanted
        )
    except re.error as error:
        raise InvalidError(at, f"the definition's serviceVersion is no regular expression: {error}") from None
    if wanted and not fits:
        takes = " or ".join(f"{each.service_kind} {each.service_version}" for each in wanted)
        raise InvalidError(f"{at}.serviceDescriptor", f"describes {own} {version}, and the definition takes {takes}")
    for field in ("endpoint", "port"):
        if dig(spec, field, "valueFrom"):
            raise InvalidError(f"{at}.serviceDescriptor", f"a template cannot read its {field}.valueFrom; give a value")
