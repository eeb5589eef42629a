"""Reading a parameter's value as its engine would, and checking it against a rule.

A rule is an OpenAPI schema for one value. `x-unit` gives the unit that a bare number is in, such as 8kB or ms.
"""

import contextlib
import functools
import math
import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any

import msgspec

from trimtab.kube import quantities
from trimtab.kube.objects import Object

UNIT = "x-unit"
QUANTITY = "quantity"

_TRUTH = dict.fromkeys(("1", "t", "true", "on", "y", "yes"), True)
_TRUTH |= dict.fromkeys(("0", "f", "false", "off", "n", "no"), False)
_NUMBER = re.compile(
    r"\s*([-+]?(?:\d{1,400}+\.?\d{0,400}+|\.\d{1,400}+)(?:[eE][-+]?\d{1,3})?)\s*+([A-Za-z]*)\s*", re.ASCII
)
_TYPED_FORMATS = ("yaml", "json", "toml", "hcl")
_ENDLESS = ("Infinity", "-Infinity")
_HAVE_INFINITY = ("yaml", "toml", "properties", "props-plus")


def _powers(base: int, *spellings: str) -> dict[str, int]:
    return {form.format(p): base**n for n, p in enumerate("kmgtpe", 1) for form in spellings}


_SIZES = {"b": 1} | _powers(1024, "{}", "{}b", "{}i", "{}ib")
_TIMES = {"us": 1, "ms": 10**3, "s": 10**6, "min": 60 * 10**6, "h": 3600 * 10**6, "d": 86400 * 10**6}
_LOOSE_TIMES = _TIMES | {"m": _TIMES["min"], "hour": _TIMES["h"], "day": _TIMES["d"]}
_POSTGRESQL_SIZES = {"B": 1, "kB": 2**10, "MB": 2**20, "GB": 2**30, "TB": 2**40}
# In these formats any number may have a suffix, whether or not its rule gives a unit.
_SUFFIXES = {
    "ini": _SIZES,
    "php": {"k": 2**10, "m": 2**20, "g": 2**30},
    "redis": {"b": 1, "k": 10**3, "m": 10**6, "g": 10**9, "kb": 2**10, "mb": 2**20, "gb": 2**30},
}


def truth(text: str) -> bool | None:
    return _TRUTH.get(text.lower())


def number(text: str, format: str, unit: str = "") -> Decimal | None:
    """The number in `unit`; None if the engine would not take the text for one."""
    found = _number(text, format, unit)
    return found if found is not None and math.isfinite(found) else None  # no engine goes beyond a double


def _number(text: str, format: str, unit: str) -> Decimal | None:
    if format == "postgresql" and re.fullmatch(r"0[0-7]+|0[xX][0-9a-fA-F]+", text):
        return Decimal(int(text, 16 if "x" in text.lower() else 8))
    if unit == QUANTITY and format not in _SUFFIXES and (amount := quantities.parse(text)) is not None:
        return amount
    if (found := _NUMBER.fullmatch(text)) is None:
        return None
    if not found[2]:
        return Decimal(found[1])
    suffixes, size = _suffixes(format, unit)
    factor = suffixes.get(found[2] if format == "postgresql" else found[2].lower())
    return None if factor is None else Decimal(found[1]) * factor / size


def problem(text: str, rule: Object, format: str) -> str | None:
    """What is wrong with the value, as the end of a sentence that begins with it."""
    from jsonschema import exceptions  # slow to import

    if isinstance(types := rule.get("type"), list):
        problems = [problem(text, rule | {"type": each}, format) for each in types]
        return problems[0] if problems and all(problems) else None
    if text == "null" and rule.get("nullable"):
        return None
    value = typed(text, rule, format)
    if value is None and types is not None and (text.strip(), types) != ("null", "null"):
        return f"is not {_described(rule, format)}"
    if "enum" in rule and format == "ini" and isinstance(value, str) and "," in value:  # such as sql_mode
        return next(filter(None, (problem(part.strip(), rule, format) for part in value.split(",") if part)), None)
    rule = _as_draft_4(rule)
    error = exceptions.best_match(_validator()(rule).iter_errors(value))
    if error is None:
        return None
    if error.validator == "enum" and not error.path and not error.parent:
        return f"is not one of {', '.join(map(str, rule['enum']))}"
    if error.validator in ("minimum", "maximum") and not error.path and not error.parent:
        return f"is out of range; use {allowed_range(rule)}"
    shown = {key: item for key, item in rule.items() if key not in ("description", "default", "type")}
    return f"does not satisfy {msgspec.json.encode(shown).decode()}"


@functools.cache
def _validator() -> Any:
    """Draft 4 with OpenAPI's `nullable`."""
    from jsonschema import Draft4Validator, validators

    def type_(validator: Any, wanted: Any, value: Any, rule: Object) -> Iterator[Any]:
        if value is not None or not rule.get("nullable"):
            yield from Draft4Validator.VALIDATORS["type"](validator, wanted, value, rule)

    extend: Callable[..., Any] = validators.extend
    return extend(Draft4Validator, {"type": type_})


