"""A state that the backend did not take, as Secrets. They have no owner, since a state outlives its Environment.

The pieces are the file in gzip, in order. The first is written last and emptied first, so while it has data all do.
"""

import base64
import gzip
import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence

from trimtab.environments import api
from trimtab.kube import objects
from trimtab.kube.kinds import SECRET
from trimtab.kube.objects import Object, dig
from trimtab.runtime import marks, names
from trimtab.runtime.packing import DamagedError, pack, unpack

_PIECES = marks.PREFIX + "pieces"
_PIECE_BYTES = 800 * 1024  # the first piece has the superseded objects too


def secret_name(environment: str, index: int = 0) -> str:
    return f"{names.shortened(environment, 200)}-trimtab-unsaved-{index}"


def secrets(
    state: bytes, superseded: Sequence[str], environment: str, namespace: str, labels: Mapping[str, str]
) -> list[Object]:
    data = gzip.compress(state, mtime=0)
    pieces = [data[start : start + _PIECE_BYTES] for start in range(0, len(data), _PIECE_BYTES)]
    owner = {"kind": api.ENVIRONMENT.name, "metadata": {"name": environment}}
    metadata = marks.marked({"labels": dict(labels), "annotations": {_PIECES: str(len(pieces))}}, owner)
    return [
        {
            "apiVersion": "v1",
            "kind": SECRET.name,
            "metadata": metadata | {"name": secret_name(environment, index), "namespace": namespace},
            "data": {"state": base64.b64encode(piece).decode()} | ({} if index else {"superseded": pack(superseded)}),
        }
        for index, piece in enumerate(pieces)
    ]


def is_piece(obj: Object) -> bool:
    return _PIECES in objects.annotations(obj)


def count(first: Object | None) -> int:
    """How many pieces wait to be pushed."""
    return int(objects.annotations(first)[_PIECES]) if first and is_piece(first) and first.get("data") else 0


def joined(pieces: Sequence[Object | None]) -> bytes:
    """Raises DamagedError if a piece is missing, or is of another state."""
    try:
        return gzip.decompress(b"".join(base64.b64decode(dig(each, "data", "state", default="")) for each in pieces))
    except (OSError, EOFError, zlib.error) as error:
        raise DamagedError from error


def superseded_in(first: Object | None) -> list[str]:
    """Raises DamagedError."""
    return unpack(dig(first, "data", "superseded", default=""), list[str])


def superseded_by(plan: Object) -> list[str]:
    """The objects that a state may rightly lack once the plan is applied."""
    return [
        _identity(entry["type"], before, entry.get("module_address"), entry["name"], entry.get("index"))
        for entry in plan.get("resource_changes") or ()
        if (before := entry["change"].get("before")) and entry["change"]["actions"] != ["no-op"]
    ]


def lost(current: Object, kept: Object, superseded: Collection[str]) -> list[str]:
    """The resources that would be forgotten if the kept state replaced the backend's current one.

    Serials cannot tell: one apply can raise the serial by any number, and somebody else's by fewer.
    """
    known = {identity for identity, _ in _objects(kept)}.union(superseded)
    return sorted({name for identity, name in _objects(current) if identity not in known})


def _objects(state: Object) -> Iterator[tuple[str, str]]:
    for resource in state.get("resources") or ():
        module, type_, name = resource.get("module"), resource["type"], resource["name"]
        for instance in resource["instances"] if resource["mode"] == "managed" else ():
            identity = _identity(type_, instance.get("attributes") or {}, module, name, instance.get("index_key"))
            yield identity, ".".join(filter(None, (module, type_, name)))


def _identity(type_: str, attributes: Object, *address: object) -> str:
    """The id stays the same when a resource is moved, but not every type has one."""
    return names.digest([type_, attributes.get("id") or address], 12)
