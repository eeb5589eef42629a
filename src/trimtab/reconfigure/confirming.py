"""Bringing one pod up to date, forwards or back: its files, its reload, and reading the values back."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from trimtab.health import pods
from trimtab.kube import objects
from trimtab.kube.client import Client
from trimtab.kube.objects import Object
from trimtab.kube.pods import ExecError
from trimtab.reconfigure import changes, fleet, triggers
from trimtab.reconfigure.api.configuration import Run
from trimtab.reconfigure.changes import Change
from trimtab.reconfigure.engines.base import BusyError, RejectedError, UnavailableError
from trimtab.reconfigure.engines.postgresql import STANDBY_LIMITS, Postgresql
from trimtab.reconfigure.instance import Instance
from trimtab.reconfigure.snapshots import Snapshot
from trimtab.reconfigure.stages import Confirm, Fail, Wait
from trimtab.reconfigure.target import Target

_READ_BACK_SECONDS = 3  # a signal, or a program that watches its file, takes a moment


def old_value(change: Change) -> str | None:
    """What a rollback sets. The file may have had no line, or one that was never live."""
    return change.old if change.was_live is None else change.was_live


@dataclass(frozen=True, slots=True)
class Confirmer:
    client: Client
    target: Target
    snapshot: Snapshot
    run: Run
    pods: list[Object]

    async def confirm(self, pod: Object, step: Confirm) -> Wait | Fail | None:
        """None if the pod is done."""
        name = objects.name(pod)
        by_file: dict[str, list[Change]] = defaultdict(list)
        for change in self.snapshot.changes:
            by_file[change.key].append(change)
        try:
            for key, own in by_file.items():
                if result := await self._confirm_file(self._instance(pod, key), key, own, step):
                    return result
            if self.run.moves_standby_limit and self.run.primaries and fleet.is_primary(self.run, pod):
                return await self._await_standbys(pod)
        except RejectedError as error:
            return Fail(changes.scrubbed(self.snapshot.changes, f"the reload of pod {name} failed: {error}"), pod)
        except (UnavailableError, ExecError) as error:  # it may be starting
            return Wait(changes.scrubbed(self.snapshot.changes, f"pod {name}: {error}"), pod=pod, is_suspect=True)
        return None

    async def _await_standbys(self, primary: Object) -> Wait | None:
        """A standby starts with a lower limit only once it has replayed the primary's record of lowering it."""
        key = next(change.key for change in self.snapshot.changes if change.name in STANDBY_LIMITS)
        servers = {objects.name(pod): self._instance(pod, key).engine for pod in self.pods if pods.is_ready(pod)}
        engines = {name: engine for name, engine in servers.items() if isinstance(engine, Postgresql)}
        if (own := engines.pop(objects.name(primary), None)) is None:
            return None
        position, deadline = await own.wal_position(), time.monotonic() + _READ_BACK_SECONDS
        for name, engine in engines.items():
            while not await engine.has_replayed(position):
                if time.monotonic() > deadline:
                    return Wait(f"waiting for the standby in pod {name} to catch up")
                await asyncio.sleep(0.2)
        return None

    def _instance(self, pod: Object, key: str) -> Instance:
        order = (self.snapshot.before, self.snapshot.files)
        texts = [files[key] for files in (order[::-1] if self.run.action == "Restart" else order) if key in files]
        return Instance(self.client, pod, self.target.place(key), texts)

    async def _confirm_file(self, instance: Instance, key: str, own: list[Change], step: Confirm) -> Wait | Fail | None:
        name, place = objects.name(instance.pod), instance.place
        is_fixed = not place.is_refreshed and objects.uid(instance.pod) in self.run.outdated
        if self.run.written and not is_fixed and not await instance.has_file(self.target.files.get(key)):
            return Wait(f"waiting for {place.file} to reach pod {name}", pod=instance.pod, is_suspect=True)
        if step.reload and (reloading := [change for change in own if change.reloads]):
            values = self._values(reloading)
            if values or (place.constraint and place.constraint.rereads_file):
                await triggers.reload(instance, values, is_rollback=self.run.is_failing)
        if not step.read_back:
            return None

        is_restarted = self.run.action == "Restart" and not step.reload
        wanted = self._values(c for c in own if c.is_readable and (is_restarted or not c.is_static))
        deadline = time.monotonic() + _READ_BACK_SECONDS
        while (problem := await self._wrong(instance, own, wanted, step)) and time.monotonic() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(0.2)
        return Fail(f"pod {name} {problem}", instance.pod) if problem else None

    async def _wrong(self, instance: Instance, own: list[Change], wanted: dict[str, str], step: Confirm) -> str | None:
        try:
            differing = await instance.differing(wanted)
        except UnavailableError as error:
            if not step.reload or self.run.ending or isinstance(error, BusyError):
                raise
            return changes.scrubbed(own, f"stopped answering after the reload: {error}")
        for change in (change for change in own if change.name in differing):
            live, meant = (change.shown(found[change.name]) for found in (differing, wanted))
            return f"has {change.name}={live}, and not {meant}"
        return None

    def _values(self, own: Iterable[Change]) -> dict[str, str]:
        found = {}
        for change in own:
            constraint = self.target.place(change.key).constraint
            # What comes from the file is known only by the file's line.
            from_file = change.is_static or (constraint is not None and constraint.rereads_file)
            found[change.name] = change.new if not self.run.ending else change.old if from_file else old_value(change)
        return {name: value for name, value in found.items() if value is not None}
