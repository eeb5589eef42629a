"""TOML. `tomllib` judges the text and decodes its scalars; this module only finds where they are."""

import re
import tomllib
from collections.abc import Iterator
from typing import Any

from trimtab.formats import commas, spans, values
from trimtab.formats.base import FormatError, Refusal
from trimtab.formats.nodes import MAX_DEPTH, TOO_DEEP, Budget, Node, Shape
from trimtab.formats.paths import Place
from trimtab.formats.trees import TreeFormat

_STRING = r'''"""(?:[^"\\]|\\[\s\S]|"(?!""))*+"{0,5}|\'\'\'(?:[^']|'(?!''))*+'{0,5}|"(?:[^"\\\n]|\\.)*+"?|'[^'\n]*+'?'''
_TOKEN = re.compile(rf"""{_STRING}|#.*|[\[\]{{}}=,.\n]|[^\s\[\]{{}}=,.#"']++""")
_BARE_KEY = re.compile(r"[A-Za-z0-9_-]+")
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[Tt ][0-9:.]+(?:[Zz]|[-+][0-9:]+)?)?|[0-9]{2}:[0-9:.]+")
_COMMENT = re.compile(r"[ \t]*#")
_LONG_NUMBER = 1000  # Python refuses to convert many more digits


class Toml(TreeFormat):
    """A node's style is `table` under a header, `dotted` if a dotted key implies it, `date`, or a string's quote."""

    def _parse(self, text: str) -> Node:
        tokens = [token for token in _TOKEN.finditer(text) if token[0][0] != "#"]
        _check_size(text, tokens)
        try:
            tomllib.loads(text)
        except tomllib.TOMLDecodeError as error:
            # Its message may quote the file.
            found = re.search(r"\(at line ([0-9]+), column [0-9]+\)$", str(error))
            problem = "not valid TOML; check the quotes and brackets, and that no key or table occurs twice"
            raise FormatError(int(found[1]) if found else text.rstrip().count("\n") + 1, problem) from None
        return _Locator(text, tokens).document()

    def _typed(self, value: str, type: str | None, old: Node | None) -> Any:
        new = super()._typed(value, type, old)
        new = value if new is None else new  # TOML has no null
        _check_writable(new)
        return new

    def _replace(self, text: str, place: Place, value: Any) -> str:
        node = place.node
        if node.implied or node.style == "table":
            raise Refusal("is a table; set its keys one by one, or unset it first")
        written = _literal(value)
        if isinstance(value, str) and node.style == "date" and _DATE.fullmatch(value):
            written = value
        elif isinstance(value, str) and node.style == "'" and "'" not in value and value.isprintable():
            written = f"'{value}'"
        return spans.replace(text, node.start, node.end, written)

    def _insert(self, text: str, place: Place, value: Any) -> str:
        chain, node, missing = place.chain, place.node, place.missing
        if node.shape is Shape.LIST:
            if node.inline:
                return commas.add(text, node, _literal(values.nested(missing[1:], value)))
            raise Refusal("would add a table to an array of tables; add that in the file itself")
        at = max(index for index, link in enumerate(chain) if not link.implied)
        holder, steps = chain[at], [link.key for link in chain[at + 1 :]] + missing
        entry = f"{_dotted(steps)} = {_literal(value)}"
        if holder.inline:
            return commas.add(text, holder, entry)
        if len(steps) > 1 and node.style != "dotted" and all(link.shape is Shape.MAP for link in chain):
            header = _dotted([link.key for link in chain[1:]] + missing[:-1])
            return spans.append_paragraph(text, [f"[{header}]", f"{_key(missing[-1])} = {_literal(value)}"])
        if holder.end:
            return spans.insert_lines(text, spans.next_line(text, holder.end), [spans.indent(text, holder.end) + entry])
        return spans.insert_lines(text, _before_first_table(text, holder), [entry])

    def _remove(self, text: str, place: Place, doomed: list[Node]) -> str:
        return super()._remove(text, place, [piece for node in doomed for piece in _with_subtables(node)])


