"""What can happen to a change. `phases.advance` says what each does to it."""

from dataclasses import dataclass, field
from datetime import datetime

from trimtab.changes.history.change import Ending, PodProgress, Reading, Roll, Rollout
from trimtab.kube.objects import Object

Pods = tuple[str, ...]  # their UIDs


class Event:
    pass


@dataclass(frozen=True, slots=True)
class Found(Event):
    """The files as they are count as live."""

    contents: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Checking(Event):
    """Its turn has come, or its checks cannot run yet."""

    why: str = ""
    summary: str = ""


@dataclass(frozen=True, slots=True)
class Withdrawn(Event):
    """It is no longer asked for, and had not begun."""

    why: str


@dataclass(frozen=True, slots=True)
class Refused(Event):
    why: str
    summary: str = ""


@dataclass(frozen=True, slots=True)
class Held(Event):
    """A person has to agree."""

    why: str
    summary: str = ""


@dataclass(frozen=True, slots=True)
class Begun(Event):
    number: int
    rollout: Rollout
    contents: tuple[str, ...] = ()
    summary: str = ""
    details: Object = field(default_factory=dict)
    total: int = 0


@dataclass(frozen=True, slots=True)
class Written(Event):
    """The sources have the new files."""

    pods: Pods
    behind: Pods = ()


@dataclass(frozen=True, slots=True)
class Rolled(Event):
    """Pods of another template have come. It is one change with the files, and gets a trial of its own."""

    roll: Roll
    summary: str
    total: int


@dataclass(frozen=True, slots=True)
class Mending(Event):
    """Unready pods are about to be reloaded."""

    pods: Pods


@dataclass(frozen=True, slots=True)
class Mended(Event):
    pods: Pods


@dataclass(frozen=True, slots=True)
class Reloading(Event):
    """A reload leaves no trace, so it is on record before it is done."""

    pods: Pods


@dataclass(frozen=True, slots=True)
class FoundNoRoom(Event):
    """For an extra pod."""

    why: str


@dataclass(frozen=True, slots=True)
class Stamping(Event):
    """The pod template is about to get the stamp, in place of this value."""

    own: str


@dataclass(frozen=True, slots=True)
class Confirmed(Event):
    """Pods have the files and the values. One may go on trial."""

    exits: dict[str, int]
    what: str
    watched: str = ""
    until: datetime | None = None


@dataclass(frozen=True, slots=True)
class TrialVoided(Event):
    """Somebody has deleted the pod, so it has shown nothing."""


@dataclass(frozen=True, slots=True)
class TrialPassed(Event):
    """The pod has lasted, and its checks pass."""

    judged: int = 1  # the pods that this holds for


@dataclass(frozen=True, slots=True)
class ReloadedAll(Event):
    """The restart that follows gets a trial of its own."""


@dataclass(frozen=True, slots=True)
class Verified(Event):
    """The last look at all pods has passed."""


@dataclass(frozen=True, slots=True)
class Holding(Event):
    """All pods are done, and the request may not end yet."""

    why: str


@dataclass(frozen=True, slots=True)
class Completed(Event):
    """The result is decided, so calling it off no longer undoes anything."""


@dataclass(frozen=True, slots=True)
class Committed(Event):
    """Its overrides are in the spec."""

    left: int = 0  # the pods that a partition or OnDelete keeps on an earlier template


@dataclass(frozen=True, slots=True)
class Reopened(Event):
    """Its pods have failed during its probation."""

    rollout: Rollout


@dataclass(frozen=True, slots=True)
class TurnedBack(Event):
    ending: Ending
    cause: str
    culprit: str = ""
    excerpt: str = ""


@dataclass(frozen=True, slots=True)
class Restored(Event):
    """The sources have the old files, or else an overlay has."""

    pods: Pods
    was_written: bool
    spares_sources: bool = False


@dataclass(frozen=True, slots=True)
class Missed(Event):
    """The rollback could not put one pod right."""

    why: str
    behind: Pods = ()


@dataclass(frozen=True, slots=True)
class Undone(Event):
    """Every pod runs what it ran before."""

    note: str


@dataclass(frozen=True, slots=True)
class Replaced(Event):
    """A newer change goes on from here."""

    note: str


@dataclass(frozen=True, slots=True)
class GivenUp(Event):
    """Some pods may still have it."""

    note: str


@dataclass(frozen=True, slots=True)
class Moved(Event):
    """Something was done that shows in the pods."""

    what: str


@dataclass(frozen=True, slots=True)
class Waiting(Event):
    why: str
    is_stuck: bool = False
    is_blocked: bool = False
    is_overdue: bool = False


@dataclass(frozen=True, slots=True)
class Counted(Event):
    total: int
    done: int
    rows: tuple[PodProgress, ...] = ()


@dataclass(frozen=True, slots=True)
class Measured(Event):
    reading: Reading


@dataclass(frozen=True, slots=True)
class Resumed(Event):
    """After a restore, in which its request has got this new UID."""

    request: str


# The rest is for a spec whose own controller rolls it out and back. Its verdict follows the pods, after an end too.


class Worked(Event):
    """Its pods have become ready."""


class FellBack(Event):
    """An earlier revision is to run in its place."""


class Recovered(Event):
    """That one's pods have become ready."""


class Overtaken(Event):
    """Another spec is wanted."""
