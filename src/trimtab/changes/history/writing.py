"""Giving a target other files: in its sources if a pod reads those, and otherwise only in the history.

In that case they are an overlay. Every later look takes it for the sources' content, until somebody edits one. So the
engine works alike either way, and a tool that owns the sources sees nothing to put back.
"""

import dataclasses

from trimtab.changes import contents, isolation
from trimtab.changes.contents import Files
from trimtab.changes.history import revisions
from trimtab.changes.history.observation import Observation
from trimtab.changes.history.record import Overlay
from trimtab.changes.history.revisions import Revision
from trimtab.changes.history.writer import Writer
from trimtab.changes.targets import sharing
from trimtab.changes.targets.base import Target
from trimtab.kube.objects import Object


def is_isolated(observed: Observation, pods: list[Object]) -> bool:
    """Whether no pod reads the sources themselves, and no new one will."""
    return observed.history.isolates and not any(isolation.shares(pod, observed.target.sources) for pod in pods)


async def put(writer: Writer, observed: Observation, files: Files, *, is_override: bool = False) -> Target:
    """Returns the target as it is now. An override also goes to the sources, unless their owner has taken one out."""
    target, history, client = observed.target, writer.history, writer.context.client
    is_overlaid = target.overlay is not None
    if is_overlaid:  # it has hidden any edit of a file that no container reads
        files = {key: each for key, each in files.items() if target.place(key).is_used} | {
            key: each for key, each in target.own_files.items() if not target.place(key).is_used
        }
    differing = [name for name, source in target.sources.items() if source.files != contents.within(name, files)]
    if differing and (history.template or is_overlaid):
        is_needless = is_isolated(observed, await target.pods(writer.context)) and (is_overlaid or not is_override)
        if is_needless or await sharing.others(client, target.workload, differing):
            if files != target.overlay:
                history.overlay = Overlay(target.used_digest, await _stored(writer, observed, files))
            return dataclasses.replace(target, overlay=files)
    for source in target.sources.values():
        await source.write(client, files)
    history.overlay = None
    return dataclasses.replace(target, overlay=None)


def drop_outdated(observed: Observation) -> None:
    """A source has been edited. That ends the overlay, even if a later edit brings back what it lay over."""
    history = observed.history
    if history.overlay and observed.target.overlay is None:
        history.overlay = None
        if held := history.rejected.get("Edit"):
            held.applied = ""


async def _stored(writer: Writer, observed: Observation, files: Files) -> tuple[str, ...]:
    """A rollback needs no new Secret, so that no quota can stop it."""
    sources, live = tuple(sorted(observed.target.sources)), writer.history.numbered(writer.history.live)
    if live and files == observed.live.files == getattr(await revisions.load(writer.store, live), "files", None):
        return live.contents
    return await writer.keep(Revision(sources, {}, files), 0)
