"""Dropping from a podSpec what no pod has, as upstream's schema does. `tools/pod_fields.py` makes the list."""

import difflib
import functools
from importlib import resources
from typing import Any

import msgspec

from trimtab.runtime.failures import InvalidError

_SHAPES: dict[str, tuple[type, str]] = {
    "string": (str, "a string; put it in quotes"),
    "integer": (int, "an integer"),
    "boolean": (bool, "true or false"),
    "[]": (list, "a list"),
    "{}": (dict, "a map"),
}


def pruned(value: Any, type_: str, at: str, notes: list[str]) -> Any:
    """`type_` is one of Kubernetes' own, such as PodSpec. What is dropped is named in `notes`. Raises InvalidError."""
    fields = _types().get(type_)
    shape, words = _SHAPES.get("{}" if fields else type_[:2] if type_[0] in "[{" else type_, (object, ""))
    if not isinstance(value, shape):
        raise InvalidError(at, f"expected {words}")
    if isinstance(value, list) and shape is list:
        return [pruned(item, type_[2:], f"{at}[{index}]", notes) for index, item in enumerate(value)]
    if not isinstance(value, dict) or shape is object:
        return value
    for key in sorted(value.keys() - fields.keys()) if fields else ():
        near = difflib.get_close_matches(key, fields or (), n=1, cutoff=0.8)
        notes.append(
            f"{at}.{key}: is no field of a {type_}, and is left out" + (f"; did you mean {near[0]}?" if near else "")
        )
    kinds = fields or dict.fromkeys(value, type_[2:])
    return {key: pruned(item, kinds[key], f"{at}.{key}", notes) for key, item in value.items() if key in kinds}


@functools.cache
def _types() -> dict[str, dict[str, str]]:
    listed = resources.files(__package__) / "pod_fields.json"
    return msgspec.json.decode(listed.read_bytes(), type=dict[str, dict[str, str]])
