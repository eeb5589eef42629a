"""`trimtab suspend`, `resume` and `reconcile`."""

import typer

from trimtab.cli import waiting
from trimtab.kube import objects
from trimtab.kube.client import Client
from trimtab.views.actions import annotations


async def suspend(client: Client, target: str, namespace: str) -> None:
    obj = await annotations.suspend(client, target, namespace)
    typer.echo(f"{objects.title(obj)} suspended. What runs goes on running, and is neither changed nor repaired.")


async def resume(client: Client, target: str, namespace: str, wait_for: float | None) -> bool:
    awaited, was_suspended = await annotations.resume(client, target, namespace)
    typer.echo(f"{objects.title(awaited.obj)} {'resumed' if was_suspended else 'is not suspended'}.")
    return wait_for is None or await waiting.until_ready(client, [awaited], wait_for)


async def reconcile(client: Client, target: str, namespace: str, wait_for: float | None) -> bool:
    awaited = await annotations.reconcile(client, target, namespace)
    typer.echo(f"{objects.title(awaited.obj)} is asked to reconcile.")
    return wait_for is None or await waiting.until_ready(client, [awaited], wait_for)
