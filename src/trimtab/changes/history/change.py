"""One change as the engine remembers it. It is a stored format: fields may only be added, with defaults.

All of it is frozen, so only `phases.advance` can move it on. Pods are named by their UIDs.
"""

from datetime import datetime
from typing import Any, Literal

import msgspec

from trimtab.changes import isolation, lifecycle
from trimtab.changes.api import ENDS, Origin, Phase
from trimtab.changes.sources import template
from trimtab.changes.targets.base import Replacement
from trimtab.kube import objects
from trimtab.kube.objects import Object

Action = Literal["Nothing", "Reload", "Restart"]
Ending = Literal["Failed", "Cancelled", "TimedOut", "Overtaken", "Edited"]
PodState = Literal["Pending", "Changing", "Done", "Failed"]

NO_CHANGE = "no change for the pods"  # as a summary


class _Stored(msgspec.Struct, frozen=True, omit_defaults=True):
    pass


class Method(_Stored, frozen=True):
    """How the pods get the change. It is decided once."""

    action: Action
    then_restart: bool = False
    tries_first: bool = False  # the first pod is handed the values before the files are written
    watches_each: bool = False
    then_reload: bool = False  # only the trial takes a start
    services: dict[str, str] = {}  # by container, the Profile that reloads it
    secrets: tuple[str, ...] = ()  # the names of those that it reloads for
    steps: tuple[int, ...] = ()  # the numbers of changed pods at which it is judged again
    in_parallel: bool = False  # after the trial
    replacement: Replacement = "Evict"
    stamp: dict[str, str] = {}  # the annotation that rolls a Deployment
    not_before: datetime | None = None  # the edit's author may be about to roll the pods
    names: tuple[str, ...] = ()  # of the parameters and files that change
    readers: dict[str, tuple[str, ...]] = {}  # for each file, the containers that read it
    primaries: tuple[str, ...] = ()  # the names of the pods that a database calls so
    primary_first: bool = False  # a limit falls, which a primary must do before its standbys
    moves_standby_limit: bool = False  # either way, so a rollback takes the opposite order
    files: str = ""  # a digest of the new files
    revision: int = 0  # the change's number, by which a pod with copies shows that it has started with it
    template: str = ""  # a digest of the one that its pods come back with, where we replace them for a new one


class Server(_Stored, frozen=True):
    """What worked in one database server."""

    checks: tuple[str, ...] = ()  # let each account log in, stream from its primary, connect to it again
    port: int = 0
    elsewhere: int = 0  # the replicas outside the workload that streamed from it
    is_replica: bool = False


class Baseline(_Stored, frozen=True):
    """How things stood when it began. An old fault is never blamed on the change."""

    exits: dict[str, int] = {}  # each pod, and how often its containers had ended
    images: tuple[str, ...] = ()  # that the pods ran
    unwell: tuple[str, ...] = ()  # they were failing, and are replaced first
    unseen_probes: tuple[str, ...] = ()  # only the kubelet can run them, so the trial lasts as long as it needs
    databases: tuple[str, ...] = ()  # the main file of each
    servers: dict[str, Server] = {}  # by the names of pod and container
    holding_data: tuple[str, ...] = ()  # their data would end with them, so a rollback spares them
    edited_at: datetime | None = None  # a pod that has started since then lacks the overrides
    before_edit: tuple[str, ...] | None = None  # if it is known, only these lack an edit that waited in its source
    secrets: dict[str, str] = {}  # digests
    failing: tuple[str, ...] = ()  # the guard's checks that failed already in every pod, and so do not count
    unanswered: tuple[str, ...] = ()  # and those that could not run
    excused: dict[str, tuple[str, ...]] = {}  # the others that failed, each with the UIDs of the pods in which it did
    from_outside: tuple[str, ...] = ()  # the HTTP requests that passed through the API server's proxy, and so go on to


class Roll(_Stored, frozen=True):
    """The workload's own controller is replacing the pods, for another pod template."""

    template: str  # its digest
    holders: tuple[str, ...]  # the names of its ReplicaSets or ControllerRevisions
    earlier: str  # the digest of the last good one


