"""Runs that a person asks for with an annotation, beside the steps: removing a lock, and previewing a commit.

The annotation is removed once its run has a result, so it is carried out at least once.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from trimtab.environments import api
from trimtab.environments.execution.runs import Request


@dataclass(frozen=True, slots=True)
class Errand:
    unlock: str = ""
    preview: str = ""
    ref: str = ""


def first(notes: Mapping[str, str]) -> Errand | None:
    if lock := notes.get(api.UNLOCK):
        return Errand(unlock=lock)
    asked = sorted(key for key in notes if key.startswith(api.PREVIEW))
    return Errand(preview=asked[0].removeprefix(api.PREVIEW), ref=notes[asked[0]]) if asked else None


def annotation(request: Request, notes: Mapping[str, str]) -> str | None:
    """The one that asked for this run, unless it has changed since."""
    key, value = (
        (api.PREVIEW + request.preview, request.source_ref) if request.preview else (api.UNLOCK, request.unlock)
    )
    return key if request.is_errand and notes.get(key) == value else None
