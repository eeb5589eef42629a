"""The values that kubectl takes JSON and YAML for. Its rules are those of neither YAML 1.1 nor 1.2."""

import base64
import json
import math
import re
from collections.abc import Iterator
from typing import Any

import yaml
from ruamel.yaml.nodes import MappingNode, SequenceNode

from trimtab.kube.manifests.syntax import MAX_DEPTH, TAG, UNTAGGED, Composer, Fault, hint

_SURROGATE = re.compile("[\ud800-\udfff]")
_NOT_BLANK = re.compile(r"\S")
_TYPED = {UNTAGGED, *(TAG + name for name in ("int", "float", "bool", "null"))}
_NULLS = {"", "~", "null", "Null", "NULL"}
BOOLEANS = {word: word[0] in "tT" for word in ("true", "True", "TRUE", "false", "False", "FALSE")}
OLD_BOOLEANS = BOOLEANS | {
    spelling: word in ("y", "yes", "on")
    for word in ("y", "yes", "on", "n", "no", "off")
    for spelling in (word, word.title(), word.upper())
}
_INTEGER = re.compile(r"[-+]?(?:0x[0-9a-f]+|0o[0-7]+|0b[01]+|(?P<octal>0[0-7]*)|[1-9][0-9]{0,19})", re.IGNORECASE)
_64_BITS = range(-(2**63), 2**64)
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)")


def load(text: str, booleans: dict[str, bool]) -> list[Any]:
    as_json = None
    if text.lstrip().startswith("{"):
        try:
            return list(_json_values(text))
        except json.JSONDecodeError as error:  # YAML can start with a brace too
            if re.match(r'\s*\{\s*"', text) and "\n---" not in text:
                line = error.lineno - 1
                as_json = Fault(line, f"not valid JSON: {error.msg.removesuffix(' at')}{hint(text, line)}")
    try:
        return [_value(root, booleans) for root in Composer(text).documents()]
    except yaml.YAMLError as error:
        raise as_json or error from None


def _json_values(text: str) -> Iterator[Any]:
    """kubectl takes several objects in a row, as jq prints them."""
    decoder, end = json.JSONDecoder(object_pairs_hook=_json_object, parse_int=_json_integer), 0
    while start := _NOT_BLANK.search(text, end):
        value, end = decoder.raw_decode(text, start.start())
        yield value


def _json_integer(digits: str) -> int | float:
    return int(digits) if len(digits) <= 20 and int(digits) in _64_BITS else float(digits)


def _json_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in pairs:
        if found.setdefault(name, value) is not value and found[name] != value:
            raise ValueError(_repeated(name))
    return found


def _repeated(name: str) -> str:
    """kubectl would drop the first value in silence."""
    return f"the key {json.dumps(name)} is repeated with another value; remove one of them"


def _value(node: Any, booleans: dict[str, bool]) -> Any:
    if isinstance(node, SequenceNode):
        return [_value(item, booleans) for item in node.value]
    if isinstance(node, MappingNode):
        return _mapping(node, booleans)
    if (tag := node.tag) == TAG + "binary":
        try:
            return base64.b64decode(node.value).decode()
        except ValueError:
            raise Fault(node.start_mark.line, "this !!binary value is not UTF-8 text in base64") from None
    if tag not in _TYPED:
        return node.value
    value = scalar(node.value, booleans)
    if isinstance(value, float) and not math.isfinite(value):
        raise Fault(node.start_mark.line, f"{node.value} is not a number that Kubernetes takes; put it in quotes")
    if tag != UNTAGGED and isinstance(value, str):
        raise Fault(node.start_mark.line, f"this value is no !!{tag.removeprefix(TAG)}; remove the tag")
    return value


def _mapping(node: Any, booleans: dict[str, bool]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    own: dict[str, Any] = {}
    for key_node, value_node in node.value:
        line, key, value = key_node.start_mark.line, _value(key_node, booleans), _value(value_node, booleans)
        if key == "<<" and key_node.tag in (UNTAGGED, TAG + "merge"):
            # Against the standard, kubectl lets a merge override the keys above it.
            for merged in reversed(value) if isinstance(value, list) else [value]:
                if not isinstance(merged, dict):
                    raise Fault(line, "not valid YAML: << takes a mapping, or a list of them")
                found |= merged
            continue
        if key is None or isinstance(key, dict | list):
            fix = "render the template first, or put {{ }} in quotes" if isinstance(key, dict) else "put it in quotes"
            raise Fault(line, f"not valid YAML: a key is not text; {fix}")
        name = key if isinstance(key, str) else json.dumps(plain(key))
        if own.setdefault(name, value) != value:
            raise Fault(line, _repeated(name))
        found[name] = value
    return found


def scalar(text: str, booleans: dict[str, bool]) -> Any:
    """What kubectl takes unquoted text for: YAML 1.1 with Go's numbers, and with dates and 12:30 as strings."""
    if text in _NULLS:
        return None
    if text[0] not in "+-.0123456789":
        return booleans.get(text, text)
    if _NOT_FINITE.fullmatch(text):
        return float(text.replace(".", ""))
    digits = text if text.startswith("._") else text.replace("_", "")
    if (found := _INTEGER.fullmatch(digits)) and (whole := int(digits, 8 if found["octal"] else 0)) in _64_BITS:
        return whole
    if _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):  # a commit such as 123e4567 overflows
        return number
    return text


def plain(value: Any, depth: int = 0) -> Any:
    """A copy as it would be after a trip through Kubernetes' JSON."""
    if depth > MAX_DEPTH:
        raise RecursionError
    if isinstance(value, str):
        if not value.isascii() and _SURROGATE.search(value):
            raise ValueError(r"a string holds half of a UTF-16 pair, such as \ud83d; write the character itself")
        return value
    if isinstance(value, dict):
        return {plain(key): plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [plain(item, depth + 1) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"{value} is not a number that Kubernetes takes; put it in quotes")
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**63 else value
