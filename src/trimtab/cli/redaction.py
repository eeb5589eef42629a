"""Masking secret values in whole objects, so that a difference still shows."""

import base64
import contextlib
from collections.abc import Iterable
from typing import Any

from trimtab.kube.objects import Object, dig
from trimtab.reconfigure import masking

_NAMES_OF_SECRETS = ("imagePullSecret", "outputsSecret", "secretName")
_SHORTEST = 6  # of the Secrets' values that are looked for in other text


class Redactor:
    """Equal values get equal numbers. Unlike a hash, a number cannot be used to test a guess."""

    def __init__(self, seen: Iterable[Object]) -> None:
        self._numbers: dict[str, int] = {}
        self._values: set[str] = set()
        for obj in seen:
            for encoded in dig(obj, "data", default={}).values() if obj["kind"] == "Secret" else ():
                with contextlib.suppress(ValueError):
                    self._values |= {v for v in (encoded, base64.b64decode(encoded).decode()) if len(v) >= _SHORTEST}

    def value(self, value: Any, *, is_secret: bool = False) -> Any:
        if isinstance(value, list):
            return [self.value(item, is_secret=is_secret) for item in value]
        if isinstance(value, dict):
            return {key: self.value(item, is_secret=is_secret or _hides(value, key)) for key, item in value.items()}
        if is_secret and value is not None:
            return self._numbered(masking.MASK, str(value))
        return self.text(value) if isinstance(value, str) else value

    def text(self, text: str) -> str:
        """A word such as `token` followed by a space is an assignment only in what looks like a file."""
        is_file = "\n" in text or "=" in text or text.startswith("{")

        def line(plain: str) -> str:
            masked = self.message(masking.lines(plain) if is_file else plain)
            return plain if masked == plain else self._numbered(masked, plain)

        return "\n".join(map(line, text.split("\n")))

    def message(self, text: str) -> str:
        return masking.without(self._values, text)

    def _numbered(self, masked: str, plain: str) -> str:
        return f"{masked} (secret {self._numbers.setdefault(plain, len(self._numbers) + 1)})"


def _hides(holder: Object, key: str) -> bool:
    if holder.get("kind") == "Secret":
        return key in ("data", "stringData")
    if isinstance(holder[key], dict | list | bool) or key in _NAMES_OF_SECRETS:
        return False
    name = holder.get("name") or holder.get("key") if key == "value" else key
    return isinstance(name, str) and (masking.looks_secret(name) or name in ("access", "sshKey"))
