"""Writing manifests that have passed their dry run, and telling what to wait for."""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Literal

from trimtab.health import members
from trimtab.kube import objects
from trimtab.kube.client import Client
from trimtab.kube.errors import ApiError
from trimtab.kube.kinds import Kind
from trimtab.kube.objects import Object
from trimtab.runtime.apply import applying
from trimtab.views import edits, guarded, lookup
from trimtab.views.actions import identity
from trimtab.views.preview import costs, kubectl
from trimtab.views.preview.dry_run import DryRun, Operation
from trimtab.views.wait import Awaited

_ATTEMPTS = 5

Verb = Literal["created", "configured", "unchanged"]


@dataclass(frozen=True, slots=True)
class Written:
    obj: Object
    verb: Verb
    awaited: Awaited | None  # None for a kind that is never Ready


async def reached(client: Client, dry_run: DryRun) -> tuple[list[Awaited], ApiError | None]:
    """The other objects that the change reaches, and the refusal if some of them may not be read."""
    # Before the previews, so that a Change that begins meanwhile does not pass for an earlier one.
    guarded_edits, forbidden = await edits.among(client, list(dry_run.given.values())), None
    try:
        await dry_run.unfold()
        guarded_edits = [edit for edit in guarded_edits if await _concerns_its_guard(dry_run, edit)]
    except ApiError as error:  # the right to write an object is not the right to read its children
        if error.code != 403:
            raise
        forbidden = error
    guards = {objects.uid(e.guard): Awaited(guarded.kind_of(e.guard), e.guard, edit=e) for e in guarded_edits}
    readers = [root for root in dry_run.roots if root.source is None and _is_reached(root)]
    others = [Awaited(r.kind, r.obj, is_reached_indirectly=True) for r in readers if objects.uid(r.obj) not in guards]
    return [*guards.values(), *others], forbidden


async def _concerns_its_guard(dry_run: DryRun, edit: edits.Edit) -> bool:
    """The guard's preview knows which sources it leaves out, and whether the pods need anything."""
    foreseen = await dry_run.foresee(edit.guard)
    edit.is_due = edit.has_new_template or bool(foreseen and (foreseen.is_refused or foreseen.preview.costs))
    return foreseen is not None or any(members.has_rollout(each.obj) for each in edit.given)


async def write_all(client: Client, dry_run: DryRun) -> AsyncIterator[Written]:
    given = dry_run.given.values()
    has_a_difference = any(root.differs for root in given)
    await _sign(client, [root for root in given if root.before and root.differs])
    for root in given:
        assert root.manifest is not None
        obj, verb = await _write(client, root.kind, root.manifest)
        awaited = None
        if lookup.is_ours(obj) or members.has_rollout(obj):
            is_stale = verb == "unchanged" and has_a_difference
            is_new_spec = not root.before or root.before.get("spec") != obj.get("spec")
            is_indirect = is_stale or (not is_new_spec and _is_reached(root))
            awaited = Awaited(root.kind, obj, is_indirect and (_is_reached(root) or not _is_ready(obj)))
        yield Written(obj, verb, awaited)


async def _sign(client: Client, changing: list[Operation]) -> None:
    """Only what the timeline will show."""
    guarded_edits: list[edits.Edit] = []
    with contextlib.suppress(ApiError):
        guarded_edits = await edits.among(client, changing)
    shown = (root for root in changing if lookup.is_ours(root.obj) or any(edit.has(root.obj) for edit in guarded_edits))
    await identity.sign(client, [(root.kind, root.obj) for root in shown])


async def _write(client: Client, kind: Kind, manifest: Object, attempts: int = _ATTEMPTS) -> tuple[Object, Verb]:
    live = await client.get(kind, objects.namespace(manifest), manifest["metadata"].get("name", ""))
    try:
        written = await kubectl.apply(client, kind, manifest, live)
    except ApiError as error:
        if error.code != 409 or attempts == 1:
            raise
        return await _write(client, kind, manifest, attempts - 1)
    is_same = live and applying.content(live) == applying.content(written)
    return written, "created" if live is None else "unchanged" if is_same else "configured"


def _is_reached(root: Operation) -> bool:
    return any(each.error or costs.of(each) or (each.differs and each is not root) for each in root.walk())


def _is_ready(obj: Object) -> bool:
    return objects.condition(obj, "Ready").get("status") != "False"
