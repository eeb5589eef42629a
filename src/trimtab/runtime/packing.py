"""Values as compressed text, for a Secret or an annotation."""

import base64
import zlib
from typing import TypeVar

import msgspec

_MAX_UNPACKED = 32 * 2**20

T = TypeVar("T")


class DamagedError(Exception):
    """Somebody has edited what only Trimtab should write."""


def pack(value: object) -> str:
    return base64.b64encode(zlib.compress(msgspec.json.encode(value))).decode()


def unpack(text: str, type_: type[T]) -> T:
    """It takes gzip too."""
    try:
        data = zlib.decompressobj(wbits=32 + zlib.MAX_WBITS).decompress(base64.b64decode(text), _MAX_UNPACKED)
        return msgspec.json.decode(data, type=type_)
    except (zlib.error, ValueError) as error:
        raise DamagedError from error
