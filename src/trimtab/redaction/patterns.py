"""Secrets that any text gives away by their shape: key material, and passwords in URLs and connection strings."""

import base64
import re
from collections.abc import Callable, Iterator

from trimtab.redaction.values import is_trivial

Span = tuple[int, int]

_PRIVATE = r"(?![A-Z0-9 ]{0,40}(?:CERTIFICATE|PUBLIC|CRL|PARAMETERS))[A-Za-z0-9 ]{1,60}"
_PEM = re.compile(rf"-----BEGIN {_PRIVATE}-----(?s:.*?)(?:-----END [A-Za-z0-9 ]{{1,60}}-----|\Z)")
_PEM_END = re.compile(rf"-----END {_PRIVATE}-----")
_PEM_IN_BASE64 = re.compile(r"LS0tLS1CRUdJTi[A-Za-z0-9+/]{50,}+=*")
_SHAPES = [
    re.compile(pattern)
    for pattern in (
        r"""://[^\s:/"']{0,200}+:(?!\d{1,5}[/?,"'])((?:(?!://)[^\s"]){1,500})@""",  # up to the last @
        r"""\bhttps?://([^\s:/@"']++)@""",  # a token in the place of a user
        r"""(?<![^\s"'=])[\w.-]++:(?!//)(\S{1,200})@(?:tcp|unix)\(""",  # Go's MySQL driver
        r"\bjdbc:oracle:\w++:\w++/([^\s@]{1,200})@",
        r"""(?i)\bauthorization["']?[:=] ?["']?(?:bearer|basic|token) ([\w.~+/=-]++)""",
        r"(?i)\bidentified (?:with \w++ )?by '((?:[^'\\\n]|\\.|'')++)'",
        r"(?<![\w-])(eyJ[\w-]{8,}+\.eyJ[\w-]{8,}+\.[\w-]++)",  # a JSON web token
        r"""(?i)key["']?[ \t]?[:=][ \t]?["']?((?=[a-z+/]{0,40}\d)[a-z0-9+/]{32,}+=*)(?![\w.-])""",  # random bytes
        r"""\b(?:(?:mysql|mariadb)\w{0,9} (?:[^\n|;&]{0,200}? )?-p|(?:redis|valkey)-cli (?:[^\n|;&]{0,200}? )?-a """
        r"""|curl (?:[^\n|;&]{0,200}? )?(?:-u|--user) ["']?[^\s:]{0,80}+:)("[^"\n]*+"|'[^'\n]*+'|\S++)""",
        r"\b(AGE-SECRET-KEY-1\w++)",
    )
]
_PAIR = re.compile(r"""(?<![\w.-])([\w.-]++)(?:=(?!=)|\\?": ?(?=\\?"))""")
_TELLTALE = re.compile(r"""[="@]|-----|LS0t|eyJ|AGE-|mysql|mariadb|-cli |curl |(?i:key|authorization|identified )""")
_QUOTED = r"""'((?:[^'\\\n]|\\.|'')*+)'|"((?:[^"\\\n]|\\.)*+)"|\\"(.{0,500}?)\\"|\{([^}\n]{0,500}+)\}"""
# What comes before a name tells what ends its value.
_VALUE = {
    lead: re.compile(rf"(?:{_QUOTED})(?!\w)|({bare})")
    for lead, bare in {"?": r"[^\s&]++", "&": r"[^\s&]++", ";": r"[^;\r\n]++", "": r"(?:\\.|\S)++"}.items()
}


def may_hold_secrets(text: str) -> bool:
    """Every shape has one of these pieces. Most log lines have none, and one search is far cheaper than fourteen."""
    return _TELLTALE.search(text) is not None


def secrets(text: str, is_secret: Callable[[str], bool]) -> Iterator[Span]:
    yield from _keys(text)
    for shape in _SHAPES:
        yield from (found.span(1) for found in shape.finditer(text))
    position = 0
    while pair := _PAIR.search(text, position):
        position = pair.end()
        if is_secret(pair[1]) and (span := word(text, pair.start(), pair.end())):
            position = span[1]
            yield span


def word(text: str, name: int, start: int) -> Span | None:
    """The value at `start`, where a line holds several pairs. None if it is trivial."""
    found = _VALUE.get(text[name - 1 : name], _VALUE[""]).match(text, start)
    if found is None or found.lastindex is None:
        return None
    first, value = found.start(found.lastindex), found[found.lastindex]
    if first == start:  # the marks after a bare word belong to the sentence or the quotation around it
        value = value.rstrip(",;)\"'")
    return None if is_trivial(value) else (first, first + len(value))


def _keys(text: str) -> Iterator[Span]:
    yield from (found.span() for found in _PEM.finditer(text))
    if (end := _PEM_END.search(text)) and "-----BEGIN " not in text[: end.start()]:  # the tail of a log
        yield 0, end.end()
    for found in _PEM_IN_BASE64.finditer(text):
        if _PEM.match(base64.b64decode(found[0][:64]).decode("latin-1")):
            yield found.span()
