"""The difference between two texts. Mask secrets in both before comparing them."""

import difflib
from typing import Literal, cast

import msgspec

# Added, removed, the same, the head of a hunk, and a remark on a change that the masks hide.
Sign = Literal["+", "-", " ", "@@", "~"]


class DiffLine(msgspec.Struct, frozen=True):
    sign: Sign
    text: str

    def __str__(self) -> str:
        """As in a unified diff."""
        return f"{self.sign}{self.text}"


def compare(old: str, new: str, *, context: int) -> list[DiffLine]:
    """The hunks of a unified diff, with `context` unchanged lines around each change."""
    lines = list(difflib.unified_diff(old.splitlines(), new.splitlines(), n=context, lineterm=""))
    return [_parsed(line) for line in lines[2:]]  # the first two name the files


def parse(unified: str) -> list[DiffLine]:
    """Hunks that were kept as text."""
    return [_parsed(line) for line in unified.splitlines()]


def _parsed(line: str) -> DiffLine:
    sign: Sign = "@@" if line.startswith("@@") else cast(Sign, line[0])
    return DiffLine(sign, line.removeprefix(sign))
