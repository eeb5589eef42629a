"""Finding a field's line in the file that it was read from."""

import re
from typing import Any

from ruamel.yaml.nodes import MappingNode, ScalarNode, SequenceNode

from trimtab.kube import manifests
from trimtab.kube.manifests import Document


def line(document: Document, field: str) -> int | None:
    """Of a path such as `spec.containers[0].name`, or of as much of it as the file has."""
    node = _root(document)
    found = node.start_mark.line + 1 if node else None
    for key, index in re.findall(r"([^.\[\]]+)|\[(\d+)\]", field):
        if (step := _child(node, key or int(index))) is None:
            break
        found, node = step[0].start_mark.line + 1, step[1]
    return found


def spelling(document: Document, key: str) -> str | None:
    """A top-level scalar as it was written: as a number, the version 1.10 would be 1.1."""
    step = _child(_root(document), key)
    return str(step[1].value) if step and isinstance(step[1], ScalarNode) else None


def _root(document: Document) -> Any:
    trees = manifests.nodes(document.text)
    node = trees[document.place[0]] if document.place and document.place[0] < len(trees) else None
    for key in (key for index in document.place[1:] for key in ("items", index)):
        node = (_child(node, key) or (None, None))[1]
    return node


def _child(node: Any, key: str | int) -> tuple[Any, Any] | None:
    """The node that marks its place, and its value."""
    if isinstance(node, SequenceNode) and isinstance(key, int) and key < len(node.value):
        return node.value[key], node.value[key]
    return next((pair for pair in node.value if pair[0].value == key), None) if isinstance(node, MappingNode) else None
