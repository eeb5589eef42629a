"""A workload's history: all that the engine must not forget, in one Secret that is named after the workload.

One guarded write moves all of it, a backup keeps it, and only one guard can own it. Statuses are views of it.
"""

from collections.abc import Container, Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta

import msgspec

from trimtab.changes.api import Origin
from trimtab.changes.history.change import Change, Rollout
from trimtab.changes.history.store import Store
from trimtab.changes.requests import Request
from trimtab.kube.kinds import SECRET
from trimtab.kube.objects import Object, dig
from trimtab.runtime import marks, packing

TYPE = "trimtab.dev/history"
WORKLOAD = marks.PREFIX + "workload"  # annotation: `Kind/name`
MAX_PUT_BACKS = 3
PROBATION = timedelta(minutes=2)  # a failure later than this after a revision was first Ready is not its fault

_KEPT = 10  # changes that have touched the files, a Secret or the pod template
_KEPT_OTHERS = 3  # restarts, and changes that never began


class Rejection(msgspec.Struct, omit_defaults=True):
    """What is asked for and is not live: an edit of a source or of the pod template, or overrides in a spec."""

    change: str  # its name
    reason: str  # Refused, AwaitingApproval, Unanswered, RolledBack, Failed, or one from `errors`
    message: str
    inputs: str  # a digest of what decides how it is judged
    asking: str = ""  # the command that approves it
    risks: dict[str, str] = {}  # by kind. Once a loss has been named, only an approval lets the change go on
    pods: tuple[str, ...] = ()  # those that were asked
    is_due: bool = False  # somebody wants it tried again
    # The rest is for an edit.
    sources: dict[str, str] = {}  # a digest of each, for workloads that share it
    take_out_at: datetime | None = None  # None if it may stay in its source
    is_out: bool = False
    versions: dict[str, str] = {}  # the sources to take it out of, as they were when that was decided
    applied: str = ""  # `Target.applied` at that time
    awaits_secret: bool = False  # it failed beside a bad Secret, and is tried again once that is mended
    awaits_template: bool = False  # or with a pod template that had failed without it, or that must go first
    is_harmful: bool = False  # a pod that read it would lose data or cut off its replicas, so it never stays
    put_backs: int = 0
    put_back_by: str = ""

    @property
    def has_failed(self) -> bool:
        return self.reason in ("Failed", "RolledBack")

    @property
    def is_insisted_on(self) -> bool:
        return self.put_backs >= MAX_PUT_BACKS


class Reverts(msgspec.Struct):
    """Another tool has put its own content back over the overrides."""

    times: tuple[datetime, ...]
    by: str


class Begun(msgspec.Struct, array_like=True):
    """A change for an edit of a source."""

    at: datetime
    source: str  # as `Kind/name`
    digest: str


class Template(msgspec.Struct, omit_defaults=True):
    """A pod template that needs no trial."""

    revision: int  # the files that last succeeded with it
    holders: tuple[str, ...] = ()  # the names of its ReplicaSets or ControllerRevisions, newest last
    was_ready: bool = False  # the one that was found may never have worked

    def add(self, *holders: str) -> None:
        self.holders = tuple(dict.fromkeys((*self.holders, *holders)))[-_KEPT:]


class Overlay(msgspec.Struct):
    """The pods' copies have other files than the sources. That holds until a source is edited again."""

    over: str  # `Target.used_digest`
    contents: tuple[str, ...]  # of a revision with those files


class Obstacle(msgspec.Struct):
    """Why new pods get no copies."""

    why: str
    until: datetime


class Probation(msgspec.Struct):
    """How things stood just before the latest change succeeded."""

    until: datetime
    rollout: Rollout
    live: int
    template: str
    templates: dict[str, Template]
    taken: dict[str, str]


