"""Hiding secret values in whole objects, so that a difference still shows."""

import functools
import re
from collections.abc import Iterable, Iterator
from typing import Any

from trimtab.kube.objects import Object
from trimtab.redaction import structure, values
from trimtab.redaction.patterns import Span
from trimtab.redaction.redactor import MASK, Redactor

_REFERENCE = re.compile(r"name|secretName|\w+Ref|\w+From")
_SECRET_FIELDS = ("access",)  # of a source, where it is a token


class ObjectRedactor:
    """Equal values get equal numbers. Unlike a hash, a number cannot be used to test a guess."""

    def __init__(self, seen: Iterable[Object], secrets: Iterable[str] = (), names: Iterable[str] = ()) -> None:
        """`secrets` and `names` are secret, though nothing in `seen` says so."""
        self._seen, self._secrets, self._names = list(seen), list(secrets), list(names)
        self._numbers: dict[str, int] = {}
        self._redactor = self._new_redactor()

    def value(self, value: Any, file: str = "", *, is_secret: bool = False) -> Any:
        """`file` is its key or its path, which may tell the format of a text."""
        if isinstance(value, list):
            flags = (structure.is_secret_flag(word, self._redactor.is_secret) for word in (None, *value))
            return [self.value(item, is_secret=is_secret or flag) for item, flag in zip(value, flags, strict=False)]
        if isinstance(value, dict):
            return {key: self._field(value, key, is_secret=is_secret) for key in value}
        if is_secret and not values.is_trivial(str(value)):
            return MASK + self._numbered([str(value)])
        return self._text(value, file) if isinstance(value, str) else value

    def message(self, text: str) -> str:
        """The API server quotes what it refuses, up to a whole pod template."""
        return self._knowing_all.text(text)

    @functools.cached_property
    def _knowing_all(self) -> Redactor:
        everything, redactor = ObjectRedactor((), self._secrets, self._names), self._new_redactor()
        everything.value(self._seen)
        redactor.hide(*everything._numbers)
        return redactor

    def _new_redactor(self) -> Redactor:
        redactor = Redactor(self._secrets, self._names)
        for secret in _secrets_in(self._seen):
            redactor.hide_secret(secret)
        return redactor

    def _text(self, text: str, file: str) -> str:
        """A word such as `token` followed by a space is an assignment only in what looks like a file or a command."""
        format = structure.format_of(file)
        is_file = format or "\n" in text or "=" in text or " --" in text or text.startswith(("{", "--"))
        return self._shown(text, self._redactor.in_file(text, format) if is_file else self._redactor.in_text(text))

    def _shown(self, text: str, hidden: list[Span]) -> str:
        """Each line ends with the numbers of what it has lost."""
        pieces: list[str] = []
        lost: list[str] = []
        position = 0
        for start, end in hidden:
            rest, newline, others = text[position:start].partition("\n")
            if newline:
                rest, lost = rest + self._numbered(lost), []
            pieces += [rest, newline, others, MASK]
            lost.append(text[start:end])
            position = end
        rest, newline, others = text[position:].partition("\n")
        return "".join((*pieces, rest, self._numbered(lost), newline, others))

    def _numbered(self, secrets: list[str]) -> str:
        return "".join(f" (secret {self._numbers.setdefault(each, len(self._numbers) + 1)})" for each in secrets)

    def _field(self, holder: Object, key: str, *, is_secret: bool) -> Any:
        value = holder[key]
        if holder.get("kind") == "Secret" and key in ("data", "stringData") and isinstance(value, dict):
            return {name: MASK + self._numbered([str(item)]) for name, item in value.items()}
        name = str(holder.get("name") or holder.get("key") or holder.get("path") or "" if key == "value" else key)
        hides = (self._redactor.is_secret(name) or name in _SECRET_FIELDS) and not _refers(value)
        return self.value(value, name, is_secret=is_secret or hides)


def _refers(value: Any) -> bool:
    """Whether it only says where a secret is kept, as a volume's `secret` does."""
    if isinstance(value, list):
        return all(map(_refers, value))
    return isinstance(value, dict) and "value" not in value and any(map(_REFERENCE.fullmatch, map(str, value)))


def _secrets_in(value: Any) -> Iterator[Object]:
    """Those that other objects embed count too."""
    if isinstance(value, dict) and value.get("kind") == "Secret":
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _secrets_in(item)