def typed(text: str, rule: Object, format: str) -> Any:
    """The value in the rule's type; None if it is not of that type."""
    match rule.get("type"):
        case "integer" | "number" as type_:
            found = number(text, format, rule.get(UNIT, ""))
            if found is None:
                return float(text) if type_ == "number" and text in _ENDLESS and format in _HAVE_INFINITY else None
            if type_ == "number":  # as a float, the largest long would be more than itself
                return int(found) if found == int(found) and abs(found) <= 2**64 else float(found)
            may_round = format == "postgresql" or text.rstrip()[-1].isalpha()
            return round(found) if may_round or found == int(found) else None
        case "boolean":
            return True if format == "ini" and not text else truth(text)
        case "string":
            return text if format in _TYPED_FORMATS else _as_listed(text, rule.get("enum", ()), format)
        case "array" | "object":
            return _from_json(text, None)
    return _from_json(text, text)


def same(wanted: str, live: str, rule: Object, format: str) -> bool:
    """Whether two spellings mean one value."""
    numbers = [number(text, format, rule.get(UNIT, "")) for text in (wanted, live)]
    if numbers[0] is not None and numbers[1] is not None:
        if rule.get("type") == "integer":
            return round(numbers[0]) == round(numbers[1])
        return numbers[0] == numbers[1] or (_are_close(numbers[0], numbers[1]))
    return wanted.lower() == live.lower() or (truth(wanted) is not None and truth(wanted) == truth(live))


def with_unit(text: str, rule: Object) -> str:
    """A bare number in the rule's unit, in the largest unit that keeps it whole: 8192 in units of 8kB is 64MB."""
    suffixes, size = _suffixes("postgresql", rule.get(UNIT, ""))
    if not suffixes or not re.fullmatch(r"[1-9][0-9]{0,29}", text):
        return text
    suffix = max((name for name in suffixes if int(text) * size % suffixes[name] == 0), key=suffixes.__getitem__)
    return f"{int(text) * size // suffixes[suffix]}{suffix}"


def allowed_range(rule: Object) -> str:
    low, high = rule.get("minimum"), rule.get("maximum")
    above = f"more than {low}" if rule.get("exclusiveMinimum") else f"{low} or more"
    below = f"less than {high}" if rule.get("exclusiveMaximum") else f"{high} or less"
    span = " and ".join(text for text, bound in ((above, low), (below, high)) if bound is not None)
    span = f"{low} to {high}" if span == f"{low} or more and {high} or less" else span
    return f"{span} (in units of {rule[UNIT]})" if rule.get(UNIT, "B") not in ("B", QUANTITY) else span


def _are_close(one: Decimal, other: Decimal) -> bool:
    """Engines print fractions with six digits."""
    return (one != int(one) or other != int(other)) and math.isclose(one, other, rel_tol=1e-5)


def _suffixes(format: str, unit: str) -> tuple[dict[str, int], int]:
    """The suffixes that a number may have with their factors, and the factor of the unit itself."""
    name = unit.lstrip("0123456789").lower()
    count = int(unit.removesuffix(unit.lstrip("0123456789")) or 1)
    if name in _TIMES:
        return _TIMES if format == "postgresql" else _LOOSE_TIMES, count * _TIMES[name]
    if name in _SIZES:
        return _POSTGRESQL_SIZES if format == "postgresql" else _SUFFIXES.get(format, _SIZES), count * _SIZES[name]
    return _SUFFIXES.get(format, {}), 1


def _described(rule: Object, format: str) -> str:
    if rule["type"] not in ("integer", "number"):
        return {"boolean": "on or off", "array": "a JSON list", "null": "null"}.get(rule["type"], "a JSON object")
    noun = "a whole number" if rule["type"] == "integer" else "a number"
    suffixes = _suffixes(format, rule.get(UNIT, ""))[0] if UNIT in rule else {}
    shown = ("k", "m", "g", "t") if suffixes is _SIZES else suffixes
    return f"{noun}, with or without a unit: {', '.join(shown)}" if suffixes else noun


def _as_listed(text: str, choices: list[Any], format: str) -> str:
    """Engines ignore the case of a choice, and most take every spelling of on and off."""
    listed = [choice for choice in choices if isinstance(choice, str)]
    meaning = True if format == "ini" and not text else None if format == "redis" else truth(text)
    alike = [c for c in listed if c.lower() == text.lower()] or [c for c in listed if truth(c) is meaning is not None]
    return text if text in listed or not alike else alike[0]


def _from_json(text: str, otherwise: Any) -> Any:
    with contextlib.suppress(msgspec.DecodeError, RecursionError):
        return msgspec.json.decode(text)
    return otherwise


def _as_draft_4(rule: Object) -> Object:
    """OpenAPI 3.0 marks an exclusive bound with a flag, as Draft 4 does. Later schemas give the bound itself."""
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if not isinstance(rule.get(flag, False), bool):
            rule = rule | {bound: rule[flag], flag: True}
    return rule
