"""Showing changes as Change objects, whoever makes them.

A Change is a view: its owner remembers the facts elsewhere. Its result is also in an annotation, which a backup keeps.
"""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from trimtab.changes.api import CHANGE, ENDS, ChangeSpec, ChangeStatus, Subject
from trimtab.kube import objects
from trimtab.kube.objects import Object, dig
from trimtab.runtime import marks, names, status
from trimtab.runtime.apply import converge
from trimtab.runtime.controller.context import Context
from trimtab.runtime.crd import models
from trimtab.runtime.failures import step
from trimtab.runtime.status import Outcome, State

WORKLOAD = marks.PREFIX + "workload"  # label: KIND.NAME, in lower case

_RESULT = marks.PREFIX + "result"


@dataclass(frozen=True, slots=True)
class Entry:
    name: str
    status: ChangeStatus
    message: str
    excerpt: str = ""
    request: str = ""  # the object's UID, if a user has made it. Then it is never made again


class _Result(msgspec.Struct):
    of: str  # a copy under another name is a new request
    status: ChangeStatus
    message: str


def label(kind: str, name: str) -> dict[str, str]:
    return {WORKLOAD: names.shortened(f"{kind.lower()}.{name}")}


def ended(change: Object) -> Entry | None:
    """As its annotation tells, which a restored Change has though it has no status."""
    with contextlib.suppress(msgspec.DecodeError):
        result = msgspec.json.decode(objects.annotations(change).get(_RESULT, ""), type=_Result)
        if result.of == objects.name(change):
            return Entry(result.of, result.status, result.message)
    return None


def outcome(entry: Entry) -> Outcome:
    phase = entry.status.phase or "Pending"
    is_stalled = phase in ENDS or phase == "AwaitingApproval"
    state = State.READY if phase == "Succeeded" else State.STALLED if is_stalled else State.RECONCILING
    return Outcome(state, phase, entry.message, entry.excerpt, status=entry.status)


async def publish(context: Context, subject: Subject, entries: Sequence[Entry]) -> None:
    """Write what differs, and delete the owner's other Changes. Its controller must own Changes."""
    children = context.children
    for entry in entries:
        live = children.get(CHANGE, entry.name)
        if entry.request and not _shows(live, entry):
            continue
        manifest = _manifest(subject, entry, live)
        if live is None or not converge.is_in_place(converge.as_child(manifest, context.obj), live):
            (live,) = await children.apply([manifest])
        wanted = status.after(live, outcome(entry), context.now)
        if wanted != live.get("status"):
            with step("cannot report on a change"):
                await children.write_status(live, wanted)
    listed = {entry.name for entry in entries}
    for change in context.children.caches[CHANGE].marked_for(context.obj):
        if objects.name(change) not in listed and objects.is_controlled_by(change, context.obj) and _may_go(change):
            await children.delete(change)


def _shows(live: Object | None, entry: Entry) -> bool:
    """Whether it is that very request, or that one restored, and not a later one of the same name."""
    result = live and ended(live)
    is_restored = isinstance(result, Entry) and result.status.revision == entry.status.revision
    return live is not None and (objects.uid(live) == entry.request or is_restored)


def _may_go(change: Object) -> bool:
    """A request with a name of its own may be kept in git, and would then come back and run again."""
    return "request" not in change["spec"] or ("generateName" in change["metadata"] and ended(change) is not None)


def _manifest(subject: Subject, entry: Entry, live: Object | None) -> Object:
    metadata: Object = {"name": entry.name, "labels": label(subject.kind, subject.name)}
    if entry.status.phase in ENDS:
        message = status.condition("Ready", False, "", entry.message)["message"]
        metadata["annotations"] = {_RESULT: msgspec.json.encode(_Result(entry.name, entry.status, message)).decode()}
    head = {"apiVersion": CHANGE.api_version, "kind": CHANGE.name, "metadata": metadata}
    return head if dig(live, "spec", "request") is not None else head | {"spec": models.encode(ChangeSpec(subject))}
