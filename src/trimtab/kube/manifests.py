"""Reading and writing manifests so that they mean what they mean to kubectl."""

import codecs
import contextlib
import functools
import io
import json
import math
import re
import sys
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import msgspec
from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError, YAMLWarning
from ruamel.yaml.representer import SafeRepresenter
from ruamel.yaml.resolver import VersionedResolver

from trimtab.errors import UsageError
from trimtab.kube.objects import Object

MAX_BYTES = 16 * 2**20
MAX_DEPTH = 100
MAX_VALUES = 2_000_000  # after aliases are expanded

_SLIPS = {
    "\xa0": "this line or the one before has a no-break space; type a plain one",
    r"^ *\t": "indent with spaces, not tabs",
    "^```": "remove the Markdown fence",
}
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True, slots=True)
class Document:
    source: str
    obj: Object
    text: str = ""  # of the whole file
    place: tuple[int, ...] = ()  # which of its documents, then which item of each List

    @property
    def is_definition(self) -> bool:
        """Whether it is a plain workflow definition, and no Kubernetes object."""
        return "kind" not in self.obj


def documents(data: bytes, source: str) -> list[Document]:
    """Like every reader here, it raises a UsageError that starts with `source`."""
    text = decode(data, source)
    with _explained(source, text):
        # A plain workflow definition is not for kubectl, and its keys y and n are no booleans.
        loaded = _values(text, as_kubectl="apiVersion" in text)
        budget = iter(range(MAX_VALUES))
        found = (_objects(_plain(value, budget), (n,), ".sw." in source) for n, value in enumerate(loaded))
        return [Document(source, obj, text, place) for within in found for place, obj in within]


def parse(data: bytes, source: str) -> list[Object]:
    return [document.obj for document in documents(data, source)]


def values(text: str, source: str) -> list[Any]:
    """The documents of a file that holds data, and no manifests. Nulls are kept."""
    with _explained(source, text):
        budget = iter(range(MAX_VALUES))
        return [_plain(value, budget, is_data=True) for value in _values(text, as_kubectl=True)]


def decode(data: bytes, source: str) -> str:
    if len(data) > MAX_BYTES:
        raise UsageError(f"{source}: is larger than {MAX_BYTES // 2**20} MiB; split it")
    try:
        return data.decode("utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{source}:{line}: is not UTF-8 text; save the file as UTF-8") from error


@functools.lru_cache(maxsize=1)
def nodes(text: str) -> list[Any]:
    """The syntax tree of each document, which knows lines and spellings. Empty for JSON that is not also YAML."""
    text = text.replace("\t", " ") if text.lstrip().startswith("{") else text
    with warnings.catch_warnings(action="ignore", category=YAMLWarning), contextlib.suppress(YAMLError):
        return list(_yaml().compose_all(text))
    return []


def as_yaml(values: Iterable[Any]) -> str:
    stream = io.StringIO()
    _yaml().dump_all(values, stream)
    return stream.getvalue()


def as_json(value: Any) -> str:
    return msgspec.json.format(msgspec.json.encode(value)).decode() + "\n"


@contextlib.contextmanager
def _explained(source: str, text: str) -> Iterator[None]:
    try:
        yield
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        problem = (error.problem or error.context or "").partition(" with value ")[0]  # a value may be secret
        near = "\n".join(text.split("\n")[max(mark.line - 1, 0) : mark.line + 1])  # it may show only a line later
        hint = next((f"; {fix}" for slip, fix in _SLIPS.items() if re.search(slip, near, re.MULTILINE)), "")
        raise UsageError(f"{source}:{mark.line + 1}: not valid YAML: {problem}{hint}") from error
    except RecursionError as error:
        raise UsageError(f"{source}: is nested more than {MAX_DEPTH} levels deep") from error
    except (YAMLError, ValueError, KeyError, TypeError, AssertionError) as error:  # ruamel raises them all
        raise UsageError(f"{source}: {' '.join(str(error).split())}") from error


