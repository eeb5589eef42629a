"""Whether the state will still fit in its Secret after a plan is applied."""

import base64
import gzip
from typing import Any

import msgspec

from trimtab.kube import objects
from trimtab.kube.objects import Object, dig

_LIMIT = 2**20
_NEAR = 0.8 * _LIMIT  # values that are known only after the apply can take the rest


def objection(secret: Object | None, plan: Object) -> str:
    """Empty unless the plan grows the state to near the limit."""
    stored = base64.b64decode(dig(secret, "data", "tfstate", default=""))
    if secret is None or not stored:
        return ""
    is_encrypted = b'"encrypted_data":' in gzip.decompress(stored)

    def size(values: list[Any]) -> int:
        text = msgspec.json.encode(values)
        return len(text if is_encrypted else gzip.compress(text, 6))  # what is encrypted does not compress

    changes = [entry["change"] for entry in plan.get("resource_changes") or ()]
    changes = [c for c in (*changes, *(plan.get("output_changes") or {}).values()) if c["actions"] != ["no-op"]]
    # A value that is yet unknown often repeats a known one, as terraform_data's output does.
    echoes = [change.get("after") for change in changes if _has_unknowns(change)]
    after = size([*(change.get("after") for change in changes), *echoes])
    expected = len(stored) + after - size([change.get("before") for change in changes])
    if expected < _NEAR or expected <= len(stored):
        return ""
    return (
        f"the state could grow from {len(stored) // 1024} to {expected // 1024} KiB, and {objects.title(secret)} "
        f"holds {_LIMIT // 1024}; move the state to a remote backend, or split the code"
    )


def _has_unknowns(change: Object) -> bool:
    unknown = change.get("after_unknown")
    return isinstance(unknown, dict) and any(value is True for name, value in unknown.items() if name != "id")
