"""Keeping secret values out of everything that we show or store outside a Secret."""

import re
from collections.abc import Iterable

MASK = "***"

_ENDINGS = (
    r"password|passwd|passphrase|pass|pwd|secret|token|auth|conninfo|credentials?|(?:api|access|secret|private).?key"
)
_NAME = re.compile(rf"(?:{_ENDINGS})$|^user ", re.IGNORECASE)
_IN_URL = re.compile(r"(://[^\s:/@]*:)[^\s/@]+(?=@)")


def looks_secret(name: str) -> bool:
    return _NAME.search(name) is not None


def without(values: Iterable[str], text: str) -> str:
    """`text` with these values masked, and any password in a URL."""
    for value in sorted(filter(None, values), key=len, reverse=True):
        text = text.replace(value, MASK)
    return _IN_URL.sub(rf"\1{MASK}", text)


def lines(text: str, names: Iterable[str] = ()) -> str:
    """Mask the rest of each line that assigns to a secret name, be it in a comment or in a file of no known format."""
    endings = "|".join([_ENDINGS, *map(re.escape, names)])
    assignment = rf"""((?:{endings})["']?(?:[ \t]*[=:>][ \t]*|[ \t]+)|^user [^ ]+ )[^\s=:][^\r\n]*"""
    return without((), re.sub(assignment, rf"\1{MASK}", text, flags=re.IGNORECASE | re.MULTILINE))
