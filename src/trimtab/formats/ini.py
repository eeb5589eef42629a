"""ini files, by the rules of MySQL's my.cnf."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePath

from trimtab.formats import spans
from trimtab.formats.base import EditError, FormatError, Refusal, Setting
from trimtab.formats.lines import Assignment, Spelling, Statement
from trimtab.formats.pgbouncer import Pgbouncer
from trimtab.formats.php import Php
from trimtab.formats.sections import DIRECTIVE, HEADER, SectionFormat, uncommented

# Some servers read a line in pieces of 4 KiB, and would take the rest of a longer one for another option.
_MAX_LINE_BYTES = 4000

_BEFORE_COMMENT = re.compile(r"""(?:[^#'"]|'(?:[^'\\]|\\.?)*+'?|"(?:[^"\\]|\\.?)*+"?)*+""")
# Not `name: value`, which would pass for a name alone.
_OPTION = re.compile(
    r"""(?![^=:]*+:[^=]*+$)[ \t]*+(?P<name>[^\s=\[{<'"](?:[ \t]*+[^= \t])*+)(?:[ \t]*+=[ \t]*+)?(?P<value>.*)"""
)
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\"""")
_NEEDS_QUOTES = re.compile(r"""[#'"\\\t]|^[\s;]|\s;|\s$|^$""")
_ESCAPE = re.compile(r"""\\([ntrbs"'\\])""")
_LETTERS = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "s": " "}
_SWITCH = re.compile(r"(?:skip|enable|disable)_")
_REPEATING = re.compile(
    r"replicate_(?:wild_)?(?:do|ignore|rewrite)_(?:db|table)|binlog_(?:do|ignore)_db"
    r"|plugin_load_add|performance_schema_instrument|ignore_db_dir"
)
# Files that look the same and follow other rules: their names, and the program and format of each.
_LOOKALIKES = (
    (re.compile(r".*pgbouncer.*\.ini", re.IGNORECASE), "PgBouncer", "pgbouncer", Pgbouncer),
    (re.compile(r"(?:.*[-_.])?php(?!-fpm).*\.ini(?:-\w+)?|\.user\.ini", re.IGNORECASE), "PHP", "php", Php),
)


class Ini(SectionFormat):
    _example = ("mysqld", "port")
    _separator = "="
    _valid_name = re.compile(r"\w[\w.-]*")
    _name_rule = "letters, digits, dots, - and _"

    def canonical(self, name: str) -> str:
        section, mark, option = name.strip().lower().partition("]" if self._section else ".")
        return section + mark + _normal(option) if mark else _normal(section)

    def set(self, text: str, name: str, value: str, type: str | None = None, *, file: str = "") -> str:
        """In another program's file, an edit must mean to that program what its own format's edit would."""
        edited = super().set(text, name, value, type)
        for names, program, format_name, make in _LOOKALIKES:
            if names.fullmatch(PurePath(file).name) and not self._agrees(
                make(self._section), text, edited, name, value
            ):
                raise EditError(name, f"{program} would misread it as ini writes it; use the format {format_name}")
        return edited

    def _agrees(self, theirs: SectionFormat, text: str, edited: str, name: str, value: str) -> bool:
        if isinstance(theirs, Php) and not self._section:  # to PHP, a section is no part of a name
            name = self._split(name, list(self._section_ends(text)))[1]
        with contextlib.suppress(EditError, FormatError):
            return _meanings(theirs.read(edited)) == _meanings(theirs.read(theirs.set(text, name, value)))
        return False

    def _is_include(self, key: str) -> bool:
        return key.startswith(("!", "%")) or _last_word(key) == "include"

    def _accumulates(self, key: str) -> bool:
        return self._is_include(key) or _REPEATING.fullmatch(_last_word(key)) is not None

    def _scan(self, text: str) -> Iterator[Statement]:
        section = ""
        for start, line in uncommented(text):
            if header := HEADER.match(line):
                section = header[1].strip()
            elif found := DIRECTIVE.match(line):
                yield Statement.matched(found, found["name"], found["value"].rstrip(), "", start)
            elif found := _OPTION.fullmatch(line[: spans.skip(_BEFORE_COMMENT, line, 0)].rstrip(" \t")):
                name, path = self._name(section, found["name"])
                yield replace(Statement.matched(found, name, *_unquote(found["value"]), start), path=path)
            else:
                raise FormatError.at(text, start, "expected [section], name = value or a name alone; correct the line")

    def _spell(self, assignment: Assignment) -> Spelling:
        key, value = self.canonical(assignment.name), assignment.value
        if _QUOTED.fullmatch(value):
            written, value = value, _unquote(value)[0]
        elif not value and not assignment.old and (assignment.type == "boolean" or _SWITCH.match(_last_word(key))):
            written = ""  # a switch is on when it stands alone, and off with an empty value
        elif assignment.quote or _NEEDS_QUOTES.search(value):
            quote = assignment.quote or '"'
            written = quote + re.sub(rf"[\\{quote}]", r"\\\g<0>", value).replace("\t", r"\t") + quote
        else:
            written = value
        if self._accumulates(key) and " " in value and not _QUOTED.fullmatch(assignment.value):
            raise Refusal("takes one value on each line; set one, in quotes if it has a space, or edit the file itself")
        if len((assignment.name + written).encode()) > _MAX_LINE_BYTES:
            raise Refusal(f"would make a line longer than {_MAX_LINE_BYTES} bytes; use a shorter value")
        return Spelling(written, value)

    def _line(self, assignment: Assignment, name: str, written: str) -> str:
        line = super()._line(assignment, name, written)
        return line if written else name


def _meanings(settings: dict[str, Setting]) -> dict[str, str]:
    return {name: setting.value for name, setting in settings.items()}


def _normal(option: str) -> str:
    return re.sub(r"(?<![^.])loose_", "", option.replace("-", "_"))


def _last_word(key: str) -> str:
    return re.split(r"[.\]]", key)[-1]


def _unquote(written: str) -> tuple[str, str]:
    """The value and its quotation mark."""
    quote = written[0] if len(written) > 1 and written[0] == written[-1] and written[0] in "'\"" else ""
    return _ESCAPE.sub(lambda found: _LETTERS.get(found[1], found[1]), written[1:-1] if quote else written), quote
