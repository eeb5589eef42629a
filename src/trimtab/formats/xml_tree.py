"""The tree of an XML file, built from expat's events. No entity is ever declared, fetched or expanded."""

import itertools
import re
from dataclasses import dataclass
from typing import Any, NoReturn
from xml.parsers import expat

from trimtab.formats import spans
from trimtab.formats.base import FormatError
from trimtab.formats.nodes import Budget, Node, Shape

_ATTRIBUTE = re.compile(r"""\s++([^\s=/>]++)\s*+=\s*+("[^"]*+"|'[^']*+')""")
_TAG_END = re.compile(r"[^>]*+>")
_REFERENCE = re.compile(r"&[^;]*+;")
_BLANKS = " \t\r\n"


@dataclass(slots=True)
class _Text:
    """A piece of an element's text. Literal blanks at either end of the whole are indentation."""

    start: int
    end: int
    data: str
    is_literal: bool


def parse(text: str) -> Node:
    """An attribute is a scalar whose style is its quote. An element is a map, with its text from `start` to `inner`.

    Its style is `empty` for <a/>, and `broken` if markup interrupts the text.
    """
    if not text.strip(_BLANKS):
        return Node(Shape.MAP)
    try:
        root = _Builder(text).document()
        # Names keep their prefixes above, so a second pass has to check that those are declared.
        expat.ParserCreate("utf-8", " ").Parse(text.encode(), True)
    except expat.ExpatError as error:
        problem = (
            f"not valid XML ({expat.ErrorString(error.code)}); check the tags, and write & and < as &amp; and &lt;"
        )
        raise FormatError(error.lineno, problem) from None
    return root


class _Builder:
    def __init__(self, text: str) -> None:
        self._text, self._data = text, text.encode()
        self._budget = Budget(text)
        self._open: list[tuple[Node, list[_Text]]] = [(Node(Shape.MAP), [])]
        self._byte = self._character = 0
        self._in_cdata = False
        parser = self._parser = expat.ParserCreate("utf-8")
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.StartCdataSectionHandler, parser.EndCdataSectionHandler = self._start_cdata, self._end_cdata
        parser.CharacterDataHandler = self._characters
        parser.EntityDeclHandler = parser.SkippedEntityHandler = self._refuse_entity

    def document(self) -> Node:
        self._parser.Parse(self._data, True)
        return self._open[0][0]

    def _position(self) -> int:
        """expat counts bytes."""
        byte = self._parser.CurrentByteIndex
        self._character += len(self._data[self._byte : byte].decode())
        self._byte = byte
        return self._character

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        head = self._position()
        self._budget.spend(head, len(self._open))
        node = self._open[-1][0].add(Node(Shape.MAP, value="", repeats=True), name, head)
        position = head + 1 + len(name)
        while found := _ATTRIBUTE.match(self._text, position):
            self._budget.spend(position, 0)
            attribute = Node(Shape.SCALAR, found.start(2) + 1, found.end(), attributes[found[1]], style=found[2][0])
            position = node.add(attribute, f"@{found[1]}", found.start(1)).end
        node.start = node.inner = node.end = spans.skip(_TAG_END, self._text, position)
        node.style = "empty" if self._text[node.end - 2] == "/" else ""
        self._open.append((node, []))

    def _end(self, name: str) -> None:
        node, pieces = self._open.pop()
        if node.style != "empty":
            node.end = spans.skip(_TAG_END, self._text, self._position())
        solid = [n for n, piece in enumerate(pieces) if not piece.is_literal or piece.data.strip(_BLANKS)]
        if not solid:
            return
        pieces = pieces[solid[0] : solid[-1] + 1]
        first, last = pieces[0], pieces[-1]
        before = len(first.data) - len(first.data.lstrip(_BLANKS)) if first.is_literal else 0
        after = len(last.data) - len(last.data.rstrip(_BLANKS)) if last.is_literal else 0
        data = "".join(piece.data for piece in pieces)
        node.value, node.start, node.inner = data[before : len(data) - after], first.start + before, last.end - after
        if any(self._text[one.end : other.start].strip() for one, other in itertools.pairwise(pieces)):
            node.style = "broken"

    def _characters(self, data: str) -> None:
        start, pieces = self._position(), self._open[-1][1]
        if self._in_cdata:
            pieces.append(_Text(start, start + len(data), data, is_literal=False))
        else:
            reference = _REFERENCE.match(self._text, start)
            pieces.append(_Text(start, reference.end() if reference else start + len(data), data, not reference))

    def _start_cdata(self) -> None:
        self._mark_cdata("<![CDATA[")

    def _end_cdata(self) -> None:
        self._mark_cdata("]]>")

    def _mark_cdata(self, mark: str) -> None:
        start = self._position()
        self._in_cdata = not self._in_cdata
        self._open[-1][1].append(_Text(start, start + len(mark), "", is_literal=False))

    def _refuse_entity(self, *details: Any) -> NoReturn:
        problem = "has an entity, which could read other files or expand without end; write its text out"
        raise FormatError(self._parser.CurrentLineNumber, problem)
