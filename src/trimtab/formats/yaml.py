"""YAML. What is written here means the same in versions 1.1 and 1.2."""

import re
from typing import Any

from trimtab.formats import commas, spans, values, yaml_tree
from trimtab.formats.base import Refusal
from trimtab.formats.nodes import Node, Shape
from trimtab.formats.paths import Place
from trimtab.formats.trees import TreeFormat

_PLAIN = re.compile(r"[\w/](?:[\w/.@+=-]|[ :](?=[\w/]))*+")
# Strings to YAML 1.2, but booleans, numbers or dates to YAML 1.1.
_DISPUTED = re.compile(
    r"(?i:y|n|yes|no|on|off)|[-+]?(?:0[bx][0-9A-Fa-f_]+|[0-9_][0-9_:]*+(?:\.[0-9_]*+)?(?:[eE][-+]?[0-9]+)?)"
    r"|[0-9]{4}-[0-9]{1,2}-[0-9]{1,2}(?:[Tt ][0-9][0-9:.Z+-]*)?"
)
_ANCHOR = re.compile(r"&[^\s,\[\]{}]++")
_BLOCK_HEADER = re.compile(r"[^#\r\n]*?([ \t]++#[^\r\n]*+)")


class Yaml(TreeFormat):
    _side_effect = (
        "cannot be changed alone; if an anchor shares it with other keys, write their values out "
        "in place of the alias, else edit the file itself"
    )

    def _parse(self, text: str) -> Node:
        return yaml_tree.parse(text)

    def _typed(self, value: str, type: str | None, old: Node | None) -> Any:
        if type is None and old and _is_disputed(old):
            # Only the engine knows what type `on` has, so `off` is written the same way.
            new = values.typed(value, None, None)
            return _Unquoted(value) if isinstance(new, str) and _DISPUTED.fullmatch(value) else new
        return super()._typed(value, type, old)

    def _replace(self, text: str, place: Place, value: Any) -> str:
        parent, node = place.chain[-2:]
        _check_own(place.chain[:-1])
        if node.borrowed:  # inherited through `<<`, which a key of the mapping's own overrides
            return self._insert(text, Place(place.chain[:-1], [node.key]), value)
        if _is_block(node):
            return _replace_block(text, node, value)
        written = _literal(value, node.style)
        if anchor := _ANCHOR.search(text, node.start, spans.skip(yaml_tree.PROPERTIES, text, node.start)):
            written = f"{anchor[0]} {written}"
        if node.start == node.end:
            written = f" {written}" if text[node.start - 1] == ":" or parent.shape is Shape.LIST else f": {written}"
        elif node.style in ("|", ">") and (header := _BLOCK_HEADER.match(text, node.start)):
            written += header[1]
        return spans.replace(text, node.start, node.end, written)

    def _insert(self, text: str, place: Place, value: Any) -> str:
        _check_own(place.chain)
        node, (key, *rest) = place.node, place.missing
        if node.shape is Shape.SCALAR:  # a null
            parent = place.chain[-2]
            if parent.inline or node.start < node.end:
                return self._replace(text, place, values.nested(place.missing, value))
            lines = _block(place.missing, value, _margin(text, node) + _step(text), _step(text))
            return spans.insert_lines(text, spans.next_line(text, node.end), lines)
        if node.inline:
            entry = _literal(values.nested(rest, value))
            return commas.add(text, node, f"{_string(key)}: {entry}" if node.shape is Shape.MAP else entry)
        if not (entries := node.written()):
            position = spans.next_line(text, node.start) if not spans.starts_line(text, node.start) else node.start
            return spans.insert_lines(text, position, _block(place.missing, value, "", _step(text)))
        margin, position = _margin(text, entries[0]), spans.next_line(text, node.end)
        if node.shape is Shape.LIST:
            return spans.insert_lines(text, position, [f"{margin}- {_literal(values.nested(rest, value))}"])
        if node.end == len(text) and _last_scalar(node).style in ("|", ">"):
            position = spans.line_start(text, entries[-1].head)  # a newline after it would become part of its value
        return spans.insert_lines(text, position, _block(place.missing, value, margin, _step(text)))

    def _remove(self, text: str, place: Place, doomed: list[Node]) -> str:
        parent, node = place.chain[-2:]
        _check_own(place.chain[:-1])
        if node.borrowed:
            raise Refusal("is inherited through <<; set it to another value, or unset it at its anchor")
        if parent.inline:
            return commas.remove(text, parent, doomed)
        entries = parent.written()
        if len(entries) == 1 and len(place.chain) > 2:
            return _replace_block(text, parent, {} if parent.shape is Shape.MAP else [])  # else it would be null
        if spans.starts_line(text, node.head):
            return spans.cut(text, [spans.whole_lines(text, node.head, node.end)])
        # It shares its line with a dash, which has to stay.
        following = spans.next_line(text, node.end)
        if len(entries) > 1 and spans.line_start(text, entries[1].head) == following:
            return spans.cut(text, [(node.head, entries[1].head)])
        return spans.cut(text, [(node.head, len(spans.without_last_newline(text[:following])))])


class _Unquoted(str):
    """A string that is written as it is."""


def _check_own(chain: list[Node]) -> None:
    if any(node.borrowed or node.style == "alias" for node in chain):
        raise Refusal("lies behind an alias; change it at its anchor, or write the values out in place of the alias")


def _is_disputed(node: Node) -> bool:
    is_word = node.style == "plain" and isinstance(node.value, str) and isinstance(yaml_tree.resolve(node.value), str)
    return is_word and _DISPUTED.fullmatch(node.value) is not None


def _is_block(node: Node) -> bool:
    return node.shape is not Shape.SCALAR and not node.inline and node.style != "alias"


def _last_scalar(node: Node) -> Node:
    return _last_scalar(node.written()[-1]) if _is_block(node) else node


def _replace_block(text: str, node: Node, value: Any) -> str:
    first = node.written()[0]
    if isinstance(value, list) and value:
        between = spans.newline(text) + _margin(text, first)
        return spans.replace(text, first.head, node.end, between.join(f"- {_literal(item)}" for item in value))
    if not spans.starts_line(text, first.head):
        return spans.replace(text, first.head, node.end, _literal(value))
    text = spans.cut(text, [spans.whole_lines(text, first.head, node.end)])
    properties = text[node.inner : spans.skip(yaml_tree.PROPERTIES, text, spans.skip_blanks(text, node.inner))]
    return spans.insert(text, node.inner + len(properties.rstrip()), f" {_literal(value)}")


def _margin(text: str, entry: Node) -> str:
    return " " * (entry.head - spans.line_start(text, entry.head))


def _step(text: str) -> str:
    """By how much the file indents."""
    found = re.search(r":\r?\n( +)\w", text)
    return found[1] if found else "  "


def _block(steps: list[str], value: Any, margin: str, step: str) -> list[str]:
    lines = [f"{margin}{step * depth}{_string(key)}:" for depth, key in enumerate(steps)]
    return [*lines[:-1], f"{lines[-1]} {_literal(value)}"]


def _literal(value: Any, style: str = "") -> str:
    if isinstance(value, str) and style == "'" and value.isprintable():
        return "'" + value.replace("'", "''") + "'"
    return values.literal(value, values.quoted if style == '"' else _string, _string, ": ")


def _string(text: str) -> str:
    is_plain = _PLAIN.fullmatch(text) and not _DISPUTED.fullmatch(text) and isinstance(yaml_tree.resolve(text), str)
    return text if is_plain or isinstance(text, _Unquoted) else values.quoted(text)
