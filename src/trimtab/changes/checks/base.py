"""What the engine asks of a check, and how one answers."""

import dataclasses
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime

from trimtab.changes.history.change import Reading
from trimtab.kube.objects import Object


@dataclass(frozen=True, slots=True)
class Wait:
    why: str
    until: datetime | None = None  # without it the wait is for a pod, and counts towards the deadline
    pod: Object | None = None
    is_suspect: bool = False
    is_blocked: bool = False  # by a pause or a disruption budget, which is no fault of the change

    def saying(self, why: str) -> "Wait":
        return dataclasses.replace(self, why=why)


@dataclass(frozen=True, slots=True)
class Fail:
    why: str
    pod: Object | None = None

    def saying(self, why: str) -> "Fail":
        return Fail(why, self.pod)


Finding = Wait | Fail | None  # None if all is well
Note = Callable[[Reading], None]  # is told what a check gave, whether or not it passed


def unheard(reading: Reading) -> None:
    pass


def gravest(findings: Iterable[Finding]) -> Finding:
    """The first failure, which outweighs a check that has no answer yet."""
    return min(filter(None, findings), key=lambda finding: isinstance(finding, Wait), default=None)


class Check:
    """The moments at which it can look. It raises UnavailableError or ExecError if it cannot tell."""

    async def after_change(self, pod: Object, *, was_reloaded: bool) -> Finding:
        return None

    async def after_trial(self, pod: Object) -> Finding:
        return None

    async def before_eviction(self) -> Finding:
        return None

    async def at_the_end(self, pod: Object) -> Finding:
        """For each pod, once all have the change."""
        return None

    async def overall(self) -> Finding:
        """After that, for all of them together."""
        return None
