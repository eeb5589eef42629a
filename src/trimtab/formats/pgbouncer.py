"""pgbouncer.ini. A value is the rest of its line, with no quotes, escapes or comment."""

import re
from collections.abc import Iterator
from dataclasses import replace

from trimtab.formats.base import FormatError, Refusal
from trimtab.formats.lines import Assignment, Spelling, Statement
from trimtab.formats.sections import DIRECTIVE, HEADER, SectionFormat, uncommented

_NAME = r"[A-Za-z0-9_.*-]++"
_OPTION = re.compile(rf"""[ \t]*+(?P<name>{_NAME}|'[^']++'|"[^"]++")[ \t]*+=[ \t]*+(?P<value>(?:[ \t]*+[^ \t])*+)""")


class Pgbouncer(SectionFormat):
    _example = ("pgbouncer", "pool_mode")
    _separator = " = "
    _valid_name = re.compile(_NAME)
    _name_rule = "letters, digits, dots, *, - and _"
    _includes = frozenset({"%include"})

    def canonical(self, name: str) -> str:
        return name.strip()

    def _folded(self, section: str) -> str:
        return section

    def _scan(self, text: str) -> Iterator[Statement]:
        section = ""
        for start, line in uncommented(text):
            if header := HEADER.match(line):
                section = header[1]
            elif (found := DIRECTIVE.match(line)) and found["name"] in self._includes:
                yield Statement.matched(found, found["name"], found["value"].rstrip(), "", start)
            elif found := _OPTION.match(line):
                name, path = self._name(section, found["name"].strip("'\""))
                yield replace(Statement.matched(found, name, found["value"], "", start), path=path)
            else:
                raise FormatError.at(text, start, "expected [section] or name = value; correct the line")

    def _spell(self, assignment: Assignment) -> Spelling:
        if assignment.value != assignment.value.strip(" \t"):
            raise Refusal("PgBouncer would drop the blanks around the value; remove them")
        return Spelling(assignment.value, assignment.value)

    def _add(self, assignment: Assignment, written: str) -> str:
        if not self._section and "." not in assignment.name:
            raise Refusal(f"needs a section; name it as in {'.'.join(self._example)}")
        return super()._add(assignment, written)
