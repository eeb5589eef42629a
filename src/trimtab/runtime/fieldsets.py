"""Which fields of an object are ours, by the API server's own record (`managedFields`).

Whoever changes or removes a field takes it from its manager. So an object has drifted exactly when a field of
our manifest is missing from our field set. Comparing values instead would take the server's defaults, its
spelling of quantities and the work of admission webhooks for drift.
"""

import copy
import re
from collections.abc import Iterable
from typing import Any

import msgspec

from trimtab.kube.client import FIELD_MANAGER
from trimtab.kube.objects import Object, dig

FieldSet = dict[str, Any]
Path = tuple[str, ...]

_UNTRACKED_METADATA = ("name", "namespace")
_REPLICAS: Path = ("f:spec", "f:replicas")


def ours_only(obj: Object) -> list[Object]:
    """The part of `managedFields` that is worth caching."""
    return [
        {"manager": FIELD_MANAGER, "operation": "Apply", "fieldsV1": entry["fieldsV1"]}
        for entry in _entries(obj)
        if _is_ours(entry)
    ]


def still_own(live: Object, manifest: Object) -> bool:
    """Whether every field that `manifest` sets is still ours in `live`."""
    tracked = {key: value for key, value in manifest.items() if key not in ("apiVersion", "kind", "status")}
    tracked["metadata"] = {k: v for k, v in manifest["metadata"].items() if k not in _UNTRACKED_METADATA}
    return any(
        _is_ours(entry) and entry["fieldsV1"] and _covers(entry["fieldsV1"], tracked) for entry in _entries(live)
    )


def is_ours(live: Object, *path: str) -> bool:
    fields = [f"f:{step}" for step in path]
    return any(_is_ours(entry) and dig(entry, "fieldsV1", *fields) is not None for entry in _entries(live))


def inherited(live: Object, controller_uid: str) -> list[Object]:
    """`managedFields` with the fields of the object's maker handed to us, so that our next apply can remove them.

    The maker is whoever wrote the controller reference. It keeps `replicas`, which we never send.
    """
    entries = copy.deepcopy(_entries(live))
    reference = ("f:metadata", "f:ownerReferences", f'k:{{"uid":"{controller_uid}"}}')
    taken: FieldSet = {}
    for entry in entries:
        if not _is_ours(entry) and dig(entry, "fieldsV1", *reference) is not None:
            left = _cut(entry["fieldsV1"], _REPLICAS)
            merge(left, _cut(entry["fieldsV1"], reference[:2]))  # it may hold other owners
            merge(taken, entry["fieldsV1"])
            entry["fieldsV1"] = left
    return _with_ours(entries, taken, live)


def reclaimed(live: Object, refused_fields: Iterable[str]) -> list[Object] | None:
    """`managedFields` with others' fields around the refused ones handed to us; None if they have none there.

    An edit of a list key, such as a Service's port, leaves an item that is the editor's and clashes with ours.
    """
    entries = copy.deepcopy(_entries(live))
    taken: FieldSet = {}
    for path in filter(None, map(_surroundings, refused_fields)):
        for entry in entries:
            if not _is_ours(entry) and not entry.get("subresource"):
                merge(taken, _cut(entry["fieldsV1"], path))
    return _with_ours(entries, taken, live) if taken else None


def _surroundings(field: str) -> Path:
    """The outermost list that holds the field, else its parent, but never as much as the whole spec."""
    outside, *inside = re.split(r"\[", field, maxsplit=1)
    steps = outside.split(".") if inside else outside.split(".")[:-1]
    return tuple(f"f:{step}" for step in steps) if len(steps) > 1 else ()


def _covers(fields: FieldSet, value: Any) -> bool:
    if not fields:  # a scalar, or a list or map that is owned as a whole
        return True
    if isinstance(value, dict):
        return all(f"f:{key}" in fields and _covers(fields[f"f:{key}"], item) for key, item in value.items())
    if isinstance(value, list):
        members = [(msgspec.json.decode(key[2:]), inner) for key, inner in fields.items() if key != "."]
        return all(any(_is_member(item, key) and _covers(inner, item) for key, inner in members) for item in value)
    return True


def _is_member(item: Any, key: Any) -> bool:
    if isinstance(item, dict) and isinstance(key, dict):
        return all(item.get(field, value) == value for field, value in key.items())  # a key field may be defaulted
    return bool(item == key)


def _entries(obj: Object) -> list[Object]:
    return obj["metadata"].get("managedFields") or []


def _is_ours(entry: Object) -> bool:
    return entry.get("manager") == FIELD_MANAGER and entry["operation"] == "Apply" and not entry.get("subresource")


def _cut(fields: FieldSet, path: Path) -> FieldSet:
    """Remove the subtree at `path`, and return it as a field set of its own."""
    step, rest = path[0], path[1:]
    if step not in fields:
        return {}
    if not rest:
        return {step: fields.pop(step)}
    part = _cut(fields[step], rest)
    if part and not fields[step]:
        del fields[step]  # left empty, it would claim the whole parent
    return {step: part} if part else {}


def merge(fields: FieldSet, more: FieldSet) -> None:
    for key, inner in more.items():
        merge(fields.setdefault(key, {}), inner)


def _with_ours(entries: list[Object], taken: FieldSet, live: Object) -> list[Object]:
    for entry in filter(_is_ours, entries):
        merge(taken, entry["fieldsV1"])
    ours = {
        "manager": FIELD_MANAGER,
        "operation": "Apply",
        "apiVersion": live["apiVersion"],
        "fieldsType": "FieldsV1",
        "fieldsV1": taken,
    }
    return [entry for entry in (*(e for e in entries if not _is_ours(e)), ours) if entry.get("fieldsV1")]
