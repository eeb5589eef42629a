"""What a past change altered, with secret values masked. Each function gives nothing for what is no longer kept."""

import contextlib

import msgspec

from trimtab.changes.errors import NotYetError, RefusedError
from trimtab.changes.guard import Guard
from trimtab.changes.history import revisions
from trimtab.changes.history.change import Change
from trimtab.changes.history.record import Record
from trimtab.changes.history.store import Store
from trimtab.changes.sources import template
from trimtab.changes.specs import records
from trimtab.changes.specs.revisions import Contents
from trimtab.kube import manifests, objects
from trimtab.kube.kinds import SECRET
from trimtab.kube.objects import Object
from trimtab.redaction.objects import ObjectRedactor
from trimtab.views import lookup, textdiff
from trimtab.views.config import preview
from trimtab.views.textdiff import DiffLine

_CONTEXT = 3


class Diff(msgspec.Struct):
    heading: str
    lines: list[DiffLine]


def live_before(record: Record, change: Change) -> Change | None:
    """The one whose files it replaced."""
    if change.follows:
        return record.history.numbered(change.follows)
    earlier = (each for each in record.history.changes if each.number < change.number)
    return next((each for each in earlier if each.phase == "Succeeded" and each.contents), None)


async def of_files(reader: lookup.Reader, guard: Guard | None, record: Record, change: Change) -> list[Diff] | None:
    """None if they are gone."""
    if not change.contents or change.origin == "Baseline":
        return []
    if (revision := await revisions.load(record.store, change)) is None:
        return None
    if revision.edit and not revision.before:  # it never began, and was kept beside the live files
        old, new = revision.files, revision.edit
    elif earlier := await revisions.load(record.store, live_before(record, change)):
        old, new = earlier.files, revision.files
    else:
        return None
    target = None
    with contextlib.suppress(RefusedError, NotYetError):  # then the files' names tell their formats
        target = await guard.target(reader, opted_in=True) if guard else None
    return [Diff(*pair) for pair in preview.between(target, old, new, revision.differences, context=_CONTEXT)]


async def holders(reader: lookup.Reader, workload: Object) -> dict[str, Object]:
    """By the digest of its pod template, the newest ReplicaSet or ControllerRevision. We keep no templates."""
    found = await reader.select(template.holder_kind(workload), workload["spec"]["selector"])
    own = sorted((each for each in found if objects.is_controlled_by(each, workload)), key=objects.age)
    return {template.digest(template.of(each)): each for each in own}


def of_template(workload: Object, known: dict[str, Object], change: Change) -> list[Diff] | None:
    current = template.of(workload)
    templates = {template.digest(current): current} | {digest: template.of(each) for digest, each in known.items()}
    if not set(change.templates) <= templates.keys():
        return None
    old, new = (templates[digest] for digest in change.templates)
    return _of_objects(f"{objects.title(workload)}: its pod template", old, new)


async def of_spec(store: Store, uid: str, number: int) -> list[Diff] | None:
    """For an object that makes its own children. Only its latest and its last Ready revisions are kept."""
    secret = await store.client.get(SECRET, store.namespace, store.name_for(uid))
    if (record := records.decoded(secret) if secret else None) is None:
        return None
    own = next((each for each in record.attempts if each.number == number), None)
    earlier = next((each for each in record.attempts if each.number < number and each.phase == "Succeeded"), None)
    if own is None or earlier is None or not {own.id, earlier.id} <= record.contents.keys():
        return None
    old, new = [await _loaded(store, record.contents[each.id]) for each in (earlier, own)]
    return _of_objects(f"{store.kind}/{store.name}", old, new) if old and new else None


async def _loaded(store: Store, contents: Contents) -> Object | None:
    found = {}
    for name, content_id in {"spec": contents.spec, **{f"ConfigMap/{n}": c for n, c in contents.files.items()}}.items():
        if (content := await store.get(content_id)) is None:
            return None
        found[name] = msgspec.json.decode(content)
    return found


def _of_objects(heading: str, old: Object, new: Object) -> list[Diff]:
    redactor = ObjectRedactor([old, new])
    before, after = (manifests.as_yaml([redactor.value(msgspec.to_builtins(o, order="sorted"))]) for o in (old, new))
    return [Diff(heading, lines)] if (lines := textdiff.compare(before, after, context=_CONTEXT)) else []
