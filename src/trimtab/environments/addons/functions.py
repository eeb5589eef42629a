"""The functions that addon templates have beyond Sprig's."""

import base64
import hashlib
import re
from collections.abc import Callable, Mapping
from typing import Any

from gotpl.funcs import sprig
from gotpl.runtime.values import INVALID, UNTYPED_NIL

from trimtab.formats import values
from trimtab.kube import manifests


def as_text(data: bytes) -> str:
    """Like a Go string it keeps any bytes, so that a binary file survives `b64enc`."""
    return data.decode(errors="surrogateescape")


def as_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def b64enc(text: str) -> str:
    return base64.b64encode(as_bytes(text)).decode()


def b64dec(text: str) -> str:
    return as_text(base64.b64decode(re.sub(r"[\r\n]", "", text), validate=True))


def sha256sum(text: str) -> str:
    return hashlib.sha256(as_bytes(text)).hexdigest()


def to_yaml(value: object = None) -> str:
    """Keys are sorted, as Go does. The final newline stays, unlike in Helm."""
    return manifests.as_yaml([_plain(value)]).removesuffix("...\n")


def from_yaml(text: str) -> object:
    return next(iter(manifests.values(text, "the text given to fromYaml")), None) or {}


def to_toml(table: Mapping[str, object]) -> str:
    def key(name: str) -> str:
        return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else values.quoted(name)

    entries = _plain(table, keep_nulls=False).items()
    return "".join(f"{key(name)} = {values.literal(value, values.quoted, key, ' = ')}\n" for name, value in entries)


def index_or_default(default: object, item: object, *keys: object) -> object:
    for key in keys:
        if isinstance(item, Mapping):
            item = item.get(key)
        elif isinstance(item, list) and isinstance(key, int) and 0 <= key < len(item):
            item = item[key]
        else:
            return default
    return default if _plain(item) is None else item


def _plain(value: object, *, keep_nulls: bool = True) -> Any:
    if isinstance(value, Mapping):
        entries = ((str(key), _plain(value[key], keep_nulls=keep_nulls)) for key in sorted(value, key=str))
        return {key: item for key, item in entries if keep_nulls or item is not None}
    if isinstance(value, list | tuple):
        return [_plain(item, keep_nulls=keep_nulls) for item in value]
    if value is None or value is INVALID or value is UNTYPED_NIL:  # the engine's own: a missing key, and nil
        return None
    return value if isinstance(value, str | int | float) else str(value)


_SPRIG = sprig.text_func_map()

ALL: Mapping[str, Callable[..., object]] = {
    "toYaml": to_yaml,
    "fromYaml": from_yaml,
    "toToml": to_toml,
    "indexOrDefault": index_or_default,
    **{f"file{name}": _SPRIG[name] for name in ("base", "dir", "clean", "ext")},
    # The engine's own refuse or spoil what is not UTF-8.
    "b64dec": b64dec,
    "b64enc": b64enc,
    "sha256sum": sha256sum,
}
