"""A workload's history as one pass edits it."""

import dataclasses
from datetime import UTC, datetime, timedelta

import msgspec
from msgspec.structs import replace

from trimtab.changes.api import Origin
from trimtab.changes.history import events, phases, record, revisions
from trimtab.changes.history import store as stores
from trimtab.changes.history.change import Change
from trimtab.changes.history.events import Event
from trimtab.changes.history.record import MAX_PUT_BACKS, Record, Reverts
from trimtab.changes.history.revisions import Revision
from trimtab.changes.requests import Request
from trimtab.changes.targets.base import Target
from trimtab.kube.kinds import SECRET
from trimtab.runtime import marks, packing
from trimtab.runtime.controller.context import Context

_REVERT_WINDOW = timedelta(minutes=5)


class Writer:
    def __init__(self, context: Context, found: Record) -> None:
        self.context, self.store, self.history = context, found.store, found.history
        self.secret = found.secret
        self.rechecks: list[datetime] = []  # when something that waits needs a pass which no watch would cause
        self._saved = msgspec.json.encode(found.history)

    @property
    def second(self) -> datetime:
        return self.context.now.replace(microsecond=0)

    def draft(self, origin: Origin, by: str = "", request: Request | None = None) -> Change:
        """It enters the history with its first event."""
        number = self.history.next_number
        name = request.obj["metadata"]["name"] if request and request.is_change else self.store.name_for(str(number))
        if earlier := self.history.named(name):  # a user may give a name again, once its Change is deleted
            renamed = replace(earlier, name=self.store.name_for(f"{earlier.number}-earlier"))
            self.history.changes = tuple(renamed if each is earlier else each for each in self.history.changes)
        by, uid = (request.title, request.uid) if request else (by, "")
        return Change(name, number, origin, self.second, by=by, request=uid)

    def advance(self, change: Change, *happened: Event) -> Change:
        for event in happened:
            change = phases.advance(change, event, datetime.now(UTC))
        self.history.put(change)
        return change

    async def keep(self, revision: Revision, number: int) -> tuple[str, ...]:
        """Store it before the history names it, so that the history never names what is not there."""
        return await revisions.save(self.store, self.context.children, dataclasses.replace(revision, number=number))

    def withdraw(self, origin: Origin, why: str) -> None:
        """What stood rejected is no longer asked for."""
        rejection = self.history.rejected.pop(origin, None)
        if rejection and (change := self.history.named(rejection.change)) and not change.has_ended:
            self.advance(change, events.Withdrawn(why))

    def note_revert(self, target: Target) -> str | None:
        """Count that our content was taken out again. If that has become a fight, say with whom."""
        earlier = self.history.reverts.times if self.history.reverts else ()
        times = (*(time for time in earlier if time > self.context.now - _REVERT_WINDOW), self.second)
        self.history.reverts = Reverts(times[-MAX_PUT_BACKS:], target.last_writer["manager"])
        if len(times) < MAX_PUT_BACKS:
            return None
        return (
            f"{self.history.reverts.by} keeps reverting the ConfigMap {', '.join(target.sources)}, so Trimtab has "
            f"stopped writing to it. Put the values in that tool's source, or have it ignore the ConfigMap's data "
            f"and set the annotation {marks.RECONCILE_AT}"
        )

    async def save(self) -> None:
        """It fails if anybody has written the history since this pass read it."""
        history = self.history
        if not self.context.settings.log_excerpts:  # an earlier run, with other settings, may have stored some
            history.changes = tuple(replace(change, excerpt="") for change in history.changes)
        if (encoded := msgspec.json.encode(history)) != self._saved:
            notes = {record.WORKLOAD: f"{self.store.kind}/{self.store.name}"}
            metadata = {"name": record.name_in(self.store), "annotations": notes}
            head = {"apiVersion": SECRET.api_version, "kind": SECRET.name, "metadata": metadata, "type": record.TYPE}
            manifest = head | {"data": {"history": packing.pack(history)}}
            self.secret, self._saved = await self.context.children.replace(manifest, self.secret), encoded

    async def prune(self) -> None:
        kept = {content for change in self.history.changes for content in change.contents}
        overlaid = self.history.overlay.contents if self.history.overlay else ()
        await stores.keep_only(self.context.children, kept.union(overlaid))
