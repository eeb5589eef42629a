"""Java properties, as they are (`props-plus`) and with the quotes of postgresql.conf (`properties`)."""

import contextlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from trimtab.formats import postgresql, spans
from trimtab.formats.base import FormatError
from trimtab.formats.lines import Assignment, LineFormat, Spelling, Statement

_CONTINUED = r"\\\r?\n[ \t\f]*+"
_GAP = rf"(?:[ \t\f]|{_CONTINUED})*+"
_LINE = re.compile(
    rf"{_GAP}(?:[#!].*|(?P<name>(?:{_CONTINUED}|\\.|[^=: \t\f\r\n\\])*+){_GAP}(?P<separator>[=:]?){_GAP}"
    rf"(?P<value>(?:{_CONTINUED}|\\.?|[^\r\n\\])*+))\r?\n?"
)
_ESCAPE = re.compile(rf"{_CONTINUED}|\\(u[0-9A-Fa-f]{{4}}|.?)")
_LETTERS = {"t": "\t", "n": "\n", "f": "\f", "r": "\r"}
_QUOTED = re.compile(rf'{postgresql.LITERAL.pattern}|"(?:[^"\\\n]|\\.)*+"')
_BEFORE_COMMENT = re.compile(rf"({_QUOTED.pattern})[ \t]*+(?:#.*)?|([^\s\\]++)[ \t]++#.*")


class JavaProperties(LineFormat):
    _separator = "="
    _valid_name = re.compile(".+")
    _name_rule = "at least one character"
    _includes = postgresql.INCLUDES

    def canonical(self, name: str) -> str:
        return name

    def _scan(self, text: str) -> Iterator[Statement]:
        found = (line for line in _LINE.finditer(text) if line["name"] or line["separator"])
        for line in found:
            try:
                yield self._statement(line)
            except ValueError:
                raise FormatError.at(
                    text, line.start(), r"\u needs four hex digits; write \\ for a backslash"
                ) from None

    def _statement(self, line: re.Match[str]) -> Statement:
        return Statement.matched(line, _unescape(line["name"]), _unescape(line["value"]), "")

    def _spell(self, assignment: Assignment) -> Spelling:
        return Spelling(_escape(assignment.value, r"^[ =:]"), assignment.value)

    def _line(self, assignment: Assignment, name: str, written: str) -> str:
        return super()._line(assignment, _escape(name, r"[ =:#!]"), written)


class Properties(JavaProperties):
    """KubeBlocks names this format for Java's files and for postgresql.conf, so it has to serve both."""

    def canonical(self, name: str) -> str:
        return name.lower()

    def _statement(self, line: re.Match[str]) -> Statement:
        if not (found := _BEFORE_COMMENT.fullmatch(line["value"])):
            return super()._statement(line)
        quoted, word = found.groups()
        value, quote = (_unquote(quoted), quoted[0]) if quoted else (word, "")
        statement = Statement.matched(line, _unescape(line["name"]), value, quote)
        return replace(statement, value_end=statement.value_start + len(quoted or word))

    def _spell(self, assignment: Assignment) -> Spelling:
        value = assignment.value
        # To PostgreSQL, double quotes are part of a value, as in search_path's "$user".
        if postgresql.LITERAL.fullmatch(value) or (_QUOTED.fullmatch(value) and not _wants_quotes(assignment)):
            with contextlib.suppress(ValueError):  # a bad escape: not well-formed after all
                return Spelling(value, _unquote(value))
        if assignment.quote == '"':
            return Spelling('"' + _escape(value, '"') + '"', value)
        if assignment.quote or (not postgresql.BARE.fullmatch(value) and _wants_quotes(assignment)):
            return Spelling(postgresql.quote(value), value)
        return Spelling(_escape(value, r"""^[ =:'"]|(?<= )#"""), value)


def dumps(values: Mapping[str, str]) -> str:
    """A new Java properties file. Any text is safe in it, a line break included."""
    lines = (f"{_escape(name, '[ =:#!]')}={_escape(value, '^[ =:]')}" for name, value in values.items())
    return "".join(re.sub("[\0-\x1f\x7f]", lambda found: f"\\u{ord(found[0]):04x}", line) + "\n" for line in lines)


def _wants_quotes(assignment: Assignment) -> bool:
    """Java would take quotes for part of the value, so add them only where the file shows that it is not Java's."""

    def has_comment(statement: Statement) -> bool:
        return assignment.text.startswith("#", spans.skip_blanks(assignment.text, statement.value_end))

    if assignment.old and has_comment(assignment.old):
        return True
    return any(s.quote == "'" or has_comment(s) for s in assignment.statements) and postgresql.is_valid(assignment.text)


def _unquote(quoted: str) -> str:
    return postgresql.unquote(quoted) if quoted[0] == "'" else _unescape(quoted[1:-1])


def _unescape(written: str) -> str:
    def decode(found: re.Match[str]) -> str:
        code = found[1] or ""
        return chr(int(code[1:], 16)) if code.startswith("u") else _LETTERS.get(code, code)

    if "\\" not in written:
        return written
    # Java spells a character beyond U+FFFF as two escapes.
    return _ESCAPE.sub(decode, written).encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


def _escape(value: str, special: str) -> str:
    """As ASCII, which means the same whether Java reads the file as Latin-1 or as UTF-8."""
    escaped = re.sub(rf"\\|{special}", r"\\\g<0>", value).replace("\t", r"\t")
    if escaped.isascii():
        return escaped
    units = escaped.encode("utf-16-be")
    codes = (int.from_bytes(units[n : n + 2]) for n in range(0, len(units), 2))
    return "".join(chr(code) if code < 128 else f"\\u{code:04x}" for code in codes)
