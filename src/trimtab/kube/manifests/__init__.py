"""Reading and writing manifests so that they mean what they mean to kubectl."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from trimtab.errors import UsageError
from trimtab.kube import objects
from trimtab.kube.manifests.meaning import BOOLEANS, OLD_BOOLEANS, load, plain
from trimtab.kube.manifests.syntax import MAX_BYTES, MAX_DEPTH, explained, nodes
from trimtab.kube.manifests.writing import as_json, as_yaml
from trimtab.kube.objects import Object

__all__ = [
    "MAX_BYTES",
    "MAX_DEPTH",
    "Document",
    "as_json",
    "as_yaml",
    "decode",
    "documents",
    "nodes",
    "parse",
    "values",
    "without_idle_nulls",
]

_INNER_BOM = re.compile("^(?:\ufeff(?=---)|(---.*\n)\ufeff)", re.MULTILINE)  # left by joining Windows files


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
    if "\ufeff" in text:
        text = _INNER_BOM.sub(r"\1", text)
    if not text.endswith("\n"):
        text += "\n"  # as kubectl does, which shows in a block of text at the very end
    with explained(source, text):
        # A plain workflow definition is not for kubectl, and its keys y and n are no booleans.
        loaded = load(text, OLD_BOOLEANS if "apiVersion" in text else BOOLEANS)
        found = (_objects(plain(value), (n,), ".sw." in source) for n, value in enumerate(loaded))
        return [Document(source, obj, text, place) for within in found for place, obj in within]


def parse(data: bytes, source: str) -> list[Object]:
    return [document.obj for document in documents(data, source)]


def values(text: str, source: str) -> list[Any]:
    """The documents of a file that holds data, and no manifests. Nulls are kept."""
    with explained(source, text):
        return [plain(value) for value in load(text, OLD_BOOLEANS)]


def decode(data: bytes, source: str) -> str:
    """As kubectl does: UTF-8, unless a byte order mark says UTF-16."""
    if len(data) > MAX_BYTES:
        raise UsageError(f"{source}: is larger than {MAX_BYTES // 2**20} MiB; split it")
    try:
        return data.decode("utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{source}:{line}: is not UTF-8 text; save the file as UTF-8") from error


def without_idle_nulls(obj: Object) -> Object:
    """To Kubernetes' own kinds, a null is an absent field. Elsewhere it may be data, which only the CRD knows."""
    group = objects.group(obj)
    is_custom = "." in group and not group.endswith(".k8s.io")
    return {
        key: value if is_custom and key not in ("metadata", "status") else objects.without_nulls(value)
        for key, value in obj.items()
        if value is not None
    }


def _objects(value: Any, place: tuple[int, ...], is_definition: bool) -> Iterator[tuple[tuple[int, ...], Object]]:
    where = f"document {place[0] + 1}" + "".join(f" items[{index}]" for index in place[1:])
    if value is None:
        return
    if not isinstance(value, dict):
        raise ValueError(f"{where} is not a Kubernetes object; it needs apiVersion, kind and metadata")
    value = {key: item for key, item in value.items() if item is not None}
    if not value.keys() & {"apiVersion", "kind"} and (is_definition or value.keys() & {"states", "specVersion"}):
        yield place, value
        return
    for field in ("apiVersion", "kind"):
        if not isinstance(value.get(field), str):
            raise ValueError(f"{where} has no {field}; add it")
    if not _is_list(value):
        yield place, without_idle_nulls(value)
        return
    # The API server leaves these out of the items of a DeploymentList.
    implied = {"apiVersion": value["apiVersion"], "kind": value["kind"].removesuffix("List")}
    for index, item in enumerate(value.get("items", [])):
        is_bare = implied["kind"] and isinstance(item, dict) and not item.keys() & implied.keys()
        yield from _objects(implied | item if is_bare else item, (*place, index), False)


def _is_list(obj: Object) -> bool:
    """A kind such as AllowList is an object like any other."""
    if "items" in obj:
        return obj["kind"].endswith("List") and isinstance(obj["items"], list)
    return bool(obj["kind"] == "List")
