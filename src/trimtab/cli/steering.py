"""`trimtab suspend`, `resume` and `reconcile`. Each sets an annotation, as a person with kubectl could."""

from datetime import UTC, datetime

import typer

from trimtab.cli import lookup, waiting
from trimtab.errors import TrimtabError
from trimtab.kube import objects
from trimtab.kube.client import Client
from trimtab.kube.kinds import Kind
from trimtab.kube.objects import Object
from trimtab.runtime import marks


async def suspend(client: Client, target: str, namespace: str) -> None:
    kind, obj = await lookup.named(client, target, lookup.OUR_KINDS, namespace)
    await _annotate(client, kind, obj, {marks.SUSPEND: "true"})
    typer.echo(f"{objects.title(obj)} suspended. What runs goes on running, and is neither changed nor repaired.")


async def resume(client: Client, target: str, namespace: str, wait_for: float | None) -> bool:
    kind, obj = await lookup.named(client, target, lookup.OUR_KINDS, namespace)
    if not marks.is_set(obj, marks.SUSPEND):
        typer.echo(f"{objects.title(obj)} is not suspended.")
        return await _wait(client, waiting.Awaited(kind, obj), wait_for)
    obj = await _annotate(client, kind, obj, {marks.SUSPEND: None})
    typer.echo(f"{objects.title(obj)} resumed.")
    return await _wait(client, waiting.Awaited(kind, obj, is_reached_indirectly=True), wait_for)


async def reconcile(client: Client, target: str, namespace: str, wait_for: float | None) -> bool:
    kind, obj = await lookup.named(client, target, lookup.OUR_KINDS, namespace)
    if marks.is_set(obj, marks.SUSPEND):
        raise TrimtabError(f"{objects.title(obj)} is suspended. Run `trimtab resume {target}`")
    obj = await _annotate(client, kind, obj, {marks.RECONCILE_AT: datetime.now(UTC).isoformat()})
    typer.echo(f"{objects.title(obj)} is asked to reconcile.")
    return await _wait(client, waiting.Awaited(kind, obj), wait_for)


async def _annotate(client: Client, kind: Kind, obj: Object, notes: Object) -> Object:
    return await client.patch(kind, obj, {"metadata": {"annotations": notes}}, manager="trimtab-cli")


async def _wait(client: Client, awaited: waiting.Awaited, wait_for: float | None) -> bool:
    return wait_for is None or await waiting.until_ready(client, [awaited], wait_for)
