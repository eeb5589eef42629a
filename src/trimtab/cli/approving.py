"""`trimtab approve`."""

import typer

from trimtab.cli import waiting
from trimtab.cli.env import actions, show
from trimtab.environments.api import ENVIRONMENT
from trimtab.kube import objects
from trimtab.kube.client import Client
from trimtab.kube.objects import dig
from trimtab.views import lookup, plans
from trimtab.views.actions import approvals


async def approve(client: Client, target: str, namespace: str, wait_for: float | None) -> bool:
    kind, obj = await lookup.named(client, target, approvals.KINDS, namespace)
    if kind == ENVIRONMENT:
        if reading := await plans.waiting(client, obj):
            show.print_plan(reading)
        await actions.approve(client, obj, None)
    else:
        question = await approvals.of(client, kind, obj)
        summary = dig(question.obj, "status", "summary")
        typer.echo(f"Change:   {summary}\n" * bool(summary) + f"At stake: {question.stakes}")
        kind, obj = question.kind, await approvals.give(client, question)
        typer.echo(f"Approved {objects.title(obj)}.")
    return wait_for is None or await waiting.after_approval(client, kind, obj, wait_for)
