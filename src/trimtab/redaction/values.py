"""Which values are worth hiding, and how programs spell them."""

import base64
import html
import json
import re
from collections.abc import Iterator
from urllib.parse import quote, quote_plus

_TRIVIAL = re.compile(r"|true|false|yes|no|on|off|null|none|nil|~|enabled|disabled|\[\]|\{\}|-?\d{1,3}(?:\.\d)?", re.I)
_PORT = re.compile(r"\d{4}|[1-5]\d{4}|6[0-5]\d{3}")
_SHORTEST = 4
_SHORTEST_ENCODED = 8  # shorter pieces of base64 and hex turn up by chance
_AS_GO_DOES = {ord(char): f"\\u{ord(char):04x}" for char in "<>&\u2028\u2029"}


def is_trivial(value: str) -> bool:
    """A switch, a small number or nothing. Hiding one protects nothing, whatever its name."""
    return _TRIVIAL.fullmatch(value.strip()) is not None


def is_distinctive(value: str) -> bool:
    """Whether text that holds it is likely to have it from the Secret, unlike `us` or `5432`."""
    return len(value) >= _SHORTEST and not is_trivial(value) and not _PORT.fullmatch(value)


def spellings(value: str) -> set[str]:
    """The ways in which programs print a value. Each of its lines counts too, since logs are cut by the line."""
    whole = value.strip()
    if not is_distinctive(whole):
        return set()
    lines = set(filter(is_distinctive, map(str.strip, whole.splitlines())))
    once = {form for text in {whole, *lines} for form in _escaped(text)}
    twice = {form for text in once for form in _in_json(text)}
    return once | twice | {form for text in {value, whole} for form in _encoded(_bytes(text))}


def _escaped(text: str) -> set[str]:
    plain = {text, " ".join(text.split()), *_in_json(text)}
    in_hcl = {form.replace("${", "$${").replace("%{", "%%{") for form in plain}
    in_quotes = {text.replace("'", mark) for mark in ("''", "\\'", "'\\''", "'\"'\"'")} | {repr(text)[1:-1]}
    in_urls = {quote(_bytes(text), safe=""), quote(_bytes(text)), quote_plus(_bytes(text))}
    return plain | in_hcl | in_quotes | in_urls | {html.escape(text), html.escape(text, quote=False)}


def _in_json(text: str) -> set[str]:
    plain = json.dumps(text, ensure_ascii=False)[1:-1]
    return {plain, plain.translate(_AS_GO_DOES), plain.replace("/", "\\/"), json.dumps(text)[1:-1]}


def _encoded(data: bytes) -> Iterator[str]:
    yield base64.b64encode(data).decode().rstrip("=")
    # Inside longer data, such as user:password, a value can start at any of a group's three bytes.
    groups = [data[skip : len(data) - (len(data) - skip) % 3] for skip in range(3)]
    pieces = [encode(group).decode() for group in groups for encode in (base64.b64encode, base64.urlsafe_b64encode)]
    yield from (piece for piece in (*pieces, data.hex(), data.hex().upper()) if len(piece) >= _SHORTEST_ENCODED)


def _bytes(text: str) -> bytes:
    return text.encode(errors="replace")
