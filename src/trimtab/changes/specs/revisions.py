"""Which revision runs, and when one is rejected. All of this is pure."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cached_property

import msgspec

from trimtab.changes.history import store
from trimtab.changes.history.record import PROBATION
from trimtab.health.causes import Clock
from trimtab.health.verdict import SCALED_TO_ZERO, Health
from trimtab.kube import objects
from trimtab.kube.objects import Object, dig
from trimtab.runtime import names
from trimtab.runtime.crd.models import Model
from trimtab.runtime.status import State

ROLLED_BACK = "RolledBack"

GRACE = timedelta(seconds=10)  # a Secret applied together with the change may arrive just after its pod

_KEPT = 2


class Contents(Model):
    """Where a revision is in the store."""

    spec: str
    files: dict[str, str] = msgspec.field(default_factory=dict)

    @property
    def ids(self) -> set[str]:
        return {self.spec, *self.files.values()}


@dataclass(frozen=True)
class Revision:
    spec: Object
    files: Mapping[str, Object] = field(default_factory=dict)  # by ConfigMap: its `data` and `binaryData`

    @cached_property
    def id(self) -> str:
        return names.digest([self.spec, self.files] if self.files else self.spec, 10)

    @cached_property
    def contents(self) -> Contents:
        files = {name: store.id_of(encoded(content)) for name, content in self.files.items()}
        return Contents(store.id_of(encoded(self.spec)), files)


class ReadyRevision(Model):
    id: str
    """A hash of the spec, and of the ConfigMaps that its pods read."""
    since: datetime
    """When the revision was first Ready."""


class Rejection(Model):
    id: str
    """The revision that failed."""
    cause: str
    """Why it failed."""
    excerpt: str = ""
    """The last output of the container that failed."""


class Revisions(Model):
    ready: tuple[ReadyRevision, ...] = ()
    """The latest revisions that were Ready, newest first. Secrets hold the spec and the files of each."""
    rejected: Rejection | None = None
    """Set while the spec has failed, and the newest Ready revision runs in its place."""

    def running(self, wanted: str) -> str:
        """The revision to run when the spec asks for `wanted`."""
        return self.ready[0].id if self.rejected and self.rejected.id == wanted and self.ready else wanted


def encoded(content: Object) -> bytes:
    return msgspec.json.encode(content, order="sorted")


def rejected_revision(obj: Object) -> object:
    return dig(obj, "status", "revisions", "rejected", "id")


def works(health: Health) -> bool:
    return health.state is State.READY and health.reason != SCALED_TO_ZERO  # no pods, no proof


def as_reported(health: Health, obj: Object, now: datetime) -> Health:
    """A failure dates from when the status of `obj` named it, so a pod that was slow to fail gets its grace too."""
    if health.state is not State.STALLED or health.since is None or health.overdue:
        return health
    reported = objects.condition(obj, "Stalled").get("lastTransitionTime")
    return replace(health, since=max(health.since, objects.parse_time(reported) if reported else now))


def has_failed(health: Health, clock: Clock) -> bool:
    return health.state is State.STALLED and (health.since is None or clock.has_passed(health.since + GRACE))


def advance(
    revisions: Revisions,
    wanted: str,
    health: Health,
    clock: Clock,
    *,
    blameless: bool = False,
    lost: Collection[str] = (),
) -> Revisions:
    """Take in the health of the running revision. A rejection stands until another revision is wanted.

    A revision is `blameless` if going back would run the very same pods. There is no going back to a `lost` one, but
    it is not forgotten: a restore may yet bring its content.
    """
    running = revisions.running(wanted)
    rejected = revisions.rejected if running != wanted else None
    record = next((revision for revision in revisions.ready if revision.id == running), None)
    others = tuple(revision for revision in revisions.ready if revision.id != running)
    is_incumbent = record is not None and record is revisions.ready[0]

    if works(health):
        record = record if record and is_incumbent else ReadyRevision(running, clock.now.replace(microsecond=0))
        return Revisions((record, *others)[:_KEPT], rejected)
    began = health.since if health.overdue and health.since else clock.now
    is_proven = record is not None and is_incumbent and began > record.since + PROBATION
    usable = tuple(revision for revision in others if revision.id not in lost)
    if has_failed(health, clock) and usable and not is_proven and not blameless:
        return Revisions(usable, rejected or Rejection(wanted, health.summary, health.excerpt))
    return Revisions(revisions.ready, rejected)
