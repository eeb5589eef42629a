"""Masking secret values in whole objects, so that a difference still shows."""

import base64
import contextlib
import functools
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from trimtab.kube.objects import Object
from trimtab.reconfigure import masking

_NAMES_OF_SECRETS = ("imagePullSecret", "outputsSecret", "secretName")
_SHORTEST = 6  # of the secret values that are looked for in other text
_OPENS_A_BLOCK = re.compile(r":\s+[|>][-+\d]*\s*$")
_PRIVATE_KEY = re.compile(r"-----(BEGIN|END) [A-Z ]*PRIVATE KEY")


class Redactor:
    """Equal values get equal numbers. Unlike a hash, a number cannot be used to test a guess."""

    def __init__(self, seen: Iterable[Object], values: Iterable[str] = (), names: Iterable[str] = ()) -> None:
        """`values` and `names` are secret, though nothing in `seen` says so."""
        self._seen, self._names = list(seen), sorted(filter(None, names))
        self._numbers: dict[str, int] = {}
        self._values = _searchable((*values, *_in_secrets(self._seen)))

    def value(self, value: Any, *, is_secret: bool = False) -> Any:
        if isinstance(value, list):
            pairs = zip((None, *value), value, strict=False)
            return [self.value(item, is_secret=is_secret or self._is_secret_flag(last)) for last, item in pairs]
        if isinstance(value, dict):
            return {k: self.value(item, is_secret=is_secret or self._hides(value, k)) for k, item in value.items()}
        if is_secret and value is not None:
            return self._numbered(masking.MASK, str(value))
        return self._text(value) if isinstance(value, str) else value

    def message(self, text: str) -> str:
        """The API server quotes what it refuses, up to a whole pod template."""
        return masking.without(self._all_that_is_hidden, text)

    @functools.cached_property
    def _all_that_is_hidden(self) -> set[str]:
        everything = Redactor((), self._values, self._names)
        everything.value(self._seen)
        hidden = self._values | _searchable(everything._numbers)
        return hidden | {json.dumps(each, ensure_ascii=False)[1:-1] for each in hidden}

    def _text(self, text: str) -> str:
        """A word such as `token` followed by a space is an assignment only in what looks like a file or a command."""
        may_assign = "\n" in text or "=" in text or " --" in text or text.startswith(("{", "--"))
        shown, block, is_in_key = [], None, False
        for plain in text.split("\n"):
            masked = masking.without(self._values, masking.lines(plain, self._names) if may_assign else plain)
            indent, edges = len(plain) - len(plain.lstrip()), _PRIVATE_KEY.findall(plain)
            if is_in_key or edges or (block is not None and indent > block):
                masked = plain[:indent] + masking.MASK * bool(plain.strip())
            elif plain.strip():
                block = indent if masked != plain and _OPENS_A_BLOCK.search(plain) else None
            is_in_key = edges[-1] == "BEGIN" if edges else is_in_key
            shown.append(plain if masked == plain else self._numbered(masked, plain))
        return "\n".join(shown)

    def _numbered(self, masked: str, plain: str) -> str:
        return f"{masked} (secret {self._numbers.setdefault(plain, len(self._numbers) + 1)})"

    def _hides(self, holder: Object, key: str) -> bool:
        if holder.get("kind") == "Secret" and key in ("data", "stringData"):
            return True
        items = holder[key] if isinstance(holder[key], list) else [holder[key]]
        if any(isinstance(item, dict | list | bool) for item in items) or key in _NAMES_OF_SECRETS:
            return False
        return self._is_secret(holder.get("name") or holder.get("key") or holder.get("path") if key == "value" else key)

    def _is_secret_flag(self, word: Any) -> bool:
        return isinstance(word, str) and word.startswith("-") and "=" not in word and self._is_secret(word.lstrip("-"))

    def _is_secret(self, name: Any) -> bool:
        return isinstance(name, str) and (masking.looks_secret(name) or name in ("access", "sshKey", *self._names))


def _in_secrets(value: Any) -> Iterator[str]:
    """Those that other objects embed count too."""
    if isinstance(value, dict) and value.get("kind") == "Secret":
        for key in ("data", "stringData"):
            for text in map(str, value[key].values() if isinstance(value.get(key), dict) else ()):
                yield text
                with contextlib.suppress(ValueError):
                    yield base64.b64decode(text).decode() if key == "data" else ""
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _in_secrets(item)


def _searchable(values: Iterable[str]) -> set[str]:
    """Text is masked line by line."""
    return {line for value in values for line in map(str.strip, value.splitlines()) if len(line) >= _SHORTEST}
