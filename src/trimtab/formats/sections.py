"""The core of the formats whose lines stand in [sections]."""

import re
from collections.abc import Iterator

from trimtab.errors import UsageError
from trimtab.formats import spans
from trimtab.formats.base import Edit, Refusal
from trimtab.formats.lines import Assignment, LineFormat

_SECTION = re.compile(r"[^\[\]\0-\x1f\x7f]{1,256}")
HEADER = re.compile(rf"[ \t]*+\[({_SECTION.pattern})\]")
DIRECTIVE = re.compile(r"[ \t]*+(?P<name>!\w*+|%include)[ \t]*+(?P<value>.*)")


class SectionFormat(LineFormat):
    """With a section, `port` is in that section and `[client]port` is not. Without one, names are `client.port`."""

    _example: tuple[str, str]  # a section, and a name in it

    def __init__(self, section: str = "") -> None:
        if section and not (_SECTION.fullmatch(section) and section.isprintable() and section.strip()):
            raise UsageError(f"{section!r} is not a section's name; give it without brackets, as in {self._example[0]}")
        self._section = section.strip()

    def _folded(self, section: str) -> str:
        """Equal for two spellings of one section."""
        return section.lower()

    def _name(self, section: str, option: str) -> tuple[str, tuple[str, ...]]:
        if self._folded(section) == self._folded(self._section):
            return option, ()
        return (f"[{section}]{option}", ()) if self._section else (f"{section}.{option}", (section, option))

    def _set(self, text: str, name: str, value: str, type: str | None) -> Edit | None:
        self._stay_in_section(name)
        return super()._set(text, name, value, type)

    def _unset(self, text: str, name: str) -> Edit | None:
        self._stay_in_section(name)
        return super()._unset(text, name)

    def _stay_in_section(self, name: str) -> None:
        if self._section and name.lstrip().startswith("["):
            raise Refusal(f"only the section {self._section} is edited; give a name in it, without brackets")

    def _add(self, assignment: Assignment, written: str) -> str:
        text = assignment.text
        ends = self._section_ends(text)
        section, option = (
            (self._section, assignment.name) if self._section else self._split(assignment.name, list(ends))
        )
        line = self._line(assignment, option, written)
        if self._folded(section) in ends:
            return spans.insert_lines(text, ends[self._folded(section)], [line])
        if not section and not ends:
            return spans.insert_lines(text, len(text), [line])
        if not self._section and not self._valid_name.fullmatch(section):
            raise Refusal(f"needs a section; name it as in {'.'.join(self._example)}")
        return spans.append_paragraph(text, [f"[{section}]", line])

    def _split(self, name: str, sections: list[str]) -> tuple[str, str]:
        """Both a section and an option may have dots, so prefer a section that exists."""
        known = [len(section) for section in sections if section and self._folded(name).startswith(f"{section}.")]
        dot = max(known, default=name.find("."))
        return name[: max(dot, 0)], name[dot + 1 :]

    def _section_ends(self, text: str) -> dict[str, int]:
        """Where each section's last option ends. Comments and includes after it tend to be about what follows."""
        ends, section = {}, ""
        for start, line in uncommented(text):
            if header := HEADER.match(line):
                section = self._folded(header[1].strip())
            if not DIRECTIVE.match(line):
                ends[section] = spans.next_line(text, start)
        return ends


def uncommented(text: str) -> Iterator[tuple[int, str]]:
    """The lines that say something, each with its position."""
    return ((start, line) for start, line in spans.lines(text) if line.strip() and line.lstrip()[0] not in "#;")
