"""Cutting and inserting text by position, in the file's own line ends and indentation."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator

_BLANKS = re.compile(r"[ \t]*")
_REST_OF_LINE = re.compile(r"[ \t]*(?:(?:#|//).*)?\r?(?:\n|\Z)")


def lines(text: str) -> Iterator[tuple[int, str]]:
    """Each line's position and its text. Unlike for `str.splitlines`, only LF and CRLF end a line."""
    position = 0
    for line in text.split("\n"):
        yield position, line.removesuffix("\r")
        position += len(line) + 1


def line_numbers(text: str) -> Callable[[int], int]:
    ends = [found.start() for found in re.finditer("\n", text)]
    return lambda position: bisect_left(ends, position) + 1


def line_start(text: str, position: int) -> int:
    return text.rfind("\n", 0, position) + 1


def next_line(text: str, position: int) -> int:
    return text.find("\n", position) + 1 or len(text)


def skip(pattern: re.Pattern[str], text: str, position: int) -> int:
    """The position after what the pattern matches there, if anything."""
    found = pattern.match(text, position)
    return found.end() if found else position


def skip_blanks(text: str, position: int) -> int:
    return skip(_BLANKS, text, position)


def indent(text: str, position: int) -> str:
    start = line_start(text, position)
    return text[start : skip_blanks(text, start)]


def starts_line(text: str, position: int) -> bool:
    return skip_blanks(text, line_start(text, position)) >= position


def ends_line(text: str, position: int) -> bool:
    """Nothing follows but blanks and a comment."""
    return _REST_OF_LINE.match(text, position) is not None


def newline(text: str) -> str:
    return "\r\n" if text[: text.find("\n") + 1].endswith("\r\n") else "\n"


def without_last_newline(text: str) -> str:
    return text.removesuffix("\n").removesuffix("\r")


def replace(text: str, start: int, end: int, new: str) -> str:
    return text[:start] + new + text[end:]


def insert(text: str, position: int, new: str) -> str:
    return replace(text, position, position, new)


def insert_lines(text: str, position: int, new: Iterable[str]) -> str:
    """Insert whole lines at the start of a line or at the end of the text."""
    end = newline(text)
    lead = end if position and text[position - 1] != "\n" else ""
    return insert(text, position, lead + "".join(line + end for line in new))


def append_paragraph(text: str, new: list[str]) -> str:
    """Add lines at the end, after an empty one."""
    is_apart = not without_last_newline(text).rpartition("\n")[2].strip()
    return insert_lines(text, len(text), new if is_apart else ["", *new])


def whole_lines(text: str, start: int, end: int) -> tuple[int, int]:
    """Widen a span to its lines, trailing comment included, if it has them to itself."""
    if starts_line(text, start) and ends_line(text, end):
        return line_start(text, start), next_line(text, end)
    return start, end


def cut(text: str, pieces: Iterable[tuple[int, int]]) -> str:
    """Remove spans, which may overlap."""
    kept, position = [], 0
    for start, end in sorted(pieces):
        kept.append(text[position:start])
        position = max(position, end)
    return "".join(kept) + text[position:]
