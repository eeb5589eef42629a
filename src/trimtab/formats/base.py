"""What every format promises, and the check that holds each edit to it."""

import contextlib
import functools
import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from trimtab import collector, waiting, workers
from trimtab.errors import TrimtabError
from trimtab.formats import spans

MAX_LENGTH = 2**20  # no ConfigMap holds more
MAX_VALUES = 50_000
SECONDS = 60  # of processor time; the slowest format takes 5 for the largest file

T = TypeVar("T")

_BOM = "\ufeff"
_NOT_TEXT = re.compile(r"\0|\r(?!\n)")
_NOT_UNICODE = re.compile("[\ud800-\udfff]")
_PASTED = {
    "\xa0": "has a no-break space; type a plain one in its place",
    "```": "has a Markdown fence; remove it",
}


class FormatError(TrimtabError):
    """The file does not parse. The message never quotes the file, which may hold passwords."""

    exit_code = 2

    def __init__(self, line: int, problem: str) -> None:
        super().__init__(line, problem)
        self.line, self.problem = line, problem

    @classmethod
    def at(cls, text: str, position: int, problem: str) -> "FormatError":
        return cls(text.count("\n", 0, position) + 1, problem)

    def __str__(self) -> str:
        return f"line {self.line}: {self.problem}"


class EditError(TrimtabError):
    """This name or value cannot be written. The message never quotes the value."""

    def __init__(self, name: str, problem: str) -> None:
        super().__init__(name, problem)
        self.name, self.problem = name, problem

    def __str__(self) -> str:
        shown = self.name if self.name.isprintable() and self.name.strip() else ascii(self.name)
        return f"{shown[:200]}: {self.problem}"


class Refusal(Exception):
    """Raised inside an edit. It leaves as an EditError, with the name as the caller spelled it."""


@dataclass(frozen=True, slots=True)
class Setting:
    name: str  # as the file spells it
    path: tuple[str, ...]  # the steps from the root, for looking it up in a nested schema
    value: str  # what the engine would read; in typed formats, compact JSON unless it is a string
    line: int
    native: Any = None  # the typed value, in formats that have types


@dataclass(frozen=True, slots=True)
class Edit:
    """New text, and what it has to mean. The meaning is worked out from the request, never from the new text."""

    text: str
    meaning: object


class Format(ABC):
    """A subclass sees text without its BOM, and proposes edits. None is returned unless it reads back as meant."""

    _side_effect = "cannot be changed without changing the meaning of other lines; edit the file itself"
    _large = 64 * 1024  # it takes about 20 ms to read that much

    @abstractmethod
    def canonical(self, name: str) -> str:
        """Equal for two spellings of one parameter."""

    def read(self, text: str) -> dict[str, Setting]:
        """The file's parameters by canonical name, in its order."""
        return dict(self.computed(text, "read", lambda: self._settings(text)))

    def computed(self, text: str, what: Hashable, work: Callable[[], T]) -> T:
        """In the operator, `work` on a large text is done once, by a worker process. `what` names that work."""
        if len(text) < self._large or waiting.turn() is None:
            return work()

        def by_a_worker() -> T:
            try:
                return workers.call(lambda _: work(), SECONDS)
            except workers.LimitError as error:
                raise FormatError(1, f"reading the file was stopped, since {error}; split it") from None

        return workers.remembered(self._key(text, what), len(text), by_a_worker)

    def _key(self, text: str, what: Hashable) -> Hashable:
        return type(self), *vars(self).values(), what, hashlib.sha256(text.encode(errors="surrogatepass")).digest()

    def set(self, text: str, name: str, value: str, type: str | None = None, *, file: str = "") -> str:
        """Change or add a parameter. `type` is its JSON type in the schema, and `file` the file's name, if known."""
        if _NOT_UNICODE.search(name + value):
            raise EditError(name, "the name or the value is not UTF-8 text; convert it")
        if len(text) + len(name) + len(value) > MAX_LENGTH >= len(text):
            raise EditError(name, "would make the file larger than 1 MiB; use a shorter value")
        edit = functools.partial(self._apply, text, name, lambda body: self._set(body, name, value, type))
        return self.computed(text, ("set", name, value, type), edit)

    def unset(self, text: str, name: str) -> str:
        """Remove every occurrence of a parameter."""
        edit = functools.partial(self._apply, text, name, lambda body: self._unset(body, name))
        return self.computed(text, ("unset", name), edit)

    @collector.paused()
    def _settings(self, text: str) -> dict[str, Setting]:
        with _naming_pasted_marks(text):
            return self._read(_body(text))

    @abstractmethod
    def _read(self, text: str) -> dict[str, Setting]: ...

    @abstractmethod
    def _meaning(self, text: str) -> object:
        """Everything that the text says, to compare with `Edit.meaning`."""

    @abstractmethod
    def _set(self, text: str, name: str, value: str, type: str | None) -> Edit | None:
        """None if the text says so already."""

    @abstractmethod
    def _unset(self, text: str, name: str) -> Edit | None: ...

    @collector.paused()
    def _apply(self, text: str, name: str, propose: Callable[[str], Edit | None]) -> str:
        body = _body(text)
        try:
            with _naming_pasted_marks(body):
                edit = propose(body)
        except Refusal as refusal:
            raise EditError(name, str(refusal)) from None
        if edit is None:
            return text
        candidates = [edit.text]
        if body and not body.endswith("\n") and edit.text.endswith("\n"):
            # The last newline stays missing, unless it is now part of a value, as in a YAML block scalar.
            candidates.insert(0, spans.without_last_newline(edit.text))
        for candidate in candidates:
            result = _BOM + candidate if text.startswith(_BOM) else candidate
            with contextlib.suppress(FormatError):
                if self._meaning(_body(result)) == edit.meaning:
                    return result
        raise EditError(name, self._side_effect)


@contextlib.contextmanager
def _naming_pasted_marks(text: str) -> Iterator[None]:
    """Text from a web page brings marks along that a parser's own message does not help to find."""
    try:
        yield
    except FormatError as error:
        line = "".join(text.split("\n")[error.line - 1 : error.line])
        for mark, problem in _PASTED.items():
            if mark in line:
                raise FormatError(error.line, f"{error.problem} (the line {problem})") from None
        raise


def _body(text: str) -> str:
    if len(text) > MAX_LENGTH:
        raise FormatError.at(text, MAX_LENGTH, "the file is larger than 1 MiB, which no ConfigMap holds; split it")
    if found := _NOT_TEXT.search(text):
        if found[0] == "\0":
            raise FormatError.at(text, found.start(), "has a NUL byte; save the file as UTF-8 text")
        # Engines disagree on whether it ends a line, so no edit near it would be safe.
        raise FormatError.at(text, found.start(), "has a lone carriage return; save the file with LF or CRLF line ends")
    return text.removeprefix(_BOM)
