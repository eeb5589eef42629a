"""From the string that a user gives to a typed value, and on to text."""

import json
import math
import re
from collections.abc import Callable
from typing import Any

from trimtab.formats.base import Refusal
from trimtab.formats.nodes import MAX_DEPTH

TRUTHS = dict.fromkeys(("true", "on", "yes"), True) | dict.fromkeys(("false", "off", "no"), False)

_BOOLEANS = TRUTHS | {"t": True, "1": True, "f": False, "0": False}
_EXPECTED = {
    "integer": ((int,), "a whole number, such as 500"),
    "number": ((int, float), "a number, such as 0.5"),
    "boolean": ((bool,), "true or false"),
    "array": ((list,), 'a JSON list, such as ["a", "b"]'),
    "object": ((dict,), 'a JSON object, such as {"a": 1}'),
}
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


class _Decimal(float):
    """A number that remembers its spelling, so that 0.50 is written as 0.50."""

    def __init__(self, spelling: str) -> None:
        self.spelling = spelling


def typed(value: str, wanted: str | None, old: Any) -> Any:
    """By the schema's type, else by the old value's if the new one fits it, else by its looks."""
    if wanted == "string" or (wanted not in _EXPECTED and isinstance(old, str)):
        return value
    if wanted == "boolean":
        new = _BOOLEANS.get(value.strip().lower())
    elif wanted is None and isinstance(old, bool) and value.lower() in TRUTHS:
        new = TRUTHS[value.lower()]
    else:
        new = _parsed(re.sub(r"^\+?0*(?=[0-9])", "", value) if wanted in ("integer", "number") else value)
    if wanted is None or wanted not in _EXPECTED:
        return value if isinstance(new, str) or value != value.strip() else new
    types, example = _EXPECTED[wanted]
    if type(new) not in types and not (isinstance(new, float) and float in types):
        raise Refusal(f"takes {example}")
    return new


def shown(value: Any) -> str:
    """As `Setting.value` has it."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def quoted(text: str) -> str:
    """A string on one line, with the escapes that JSON, YAML and TOML have in common."""
    return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", json.dumps(text, ensure_ascii=False))


def literal(value: Any, string: Callable[[str], str], key: Callable[[str], str], equals: str) -> str:
    """Any value on one line, given how the format writes a string and a key."""
    if isinstance(value, dict):
        pairs = (key(name) + equals + literal(item, string, key, equals) for name, item in value.items())
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(literal(item, string, key, equals) for item in value) + "]"
    if isinstance(value, _Decimal) and "e" not in value.spelling.lower():
        return value.spelling
    if isinstance(value, float):
        return re.sub(r"^(-?[0-9]+)e", r"\1.0e", repr(value))  # YAML 1.1 takes 1e+22 for a string
    return string(value) if isinstance(value, str) else json.dumps(value)


def nested(steps: list[str], value: Any) -> Any:
    for step in reversed(steps):
        value = {step: value}
    return value


def _parsed(value: str) -> Any:
    """The value as JSON, or itself if it is not JSON that can be written back."""
    try:
        parsed = json.loads(value, parse_float=_Decimal)
    except (ValueError, RecursionError):
        return value
    return parsed if _is_writable(parsed, MAX_DEPTH) else value


def _is_writable(value: Any, depth: int) -> bool:
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list):
        return depth > 0 and all(_is_writable(item, depth - 1) for item in value)
    if isinstance(value, str):
        return not re.search("[\ud800-\udfff]", value)
    return not isinstance(value, float) or math.isfinite(value)
