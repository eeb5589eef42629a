"""JSON. The standard library judges the text and decodes its scalars; this module only finds where they are."""

import json
import re
from typing import Any

from trimtab.formats import commas, spans, values
from trimtab.formats.base import FormatError
from trimtab.formats.nodes import Budget, Node, Shape
from trimtab.formats.paths import Place
from trimtab.formats.trees import TreeFormat

_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"?|[{}\[\]]|[^\s{}\[\]:,"]++')
_LONG_NUMBER = 4000  # Python refuses to convert many more digits


class Json(TreeFormat):
    def _parse(self, text: str) -> Node:
        if not text.strip():
            return Node(Shape.MAP)
        _validate(text)
        document = Node(Shape.LIST)
        open_nodes, key = [document], None
        for token in _TOKEN.finditer(text):
            holder = open_nodes[-1]
            if token[0] in "]}":
                open_nodes.pop().end = token.end()
            elif holder.shape is Shape.MAP and key is None:
                key = token
            else:
                if token[0] in "[{":
                    node = Node(Shape.LIST if token[0] == "[" else Shape.MAP, token.start(), inline=True)
                    open_nodes.append(node)
                else:
                    node = Node(Shape.SCALAR, *token.span(), json.loads(token[0]))
                holder.add(node, json.loads(key[0]) if key else "", key.start() if key else None)
                key = None
        if document.items[0].shape is Shape.SCALAR:
            raise FormatError.at(text, document.items[0].start, "is a single value; put parameters in an object")
        return document.items[0]

    def _replace(self, text: str, place: Place, value: Any) -> str:
        return spans.replace(text, place.node.start, place.node.end, _literal(value))

    def _insert(self, text: str, place: Place, value: Any) -> str:
        node, (key, *rest) = place.node, place.missing
        if not text.strip():
            return spans.insert_lines(text, len(text), [_literal(values.nested(place.missing, value))])
        if node.shape is Shape.SCALAR:
            return self._replace(text, place, values.nested(place.missing, value))
        is_compact = '":' in text and not re.search(r'"\s*:\s', text)
        equals, between = (":", ",") if is_compact else (": ", ", ")
        entry = _literal(values.nested(rest, value), equals)
        entry = values.quoted(key) + equals + entry if node.shape is Shape.MAP else entry
        return commas.add(text, node, entry, between=between)


def _validate(text: str) -> None:
    budget, depth = Budget(text), 0
    for token in _TOKEN.finditer(text):  # first, because json.loads recurses
        depth += (token[0] in "[{") - (token[0] in "]}")
        budget.spend(token.start(), depth)
        if token[0] in ("NaN", "Infinity", "-Infinity") or (token[0][0] != '"' and len(token[0]) > _LONG_NUMBER):
            raise FormatError.at(text, token.start(), "is not a number that JSON has; put it in quotes")
    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        problem = re.sub(r"(?: starting)? at$", "", error.msg)
        fix = _fix(text[: error.pos].rstrip()[-1:], text[error.pos :])
        raise FormatError(error.lineno, f"not valid JSON ({problem[0].lower()}{problem[1:]}); {fix}") from None


def _fix(before: str, rest: str) -> str:
    """Some programs allow these slips in their files. Python 3.13 points at a last comma, and earlier ones after it."""
    if rest.startswith(("//", "/*", "#")):
        return "remove the comment"
    if re.match(r",\s*[]}]", before + rest) or re.match(r",\s*[]}]", rest):
        return "remove the comma after the last item"
    return "check the quotes, commas and brackets"


def _literal(value: Any, equals: str = ": ") -> str:
    return values.literal(value, values.quoted, values.quoted, equals)
