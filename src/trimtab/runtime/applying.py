"""Server-side apply that carries on from `kubectl apply`."""

from trimtab.kube import objects
from trimtab.kube.client import Client
from trimtab.kube.kinds import Kind
from trimtab.kube.objects import Object, dig
from trimtab.runtime import fieldsets, marks
from trimtab.runtime.fieldsets import FieldSet

_CLIENT_SIDE = ("kubectl-client-side-apply", "kubectl")  # the latter up to kubectl 1.18
_SET_BY_SERVER = ("resourceVersion", "uid", "generation", "managedFields", "creationTimestamp")


async def apply(client: Client, kind: Kind, manifest: Object, live: Object | None, manager: str) -> Object:
    """It fails with 409 unless `live` is current, so all that differs from it in the result is our doing."""
    metadata = as_written(manifest)["metadata"]
    if live:
        if managers := inherited(live, manager):
            live = await client.patch_if_unchanged(kind, live, {"metadata": {"managedFields": managers}})
        metadata["resourceVersion"] = live["metadata"]["resourceVersion"]
    return await client.apply(kind, manifest | {"metadata": metadata}, manager=manager)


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
