"""Workloads that share a ConfigMap take an edit of it in turn, so that a bad one stops at the first."""

from collections.abc import Collection

from trimtab.changes import lifecycle
from trimtab.changes.errors import BLOCKED, IN_TURN, QUEUED
from trimtab.changes.history import record
from trimtab.changes.history.observation import Observation
from trimtab.changes.history.record import Record
from trimtab.changes.history.store import Store
from trimtab.changes.targets import sharing
from trimtab.health import rollout
from trimtab.kube import objects
from trimtab.kube.kinds import SECRET
from trimtab.kube.objects import Object


async def wait(observed: Observation, edited: Collection[str]) -> tuple[str, str] | None:
    """The reason and the cause, while a guarded workload that goes first has yet to take the edited sources."""
    reader, workload, wanted = observed.reader, observed.target.workload, observed.target.digests
    others = await sharing.others(reader.client, workload, edited)
    for other, shared in sorted(others, key=lambda pair: _place(pair[0])):
        if _place(other) > _place(workload) or not rollout.desired(other):
            continue
        store = Store(reader.client, objects.namespace(other), other["kind"], objects.name(other))
        theirs = Record.of(store, await reader.read(SECRET, record.name_in(store))).history
        if behind := sorted(name for name in shared if theirs.taken.get(name, wanted[name]) != wanted[name]):
            first = f"{objects.title(other)} shares the ConfigMap {behind[0]} and takes the edit first"
            held = theirs.rejected.get("Edit")
            if held and held.sources.get(behind[0]) == wanted[behind[0]] and held.reason not in IN_TURN:
                return BLOCKED, f"{first}. There, {held.message}"
            return QUEUED, first
    return None


def _place(workload: Object) -> tuple[bool, str]:
    """A database's replicas go before its primary."""
    return lifecycle.is_labelled_primary(workload["spec"]["template"]), objects.title(workload)
