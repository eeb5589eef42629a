"""What one look finds: a guard's target, its history, and the revisions that matter now."""

import contextlib
import dataclasses
from dataclasses import dataclass

from trimtab import waiting
from trimtab.changes import freeze
from trimtab.changes.contents import Files
from trimtab.changes.errors import RefusedError
from trimtab.changes.files import overrides
from trimtab.changes.files.overrides import Override, Overrides
from trimtab.changes.guard import Guard
from trimtab.changes.history import rebasing, revisions
from trimtab.changes.history.record import History, Record
from trimtab.changes.history.revisions import Revision
from trimtab.changes.history.store import Store
from trimtab.changes.reader import Reader
from trimtab.changes.sources import secret, template
from trimtab.changes.targets.base import Target
from trimtab.kube import objects
from trimtab.kube.kinds import CONFIG_MAP


def store_of(reader: Reader, guard: Guard) -> Store:
    """Raises RefusedError if the guard names no workload."""
    workload = guard.rules.workload
    return Store(reader.client, objects.namespace(guard.obj), workload.kind, workload.name)


async def record_of(reader: Reader, guard: Guard) -> Record:
    return await Record.load(store_of(reader, guard))


@dataclass(frozen=True, slots=True)
class Observation:
    reader: Reader
    guard: Guard
    record: Record
    target: Target
    live: Revision  # what every pod was last confirmed to have
    written: Revision  # what we left in the sources
    running: Revision | None  # that of the change that is under way
    files: Files  # what the sources hold now, less that change
    is_known: bool  # false until a baseline is on record; then the revisions are the files as they are
    watched: list[secret.Watched]
    secrets: secret.Digests
    frozen: str  # why, if its namespace is

    @classmethod
    async def of(
        cls, reader: Reader, guard: Guard, record: Record | None = None, *, opted_in: bool = False
    ) -> "Observation":
        """Raises RefusedError or NotYetError."""
        target = await guard.target(reader, opted_in=opted_in)
        record = record or await record_of(reader, guard)
        history, sources = record.history, tuple(sorted(target.sources))
        if history.overlay and history.overlay.over == target.used_digest:
            overlaid = await revisions.by_id(record.store, history.overlay.contents[0])
            if overlaid and overlaid.sources == sources:
                target = dataclasses.replace(target, overlay=overlaid.files)
        files = target.files
        watched = await guard.watched(reader, target.workload)
        secrets = await secret.digests(reader, target.workload, watched)
        frozen = freeze.why(await reader.read(CONFIG_MAP, freeze.NAME))
        stored = {n: await revisions.load(record.store, history.numbered(n)) for n in {history.live, history.written}}
        running = await revisions.load(record.store, history.running)
        if running and running.sources == sources:
            files = overrides.undone(target, files, running.before, running.files)
        stored = {number: each and _rebased(each, history, target, files) for number, each in stored.items()}
        live, written = stored[history.live], stored[history.written]
        if live and written and written.sources == sources:
            return cls(reader, guard, record, target, live, written, running, files, True, watched, secrets, frozen)
        base = dict(files)
        if written:  # a file that is still as we wrote it keeps its owner's version
            base |= {k: content for k, content in written.base.items() if written.files.get(k) == files.get(k, ())}
        in_force = await waiting.in_thread(_rendered_in, target, files, guard.overrides(target))
        found = Revision(sources, base | target.rendered, files, in_force)
        return cls(reader, guard, record, target, found, found, running, files, False, watched, secrets, frozen)

    @property
    def history(self) -> History:
        return self.record.history

    @property
    def is_edited(self) -> bool:
        return self.files != self.written.files

    @property
    def is_astray(self) -> bool:
        """Whether the sources hold anything but what is live."""
        return self.is_edited or self.history.written != self.history.live

    @property
    def has_new_template(self) -> bool:
        return _has_new_template(self.history, self.target)

    @property
    def checks_templates(self) -> bool:
        """Whether no pod may be replaced for a new pod template until that is cleared."""
        rules = self.guard.rules
        may_wait = rules.approval == "Always" or self.frozen or rules.window or rules.steps or rules.queries
        # A controller that was refused backs off for minutes, and only being cleared wakes it.
        was_refused = self.has_new_template and (told := self.guard.isolation) and told.template
        return bool(may_wait or was_refused or self.target.database_keys)

    @property
    def is_held(self) -> bool:
        """Whether the workload has a pod template that is yet to be cleared."""
        is_cleared = self.history.cleared == template.wanted_by(self.target.workload)
        return self.has_new_template and not is_cleared and self.checks_templates

    @property
    def has_other_sources(self) -> bool:
        """Than the live revision was stored with. They have come with a pod template that is yet unproven."""
        return self.is_known and self.live.number != self.history.live

    @property
    def rotated(self) -> tuple[str, ...]:
        """The Secrets that have changed since the pods were last restarted for one."""
        return secret.differing(self.history.secrets, self.secrets)

    @property
    def in_force(self) -> Overrides:
        return overrides.merged(self.target, self.written.overrides, ())

    @property
    def rollback_command(self) -> str:
        return f"trimtab config rollback {self.target.title.lower()} -n {objects.namespace(self.guard.obj)}"


def _has_new_template(history: History, target: Target) -> bool:
    return history.template not in ("", template.wanted_by(target.workload))


def _rebased(revision: Revision, history: History, target: Target, files: Files) -> Revision:
    has_same_sources = revision.sources == tuple(sorted(target.sources))
    if _has_new_template(history, target):  # older pods may read what it does not
        return revision if has_same_sources else rebasing.onto_sources(revision, target)
    return rebasing.onto_unused(revision, target, files) if has_same_sources else revision


def _rendered_in(target: Target, files: Files, wanted: Overrides) -> tuple[Override, ...]:
    """Files that come from a spec are written with the overrides, so those are in force from the start."""
    with contextlib.suppress(RefusedError):
        if target.rendered and overrides.applied(target, files, wanted) == files:
            return tuple(sorted(wanted, key=repr))
    return ()
