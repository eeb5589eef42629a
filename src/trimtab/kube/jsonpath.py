"""The part of kubectl's own JSONPath dialect that picks fields."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

_STEP = re.compile(
    r"""\.?(?:
        \[(?P<index>-?\d+)\]
      | (?P<all>\[\*\]|\*)
      | \[\?\(\s*@(?P<field>[^=!<>\s)]+)\s*(?:(?P<operator>[=!]=)\s*(?P<quote>["']?)(?P<value>.*?)(?P=quote))?\s*\)\]
      | \[["']?(?P<quoted>[^]"'?:,]+)["']?\]
      | (?P<key>(?:\\.|[^]\\.[\s{}])+)
    )""",
    re.VERBOSE,
)


@dataclass(frozen=True, slots=True)
class Path:
    steps: tuple[Callable[[Any], Iterator[Any]], ...]

    @classmethod
    def of(cls, text: str) -> "Path":
        """Raises ValueError."""
        steps, rest = [], text.removeprefix("$")
        while rest:
            if not (step := _STEP.match(rest)):
                raise ValueError(f"the JSONPath {text} is not supported from {rest} on")
            steps.append(_step(step))
            rest = rest[step.end() :]
        return cls(tuple(steps))

    def texts(self, obj: Any) -> list[str]:
        """Each value that the path leads to, as kubectl prints it."""
        found = [obj]
        for step in self.steps:
            found = [inner for value in found for inner in step(value) if inner is not None]
        return [value if isinstance(value, str) else json.dumps(value) for value in found]


def _step(step: re.Match[str]) -> Callable[[Any], Iterator[Any]]:
    key = re.sub(r"\\(.)", r"\1", step["key"] or step["quoted"] or "")
    field = Path.of(step["field"]) if step["field"] else None

    def is_kept(item: Any) -> bool:
        if field is None:
            return True
        texts = field.texts(item)
        return bool(texts) and (not step["operator"] or (step["value"] in texts) == (step["operator"] == "=="))

    def follow(value: Any) -> Iterator[Any]:
        if isinstance(value, dict):
            yield from value.values() if step["all"] else [value.get(key)]
        elif isinstance(value, list) and step["index"]:
            if -len(value) <= (index := int(step["index"])) < len(value):
                yield value[index]
        elif isinstance(value, list) and not key:
            yield from filter(is_kept, value)

    return follow
