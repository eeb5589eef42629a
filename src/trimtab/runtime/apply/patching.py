"""Writing to objects that belong to users and their tools."""

from trimtab.kube.client import FIELD_MANAGER, Client
from trimtab.kube.errors import ApiError
from trimtab.kube.kinds import Kind
from trimtab.kube.objects import Key, Object

MARKER = f"{FIELD_MANAGER}-marker"  # the manager of a label that is ours to keep, on a user's object

_NOBODY = {"manager": "nobody", "operation": "Update", "fieldsType": "FieldsV1", "fieldsV1": {"f:metadata": {}}}


async def patch(client: Client, kind: Kind, obj: Object, change: Object) -> Object:
    """A merge patch that fails with 409 if `obj` is out of date, and leaves each field with the manager it had.

    Any write takes the fields that it changes. Helm's and kubectl's next server-side apply would then be refused.
    """
    managers = [entry for entry in obj["metadata"].get("managedFields", ()) if not _is_our_patch(entry)]
    return await give_back(client, kind, await client.patch_if_unchanged(kind, obj, change), managers)


async def give_back(client: Client, kind: Kind, patched: Object, managers: list[Object]) -> Object:
    """Replace the `managedFields` of an object that we have just written."""
    # With no entry at all, the server would give every field to a made-up manager, which conflicts just the same.
    managers = managers or [_NOBODY | {"apiVersion": kind.api_version}]
    while True:
        try:
            return await client.patch_if_unchanged(kind, patched, {"metadata": {"managedFields": managers}})
        except ApiError as error:
            if error.code != 409:
                raise
        # A controller answers a change at once, with a status. Any other write has settled who manages what.
        latest = await client.get(kind, *Key.of(patched))
        if latest is None or _of_the_spec(latest) != _of_the_spec(patched):
            return patched
        patched = latest


def is_held(obj: Object) -> bool:
    """Whether a patch was cut short before it gave the fields back. Another one, even an empty one, mends that."""
    return any(map(_is_our_patch, obj["metadata"].get("managedFields", ())))


def last_writer(obj: Object) -> Object:
    """The entry of `managedFields` for whoever else changed the object last; empty if there is none."""
    ours = (FIELD_MANAGER, MARKER, _NOBODY["manager"])
    others = [entry for entry in _of_the_spec(obj) if entry.get("manager") not in ours]
    return max(others, key=lambda entry: entry.get("time", ""), default={})


def _of_the_spec(obj: Object) -> list[Object]:
    return [entry for entry in obj["metadata"].get("managedFields", ()) if entry.get("subresource") != "status"]


def _is_our_patch(entry: Object) -> bool:
    """Not a status of ours, which an object of one of our kinds has."""
    return (entry.get("manager"), entry.get("operation"), entry.get("subresource")) == (FIELD_MANAGER, "Update", None)
