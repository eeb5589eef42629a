"""Suspending, resuming and reconciling one of our objects. Each sets an annotation."""

from datetime import UTC, datetime

from trimtab.errors import TrimtabError
from trimtab.kube import objects
from trimtab.kube.client import Client
from trimtab.kube.kinds import Kind
from trimtab.kube.objects import Object
from trimtab.runtime import marks
from trimtab.views import lookup
from trimtab.views.wait import Awaited


async def suspend(client: Client, target: str, namespace: str) -> Object:
    kind, obj = await lookup.named(client, target, lookup.OUR_KINDS, namespace)
    return await _annotate(client, kind, obj, {marks.SUSPEND: "true"})


async def resume(client: Client, target: str, namespace: str) -> tuple[Awaited, bool]:
    """With whether it was suspended."""
    kind, obj = await lookup.named(client, target, lookup.OUR_KINDS, namespace)
    if not marks.is_set(obj, marks.SUSPEND):
        return Awaited(kind, obj), False
    return Awaited(kind, await _annotate(client, kind, obj, {marks.SUSPEND: None}), is_reached_indirectly=True), True


async def reconcile(client: Client, target: str, namespace: str) -> Awaited:
    kind, obj = await lookup.named(client, target, lookup.OUR_KINDS, namespace)
    if marks.is_set(obj, marks.SUSPEND):
        raise TrimtabError(f"{objects.title(obj)} is suspended. Run `trimtab resume {target}`")
    return Awaited(kind, await _annotate(client, kind, obj, {marks.RECONCILE_AT: datetime.now(UTC).isoformat()}))


async def _annotate(client: Client, kind: Kind, obj: Object, notes: Object) -> Object:
    return await client.patch(kind, obj, {"metadata": {"annotations": notes}}, manager="trimtab-cli")
