"""XML. Names are paths from the root element, with `@` before an attribute."""

import re
from typing import Any

from trimtab.formats import spans, xml_tree
from trimtab.formats.base import Refusal
from trimtab.formats.nodes import Node, Shape
from trimtab.formats.paths import Place
from trimtab.formats.trees import TreeFormat

_NAME = re.compile(r"(?:[^\W\d][\w.-]*+:)?[^\W\d][\w.-]*+")
_FORBIDDEN = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_NOT_UTF = re.compile(r"""<\?xml[^>]*?encoding\s*=\s*["'](?!(?i:utf))""")
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "'": "&apos;"}
_TRAILING_COMMENT = re.compile(r"[ \t]*+(?:<!--(?:(?!-->).)*+-->[ \t]*+)?(?=\r?\n)")


class Xml(TreeFormat):
    _has_types = False
    _side_effect = "would leave XML that is not well-formed; check the name, and that its prefix is declared"

    def _parse(self, text: str) -> Node:
        return xml_tree.parse(text)

    def _typed(self, value: str, type: str | None, old: Node | None) -> Any:
        if _FORBIDDEN.search(value):
            raise Refusal("has a control character that XML cannot hold; remove it")
        return value

    def _replace(self, text: str, place: Place, value: Any) -> str:
        node = place.node
        if node.shape is Shape.SCALAR:
            return spans.replace(text, node.start, node.end - 1, _escape(text, value, node.style))
        if _elements(node):
            raise Refusal("holds other elements; set one of them, or unset it first")
        if node.style == "empty":
            return _open(text, node, _escape(text, value))
        if node.style == "broken":
            raise Refusal("has a comment in the middle of its text; move the comment in the file first")
        written = _escape(text, value)
        if text.startswith("<![CDATA[", node.start) and value.isprintable() and value.isascii() and "]]>" not in value:
            written = f"<![CDATA[{value}]]>"
        return spans.replace(text, node.start, node.inner, written)

    def _insert(self, text: str, place: Place, value: Any) -> str:
        node, steps = place.node, place.missing
        if node.shape is Shape.LIST:
            raise Refusal("would repeat an element once more; add that in the file itself")
        _check_names(steps)
        if len(place.chain) == 1:
            if node.items or steps[0].startswith("@"):
                raise Refusal("does not start with the root element; put that element's name first")
            return spans.insert_lines(text, len(text), [_element(text, steps, value)])
        if steps[0].startswith("@"):
            ends = [item.end for item in node.items if item.shape is Shape.SCALAR]
            return spans.insert(text, max(ends, default=node.head + 1 + len(node.key)), _element(text, steps, value))
        if node.value:
            raise Refusal(r"lies below an element with text; unset that first, or write \. for a dot in a name")
        new = _element(text, steps, value)
        if node.style == "empty":
            return _open(text, node, new)
        closing, siblings = text.rindex("<", 0, node.end), _elements(node)
        if not spans.starts_line(text, closing):
            return spans.insert(text, closing, new)
        margin = spans.indent(text, siblings[-1].head) if siblings else spans.indent(text, closing) + "  "
        return spans.insert_lines(text, spans.line_start(text, closing), [margin + new])

    def _remove(self, text: str, place: Place, doomed: list[Node]) -> str:
        if len(place.chain) == 2:
            raise Refusal("is the root element, which a file must have; unset what is in it")
        return spans.cut(text, (_extent(text, node) for node in doomed))


def _extent(text: str, node: Node) -> tuple[int, int]:
    if node.shape is Shape.SCALAR:
        return len(text[: node.head].rstrip()), node.end
    if spans.starts_line(text, node.head) and _TRAILING_COMMENT.match(text, node.end):
        return spans.line_start(text, node.head), spans.next_line(text, node.end)
    return node.head, node.end


def _elements(node: Node) -> list[Node]:
    return [item for item in node.items if item.shape is Shape.MAP]


def _check_names(steps: list[str]) -> None:
    if not all(_NAME.fullmatch(step) for step in [*steps[:-1], steps[-1].removeprefix("@")]):
        raise Refusal("is not a valid name; use letters, digits, - and _, and @ before an attribute at the end")
    if any(step.endswith(":include") for step in steps):
        raise Refusal("reads another file, so it cannot be set; set that file's parameters here instead")


def _open(text: str, node: Node, content: str) -> str:
    """Turn <a/> into <a>content</a>."""
    return spans.replace(text, node.end - 2, node.end, f">{content}</{node.key}>")


def _element(text: str, steps: list[str], value: str) -> str:
    name, *rest = steps
    if name.startswith("@"):
        return ' {}="{}"'.format(name[1:], _escape(text, value, '"'))
    if rest and rest[0].startswith("@"):
        return f"<{name}{_element(text, rest, value)}/>"
    return f"<{name}>{_element(text, rest, value) if rest else _escape(text, value)}</{name}>"


def _escape(text: str, value: str, quote: str = "") -> str:
    """Blanks at either end become references too, which tells them from indentation."""
    beyond_encoding = "\xa0-\U0010ffff" if _NOT_UTF.match(text) else ""
    special = f"[&<>{quote}\t\n\r\x7f-\x9f\u2028{beyond_encoding}]" + ("" if quote else r"|\A | \Z")
    return re.sub(special, lambda found: _ENTITIES.get(found[0], f"&#{ord(found[0])};"), value)
