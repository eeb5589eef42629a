"""Files of environment variables, as shells and Docker Compose read them."""

import re
from collections.abc import Iterator

from trimtab.formats.base import FormatError
from trimtab.formats.lines import Assignment, LineFormat, Spelling, Statement

_NAME = r"[A-Za-z_][A-Za-z0-9_.-]*+"
_UNQUOTED = r"""(?!['"])(?:(?<![ \t])#|[^ \t\r\n#]|[ \t]++(?=[^#\r\n]))*+"""
_LINE = re.compile(
    rf"[ \t]*+(?:(?:export[ \t]++(?!=))?(?P<name>{_NAME})[ \t]*+=[ \t]*+"
    rf"""(?P<value>'[^']*+'|"(?:[^"\\]|\\[\s\S])*+"|{_UNQUOTED})[ \t]*+)?(?:#.*)?\r?(?:\n|\Z)"""
)
_BARE = re.compile(r"[\w.,:/@%+=-]*", re.ASCII)
_ESCAPE = re.compile(r"""\\([nrt"\\$`])""")
_LETTERS = {"n": "\n", "r": "\r", "t": "\t"}


class Dotenv(LineFormat):
    _separator = "="
    _valid_name = re.compile(_NAME)
    _name_rule = "letters, digits and _, and do not start with a digit"

    def canonical(self, name: str) -> str:
        return name

    def _scan(self, text: str) -> Iterator[Statement]:
        position = 0
        while position < len(text):
            if not (found := _LINE.match(text, position)):
                raise FormatError.at(text, position, "expected NAME=value; add the = or close the quote")
            if found["name"]:
                yield Statement.matched(found, found["name"], *_unquote(found["value"]))
            position = found.end()

    def _spell(self, assignment: Assignment) -> Spelling:
        value = assignment.value
        if not assignment.quote and _BARE.fullmatch(value):
            return Spelling(value, value)
        # Readers agree on single quotes around $, and disagree on a backslash between them.
        keeps_double = assignment.quote == '"' and not re.search("[$`]", value)
        if keeps_double or re.search(r"['\\]", value):
            return Spelling('"' + re.sub(r'["\\$`]', r"\\\g<0>", value) + '"', value)
        return Spelling(f"'{value}'", value)

    def _line(self, assignment: Assignment, name: str, written: str) -> str:
        last = assignment.statements[-1] if assignment.statements else None
        is_exported = last is not None and assignment.text[last.start : last.name_end].split()[:-1] == ["export"]
        return ("export " if is_exported else "") + super()._line(assignment, name, written)


def _unquote(written: str) -> tuple[str, str]:
    """The value and its quotation mark."""
    if not written.startswith(("'", '"')):
        return written, ""
    value = written[1:-1].replace("\r\n", "\n")
    if written[0] == '"':
        value = _ESCAPE.sub(lambda found: _LETTERS.get(found[1], found[1]), value)
    return value, written[0]
