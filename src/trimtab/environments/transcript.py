"""What a run says about its work, with every secret that it knows of taken out."""

import base64
import json
from collections import deque
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from urllib.parse import quote, quote_plus

from trimtab.runtime import names

HIDDEN = "(hidden)"

_SHORTEST_SECRET = 4  # hiding "1" or "us" would garble everything, and protect nothing
_MAX_LINES = 500
_MAX_LINE_BYTES = 400


class Redactor:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._forms: list[str] = []
        self.hide(*secrets)

    def hide(self, *secrets: str) -> None:
        forms = {form for secret in secrets for form in _forms(secret)}
        self._forms = sorted(forms.union(self._forms), key=len, reverse=True)

    def __call__(self, text: str) -> str:
        for form in self._forms:
            text = text.replace(form, HIDDEN)
        return text


class Transcript:
    """The last lines of a run, and the latest as its progress."""

    def __init__(self, secrets: Iterable[str] = (), listener: Callable[[str], None] = lambda line: None) -> None:
        self.redact = Redactor(secrets)
        self.lines: deque[str] = deque(maxlen=_MAX_LINES)
        self.progress = ""
        self._listener = listener

    def hide(self, *secrets: str) -> None:
        """Call it as soon as a secret is read, before anything can quote it."""
        self.redact.hide(*secrets)

    def say(self, text: str) -> None:
        """Add to the log, and show it in the step's status."""
        self.note(text)
        self.progress = names.clipped(self.redact(text).strip().partition("\n")[0], _MAX_LINE_BYTES)

    def note(self, text: str) -> None:
        """Add to the log only."""
        for line in filter(str.strip, self.redact(text).splitlines()):
            self.lines.append(f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ} {names.clipped(line, _MAX_LINE_BYTES)}")
            self._listener(self.lines[-1])


def _in_json(text: str) -> set[str]:
    plain = json.dumps(text, ensure_ascii=False)[1:-1]
    as_go_does = plain.translate({ord(char): f"\\u{ord(char):04x}" for char in "<>&\u2028\u2029"})
    return {plain, as_go_does, json.dumps(text)[1:-1]}


def _forms(secret: str) -> set[str]:
    """The ways in which programs print a value."""
    parts = {part.strip() for part in (secret, *secret.splitlines()) if len(part.strip()) >= _SHORTEST_SECRET}
    if not parts:
        return parts
    whole = secret.strip()
    escaped = _in_json(whole) | {quote(whole, safe=""), quote_plus(whole)}
    escaped |= {twice for once in escaped for twice in _in_json(once)}
    return parts | escaped | {base64.b64encode(form.encode()).decode().rstrip("=") for form in (secret, whole)}
