"""What a Cluster has that cannot be made again. It is noted in an annotation, which a backup keeps.

A restore brings objects back in any order, and skips those that exist. A Cluster that came back first would otherwise
make a new password and an empty Configuration, and those would stay.
"""

import contextlib
from collections.abc import Iterable
from datetime import timedelta

import msgspec

from trimtab.kube import objects
from trimtab.kube.kinds import CONFIG_MAP, SECRET
from trimtab.kube.objects import Object
from trimtab.kubeblocks.api import CONFIGURATION
from trimtab.runtime import marks, status
from trimtab.runtime.controller.context import Context
from trimtab.runtime.failures import StepError

_ANNOTATION = marks.PREFIX + "inventory"
_KINDS = {kind.name: kind for kind in (SECRET, CONFIG_MAP, CONFIGURATION)}
_RESTORE_TAKES = timedelta(minutes=5)


class _Inventory(msgspec.Struct, frozen=True):
    """A stored format: fields may only be added, with defaults."""

    of: str  # a copy under another name is a new Cluster
    uid: str
    first_uid: str
    titles: tuple[str, ...]
    version: dict[str, str] = {}  # the first UID of its ClusterVersion, by name


def first_uid(cluster: Object) -> str:
    """The UID that it had before any restore. Pods and templates get this one, so that a restore changes neither."""
    return found.first_uid if (found := _of(cluster)) else objects.uid(cluster)


def first_uid_of_version(cluster: Object, version: Object) -> str:
    found = _of(cluster)
    return (found.version if found else {}).get(objects.name(version), objects.uid(version))


async def note(context: Context, titles: Iterable[str], version: Object | None) -> None:
    cluster = context.obj
    uids = {objects.name(version): first_uid_of_version(cluster, version)} if version else {}
    new = _Inventory(objects.name(cluster), objects.uid(cluster), first_uid(cluster), tuple(sorted(titles)), uids)
    if new != _of(cluster):
        await context.patch({"metadata": {"annotations": {_ANNOTATION: msgspec.json.encode(new).decode()}}})


async def await_restore(context: Context) -> None:
    """Raises StepError while something may be on its way back."""
    cluster, found = context.obj, _of(context.obj)
    if found is None or found.uid == objects.uid(cluster) or status.is_requested_anew(cluster):
        return
    if context.now >= objects.parse_time(cluster["metadata"]["creationTimestamp"]) + _RESTORE_TAKES:
        return
    for title in found.titles:
        kind, _, name = title.partition("/")
        if kind in _KINDS and not await context.read(_KINDS[kind], name):
            cause = (
                f"it was restored or copied, and waits up to five minutes for {title}. "
                f"To go on without, set the annotation {marks.RECONCILE_AT}"
            )
            raise StepError("cannot run it yet", cause, reason="AwaitingRestore", stalled=False, retry=True)


def _of(cluster: Object) -> _Inventory | None:
    with contextlib.suppress(msgspec.DecodeError):
        found = msgspec.json.decode(objects.annotations(cluster).get(_ANNOTATION, ""), type=_Inventory)
        return found if found.of == objects.name(cluster) else None
    return None
