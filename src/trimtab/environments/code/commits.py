"""Which commit was fetched, and what led to it."""

import msgspec

from trimtab.runtime import names

MAX_LISTED = 50
FORMAT = "--format=%H%x00%an%x00%s"

_MAX_TEXT_BYTES = 160


class Commit(msgspec.Struct):
    id: str
    author: str = ""
    subject: str = ""


class Log(msgspec.Struct):
    """It is stored, so a new field needs a default."""

    head: Commit | None = None  # None for a folder
    base: str = ""  # the commit that was last applied
    since: tuple[Commit, ...] | None = None  # the newest first; None if the repository does not have `base`
    has_more: bool = False


def parse(printed: str) -> list[Commit]:
    """What `git log` prints with FORMAT."""
    rows = (line.split("\0", 2) for line in printed.split("\n") if line)
    return [Commit(id_, _plain(author), _plain(subject)) for id_, author, subject in rows]


def _plain(text: str) -> str:
    return names.clipped("".join(char if char.isprintable() else " " for char in text), _MAX_TEXT_BYTES)
