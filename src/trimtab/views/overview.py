"""Every object with its health and its latest change, and what needs a person."""

import re
from dataclasses import dataclass

from trimtab.changes.planning.approval import AWAITING
from trimtab.health import rollout
from trimtab.kube.client import Client
from trimtab.kube.errors import ApiError
from trimtab.kube.kinds import POD
from trimtab.runtime.status import State
from trimtab.views import guarded, lookup, status
from trimtab.views.findings import Finding
from trimtab.views.history import entries
from trimtab.views.history.entries import Entry

_WORKLOADS, _GUARDS = ({kind.name for kind in kinds} for kinds in (rollout.KINDS, guarded.KINDS))


@dataclass(frozen=True, slots=True)
class Row:
    subject: str  # as `Kind/name`. A guard goes by its workload's name
    tree: Finding
    worst: Finding  # the part that says how it is
    steered: Finding | None  # and the one that can be suspended
    pods: str
    entries: list[Entry]  # oldest first

    @property
    def latest(self) -> Entry | None:
        return self.entries[-1] if self.entries else None

    @property
    def waiting(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.result == AWAITING]

    @property
    def needs_a_person(self) -> bool:
        return self.worst.state == State.STALLED.value or bool(self.waiting)

    @property
    def urgency(self) -> int:
        """What is broken comes before what was rolled back, and that before what only waits."""
        is_waiting = self.worst.reason == AWAITING or self.worst.state != State.STALLED.value
        return 2 if is_waiting else 1 if self.worst.reason in ("RolledBack", "Refused") else 0


@dataclass(frozen=True, slots=True)
class Overview:
    rows: list[Row]
    namespaces: list[str]
    gaps: list[str]

    @property
    def needing_a_person(self) -> list[Row]:
        return sorted((row for row in self.rows if row.needs_a_person), key=lambda row: row.urgency)


async def of(client: Client, namespace: str | None, name: str = "") -> Overview:
    """Of the objects whose `Kind/name` has `name` in it."""
    trees = await status.gather(client, None, namespace)
    by_subject, gaps = await _histories(client, namespace)
    rows = [row for tree in trees if name.lower() in (row := _row(tree, by_subject)).subject.lower()]
    rows.sort(key=lambda row: (row.worst.state == State.READY.value, row.tree.namespace, row.subject.partition("/")[2]))
    return Overview(rows, sorted({tree.namespace for tree in trees}), gaps)


async def of_one(client: Client, tree: Finding) -> tuple[Row, list[str]]:
    by_subject, gaps = await _histories(client, tree.namespace)
    return _row(tree, by_subject), gaps


async def _histories(client: Client, namespace: str | None) -> tuple[dict[tuple[str, str], list[Entry]], list[str]]:
    """By namespace and subject, with what this user may not see."""
    try:
        listing = await entries.listing(client, namespace)
    except lookup.NotInstalledError:
        return {}, []
    except ApiError as error:
        if error.code != 403:
            raise
        return {}, [f"the changes are left out: {error}"]
    found: dict[tuple[str, str], list[Entry]] = {}
    for entry in listing.entries:
        found.setdefault((entry.namespace, entry.subject), []).append(entry)
    return found, listing.gaps


def _row(tree: Finding, by_subject: dict[tuple[str, str], list[Entry]]) -> Row:
    parts = [node for node in tree.walk() if node.kind != POD.name]
    workloads = [node for node in parts if node.kind in _WORKLOADS]
    named = workloads[-1] if workloads and tree.kind in _GUARDS else tree
    titles = dict.fromkeys(f"{node.kind}/{node.name}" for node in parts)
    own = [entry for title in titles for entry in by_subject.get((tree.namespace, title), ())]
    steered = next((node for node in parts if node.kind in _GUARDS), None) if tree.kind in _WORKLOADS else tree
    troubled = (node for node in (steered, *parts) if node and node.state == State.STALLED.value)
    return Row(
        subject=f"{named.kind}/{named.name}",
        tree=tree,
        worst=next(troubled, steered if steered and steered.state != State.READY.value else tree),
        steered=steered,
        pods=", ".join(re.split("[;,]", node.message)[0] for node in workloads),
        entries=sorted(own, key=lambda entry: entry.started_at),
    )
