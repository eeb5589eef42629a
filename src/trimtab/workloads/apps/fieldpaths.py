"""Paths such as `spec.containers[0].image` and `metadata.labels[app.oam.dev/name]`."""

import copy
import re
from typing import Any

from trimtab.kube.objects import Object
from trimtab.runtime.failures import InvalidError

Path = tuple[str | int, ...]

_STEP = re.compile(r"""(?:^|(?<=.)\.)([^.\[\]\s]+)|\[(\d{1,6})\]|\[(["']?)([^\[\]]+?)\3\]""")
_MAX_STEPS = 100


def parse(text: str, field: str) -> Path:
    """`field` is where the path was written. Raises InvalidError."""
    steps: list[str | int] = []
    end = 0
    while match := _STEP.match(text, end):
        steps.append(int(match[2]) if match[2] else match[1] or match[4])
        end = match.end()
    if end < len(text) or not 0 < len(steps) <= _MAX_STEPS:
        raise InvalidError(field, f"{text!r} is not a field path; write one like spec.containers[0].image")
    return tuple(steps)


def spelled(path: Path) -> str:
    parts = (f"[{step}]" if isinstance(step, int) or "." in step else f".{step}" for step in path)
    return "".join(parts).removeprefix(".")


def get(obj: Any, path: Path) -> Any:
    """None if it is not there."""
    for step in path:
        if isinstance(obj, dict):
            obj = obj.get(str(step))
        elif isinstance(obj, list) and isinstance(step, int) and step < len(obj):
            obj = obj[step]
        else:
            return None
    return obj


def put(obj: Object, path: Path, value: Any, field: str) -> None:
    """Missing parents are made, and a list can grow by one. Raises InvalidError."""
    here: Any = obj
    for depth, step in enumerate(path):
        walked = spelled(path[:depth]) or "the object"
        if isinstance(here, list) and isinstance(step, int):
            if step > len(here):
                raise InvalidError(
                    field, f"{walked} has {len(here)} items, which count from 0, so there is no [{step}]"
                )
            if step == len(here):
                here.append(None)
        elif isinstance(here, dict) and isinstance(step, str):
            here.setdefault(step, None)
        else:
            shape = "a list" if isinstance(here, list) else "a map" if isinstance(here, dict) else "a plain value"
            raise InvalidError(field, f"{walked} is {shape}, so it has no {spelled((step,))}; correct the path")
        if depth + 1 == len(path):
            here[step] = copy.deepcopy(value)
        elif here[step] is None:
            here[step] = [] if isinstance(path[depth + 1], int) else {}
        here = here[step]


def remove(obj: Object, path: Path) -> None:
    if isinstance(parent := get(obj, path[:-1]), dict):
        parent.pop(path[-1], None)