class Rollout(_Stored, frozen=True):
    """Where each pod stands, while the change is under way."""

    method: Method
    baseline: Baseline
    moved_at: datetime
    has_reloaded_all: bool = False  # so the restart that follows has begun
    evicts: bool = False  # there was no room for an extra pod
    behind: tuple[str, ...] = ()  # they run unknown content, so even a reload replaces them
    written: bool = False
    outdated: tuple[str, ...] = ()  # the pods that there were when the files were last written
    reloaded: tuple[str, ...] = ()  # they may have been given the new values
    mended: dict[str, bool] = {}  # they were unready, and go first. True once they are reloaded
    confirmed: dict[str, int] = {}  # and how often their containers had ended by then
    judged: int = 0  # how many pods had it when a trial last passed
    reloaded_at: datetime | None = None  # when pods were last given their turn, or the old files
    watched: str = ""
    watched_until: datetime | None = None
    own_stamp: str | None = None  # what the stamp's annotation was before we set it
    verified: bool = False
    holding: bool = False  # all pods are done, and the request waits for something else
    is_complete: bool = False  # from here on, nothing undoes it
    stuck: bool = False  # it waits for what may never come, so a repair can overtake it
    blocked: bool = False  # by a pause or a disruption budget, and so its deadline does not end it
    overdue: bool = False  # it has been blocked for longer than that
    cause: str = ""  # of the rollback
    restores: int = 0  # how often the old files were written
    spares_sources: bool = False  # no pod read the sources then, so they were not written there
    roll: Roll | None = None

    @property
    def action(self) -> Action:
        if self.has_reloaded_all or self.roll:
            return "Restart"
        return "Reload" if self.method.then_reload and self.judged else self.method.action

    @property
    def limit(self) -> int | None:
        """How many pods may have it until it is judged again. None after the last step."""
        return next((step for step in self.method.steps if step > self.judged), None)

    @property
    def then_restart(self) -> bool:
        return self.method.then_restart and not (self.has_reloaded_all or self.roll)

    @property
    def replacement(self) -> Replacement:
        return "Evict" if self.evicts or self.roll else self.method.replacement

    def has_started_anew(self, pod: Object) -> bool:
        """Whether it is new, or has restarted a container, since the change began."""
        return lifecycle.exits(pod) > self.baseline.exits.get(objects.uid(pod), -1)

    def is_exposed(self, pod: Object) -> bool:
        """Whether it may have the change."""
        has_read_it = self.is_rolled(pod) if self.roll else self.written and self.has_started_anew(pod)
        return objects.uid(pod) in self.reloaded or (has_read_it and not self.started_without(pod))

    def is_rolled(self, pod: Object) -> bool:
        """Whether it is of the pod template that comes with the change."""
        return self.roll is not None and template.holder(pod) in self.roll.holders

    def started_without(self, pod: Object) -> bool:
        """Whether we have released it with other files, which no restart of its containers changes."""
        return isolation.is_marked(pod) and not self.started_with(pod)

    def started_with(self, pod: Object) -> bool:
        # An older pod may have that number from an earlier history.
        return isolation.started_with(pod, self.method.revision) and objects.uid(pod) not in self.baseline.exits

    def is_confirmed(self, pod: Object) -> bool:
        return self.confirmed.get(objects.uid(pod)) == lifecycle.exits(pod)


class PodProgress(_Stored, frozen=True):
    name: str
    state: PodState
    message: str = ""
    started_at: datetime | None = None
    ended_at: datetime | None = None


class Reading(_Stored, frozen=True):
    """What a check last gave. It holds no output of a program, which could be a secret."""

    check: str
    value: str
    bound: str
    has_passed: bool
    pod: str = ""
    after: int = 0  # how many pods had confirmed the change by then


class Change(_Stored, frozen=True):
    name: str  # of its Change object
    number: int
    origin: Origin
    started_at: datetime
    phase: Phase = "Pending"
    by: str = ""  # the request as `Kind/name`, or the field manager that made the edit
    request: str = ""  # its UID
    contents: tuple[str, ...] = ()  # in the store, its revision first. A restart has none
    summary: str = ""
    details: dict[str, Any] = {}  # the guard's own
    message: str = ""
    excerpt: str = ""
    total: int = 0  # the pods that must get it
    done: int = 0
    pods: tuple[PodProgress, ...] = ()  # some of them
    culprit: str = ""  # the name of the pod that failed
    ending: Ending | None = None  # why it was turned back
    ended_at: datetime | None = None
    rollout: Rollout | None = None
    # The rest only tells people what happened.
    who: str = ""
    follows: int = 0  # the revision of the files that was live when it began
    templates: tuple[str, ...] = ()  # the digests of the old and the new pod template, if it brings one
    reached: dict[Phase, datetime] = {}  # when it first came to each phase
    readings: tuple[Reading, ...] = ()

    @property
    def has_ended(self) -> bool:
        return self.phase in ENDS

    @property
    def is_commit(self) -> bool:
        """Whether somebody has made it outside Trimtab."""
        return self.origin in ("Edit", "Secret", "Template")

    @property
    def run(self) -> Rollout:
        assert self.rollout, "the change is not under way"
        return self.rollout
