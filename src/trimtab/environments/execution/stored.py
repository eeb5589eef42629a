"""The state as the default backend stores it, and whether it will still fit after a plan is applied."""

import base64
import gzip
from dataclasses import dataclass
from typing import Any

import msgspec

from trimtab.kube import objects
from trimtab.kube.objects import Object, dig

_LIMIT = 2**20
_NEAR = 0.8 * _LIMIT  # values that are known only after the apply can take the rest


@dataclass(frozen=True, slots=True, repr=False)
class Stored:
    title: str
    size: int
    text: str

    @classmethod
    def of(cls, secret: Object | None) -> "Stored | None":
        data = base64.b64decode(dig(secret, "data", "tfstate", default=""))
        return cls(objects.title(secret), len(data), gzip.decompress(data).decode()) if secret and data else None

    @property
    def is_encrypted(self) -> bool:
        return "encrypted_data" in msgspec.json.decode(self.text, type=dict[str, msgspec.Raw])

    def overflow(self, plan: Object) -> str:
        """Empty unless the plan grows the state to near the limit."""
        changes = [entry["change"] for entry in plan.get("resource_changes") or ()]
        changes = [c for c in (*changes, *(plan.get("output_changes") or {}).values()) if c["actions"] != ["no-op"]]
        # A value that is yet unknown often repeats a known one, as terraform_data's output does.
        echoes = [change.get("after") for change in changes if _has_unknowns(change)]
        after = self._size_of([*(change.get("after") for change in changes), *echoes])
        expected = self.size + after - self._size_of([change.get("before") for change in changes])
        if expected < _NEAR or expected <= self.size:
            return ""
        return (
            f"the state could grow from {self.size // 1024} to {expected // 1024} KiB, and {self.title} "
            f"holds {_LIMIT // 1024}; move the state to a remote backend, or split the code"
        )

    def _size_of(self, values: list[Any]) -> int:
        text = msgspec.json.encode(values)
        return len(text if self.is_encrypted else gzip.compress(text, 6))  # what is encrypted does not compress


def _has_unknowns(change: Object) -> bool:
    unknown = change.get("after_unknown")
    return isinstance(unknown, dict) and any(value is True for name, value in unknown.items() if name != "id")
