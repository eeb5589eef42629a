"""Service discovery: from a URI such as `kubernetes:services.v1/shop/db?port=web` to an address."""

import re

from trimtab.errors import TrimtabError
from trimtab.kube import objects
from trimtab.kube.errors import ApiError
from trimtab.kube.kinds import DEPLOYMENT, INGRESS, POD, SERVICE, STATEFUL_SET
from trimtab.kube.objects import Object, dig
from trimtab.runtime.controller.context import Context, ElsewhereError
from trimtab.workflows.kinds import BROKER, KNATIVE_SERVICE, ROUTE, TRIGGER
from trimtab.workflows.render import properties

_KINDS = {
    "kubernetes": (SERVICE, INGRESS, DEPLOYMENT, STATEFUL_SET, POD),
    "knative": (KNATIVE_SERVICE, BROKER),
    "openshift": (ROUTE,),
}
KINDS = tuple(kind for kinds in _KINDS.values() for kind in kinds)
_URI = re.compile(r"(\w+):(?:([a-z]+\.v\d[\w.]*)/)?(?:([a-z0-9-]+)/)?([a-z0-9.-]+)(?:\?(.*))?")


class UnresolvedError(TrimtabError):
    """The URI leads nowhere for now."""


async def resolve(context: Context, uri: str) -> str:
    found = _URI.fullmatch(uri)
    kinds = {".".join(filter(None, (k.plural, k.version, k.group))): k for k in _KINDS[uri.partition(":")[0]]}
    kind = (kinds.get(found[2]) if found[2] else KNATIVE_SERVICE if found[1] == "knative" else None) if found else None
    if found is None or kind is None:
        raise UnresolvedError(f"write it as SCHEME:KIND/[NAMESPACE/]NAME, with one of {', '.join(kinds)}")
    if kind in (KNATIVE_SERVICE, ROUTE, BROKER) and not context.serves(TRIGGER if kind == BROKER else kind):
        raise UnresolvedError(f"the cluster does not serve {kind.resource}")
    try:
        obj = await context.read(kind, found[4], namespace=found[3])
        if obj and kind in (DEPLOYMENT, STATEFUL_SET, POD):
            obj = await _service_of(context, obj)
    except (ElsewhereError, ApiError) as error:
        if isinstance(error, ApiError) and error.code not in (403, 404):
            raise
        raise UnresolvedError(str(error)) from None
    if obj is None:
        raise UnresolvedError(f"there is no {kind.name} {found[4]}, or no Service before it")
    port = re.search(r"(?:^|&)port=([^&]+)", found[5] or "")
    if address := _address(obj, port[1] if port else None):
        return address
    raise UnresolvedError(f"{objects.title(obj)} has no " + (f"port {port[1]}" if port else "address yet"))


async def _service_of(context: Context, obj: Object) -> Object | None:
    pod = dig(obj, "spec", "template", default=obj)
    services = await context.select(SERVICE, {}, namespace=objects.namespace(obj))
    return next(
        (s for s in services if (own := s["spec"].get("selector")) and objects.matches(pod, {"matchLabels": own})), None
    )


def _address(obj: Object, port_name: str | None) -> str | None:
    if objects.is_of(obj, SERVICE):
        ports = obj["spec"].get("ports", [])
        named = {str(key): port for port in ports for key in (port["port"], port.get("name"))}
        usual = next((named[name] for name in ("https", "http", "web") if name in named), ports[0] if ports else None)
        if (port := named.get(port_name) if port_name else usual) is None:
            return None
        scheme = "https" if port.get("name") == "https" or port["port"] in (443, 8443) else "http"
        return f"{scheme}://{objects.name(obj)}.{objects.namespace(obj)}.svc:{port['port']}"
    if objects.is_of(obj, ROUTE):
        host = properties.route_host(obj)
    elif objects.is_of(obj, INGRESS):
        places = (*dig(obj, "spec", "rules", default=()), *dig(obj, "status", "loadBalancer", "ingress", default=()))
        host = next((place[field] for place in places for field in ("host", "hostname", "ip") if field in place), "")
    else:
        address: str | None = dig(obj, "status", "address", "url")
        return address
    return f"{'https' if dig(obj, 'spec', 'tls') else 'http'}://{host}" if host else None
