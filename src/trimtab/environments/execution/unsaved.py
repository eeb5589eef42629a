"""A state that the backend did not take, as Secrets. They have no owner, since a state outlives its Environment.

The pieces are the file in gzip, in order. The first is written last and emptied first, so while it has data all do.
"""

import base64
import gzip
import zlib
from collections.abc import Mapping, Sequence

from trimtab.environments import api
from trimtab.kube import objects
from trimtab.kube.kinds import SECRET
from trimtab.kube.objects import Object, dig
from trimtab.runtime import marks, names
from trimtab.runtime.packing import DamagedError

_PIECES = marks.PREFIX + "pieces"
_PIECE_BYTES = 900 * 1024


def secret_name(environment: str, index: int = 0) -> str:
    return f"{names.shortened(environment, 200)}-trimtab-unsaved-{index}"


def secrets(state: bytes, environment: str, namespace: str, labels: Mapping[str, str]) -> list[Object]:
    data = gzip.compress(state, mtime=0)
    pieces = [data[start : start + _PIECE_BYTES] for start in range(0, len(data), _PIECE_BYTES)]
    owner = {"kind": api.ENVIRONMENT.name, "metadata": {"name": environment}}
    metadata = marks.marked({"labels": dict(labels), "annotations": {_PIECES: str(len(pieces))}}, owner)
    return [
        {
            "apiVersion": "v1",
            "kind": SECRET.name,
            "metadata": metadata | {"name": secret_name(environment, index), "namespace": namespace},
            "data": {"state": base64.b64encode(piece).decode()},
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
