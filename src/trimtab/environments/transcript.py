"""What a run says about its work, with every secret that it knows of taken out."""

from collections import deque
from collections.abc import Callable, Iterable
from datetime import UTC, datetime

from trimtab.redaction import HIDDEN, Redactor
from trimtab.runtime import names

_MAX_LINES = 500
_MAX_LINE_BYTES = 400


class Transcript:
    """The last lines of a run, and the latest as its progress."""

    def __init__(self, secrets: Iterable[str] = (), listener: Callable[[str], None] = lambda line: None) -> None:
        self.redactor = Redactor(secrets, mask=HIDDEN)
        self.redact = self.redactor.text
        self.lines: deque[str] = deque(maxlen=_MAX_LINES)
        self.progress = ""
        self._listener = listener

    def hide(self, *secrets: str) -> None:
        """Call it as soon as a secret is read, before anything can quote it."""
        self.redactor.hide(*secrets)

    def say(self, text: str) -> None:
        """Add to the log, and show it in the step's status."""
        self.note(text)
        self.progress = names.clipped(self.redact(text).strip().partition("\n")[0], _MAX_LINE_BYTES)

    def note(self, text: str) -> None:
        """Add to the log only."""
        for line in filter(str.strip, self.redact(text).splitlines()):
            self.lines.append(f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ} {names.clipped(line, _MAX_LINE_BYTES)}")
            self._listener(self.lines[-1])