def _values(text: str, *, as_kubectl: bool) -> list[Any]:
    if text.lstrip().startswith("{"):
        with contextlib.suppress(json.JSONDecodeError):  # YAML can start with a brace too
            return list(_json_values(text.strip()))
    with warnings.catch_warnings(action="ignore", category=YAMLWarning):
        return list(_yaml(as_kubectl=as_kubectl).load_all(text))


def _json_values(text: str) -> Iterator[Any]:
    """kubectl takes several objects in a row, as jq prints them."""
    while text:
        value, end = json.JSONDecoder().raw_decode(text)
        yield value
        text = text[end:].lstrip()


def _plain(value: Any, budget: Iterator[int], depth: int = 0, *, is_data: bool = False) -> Any:
    """A copy as the API server would store it: aliases expanded, keys as strings, and null fields dropped.

    Within a workflow's states and constants there is no schema, and a null is data.
    """
    if next(budget, None) is None:
        raise ValueError(f"its aliases expand to more than {MAX_VALUES:,} values")
    if depth > MAX_DEPTH:
        raise RecursionError
    if isinstance(value, dict):
        fields = ((str(key).lower() if isinstance(key, bool) else str(key), item) for key, item in value.items())
        return {
            _plain(key, budget): _plain(item, budget, depth + 1, is_data=is_data or key in ("states", "constants"))
            for key, item in fields
            if item is not None or is_data
        }
    if isinstance(value, list):
        return [_plain(item, budget, depth + 1, is_data=is_data) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"{value} is not a number that Kubernetes takes; put it in quotes")
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, str) and _SURROGATE.search(value):
        raise ValueError(r"a string holds half of a UTF-16 pair, such as \ud83d; write the character itself")
    return value.decode() if isinstance(value, bytes) else value


def _objects(value: Any, place: tuple[int, ...], is_definition: bool) -> Iterator[tuple[tuple[int, ...], Object]]:
    where = f"document {place[0] + 1}" + "".join(f" items[{index}]" for index in place[1:])
    if value is None:
        return
    if not isinstance(value, dict):
        raise ValueError(f"{where} is not a Kubernetes object; it needs apiVersion, kind and metadata")
    if not value.keys() & {"apiVersion", "kind"} and (is_definition or value.keys() & {"states", "specVersion"}):
        yield place, value
        return
    for field in ("apiVersion", "kind"):
        if not isinstance(value.get(field), str):
            raise ValueError(f"{where} has no {field}; add it")
    if value["kind"].endswith("List") and isinstance(value.get("items", []), list) and "spec" not in value:
        for index, item in enumerate(value.get("items", [])):
            yield from _objects(item, (*place, index), False)
    else:
        yield place, value


class _Resolver(VersionedResolver):
    """kubectl reads YAML 1.1, in which `on` is true and 0644 is octal."""

    @property
    def processing_version(self) -> tuple[int, int]:
        return 1, 1


class _Constructor(SafeConstructor):
    """But it takes dates, `=` and base-60 numbers such as 12:30 for strings."""

    def as_text(self, node: Any) -> Any:
        return self.construct_scalar(node)

    def as_number(self, node: Any) -> Any:
        return node.value if ":" in node.value else SafeConstructor.yaml_constructors[node.tag](self, node)


class _Representer(SafeRepresenter):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def as_text(self, text: str) -> Any:
        is_block = "\n" in text and text.replace("\n", "").isprintable() and not text[0].isspace()
        style = "|" if is_block and not text.endswith("\n\n") else None if text.isprintable() else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", text, style=style)


for _tag in ("timestamp", "value"):
    _Constructor.add_constructor(f"tag:yaml.org,2002:{_tag}", _Constructor.as_text)
for _tag in ("int", "float"):
    _Constructor.add_constructor(f"tag:yaml.org,2002:{_tag}", _Constructor.as_number)
_Representer.add_representer(str, _Representer.as_text)


def _yaml(*, as_kubectl: bool = True) -> YAML:
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor, yaml.Representer = _Constructor, _Representer
    if as_kubectl:
        yaml.Resolver = _Resolver
    yaml.default_flow_style = False
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.width = sys.maxsize
    return yaml
