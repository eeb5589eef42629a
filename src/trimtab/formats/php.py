"""php.ini. Sections are only headings there, until the first [PATH=...] or [HOST=...]."""

import itertools
import re
from collections.abc import Iterator

from trimtab.formats import spans
from trimtab.formats.base import FormatError, Refusal
from trimtab.formats.lines import Assignment, Spelling, Statement
from trimtab.formats.sections import HEADER, SectionFormat

_NAME = r"[\w.-]++(?:\[[\w.-]*+\])?+"
# As in "C:\php\", a backslash does not escape a quote that ends its line.
_QUOTED = re.compile(r""""(?:[^"\\]|\\(?!"\r?$)[\s\S])*+\\?"|'[^']*+'""", re.MULTILINE)
_VALUE = rf"""(?:[ \t]*+(?:{_QUOTED.pattern}|\$\{{[^{{}}\n]*+\}}|[^ \t\r\n;="']))*+"""
_LINE = re.compile(
    rf"(?:{HEADER.pattern}|[ \t]*+(?:#.*|(?P<name>{_NAME})(?:[ \t]*+=[ \t]*+(?P<value>{_VALUE}))?)?)"
    r"[ \t]*+(?:;.*)?\r?(?:\n|\Z)",
    re.MULTILINE,
)
_SCOPE = re.compile(r"(?:PATH|HOST)=", re.IGNORECASE)
_VARIABLE = re.compile(r"(?<!\\)(?:\\\\)*+\$\{")
_ESCAPE = re.compile(r"""\\(["\\$])""")
# These are written bare, since in quotes PHP would not work them out.
_SWITCH = re.compile(r"on|off|yes|no|true|false", re.IGNORECASE)
_OPERAND = r"[~!( ]*+(?:(?:E|PHP)_[A-Z_]++|-?[0-9]++)[) ]*+"
_EXPRESSION = re.compile(rf"(?=[^A-Z]*+[A-Z])(?! ){_OPERAND}(?:[&|^]{_OPERAND})*+(?<! )")
_KEYWORD = rf"(?i:{_SWITCH.pattern}|none|null)"
_NOT_LITERAL = re.compile(rf"[&|^~!()]|(?<!\S){_KEYWORD}\s|\s{_KEYWORD}$")
# Not a word in capitals, which may be a constant, nor the words that stand for nothing.
_BARE = re.compile(r"(?!(?:[A-Z_][A-Z0-9_]*|(?i:none|null))$)[\w./:,+-]*", re.ASCII)


class Php(SectionFormat):
    """The section only says where a new line goes."""

    _example = ("PHP", "memory_limit")
    _separator = " = "
    _valid_name = re.compile(rf"(?!{_KEYWORD}$){_NAME}", re.ASCII)
    _name_rule = "letters, digits, dots, - and _"
    _repeating = frozenset({"extension", "zend_extension"})

    def canonical(self, name: str) -> str:
        name = name.strip()
        return name.lower() if name.lower() in self._repeating else name

    def _accumulates(self, key: str) -> bool:
        return key in self._repeating or key.endswith("[]")

    def _scan(self, text: str) -> Iterator[Statement]:
        for scope, line in _lines(text):
            if (written := line["value"]) is not None:
                yield Statement.matched(line, scope + line["name"], *_unquote(written))

    def _stay_in_section(self, name: str) -> None:
        if name.lstrip().startswith("["):
            raise Refusal("holds for one path or host only, and those sections are not edited; edit the file itself")

    def _spell(self, assignment: Assignment) -> Spelling:
        value = assignment.value
        if _QUOTED.fullmatch(value):
            return Spelling(value, _unquote(value)[0])
        if self._accumulates(self.canonical(assignment.name)):  # a line for each
            between = spans.newline(assignment.text) + self._line(assignment, assignment.name, "")
            return Spelling(
                between.join(_written(word, assignment.quote) for word in value.split()), " ".join(value.split())
            )
        return Spelling(_written(value, assignment.quote), value)

    def _add(self, assignment: Assignment, written: str) -> str:
        text, line = assignment.text, self._line(assignment, assignment.name, written)
        ends, section, limit = {}, "", len(text)
        for scope, found in _lines(text):
            if scope:
                limit = found.start()
                break
            section = found[1].strip().lower() if found[1] else section
            if found[1] or found["name"]:
                ends[section] = found.end()
        if self._section and self._section.lower() not in ends:
            return spans.append_paragraph(text[:limit], [f"[{self._section}]", line]) + text[limit:]
        return spans.insert_lines(text, ends[self._section.lower()] if self._section else limit, [line])


def _lines(text: str) -> Iterator[tuple[str, re.Match[str]]]:
    """Each with the header of the path or host that it holds for, if any. A later heading does not end that."""
    position, scope = 0, ""
    while position < len(text):
        if not (found := _LINE.match(text, position)):
            problem = "expected [section] or name = value; put a value that holds = or a quote in double quotes"
            raise FormatError.at(text, position, problem)
        scope = f"[{found[1]}]" if found[1] and _SCOPE.match(found[1]) else scope
        yield scope, found
        position = found.end()


def _written(value: str, quote: str) -> str:
    if _SWITCH.fullmatch(value) or _is_expression(value) or (not quote and _BARE.fullmatch(value)):
        return value
    if value and "'" not in value and (quote == "'" or value.endswith("\\")):
        return f"'{value}'"
    return '"' + re.sub(r'["\\$]', r"\\\g<0>", value) + '"'


def _is_expression(text: str) -> bool:
    if not _EXPRESSION.fullmatch(text):
        return False
    depths = list(itertools.accumulate((mark == "(") - (mark == ")") for mark in text))
    return min(depths) >= 0 == depths[-1]


def _unquote(written: str) -> tuple[str, str]:
    """The value and its quotation mark. What PHP has to work out reads as its text, in a form that is no literal's."""
    written = written.replace("\r\n", "\n")
    if not _QUOTED.fullmatch(written):
        if re.search(r"""["']""", written):
            return written, ""
        if "${" in written:
            return f'"{written}"', ""
        if _NOT_LITERAL.search(written) and not _is_expression(written):
            return f"({written})", ""
        return "" if written.lower() in ("none", "null") else written, ""
    if written[0] == "'":
        return written[1:-1], "'"
    return written if _VARIABLE.search(written) else _ESCAPE.sub(r"\1", written[1:-1]), '"'
