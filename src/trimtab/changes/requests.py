"""A change that somebody has asked for, whatever kind of object they asked with."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from trimtab.changes.api import CHANGE, Strategy
from trimtab.changes.contents import Files
from trimtab.changes.files.overrides import Override
from trimtab.changes.targets.base import Target
from trimtab.kube import objects
from trimtab.kube.objects import Object


class Policy(NamedTuple):
    strategy: Strategy
    name: str  # as the request has it


@dataclass(frozen=True, slots=True)
class Request:
    obj: Object
    edits: Callable[[Target, Files], list[Override]] = lambda target, files: []
    """Raises RefusedError."""
    names: frozenset[str] = frozenset()
    """The parameters and files that it sets."""
    revision: int | None = None
    """To go back to, instead."""
    is_restart: bool = False
    policies: Mapping[str, Policy] = field(default_factory=dict)
    """By mount. The empty name stands for all."""
    is_admitted: bool = True
    """False while its own controller holds it back."""
    force: bool = False
    cancelled: str = ""
    """Why it is no longer wanted."""
    deadline: datetime | None = None
    timeout_seconds: int = 0
    waits_for: str = ""
    """What it must wait for once all its pods are done. Until then it can be rolled back."""

    @property
    def title(self) -> str:
        return objects.title(self.obj)

    @property
    def uid(self) -> str:
        return objects.uid(self.obj)

    @property
    def is_change(self) -> bool:
        """A Change shows its own progress, and is one attempt. A request of another kind gets a Change for each."""
        return objects.is_of(self.obj, CHANGE)


def loosely(name: str) -> str:
    """Equal for two names that are likely of one parameter."""
    return name.lower().replace("-", "_").removeprefix("loose_")
