"""The core of the formats that hold one parameter on each line."""

import itertools
import re
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

from trimtab.formats import spans
from trimtab.formats.base import MAX_VALUES, Edit, Format, FormatError, Refusal, Setting

_CONTROL = re.compile("[\0-\x08\n-\x1f\x7f-\x9f\u2028\u2029]")


@dataclass(frozen=True, slots=True)
class Statement:
    """One occurrence of a parameter."""

    name: str
    value: str
    start: int  # of its first line
    name_end: int
    value_start: int  # of the value as it is written, quotes included
    value_end: int
    quote: str = ""
    path: tuple[str, ...] = ()  # if it is not just the name

    @classmethod
    def matched(cls, found: re.Match[str], name: str, value: str, quote: str, offset: int = 0) -> "Statement":
        """From a match of whole lines that has the groups `name` and `value`."""
        start, name_end = offset + found.start(), offset + found.end("name")
        return cls(name, value, start, name_end, offset + found.start("value"), offset + found.end("value"), quote)

    def span(self, text: str) -> tuple[int, int]:
        return self.start, spans.next_line(text, self.value_end)


@dataclass(frozen=True, slots=True)
class Assignment:
    """A request to set a parameter, with what is needed to write it as the file does."""

    text: str
    statements: list[Statement]
    name: str
    value: str
    type: str | None
    old: Statement | None  # the occurrence that is rewritten

    @property
    def quote(self) -> str:
        return self.old.quote if self.old else ""


@dataclass(frozen=True, slots=True)
class Spelling:
    written: str
    value: str  # what it reads as


class LineFormat(Format):
    """A subclass finds statements and spells values. Which lines change, and how, is decided here."""

    _separator: str  # between a name and its value, where the file has no example
    _valid_name: re.Pattern[str]
    _name_rule: str
    _includes: frozenset[str] = frozenset()
    _repeating: frozenset[str] = frozenset()

    @abstractmethod
    def _scan(self, text: str) -> Iterator[Statement]: ...

    @abstractmethod
    def _spell(self, assignment: Assignment) -> Spelling: ...

    def _is_include(self, key: str) -> bool:
        return key in self._includes

    def _accumulates(self, key: str) -> bool:
        return self._is_include(key) or key in self._repeating

    def _combine(self, key: str, values: list[str]) -> str:
        return " ".join(values) if self._accumulates(key) else values[-1]

    def _add(self, assignment: Assignment, written: str) -> str:
        return spans.insert_lines(
            assignment.text, len(assignment.text), [self._line(assignment, assignment.name, written)]
        )

    def _line(self, assignment: Assignment, name: str, written: str) -> str:
        if not self._valid_name.fullmatch(name):
            raise Refusal(f"is not a valid name; use {self._name_rule}")
        return name + self._usual_separator(assignment) + written

    def _usual_separator(self, assignment: Assignment) -> str:
        for statement in reversed(assignment.statements):
            separator = assignment.text[statement.name_end : statement.value_start]
            if separator.strip() in ("=", ":") and statement.value:
                return re.sub(r"\s+", " ", separator)
        return self._separator

    def _rewrite(self, assignment: Assignment, old: Statement, written: str) -> str:
        text = assignment.text
        if old.name_end == old.value_start and not old.quote and written:
            written = self._usual_separator(assignment) + written
        if old.value_start == old.value_end and text.startswith("#", old.value_end):
            written += " "
        return spans.replace(text, old.value_start, old.value_end, written)

    def _read(self, text: str) -> dict[str, Setting]:
        line = spans.line_numbers(text)
        settings = {}
        for key, group in self._grouped(self._statements(text)).items():
            last = group[-1]
            value = self._combine(key, [statement.value for statement in group])
            settings[key] = Setting(last.name, last.path or (last.name,), value, line(last.start))
        return settings

    def _meaning(self, text: str) -> dict[str, str]:
        return self._values(self._grouped(self._statements(text)))

    def _set(self, text: str, name: str, value: str, type: str | None) -> Edit | None:
        statements = self._statements(text)
        groups = self._grouped(statements)
        key, values = self.canonical(name), self._values(groups)
        if self._is_include(key):
            raise Refusal("reads another file, so it cannot be set; set that file's parameters here instead")
        if values.get(key) == value:
            return None
        group = groups.get(key, [])
        old = group[-1] if group else None
        assignment = Assignment(text, statements, name, value, type, old)
        _refuse_control_characters(name + value)
        spelling = self._spell(assignment)
        if values.get(key) == spelling.value:
            return None
        _refuse_control_characters(spelling.value)  # a quoted value can hold them as escapes
        text = self._rewrite(assignment, old, spelling.written) if old else self._add(assignment, spelling.written)
        if self._accumulates(key):
            text = spans.cut(text, (statement.span(text) for statement in group[:-1]))
        return Edit(text, values | {key: spelling.value})

    def _unset(self, text: str, name: str) -> Edit | None:
        groups = self._grouped(self._statements(text))
        if not (group := groups.pop(self.canonical(name), None)):
            return None
        return Edit(spans.cut(text, (statement.span(text) for statement in group)), self._values(groups))

    def _statements(self, text: str) -> list[Statement]:
        statements = list(itertools.islice(self._scan(text), MAX_VALUES + 1))
        if len(statements) > MAX_VALUES:
            raise FormatError.at(text, statements[-1].start, f"the file has more than {MAX_VALUES:,} values; split it")
        return statements

    def _grouped(self, statements: list[Statement]) -> dict[str, list[Statement]]:
        groups: dict[str, list[Statement]] = {}
        for statement in statements:
            groups.setdefault(self.canonical(statement.name), []).append(statement)
        return groups

    def _values(self, groups: dict[str, list[Statement]]) -> dict[str, str]:
        return {key: self._combine(key, [statement.value for statement in group]) for key, group in groups.items()}


def unescape_bytes(escape: re.Pattern[bytes], text: str, letters: dict[bytes, bytes], base: int) -> str:
    """Decode escapes that stand for bytes, several of which may make up one character.

    The pattern's groups are the digits of a byte, and a letter that stands for itself unless `letters` has it.
    """

    def decode(found: re.Match[bytes]) -> bytes:
        digits, letter = found.groups()
        return bytes([int(digits, base) % 256]) if digits else letters.get(letter, letter)

    return escape.sub(decode, text.encode(errors="surrogateescape")).decode(errors="surrogateescape")


def _refuse_control_characters(text: str) -> None:
    if _CONTROL.search(text):
        raise Refusal("has a line break or another control character that is not a tab; remove it")
