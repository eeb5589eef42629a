"""postgresql.conf."""

import re
from collections.abc import Iterator

from trimtab.formats import spans
from trimtab.formats.base import FormatError
from trimtab.formats.lines import Assignment, LineFormat, Spelling, Statement, unescape_bytes

INCLUDES = frozenset({"include", "include_dir", "include_if_exists"})
LITERAL = re.compile(r"'(?:[^'\\\n]|\\.|'')*+'")
# Less than PostgreSQL takes without quotes, which is full of surprises: `a.b` and `1.5GB` are syntax errors.
BARE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*|-?[0-9]+(?:[A-Za-z]*|\.[0-9]+)")

_LETTER = r"(?:[A-Za-z_]|[^\0-\x7f])"  # as one class with a range up to U+10FFFF, it is slow to compile
_WORD = rf"{_LETTER}(?:[A-Za-z_0-9]++|{_LETTER})*+"
_MORE = rf"(?:{_LETTER}|[0-9._:/-])"
_NUMBER = r"[-+]?(?:[0-9]*+\.[0-9]*+(?:[Ee][-+]?[0-9]++)?|(?:0x[0-9A-Fa-f]++|[0-9]++)[A-Za-z]*+)"
_UNQUOTED = rf"(?!{_WORD}\.{_WORD}(?!{_MORE})){_WORD}{_MORE}*+"
_NAME = rf"{_WORD}(?:\.{_WORD})?+"
_LINE = re.compile(
    rf"[ \t]*+(?:(?P<name>{_NAME})(?!{_MORE})[ \t]*+=?[ \t]*+"
    rf"(?P<value>{LITERAL.pattern}|{_NUMBER}|{_UNQUOTED})[ \t]*+)?(?:#.*)?"
)
_ESCAPE = re.compile(rb"\\([0-7]{1,3})|(?:\\|')(.)")
_LETTERS = {b"b": b"\b", b"f": b"\f", b"n": b"\n", b"r": b"\r", b"t": b"\t"}


class Postgresql(LineFormat):
    _separator = " = "
    _valid_name = re.compile(_NAME)
    _name_rule = "letters, digits and _, with at most one dot"
    _includes = INCLUDES

    def canonical(self, name: str) -> str:
        return " ".join(name.lower().split())

    def _scan(self, text: str) -> Iterator[Statement]:
        for start, line in spans.lines(text):
            if not (found := _LINE.fullmatch(line)):
                problem = "expected name = value; put a value that is not one word or number in single quotes"
                raise FormatError.at(text, start, problem)
            if written := found["value"]:
                value, mark = (unquote(written), "'") if written[0] == "'" else (written, "")
                yield Statement.matched(found, found["name"], value, mark, start)

    def _spell(self, assignment: Assignment) -> Spelling:
        value = assignment.value
        if LITERAL.fullmatch(value):
            return Spelling(value, unquote(value))
        return Spelling(value if BARE.fullmatch(value) and not assignment.quote else quote(value), value)


def is_valid(text: str) -> bool:
    return all(_LINE.fullmatch(line) for _, line in spans.lines(text))


def quote(value: str) -> str:
    return "'" + value.replace("\\", "\\\\").replace("'", "''").replace("\t", r"\t") + "'"


def unquote(literal: str) -> str:
    return unescape_bytes(_ESCAPE, literal[1:-1], _LETTERS, 8)
