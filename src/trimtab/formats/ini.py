"""ini files, by the rules of MySQL's my.cnf."""

import re
from collections.abc import Iterator
from dataclasses import replace

from trimtab.errors import UsageError
from trimtab.formats import spans
from trimtab.formats.base import Edit, FormatError, Refusal
from trimtab.formats.lines import Change, LineFormat, Spelling, Statement

# Some servers read a line in pieces of 4 KiB, and would take the rest of a longer one for another option.
_MAX_LINE_BYTES = 4000

_SECTION = re.compile(r"[^\[\]\0-\x1f\x7f]{1,256}")
_HEADER = re.compile(rf"[ \t]*+\[({_SECTION.pattern})\]")
_DIRECTIVE = re.compile(r"[ \t]*+(?P<name>!\w*+|%include)[ \t]*+(?P<value>.*)")
_BEFORE_COMMENT = re.compile(r"""(?:[^#'"]|'(?:[^'\\]|\\.?)*+'?|"(?:[^"\\]|\\.?)*+"?)*+""")
# Not `name: value`, which would pass for a name alone.
_OPTION = re.compile(
    r"""(?![^=:]*+:[^=]*+$)[ \t]*+(?P<name>[^\s=\[{<'"](?:[ \t]*+[^= \t])*+)(?:[ \t]*+=[ \t]*+)?(?P<value>.*)"""
)
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\"""")
_NEEDS_QUOTES = re.compile(r"""[#'"\\]|^[\s;]|\s;|\s$|^$""")
_ESCAPE = re.compile(r"""\\([ntrbs"'\\])""")
_LETTERS = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "s": " "}
_SWITCH = re.compile(r"(?:skip|enable|disable)_")
_REPEATING = re.compile(
    r"replicate_(?:wild_)?(?:do|ignore|rewrite)_(?:db|table)|binlog_(?:do|ignore)_db"
    r"|plugin_load_add|performance_schema_instrument|ignore_db_dir"
)


class Ini(LineFormat):
    """With a section, `port` is in that section and `[client]port` is not. Without one, names are `client.port`."""

    _separator = "="
    _valid_name = re.compile(r"\w[\w.-]*")
    _name_rule = "letters, digits, dots, - and _"

    def __init__(self, section: str = "") -> None:
        if section and not (_SECTION.fullmatch(section) and section.isprintable() and section.strip()):
            raise UsageError(f"{section!r} is not a section's name; give it without brackets, as in mysqld")
        self._section = section.strip()

    def canonical(self, name: str) -> str:
        section, mark, option = name.strip().lower().partition("]" if self._section else ".")
        return section + mark + _normal(option) if mark else _normal(section)

    def _is_include(self, key: str) -> bool:
        return key.startswith(("!", "%")) or _last_word(key) == "include"

    def _accumulates(self, key: str) -> bool:
        return self._is_include(key) or _REPEATING.fullmatch(_last_word(key)) is not None

    def _scan(self, text: str) -> Iterator[Statement]:
        section = ""
        for start, line in spans.lines(text):
            if not line.strip() or line.lstrip().startswith(("#", ";")):
                continue
            if header := _HEADER.match(line):
                section = header[1].strip()
            elif found := _DIRECTIVE.match(line):
                yield Statement.matched(found, found["name"], found["value"].rstrip(), "", start)
            elif found := _OPTION.fullmatch(line[: spans.skip(_BEFORE_COMMENT, line, 0)].rstrip(" \t")):
                name, path = self._name(section, found["name"])
                yield replace(Statement.matched(found, name, *_unquote(found["value"]), start), path=path)
            else:
                raise FormatError.at(text, start, "expected [section], name = value or a name alone; correct the line")

    def _name(self, section: str, option: str) -> tuple[str, tuple[str, ...]]:
        if section.lower() == self._section.lower():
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

    def _spell(self, change: Change) -> Spelling:
        key, value = self.canonical(change.name), change.value
        if _QUOTED.fullmatch(value):
            written, value = value, _unquote(value)[0]
        elif not value and not change.old and (change.type == "boolean" or _SWITCH.match(_last_word(key))):
            written = ""  # a switch is on when it stands alone, and off with an empty value
        elif change.quote or _NEEDS_QUOTES.search(value):
            quote = change.quote or '"'
            written = quote + re.sub(rf"[\\{quote}]", r"\\\g<0>", value) + quote
        else:
            written = value
        if self._accumulates(key) and " " in value and not _QUOTED.fullmatch(change.value):
            raise Refusal("takes one value on each line; set one, in quotes if it has a space, or edit the file itself")
        if len((change.name + written).encode()) > _MAX_LINE_BYTES:
            raise Refusal(f"would make a line longer than {_MAX_LINE_BYTES} bytes; use a shorter value")
        return Spelling(written, value)

    def _add(self, change: Change, written: str) -> str:
        text = change.text
        ends = _section_ends(text)
        section, option = (self._section, change.name) if self._section else _split(change.name, list(ends))
        line = self._line(change, option, written)
        line = line if written else option
        if section.lower() in ends:
            return spans.insert_lines(text, ends[section.lower()], [line])
        if not section and not ends:
            return spans.insert_lines(text, len(text), [line])
        if not self._section and not self._valid_name.fullmatch(section):
            raise Refusal("needs a section; name it as in mysqld.port")
        return spans.append_paragraph(text, [f"[{section}]", line])


def _normal(option: str) -> str:
    return re.sub(r"(?<![^.])loose_", "", option.replace("-", "_"))


def _last_word(key: str) -> str:
    return re.split(r"[.\]]", key)[-1]


def _split(name: str, sections: list[str]) -> tuple[str, str]:
    """Both a section and an option may have dots, so prefer a section that exists."""
    known = [len(section) for section in sections if section and name.lower().startswith(f"{section}.")]
    dot = max(known, default=name.find("."))
    return name[: max(dot, 0)], name[dot + 1 :]


def _section_ends(text: str) -> dict[str, int]:
    """Where each section's last option ends. Comments and includes after it tend to be about what follows."""
    ends, section = {}, ""
    for start, line in spans.lines(text):
        if header := _HEADER.match(line):
            section = header[1].strip().lower()
        if line.strip() and not line.lstrip().startswith(("#", ";")) and not _DIRECTIVE.match(line):
            ends[section] = spans.next_line(text, start)
    return ends


def _unquote(written: str) -> tuple[str, str]:
    """The value and its quotation mark."""
    quote = written[0] if len(written) > 1 and written[0] == written[-1] and written[0] in "'\"" else ""
    return _ESCAPE.sub(lambda found: _LETTERS.get(found[1], found[1]), written[1:-1] if quote else written), quote
