"""Writing values as HCL, so that OpenTofu reads back the data and never takes it for code."""

import math
import re
from collections.abc import Mapping

_BARE_KEY = re.compile(r"(?!for$)[A-Za-z_][A-Za-z0-9_-]*")  # after a brace, `for` starts an expression
_SPECIAL = re.compile(r'["\\\x00-\x1f\x7f-\x9f]|[$%]\{')
_ESCAPES = {'"': r"\"", "\\": r"\\", "\n": r"\n", "\r": r"\r", "\t": r"\t", "${": "$${", "%{": "%%{"}


def dumps(value: object) -> str:
    """A map at the top gives bare `key = value` lines, in its own order. Raises ValueError for what HCL lacks."""
    return "\n".join(_attributes(value) if isinstance(value, Mapping) else [_expression(value)]) + "\n"


def _expression(value: object) -> str:
    match value:
        case None:
            return "null"
        case bool():
            return str(value).lower()
        case int() | float() if math.isfinite(value):
            return repr(value)
        case str():
            return _quoted(value)
        case Mapping():
            return _enclosed("{", _attributes(value), "}")
        case [only]:
            return f"[{_expression(only)}]"
        case [*items]:
            return _enclosed("[", [f"{_expression(item)}," for item in items], "]")
    raise ValueError("the value is missing, or HCL has no form for it")


def _attributes(values: Mapping[str, object]) -> list[str]:
    return [f"{key if _BARE_KEY.fullmatch(key) else _quoted(key)} = {_expression(v)}" for key, v in values.items()]


def _enclosed(opening: str, entries: list[str], closing: str) -> str:
    lines = [f"  {line}" for entry in entries for line in entry.split("\n")]
    return "\n".join([opening, *lines, closing]) if lines else opening + closing


def _quoted(text: str) -> str:
    return f'"{_SPECIAL.sub(_escaped, text)}"'


def _escaped(special: re.Match[str]) -> str:
    return _ESCAPES.get(special[0]) or f"\\u{ord(special[0]):04x}"
