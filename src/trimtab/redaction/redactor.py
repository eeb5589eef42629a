"""The redactor: what it knows to be secret, and taking that out of text."""

import base64
import contextlib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import unquote

from trimtab.formats import Format, FormatError, Setting
from trimtab.redaction import layout, patterns, structure, values
from trimtab.redaction.names import is_secret_name
from trimtab.redaction.patterns import Span

MASK = "***"
HIDDEN = "(hidden)"  # the mask in what an Environment reports

_MASKED = re.compile(r"(?:\*\*\*|\(hidden)[.:)]*")
_KEY_FOLLOWS = re.compile(r"""["']?[ \t]*+[:=](?!\S*@)""")
_PART = re.compile(r'(?<=[\[,])"((?:[^"\\]|\\.)++)"(?=[,\]])|(?<!\S)>(\S++)')  # of a list, or of a Redis user's rules
_TOKEN = re.compile(r"""["']([^"'\n]++)["']|([^\s"',;{}]++)""")


class Redactor:
    def __init__(self, secrets: Iterable[str] = (), names: Iterable[str] = (), mask: str = MASK) -> None:
        """`names` have secret values, beside those that look so."""
        self.mask = mask
        self._names = frozenset(name.lower() for name in names if name)
        self._anywhere: set[str] = set()
        self._as_words: set[str] = set()
        self.hide(*secrets)

    def hide(self, *secrets: str) -> None:
        """Values from a Secret or a vault. One may be a URL or a file, whose password a program prints alone."""
        for secret in secrets:
            self._anywhere |= values.spellings(secret)
            for start, end in patterns.secrets(secret, self.is_secret):
                self._hide_whole(secret[start:end], unquote(secret[start:end]))
            for start, end in layout.secrets(secret, self.is_secret) if re.search("[\n:=]", secret) else ():
                self._hide_whole(secret[start:end].strip("\"',;"))
                if first := _TOKEN.search(secret, start, end):  # the rest of the line may be a comment
                    self._anywhere |= values.spellings(first[1] or first[2])

    def hide_passwords(self, *passwords: str) -> None:
        """Values that are secret for certain. A short one is hidden too, where it stands as a word."""
        self.hide(*passwords)
        self._hide_whole(*passwords, *(part[1] or part[2] for each in passwords for part in _PART.finditer(each)))

    def hide_secret(self, secret: Mapping[str, Any]) -> None:
        """All the values of a Secret, be it stored or a manifest."""
        for field in ("data", "stringData"):
            for key, value in secret[field].items() if isinstance(secret.get(field), dict) else ():
                text = str(value)
                with contextlib.suppress(ValueError):
                    text = base64.b64decode(text).decode(errors="replace") if field == "data" else text
                self._anywhere |= {str(value)} if values.is_distinctive(text.strip()) else set()
                (self.hide_passwords if self.is_secret(str(key)) else self.hide)(text)
                if format := structure.format_of(str(key)):
                    with contextlib.suppress(FormatError):
                        self._hide_whole(*structure.secrets(text, format, self.is_secret).values)

    def is_secret(self, name: str) -> bool:
        return is_secret_name(name) or name.lower() in self._names

    def is_secret_setting(self, setting: Setting, others: Iterable[Setting] = ()) -> bool:
        """By its name, a name above it, a label among the `others` of its file, or what its value holds."""
        names = [setting.name, *setting.path]
        if setting.path[-1] in structure.LABELLED:
            names += [o.value for o in others if o.path[:-1] == setting.path[:-1] and o.path[-1] in structure.LABELS]
        return any(map(self.is_secret, names)) or self.holds_secret(setting.value)

    def holds_secret(self, value: str) -> bool:
        return bool(self.in_file(value, None))

    def text(self, text: str) -> str:
        """Free text: a message, or what a program has printed. Redact it before it is cut short."""
        return self._masked(text, self.in_text(text))

    def file(self, text: str, format: Format | None) -> str:
        """For the user who may read the file anyway. One that does not parse is judged by its layout."""
        return self._masked(text, self.in_file(text, format))

    def parsed_file(self, text: str, format: Format | None) -> str | None:
        """For status, which more people may read. None if the file does not parse, or its format is unknown."""
        with contextlib.suppress(FormatError):
            return self._masked(text, self._in_parsed(text, format)) if format else None
        return None

    def in_text(self, text: str) -> list[Span]:
        """What `text` would hide, in order."""
        return _merged(self._in_text(text))

    def in_file(self, text: str, format: Format | None) -> list[Span]:
        """What `file` would hide, in order."""
        if format:
            with contextlib.suppress(FormatError):
                return self._in_parsed(text, format)
        return _merged([*layout.secrets(text, self.is_secret), *self._in_text(text)])

    def _in_parsed(self, text: str, format: Format) -> list[Span]:
        def by_shape() -> tuple[structure.Found, list[Span]]:
            return structure.secrets(text, format, self.is_secret), list(patterns.secrets(text, self.is_secret))

        found, shaped = format.computed(text, ("secrets", self._names), by_shape)
        repeated = (span for value in set(found.values) if values.is_distinctive(value) for span in _words(text, value))
        elsewhere = [span for span in repeated if not _KEY_FOLLOWS.match(text, span[1])]
        return _merged([*found.spans, *elsewhere, *shaped, *self._known_in(text)])

    def _in_text(self, text: str) -> Iterator[Span]:
        yield from patterns.secrets(text, self.is_secret)
        yield from self._known_in(text)

    def _known_in(self, text: str) -> Iterator[Span]:
        for spelling in self._anywhere:
            yield from _occurrences(text, spelling)
        for word in self._as_words:
            yield from _words(text, word)

    def _hide_whole(self, *passwords: str) -> None:
        for password in map(str.strip, passwords):
            if values.is_distinctive(password):
                self._anywhere |= values.spellings(password)
            elif not values.is_trivial(password):
                self._as_words.add(password)

    def _masked(self, text: str, hidden: Sequence[Span]) -> str:
        pieces, position = [], 0
        for start, end in hidden:
            # Text may pass two redactors, and the first one's mask is no secret.
            is_masked = _MASKED.fullmatch(text, start, end)
            pieces += [text[position:start], text[start:end] if is_masked else self.mask]
            position = end
        return "".join(pieces) + text[position:]


def text(message: str) -> str:
    """Without what shows as a secret by its shape alone. All conditions, Events and log lines pass through it."""
    return Redactor().text(message) if patterns.may_hold_secrets(message) else message


def _occurrences(text: str, piece: str) -> Iterator[Span]:
    end = 0
    while (start := text.find(piece, end)) >= 0:
        end = start + len(piece)
        yield start, end


def _words(text: str, word: str) -> Iterator[Span]:
    for start, end in _occurrences(text, word):
        if not (text[start - 1 : start].isalnum() or text[end : end + 1].isalnum()):
            yield start, end


def _merged(spans: Iterable[Span]) -> list[Span]:
    """Secrets that overlap become one, so that no end of either is left."""
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        elif start < end:
            merged.append((start, end))
    return merged
