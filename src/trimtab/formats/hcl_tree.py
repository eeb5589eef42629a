"""The tree of an HCL file, built from python-hcl2's parse tree."""

import re
import textwrap
from collections.abc import Iterator
from typing import Any

from hcl2.parser import parser
from lark import Token, Tree, UnexpectedInput

from trimtab.formats.base import FormatError
from trimtab.formats.nodes import Budget, Node, Shape

_WORDS = {"true": True, "false": False, "null": None}
_NUMBER = re.compile(r"-?[0-9]{1,4000}(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_ESCAPE = re.compile(r"\\(u[0-9A-Fa-f]{4}|U000[0-9A-Fa-f]{5}|U0010[0-9A-Fa-f]{4}|.)|\$(\$\{)|%(%\{)")
_LETTERS = {"n": "\n", "r": "\r", "t": "\t", '"': '"', "\\": "\\"}
_TEMPLATE = re.compile(r"(?<!\$)\$\{|(?<!%)%\{")
_BLANK_AFTER_HEREDOC = re.compile(r"<<-?\w+[ \t]+\r?$")
_OPENING, _CLOSING = ("{", "[", "(", "${", "%{"), ("}", "]", ")")


def parse(text: str) -> Node:
    """A block is a map with the style `block`. Its type and all labels but the last are implied maps above it."""
    try:
        return _Builder(text).document()
    except UnexpectedInput as error:
        # Its message quotes the file.
        line = min(max(error.line, 1), text.rstrip().count("\n") + 1)
        if _BLANK_AFTER_HEREDOC.search(text.split("\n")[line - 1]):
            raise FormatError(line, "not valid HCL; remove the blanks after the word that opens the heredoc") from None
        raise FormatError(line, "not valid HCL; check the quotes, the brackets and the = signs") from None


class _Builder:
    def __init__(self, text: str) -> None:
        self._text = text + "\n"  # the grammar wants one after a comment

    def document(self) -> Node:
        # Token by token, so that a file that is too large or too deep is given up early.
        budget, depth = Budget(self._text), 0
        parsing: Any = parser().parse_interactive(self._text)
        token = None
        for token in parsing.iter_parse():
            depth += (token in _OPENING) - (token in _CLOSING) if token.type != "STRING_CHARS" else 0
            if token.type != "NL_OR_COMMENT":
                budget.spend(token.start_pos or 0, depth)
        root = Node(Shape.MAP, style="block", repeats=True)
        self._fill(root, parsing.feed_eof(token).children[0])
        return root

    def _fill(self, holder: Node, body: Any) -> None:
        attributes: set[str] = set()
        labels: dict[tuple[Node, str], Node] = {}
        for entry in _parts(body):
            head, end = self._span(entry)
            first, *_, last = _parts(entry)
            if entry.data == "attribute":
                if (key := self._key(first)) in attributes:
                    raise FormatError.at(self._text, head, "repeats an attribute of its block; remove one of the two")
                attributes.add(key)
                holder.add(self._value(last), key, head)
                continue
            *names, opening, inside, _ = _parts(entry)
            parent = holder
            for key in map(self._key, names[:-1]):
                if (parent, key) not in labels:
                    labels[parent, key] = parent.add(Node(Shape.MAP, implied=True, repeats=True), key, head)
                parent = labels[parent, key]
            block = Node(Shape.MAP, opening.start_pos, end, style="block", repeats=True)
            self._fill(parent.add(block, self._key(names[-1]), head), inside)

    def _value(self, part: Any) -> Node:
        start, end = self._span(part)
        while isinstance(part, Tree) and part.data == "expr_term" and len(part.children) == 1:
            part = part.children[0]
        kind, written = getattr(part, "data", ""), self._text[start:end]
        if kind in ("tuple", "object"):
            node = Node(Shape.LIST if kind == "tuple" else Shape.MAP, start, end, inline=True)
            for item in (item for item in _parts(part) if isinstance(item, Tree)):
                if kind == "tuple":
                    node.add(self._value(item))
                else:
                    key, *_, value = _parts(item)
                    node.add(self._value(value), self._key(key), self._span(key)[0])
            return node
        if written in _WORDS:
            return Node(Shape.SCALAR, start, end, _WORDS[written])
        if number := _NUMBER.fullmatch(written):
            return Node(Shape.SCALAR, start, end, float(written) if any(number.groups()) else int(written))
        if kind == "string" and not _TEMPLATE.search(written):
            return Node(Shape.SCALAR, start, end, self._unquote(written, start))
        if kind in ("heredoc_template", "heredoc_template_trim"):
            return Node(Shape.SCALAR, start, end, _heredoc(written), opaque=bool(_TEMPLATE.search(written)))
        return Node(Shape.SCALAR, start, end, _expression(part), style=kind, opaque=True)

    def _key(self, part: Any) -> str:
        start, end = self._span(part)
        written = self._text[start:end]
        return self._unquote(written, start) if written[0] == written[-1] == '"' else written

    def _unquote(self, written: str, position: int) -> str:
        def decode(found: re.Match[str]) -> str:
            if not (code := found[1]):
                return found[2] or found[3]
            if len(code) == 1 and code not in _LETTERS:
                raise FormatError.at(self._text, position, r"has an unknown escape; write \\ for a backslash")
            return _LETTERS.get(code) or chr(int(code[1:], 16))

        if "\n" in written:
            raise FormatError.at(self._text, position, "has a string that does not end on its line; close the quote")
        return _ESCAPE.sub(decode, written[1:-1])

    def _span(self, part: Any) -> tuple[int, int]:
        """Without the line break that the grammar counts to a heredoc, or the comment after an operation."""
        start, end = _edge(part, 0).start_pos or 0, _edge(part, -1).end_pos or 0
        return start, start + len(self._text[start:end].rstrip("\r\n"))


def _parts(tree: Any) -> list[Any]:
    return [part for part in tree.children if part is not None and getattr(part, "data", "") != "new_line_or_comment"]


def _edge(part: Any, side: int) -> Token:
    while isinstance(part, Tree):
        part = _parts(part)[side]
    token: Token = part
    return token


def _tokens(part: Any) -> Iterator[Token]:
    pending = [part]  # not by recursion: a long sum is a deep tree
    while pending:
        if isinstance(part := pending.pop(), Tree):
            pending += reversed(_parts(part))
        else:
            yield part


def _expression(part: Any) -> str:
    """Its text without comments and spacing, but for a space between words."""
    pieces: list[str] = []
    previous = None
    for token in _tokens(part):
        is_apart = previous is not None and previous.end_pos != token.start_pos
        if is_apart and re.fullmatch(r"\w\w", pieces[-1][-1] + token[0]):
            pieces.append(" ")
        pieces.append(token.strip() if token.type in ("EQ", "COLON") else token)
        previous = token
    return "".join(pieces)


def _heredoc(written: str) -> str:
    body = written.replace("\r\n", "\n").partition("\n")[2]
    body = body[: body.rfind("\n") + 1].replace("$${", "${").replace("%%{", "%{")
    return textwrap.dedent(body) if written.startswith("<<-") else body
