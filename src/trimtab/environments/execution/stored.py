"""The state as the default backend stores it, and whether it will still fit after a plan is applied."""

import base64
import gzip
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from trimtab.kube import objects
from trimtab.kube.objects import Object, dig

_LIMIT = 2**20
_LARGE = 4096  # smaller instances are mostly alike, and compress together
_NEAR = 0.8 * _LIMIT  # values that are known only after the apply can take the rest


def is_encrypted(state: bytes) -> bool:
    return "encrypted_data" in msgspec.json.decode(state, type=dict[str, msgspec.Raw])


@dataclass(frozen=True, slots=True, repr=False)
class Stored:
    title: str
    size: int
    text: str
    is_encrypted: bool

    @classmethod
    def of(cls, secret: Object | None) -> "Stored | None":
        data = base64.b64decode(dig(secret, "data", "tfstate", default=""))
        if not (secret and data):
            return None
        state = gzip.decompress(data)
        return cls(objects.title(secret), len(data), state.decode(), is_encrypted(state))

    def overflow(self, plan: Object) -> str:
        """Empty unless the plan grows the state to near the limit."""
        changes = [entry["change"] for entry in plan.get("resource_changes") or ()]
        changes = [c for c in (*changes, *(plan.get("output_changes") or {}).values()) if c["actions"] != ["no-op"]]
        # A value that is yet unknown often repeats a known one, as terraform_data's output does.
        echoes = [change.get("after") for change in changes if _has_unknowns(change)]
        after = self._size_of([*(change.get("after") for change in changes), *echoes])
        expected = self.size + after - self._size_of([change.get("before") for change in changes])
        expected += self._as_their_siblings(plan.get("resource_changes") or ())
        if expected < _NEAR or expected <= self.size:
            return ""
        return (
            f"the state could grow from {self.size // 1024} to {expected // 1024} KiB, and {self.title} "
            f"holds {_LIMIT // 1024}; move the state to a remote backend, or split the code"
        )

    def _as_their_siblings(self, entries: Sequence[Object]) -> int:
        """A provider may compute large values, which only the instances that exist already can tell."""
        new = Counter(_block(entry) for entry in entries if entry["change"]["actions"] == ["create"])
        siblings: dict[str, list[Any]] = defaultdict(list)
        for entry in entries:
            if _block(entry) in new and (before := entry["change"].get("before")):
                siblings[_block(entry)].append(before)
        each = {block: self._size_of(found) // len(found) for block, found in siblings.items()}
        return sum(size * new[block] for block, size in each.items() if size > _LARGE)

    def _size_of(self, values: list[Any]) -> int:
        text = msgspec.json.encode(values)
        return len(text if self.is_encrypted else gzip.compress(text, 6))  # what is encrypted does not compress


def _block(entry: Object) -> str:
    return f"{entry['type']}.{entry['name']}"


def _has_unknowns(change: Object) -> bool:
    unknown = change.get("after_unknown")
    return isinstance(unknown, dict) and any(value is True for name, value in unknown.items() if name != "id")
