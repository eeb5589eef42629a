"""`trimtab apply`."""

import typer

from trimtab.cli import printing, waiting
from trimtab.kube import objects
from trimtab.kube.client import Client
from trimtab.views import preview
from trimtab.views.actions import apply
from trimtab.views.inputs.problems import Input


async def run(client: Client, inputs: list[Input], namespace: str, wait_for: float | None) -> bool:
    """Nothing is written unless a dry run of everything passes. False if the wait ends in anything but Ready."""
    with printing.rejections():
        dry_run = await preview.submit(inputs, client, namespace)
    awaited, forbidden = ([], None) if wait_for is None else await apply.reached(client, dry_run)
    if forbidden:
        typer.echo(f"warning: the wait may miss objects that the change reaches: {forbidden}", err=True)
    async for written in apply.write_all(client, dry_run):
        typer.echo(f"{objects.title(written.obj)} {written.verb}")
        if written.awaited and all(objects.uid(each.obj) != objects.uid(written.obj) for each in awaited):
            awaited.append(written.awaited)
    if wait_for is None or not awaited:
        return True
    return await waiting.until_ready(client, awaited, wait_for, must_last=len(dry_run.roots) > 1)
