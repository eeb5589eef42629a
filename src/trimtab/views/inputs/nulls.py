"""Which nulls in an object of one of our kinds say something. The others stand for an absent field."""

from typing import Any

from trimtab.kube import manifests
from trimtab.kube.objects import Object
from trimtab.runtime.crd import schema
from trimtab.views import lookup

# Free-form fields that hold the user's own data. The other free-form ones hold parts of Kubernetes' objects.
_DATA = ("states", "constants", "vars", "schema", "schemaInJSON")


def pruned(obj: Object) -> Object:
    """An object of another kind is left as it is."""
    resource = lookup.resource_of(obj)
    return obj | {"spec": _pruned(obj["spec"], schema.of(resource.spec))} if resource and "spec" in obj else obj


def _pruned(value: Any, node: Object) -> Any:
    if isinstance(value, list):
        return [_pruned(item, node.get("items", {})) for item in value]
    if not isinstance(value, dict):
        return value
    if "type" in node and "properties" not in node and _is_object(value):  # an application's workload or trait
        return pruned(manifests.without_idle_nulls(value))
    kept = {}
    for key, item in value.items():
        inner = node.get("properties", {}).get(key) or node.get("additionalProperties", {})
        if item is not None or inner.get("nullable"):
            kept[key] = item if key in _DATA else _pruned(item, inner)
    return kept


def _is_object(value: Object) -> bool:
    return all(isinstance(value.get(key), str) for key in ("apiVersion", "kind"))