class _Locator:
    """Builds the tree of a text that is known to be valid."""

    def __init__(self, text: str, tokens: list[re.Match[str]]) -> None:
        self._text = text
        self._tokens = tokens[::-1]
        self._known: dict[tuple[Node, str], Node] = {}

    def document(self) -> Node:
        table = root = Node(Shape.MAP, style="table")
        while self._skip("\n"):
            if self._next() == "[":
                table = self._header(root)
            else:
                table.end = self._pair(table).end
        return root

    def _header(self, root: Node) -> Node:
        head = self._tokens.pop().start()
        is_array = self._next() == "["
        self._skip("[")
        *parents, key = self._keys()
        holder = self._descend(root, parents, head, "")
        table = self._child(holder, key, head, Shape.LIST if is_array else Shape.MAP, "")
        if is_array:
            self._tokens.pop()
            table = table.add(Node(Shape.MAP))
        table.head, table.end, table.style, table.implied = head, self._tokens.pop().end(), "table", False
        return table

    def _pair(self, table: Node) -> Node:
        head = self._tokens[-1].start()
        *parents, key = self._keys()
        self._tokens.pop()
        return self._descend(table, parents, head, "dotted").add(self._value(), key, head)

    def _value(self) -> Node:
        first = last = self._tokens.pop()
        if first[0] in "[{":
            node = Node(Shape.LIST if first[0] == "[" else Shape.MAP, first.start(), inline=True)
            while self._skip(",\n") not in "]}":
                if node.shape is Shape.LIST:
                    node.add(self._value())
                else:
                    self._pair(node)
            node.end = self._tokens.pop().end()
            return node
        while self._next() not in ("", ",", "]", "}", "\n"):  # a float or a date is several tokens
            last = self._tokens.pop()
        written = self._text[first.start() : last.end()]
        value = _decode(written)
        if not isinstance(value, str | int | float):
            return Node(Shape.SCALAR, first.start(), last.end(), written, style="date")
        return Node(Shape.SCALAR, first.start(), last.end(), value, style=written[0] if written[0] == "'" else "")

    def _keys(self) -> list[str]:
        keys = []
        while self._skip(".") not in "=]":
            written = self._tokens.pop()[0]
            keys.append(_decode(written) if written[0] in "'\"" else written)
        return keys

    def _descend(self, table: Node, keys: list[str], head: int, style: str) -> Node:
        for key in keys:
            table = self._child(table, key, head, Shape.MAP, style)
            table = table.items[-1] if table.shape is Shape.LIST else table
        return table

    def _child(self, table: Node, key: str, head: int, shape: Shape, style: str) -> Node:
        if (table, key) not in self._known:
            self._known[table, key] = table.add(Node(shape, style=style, implied=True), key, head)
        return self._known[table, key]

    def _next(self) -> str:
        return self._tokens[-1][0] if self._tokens else ""

    def _skip(self, marks: str) -> str:
        while self._next() in tuple(marks):
            self._tokens.pop()
        return self._next()


def _check_size(text: str, tokens: list[re.Match[str]]) -> None:
    """Before tomllib sees it, which recurses into brackets and takes quadratic time over a dotted key."""
    budget, depth, dots = Budget(text), 0, 0
    for token in tokens:
        depth += (token[0] in "[{") - (token[0] in "]}")
        dots = 0 if token[0] in "=,\n" else dots + (token[0] == ".")
        if dots > MAX_DEPTH:
            raise FormatError.at(text, token.start(), TOO_DEEP)
        if len(token[0]) > _LONG_NUMBER and token[0][0] not in "'\"":
            raise FormatError.at(text, token.start(), "has a word or number that is too long; put it in quotes")
        if token[0] in "=,.[{":
            budget.spend(token.start(), depth)


def _with_subtables(node: Node) -> Iterator[Node]:
    """The tables below a table may stand anywhere in the file."""
    yield node
    if node.style == "table":
        for entry in node.written():
            yield from _with_subtables(entry)


def _before_first_table(text: str, root: Node) -> int:
    """And before the comment that is attached to it."""
    if not root.items:
        return len(text)
    position = spans.line_start(text, min(item.head for item in root.items))
    while position and _COMMENT.match(text, spans.line_start(text, position - 1)):
        position = spans.line_start(text, position - 1)
    return position


def _check_writable(value: Any) -> None:
    if value is None:
        raise Refusal("TOML has no null; leave it out")
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        raise Refusal("is too large for TOML, whose integers have 64 bits; use a smaller number")
    if isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            _check_writable(item)


def _decode(written: str) -> Any:
    return tomllib.loads(f"v = {written}")["v"]


def _key(key: str) -> str:
    return key if _BARE_KEY.fullmatch(key) else values.quoted(key)


def _dotted(keys: list[str]) -> str:
    return ".".join(map(_key, keys))


def _literal(value: Any) -> str:
    return values.literal(value, values.quoted, _key, " = ")
