"""HCL. A block's type and labels are steps of the name. Only literals are ever written."""

import re
from typing import Any

from trimtab.formats import commas, hcl_tree, spans, values
from trimtab.formats.base import Refusal
from trimtab.formats.nodes import Node, Shape
from trimtab.formats.paths import Place
from trimtab.formats.trees import TreeFormat

_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_-]*")
_KEYWORDS = ("for", "if", "in", "true", "false", "null")
_SPECIAL = re.compile(r"(?<![$%])([$%])(\{[\w.:-]*\})|(?<=[$%])\{|[\\\"\0-\x1f\x7f-\x9f\u2028\u2029\ufeff]")
_ESCAPES = {"\n": r"\n", "\r": r"\r", "\t": r"\t", '"': r"\"", "\\": r"\\"}
_STEP = "  "


class Hcl(TreeFormat):
    def _parse(self, text: str) -> Node:
        return hcl_tree.parse(text)

    def _typed(self, value: str, type: str | None, old: Node | None) -> Any:
        return super()._typed(value, type or ("string" if old and old.style == "string" else None), old)

    def _replace(self, text: str, place: Place, value: Any) -> str:
        node = place.node
        if node.implied or node.style == "block":
            raise Refusal("is a block; set its attributes one by one, or unset it first")
        return spans.replace(text, node.start, node.end, _literal(value))

    def _insert(self, text: str, place: Place, value: Any) -> str:
        node, (key, *rest) = place.node, place.missing
        if node.shape is Shape.SCALAR:  # a null
            return self._replace(text, place, values.nested(place.missing, value))
        if node.inline:
            entry, is_object = _literal(values.nested(rest, value)), node.shape is Shape.MAP
            return commas.add(text, node, f"{_key(key)} = {entry}" if is_object else entry, optional=is_object)
        if node.shape is Shape.LIST:
            raise Refusal("would repeat a block once more; add that in the file itself")
        at = max(index for index, link in enumerate(place.chain) if not link.implied)
        steps = [link.key for link in place.chain[at + 1 :]] + place.missing
        lines = _entry(steps, value, _label_count(place.chain[at + 1]) if node.implied else 0)
        if at:
            return _add_to_block(text, place.chain[at], lines)
        return spans.append_paragraph(text, lines) if len(lines) > 1 else spans.insert_lines(text, len(text), lines)


def _label_count(node: Node) -> int:
    """A new block gets as many labels as the others of its type."""
    return 1 + _label_count(node.items[0]) if node.implied else 0


def _entry(steps: list[str], value: Any, label_count: int = 0) -> list[str]:
    name, labels, rest = steps[0], steps[1 : 1 + label_count], steps[1 + label_count :]
    if not _IDENTIFIER.fullmatch(name):
        raise Refusal("is not a valid name; use letters, digits, - and _, and do not start with a digit")
    if not rest and not labels:
        return [f"{name} = {_literal(value)}"]
    if not rest:
        raise Refusal("names a block by its labels; add the name of an attribute in it")
    return [" ".join([name, *map(_string, labels), "{"]), *(_STEP + line for line in _entry(rest, value)), "}"]


def _add_to_block(text: str, block: Node, lines: list[str]) -> str:
    closing, entries, outer = block.end - 1, block.written(), spans.indent(text, block.head)
    has_example = entries and spans.starts_line(text, entries[-1].head)
    margin = spans.indent(text, entries[-1].head) if has_example else outer + _STEP
    lines = [margin + line for line in lines]
    if spans.starts_line(text, closing):
        return spans.insert_lines(text, spans.line_start(text, closing), lines)
    # A block on one line may hold only one attribute, so it has to be opened up.
    inside = text[block.start + 1 : closing].strip()
    parts = ["", *([margin + inside] if inside else []), *lines, outer]
    return spans.replace(text, block.start + 1, closing, spans.newline(text).join(parts))


def _literal(value: Any) -> str:
    return values.literal(value, _string, _key, " = ")


def _key(key: str) -> str:
    return key if _IDENTIFIER.fullmatch(key) and key not in _KEYWORDS else _string(key)


def _string(text: str) -> str:
    """`${x}` becomes `$${x}`. Parsers disagree on the odder cases of that escape, so there the brace is escaped."""

    def escape(found: re.Match[str]) -> str:
        return found[1] + found[0] if found[1] else _ESCAPES.get(found[0]) or f"\\u{ord(found[0]):04x}"

    return f'"{_SPECIAL.sub(escape, text)}"'
