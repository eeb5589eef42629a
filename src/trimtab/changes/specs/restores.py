"""Taking up children that a backup tool has restored. They have our marks, but no owner, and their fields are its."""

from collections.abc import Callable, Iterable

from trimtab.changes.specs.trial import is_history
from trimtab.kube import objects
from trimtab.kube.client import FIELD_MANAGER
from trimtab.kube.kinds import CLAIM
from trimtab.kube.objects import Key, Object, dig
from trimtab.runtime import fieldsets, marks
from trimtab.runtime.apply import converge
from trimtab.runtime.apply.converge import Children
from trimtab.runtime.failures import OutdatedError, step

_COUNTS = (("f:spec",), ("f:spec", "f:podTemplate"))  # where `replicas` is, which belongs to whoever scales


def is_restored(child: Object) -> bool:
    """A claim never counts: it holds data, and its spec cannot change."""
    return not (objects.controller(child) or converge.is_inherited(child) or objects.is_of(child, CLAIM))


async def take_fields(children: Children, live: Iterable[Object]) -> None:
    """Before they are applied. An apply removes only its own fields, so a rollback could not take out a variable."""
    has_written = False
    for child in filter(is_restored, live):
        if fieldsets.ours_only(child) or is_history(child):
            continue
        kind = next(kind for kind in children.caches if objects.is_of(child, kind))
        with step(f"cannot take over the {kind.name.lower()}"):
            whole = await children.client.get(kind, *Key.of(child))
            if whole is None or whole["metadata"]["resourceVersion"] != child["metadata"]["resourceVersion"]:
                raise OutdatedError
            if managers := _handed_over(whole):
                change = {"metadata": {"managedFields": managers}}
                children.caches[kind].remember(await children.client.patch_if_unchanged(kind, whole, change))
                has_written = True
    if has_written:
        raise OutdatedError  # the caller's copies are now old versions


async def prune(children: Children, wanted: Iterable[Object], spare: Callable[[Object], bool]) -> None:
    """As `Children.prune`, and also what was left over from a change that was under way during the backup."""

    def stays(child: Object) -> bool:
        is_kept = not objects.controller(child) and (marks.is_set(child, marks.KEEP) or not is_restored(child))
        return is_kept or spare(child)

    await children.prune(wanted, stays, unowned_too=True)


def _handed_over(whole: Object) -> list[Object] | None:
    """`managedFields` with the restorer's fields as ours, but for the metadata, which others add to."""
    entries = whole["metadata"].get("managedFields") or []
    taken: fieldsets.FieldSet = {}
    for entry in entries:
        if dig(entry, "fieldsV1", "f:metadata", "f:annotations", f"f:{marks.APPLIED}") is not None:
            fieldsets.merge(
                taken, {key: entry["fieldsV1"].pop(key) for key in entry["fieldsV1"].keys() - {"f:metadata"}}
            )
    for path in _COUNTS:
        dig(taken, *path, default={}).pop("f:replicas", None)
    ours = {"manager": FIELD_MANAGER, "operation": "Apply", "apiVersion": whole["apiVersion"], "fieldsType": "FieldsV1"}
    return [*entries, ours | {"fieldsV1": taken}] if taken else None
