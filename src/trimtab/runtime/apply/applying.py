"""Server-side apply that carries on from `kubectl apply`."""

from typing import Any

from trimtab.kube import objects
from trimtab.kube.client import Client
from trimtab.kube.errors import ApiError
from trimtab.kube.kinds import Kind
from trimtab.kube.objects import Object, dig
from trimtab.runtime import fieldsets, marks
from trimtab.runtime.fieldsets import FieldSet

KUBECTL = "kubectl"  # the manager of `kubectl apply --server-side`

_CLIENT_SIDE = ("kubectl-client-side-apply", "kubectl")  # the latter up to kubectl 1.18
_SET_BY_SERVER = ("resourceVersion", "uid", "generation", "managedFields", "creationTimestamp")


async def apply(client: Client, kind: Kind, manifest: Object, live: Object | None, manager: str) -> Object:
    """It fails with 409 unless `live` is current, so all that differs from it in the result is our doing.

    Not so as KUBECTL. The API server copies that manager's whole request into the record of the last client-side
    apply, and a `resourceVersion` in that record fails every later `kubectl apply`.
    """
    metadata = as_written(manifest)["metadata"]
    if live:
        if managers := inherited(live, manager):
            live = await client.patch_if_unchanged(kind, live, {"metadata": {"managedFields": managers}})
        if manager != KUBECTL:
            metadata["resourceVersion"] = live["metadata"]["resourceVersion"]
    return await send(client, kind, manifest | {"metadata": metadata}, manager)


async def send(client: Client, kind: Kind, manifest: Object, manager: str, *, dry_run: bool = False) -> Object:
    """A null is sent, as it may be data. Where the kind's schema refuses one, it stands for an absent field."""
    while True:
        try:
            return await client.apply(kind, manifest, manager=manager, dry_run=dry_run)
        except ApiError as error:
            if (pruned := _without_nulls_at(manifest, {f".{field}" for field in error.fields})) == manifest:
                raise
        manifest = pruned


def as_written(obj: Object) -> Object:
    """Without the metadata that the server sets, which a saved `kubectl get` has."""
    return obj | {"metadata": {key: value for key, value in obj["metadata"].items() if key not in _SET_BY_SERVER}}


def content(obj: Object) -> Object:
    """The object without the bookkeeping that an apply changes by itself."""
    metadata = as_written(obj)["metadata"]
    metadata["annotations"] = {
        key: value for key, value in objects.annotations(obj).items() if key != marks.LAST_APPLIED
    }
    return obj | {"metadata": metadata, "status": None}


def inherited(live: Object, manager: str) -> list[Object] | None:
    """`managedFields` with kubectl's fields handed to us, so that our apply can remove them. None if it has none."""
    entries = live["metadata"].get("managedFields") or []
    if not any(map(_is_client_side, entries)):
        return None
    ours = {"manager": manager, "operation": "Apply", "apiVersion": live["apiVersion"], "fieldsType": "FieldsV1"}
    fields: FieldSet = {}
    others = []
    for entry in entries:
        if _is_client_side(entry) or (entry.get("manager"), entry["operation"]) == (manager, "Apply"):
            fieldsets.merge(fields, entry["fieldsV1"])
        else:
            others.append(entry)
    return [*others, ours | {"fieldsV1": fields}]


def _is_client_side(entry: Object) -> bool:
    if entry["operation"] != "Update" or entry.get("subresource") or entry.get("manager") not in _CLIENT_SIDE:
        return False
    # An old kubectl gave one name to all its commands.
    has_applied = dig(entry, "fieldsV1", "f:metadata", "f:annotations", f"f:{marks.LAST_APPLIED}") is not None
    return has_applied or entry["manager"] != "kubectl"


def _without_nulls_at(value: Any, paths: set[str], path: str = "") -> Any:
    if isinstance(value, dict):
        inner = {key: _without_nulls_at(item, paths, f"{path}.{key}") for key, item in value.items()}
        return {key: item for key, item in inner.items() if item is not None or f"{path}.{key}" not in paths}
    if isinstance(value, list):
        return [_without_nulls_at(item, paths, f"{path}[{index}]") for index, item in enumerate(value)]
    return value
