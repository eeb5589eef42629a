"""The functions that addon templates have beyond Sprig's."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from gotpl.funcs import sprig

from trimtab.formats import values
from trimtab.kube import manifests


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
    """Sprig's JSON knows the engine's own values, such as the one for a missing key."""

    def pairs(items: list[tuple[str, Any]]) -> dict[str, Any]:
        return {key: item for key, item in sorted(items) if keep_nulls or item is not None}

    return json.loads(str(_SPRIG["mustToJson"](value)), object_pairs_hook=pairs)


_SPRIG = sprig.text_func_map()

ALL: Mapping[str, Callable[..., object]] = {
    "toYaml": to_yaml,
    "fromYaml": from_yaml,
    "toToml": to_toml,
    "indexOrDefault": index_or_default,
    **{f"file{name}": _SPRIG[name] for name in ("base", "dir", "clean", "ext")},
}