class History(msgspec.Struct, omit_defaults=True):
    """A stored format: fields may only be added, with defaults."""

    changes: tuple[Change, ...] = ()  # newest first. Only the first can be under way
    live: int = 0  # the last that was confirmed on every pod
    written: int = 0  # the one that the sources were left with. It differs after an edit that was stopped
    pods_behind: tuple[str, ...] = ()  # the UIDs of pods with unknown content, which the next change replaces
    rejected: dict[Origin, Rejection] = {}
    reverts: Reverts | None = None
    recent: tuple[Begun, ...] = ()  # oldest first
    probation: Probation | None = None
    secrets: dict[str, str] = {}  # digests of what the pods were last restarted for
    taken: dict[str, str] = {}  # by source, a digest of the content that got through, for workloads that share it
    # The rest is for pods with copies of their own.
    template: str = ""  # the digest of the live pod template; empty while there is no webhook
    templates: dict[str, Template] = {}  # by digest, oldest first
    last_seen: str = ""  # the digest of the latest new one
    cleared: str = ""  # and of the one for which the pods may be replaced, if that takes a check
    overlay: Overlay | None = None
    obstacle: Obstacle | None = None

    @property
    def isolates(self) -> bool:
        """Whether new pods get copies."""
        return bool(self.template) and not self.obstacle

    @property
    def running(self) -> Change | None:
        return self.changes[0] if self.changes and self.changes[0].rollout else None

    @property
    def next_number(self) -> int:
        return self.changes[0].number + 1 if self.changes else 1

    @property
    def last_rollback(self) -> Change | None:
        return next((c for c in self.changes if c.phase == "RolledBack" and c.ending == "Failed"), None)

    def numbered(self, number: int) -> Change | None:
        return next((change for change in self.changes if change.number == number), None)

    def named(self, name: str) -> Change | None:
        return next((change for change in self.changes if change.name == name), None)

    def template_of(self, holder: str) -> str | None:
        return next((digest for digest, each in self.templates.items() if holder in each.holders), None)

    def revision_for(self, digest: str | None) -> int:
        """The files that last succeeded with a pod template, or else the live ones."""
        known = self.templates.get(digest or "") if digest != self.template else None
        return known.revision if known else self.live

    def prove(self, digest: str, holders: Iterable[str] = (), in_use: Container[str] = ()) -> None:
        """Note that the template works with the live files, and forget the oldest that no pod has."""
        known = self.templates.pop(digest, None) or Template(self.live)
        known.revision = self.live
        known.add(*holders)
        everything = list((self.templates | {digest: known}).items())
        self.templates = dict([*(pair for pair in everything[:-_KEPT] if pair[0] in in_use), *everything[-_KEPT:]])

    def serving(self, request: Request) -> Change | None:
        """The request's change. One that an edit has stopped is begun again, unless it is a Change itself."""
        own = (change for change in self.changes if change.request == request.uid)
        return next((c for c in own if request.is_change or not c.has_ended or c.ending != "Edited"), None)

    def put(self, change: Change) -> None:
        """Add or replace it, and forget the oldest."""
        everything = sorted((change, *(c for c in self.changes if c.name != change.name)), key=lambda c: -c.number)
        commits = [c for c in everything if c.contents or c.origin in ("Secret", "Template")]
        has_touched = [c.name for c in commits if c.ending or c.phase == "Succeeded"]
        others = [c.name for c in everything if c.has_ended and c.name not in has_touched]
        kept = {*has_touched[:_KEPT], *others[:_KEPT_OTHERS], *(each.change for each in self.rejected.values())}
        in_use = {self.live, self.written, *(each.revision for each in self.templates.values())}
        self.changes = tuple(c for c in everything if c.name in kept or not c.has_ended or c.number in in_use)


@dataclass(frozen=True, slots=True)
class Record:
    store: Store
    secret: Object | None
    history: History

    @classmethod
    async def load(cls, store: Store) -> "Record":
        """From the API server, since a cache could be a step behind."""
        return cls.of(store, await store.client.get(SECRET, store.namespace, name_in(store)))

    @classmethod
    def of(cls, store: Store, secret: Object | None) -> "Record":
        try:
            return cls(store, secret, packing.unpack(dig(secret, "data", "history", default=""), History))
        except packing.DamagedError:
            return cls(store, secret, History())


def name_in(store: Store) -> str:
    return store.name_for("history")
