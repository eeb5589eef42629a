"""Rollback as a controller uses it: which revision to run in this pass, and what to record afterwards."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Protocol

from msgspec import structs

from trimtab.changes.api import CHANGE, Origin, Subject
from trimtab.changes.history import store, timeline
from trimtab.changes.specs import attempts, records, revisions
from trimtab.changes.specs.records import Archive, Record
from trimtab.changes.specs.revisions import ROLLED_BACK, Rejection, Revision, Revisions
from trimtab.health.causes import Clock
from trimtab.health.verdict import Health
from trimtab.kube import objects
from trimtab.kube.kinds import CONFIG_MAP, SECRET
from trimtab.kube.objects import Key, Object, dig
from trimtab.runtime import marks
from trimtab.runtime.apply import authors
from trimtab.runtime.controller.context import Context
from trimtab.runtime.failures import OutdatedError, StepError, step
from trimtab.runtime.status import Outcome, State

HISTORY_KINDS = (SECRET, CHANGE)

# An annotation with the id of the rejected revision. It is restored with the object, which may be before its record.
REJECTED = marks.PREFIX + "rejected"

HAS_FAILED = "this spec has failed before, so the last Ready revision goes on running"  # for a preview

_PUBLISHING_PAUSE = timedelta(minutes=1)


class HasRevisions(Protocol):
    """The status of a kind that can be rolled back."""

    revisions: Revisions | None


def is_history(child: Object) -> bool:
    return objects.is_of(child, CHANGE) or child.get("type") == records.TYPE or store.content_in(child) is not None


@dataclass(frozen=True, slots=True)
class Trial:
    """For one pass of a controller that owns the kinds in HISTORY_KINDS.

    A rejection is only recorded in the pass that makes it. The next one acts on it, so no crash can forget it.
    """

    context: Context
    wanted: Revision
    running: Revision
    is_enabled: bool = False
    record: Record | None = None
    ready: Mapping[str, Revision] = field(default_factory=dict)  # those that the store still has, newest first

    @classmethod
    async def load(
        cls, context: Context, spec: Object, files: Mapping[str, Object | None] | None = None, *, enabled: bool
    ) -> "Trial":
        """`files` has the content of each ConfigMap that the pods of `spec` read, or None if it is missing."""
        if not enabled:
            return cls(context, Revision(spec), Revision(spec))
        archive, files = Archive(context), files or {}
        record = archive.read()
        with step("cannot read the revisions"):
            wanted = Revision(spec, await _as_last_seen(archive, record, files))
            ready = await archive.ready(record) if record else {}
        if record is None:
            mark = objects.annotations(context.obj).get(REJECTED)
            if mark == wanted.id or (mark and None in files.values()):
                raise _lost()
            return cls(context, wanted, wanted, is_enabled=True)
        running = record.revisions.running(wanted.id)
        if running != wanted.id and running not in ready:
            raise _lost()
        return cls(context, wanted, ready.get(running, wanted), True, record, ready)

    @property
    def is_rolled_back(self) -> bool:
        return self.is_enabled and self.running.id != self.wanted.id

    @property
    def fallback(self) -> Revision | None:
        return next((revision for name, revision in self.ready.items() if name != self.running.id), None)

    def keeps(self, child: Object) -> bool:
        """Whether the controller must leave it to `conclude`."""
        return self.is_enabled and is_history(child)

    async def save(self) -> None:
        """Before the children are written, since a revision that cannot be stored could not be gone back to."""
        if self.is_enabled:
            with step("cannot store the revision"):
                await Archive(self.context).put(self.running)

    async def conclude(self, health: Health, status: HasRevisions, *, blameless: bool = False) -> Outcome:
        """The outcome of the pass, given the health of the revision that runs. It sets `status.revisions`."""
        if not self.is_enabled:
            await self._mark(None)
            status.revisions = None
            return health.as_outcome()
        clock, archive = Clock(self.context.now), Archive(self.context)
        with step("cannot record the revision"):
            record = await self._advanced(revisions.as_reported(health, self.context.obj, clock.now), clock, blameless)
            if record != self.record:
                await self._latest()
            await archive.write(record, instead_of=self.record)
            await store.keep_only(self.context.children, record.content_ids)
        await self._mark(record.revisions.rejected)
        retry_at = await self._publish(archive, record)

        outcome, status.revisions = health.as_outcome(), record.revisions
        if self.is_rolled_back and record.revisions.rejected:
            outcome = _rolled_back(record.revisions.rejected, self.running, health)
        elif health.state is State.STALLED and not self.ready:
            outcome = replace(outcome, message=f"{outcome.message} There is no Ready revision to roll back to.")
        if record.revisions.running(self.wanted.id) != self.running.id:
            return replace(outcome, recheck_at=clock.now)  # to act on what is now on record
        times = (health.recheck_at, clock.next_change, retry_at)
        return replace(outcome, recheck_at=min(filter(None, times), default=None))

    async def after_refusal(self, error: StepError, status: HasRevisions) -> Outcome | None:
        """The outcome that starts a rollback if a new spec cannot be applied: some children may have changed."""
        was_ready = self.running.id == next(iter(self.ready), None)
        if not (error.stalled and error.is_own_fault) or not self.is_enabled or was_ready:
            return None
        outcome = await self.conclude(Health(State.STALLED, error.reason, str(error)), status)
        return replace(outcome, failed_step=error.step) if status.revisions and status.revisions.rejected else None

    async def _advanced(self, health: Health, clock: Clock, blameless: bool) -> Record:
        record, wanted = self.record or Record(), self.wanted.id
        lost = {revision.id for revision in record.revisions.ready} - self.ready.keys()
        after = revisions.advance(record.revisions, wanted, health, clock, blameless=blameless, lost=lost)
        if after.rejected and not self.context.settings.log_excerpts:  # an earlier run may have stored one
            after = Revisions(after.ready, structs.replace(after.rejected, excerpt=""))
        is_new = not record.attempts or record.attempts[0].id != wanted
        latest, *earlier = await self._begun(record) if is_new else record.attempts
        if not latest.summary and (others := [each.id for each in record.revisions.ready if each.id != wanted]):
            latest = structs.replace(latest, summary=self._summary(others))
        known = record.contents | {wanted: self.wanted.contents}
        return Record(
            revisions=after,
            contents={name: known[name] for name in (wanted, *(revision.id for revision in after.ready))},
            attempts=(attempts.advance(latest, record.revisions, after, health, clock), *earlier),
        )

    async def _begun(self, record: Record) -> attempts.Attempts:
        context, now = self.context, self.wanted.contents
        last = record.contents[record.attempts[0].id] if record.attempts else None
        edited = [
            name for name in now.files if last and last.spec == now.spec and last.files.get(name) != now.files[name]
        ]
        origin: Origin = "Edit" if edited else "Spec" if last else "Baseline"
        if edited:
            source = await context.client.get(CONFIG_MAP, objects.namespace(context.obj), edited[0], metadata_only=True)
        else:
            source = await self._latest()
        what = self._summary([revision.id for revision in record.revisions.ready])
        by, who = _author(source), await authors.of(context.client, source)
        return attempts.begun(record.attempts, self.wanted.id, origin, context.now, by=by, who=who, what=what)

    def _summary(self, ready: list[str]) -> str:
        """Empty while a restore has yet to bring the revision to compare with."""
        if not ready:
            return "no revision has been Ready before"
        return attempts.summary(self.ready[ready[0]], self.wanted) if ready[0] in self.ready else ""

    async def _latest(self) -> Object:
        """The object's metadata. A late cache must not make us record an old spec, which would end a rejection."""
        context = self.context
        live = await context.client.get(context.children.owner_kind, *Key.of(context.obj), metadata_only=True)
        if any(dig(live, "metadata", key) != context.obj["metadata"][key] for key in ("uid", "generation")) or not live:
            raise OutdatedError
        return live

    async def _mark(self, rejected: Rejection | None) -> None:
        wanted = rejected.id if rejected else None
        if objects.annotations(self.context.obj).get(REJECTED) != wanted:
            with step("cannot record the rejection"):
                await self.context.patch({"metadata": {"annotations": {REJECTED: wanted}}})

    async def _publish(self, archive: Archive, record: Record) -> datetime | None:
        """Returns when to try again. Changes are only a view, so a quota on them must not hold up a rollback."""
        kind, name = self.context.obj["kind"], objects.name(self.context.obj)
        entries = [
            attempts.as_entry(attempt, archive.store.name_for(str(attempt.number)), f"{kind.lower()}/{name}")
            for attempt in reversed(record.attempts)
        ]
        try:
            await timeline.publish(self.context, Subject(kind, name), entries)
        except StepError as error:
            self.context.report(error.step, str(error), warning=True)
            return self.context.now + _PUBLISHING_PAUSE
        return None


