"""Where a Configuration stands: its target, and the content that it last had."""

import asyncio
import contextlib
from dataclasses import dataclass

from trimtab.kube.objects import Object
from trimtab.reconfigure import overrides, snapshots
from trimtab.reconfigure import target as targets
from trimtab.reconfigure.api.configuration import ConfigurationStatus
from trimtab.reconfigure.errors import RefusedError
from trimtab.reconfigure.snapshots import Snapshot
from trimtab.reconfigure.target import Files, Reader, Target
from trimtab.runtime import models


@dataclass(frozen=True, slots=True)
class Situation:
    reader: Reader
    configuration: Object
    status: ConfigurationStatus
    target: Target
    live: Snapshot  # what every pod was last confirmed to have
    written: Snapshot  # what we left in the ConfigMaps
    files: Files  # what they hold now, less a change that is under way
    is_known: bool  # false until a baseline is on record; then the snapshots are the files as they are

    @classmethod
    async def of(cls, reader: Reader, configuration: Object, *, opted_in: bool = False) -> "Situation":
        target = await targets.resolve(reader, configuration, opted_in=opted_in)
        status = models.decode(configuration.get("status", {}), ConfigurationStatus, "status")
        numbers = {status.live_revision, status.written_revision, status.revisions[0].number if status.run else 0}
        stored = {number: await snapshots.load(reader.client, configuration, number) for number in numbers}
        live, written, files = stored[status.live_revision], stored[status.written_revision], target.files
        if status.run and (running := stored[status.revisions[0].number]):
            files = overrides.undone(target, files, running.before, running.files)
        config_maps = tuple(sorted(target.config_maps))
        if live and written and written.config_maps == config_maps:
            return cls(reader, configuration, status, target, live, written, files, True)
        base = dict(files)
        if written:  # a file that is still as we wrote it keeps its owner's version
            base |= {
                key: text for key, text in written.base.items() if key in files and written.files.get(key) == files[key]
            }
        found = Snapshot(
            config_maps, base | target.rendered, files, await asyncio.to_thread(_rendered_in, target, files)
        )
        return cls(reader, configuration, status, target, found, found, files, False)

    @property
    def is_edited(self) -> bool:
        return self.files != self.written.files


def _rendered_in(target: Target, files: Files) -> tuple[overrides.Override, ...]:
    """A Cluster's files are written with the spec's overrides, so those are in force from the start."""
    wanted = overrides.of(target.spec) if target.rendered else frozenset()
    with contextlib.suppress(RefusedError):
        if overrides.applied(target, files, wanted) == files:
            return tuple(sorted(wanted, key=repr))
    return ()