async def _as_last_seen(
    archive: Archive, record: Record | None, files: Mapping[str, Object | None]
) -> dict[str, Object]:
    """A missing ConfigMap is no edit: it may be in the middle of a replacement, or of a restore."""
    last = record.contents[record.attempts[0].id].files if record and record.attempts else {}
    found = {
        name: await archive.content(last[name]) if content is None and name in last else content
        for name, content in files.items()
    }
    return {name: content for name, content in found.items() if content is not None}


def _author(obj: Object | None) -> str:
    """The field manager that last wrote more than its metadata, or else the object that it is rendered from."""
    owner = objects.controller(obj) if obj else None
    manager = authors.edit_of(obj or {}).get("manager", "")
    return f"{owner['kind']}/{owner['name']}" if owner and not manager else str(manager)


def _lost() -> StepError:
    cause = "this spec failed, and the Secret with the last Ready revision is gone. Restore it, or change the spec"
    return StepError("cannot repair the children", cause, reason=ROLLED_BACK, stalled=True, retry=False)


def _rolled_back(rejected: Rejection, running: Revision, health: Health) -> Outcome:
    """`health` is that of the revision that runs instead."""
    state = "is ready" if health.state is State.READY else f"is not ready: {health.summary}"
    what = "the spec or its ConfigMaps" if running.files else "the spec"
    message = (
        f"this spec failed and was rolled back: {rejected.cause}. "
        f"The last Ready revision ({running.id}) runs in its place, and {state}. Change {what} to try again."
    )
    return Outcome(State.STALLED, ROLLED_BACK, message, rejected.excerpt)
