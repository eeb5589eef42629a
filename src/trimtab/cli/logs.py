"""`trimtab logs`."""

import typer

from trimtab.environments.api import ENVIRONMENT
from trimtab.kube import objects
from trimtab.kube.client import Client
from trimtab.views import logs, lookup


async def show(client: Client, target: str, namespace: str, options: logs.Options) -> None:
    kind, obj = await lookup.named(client, target, lookup.EXAMINED_KINDS, namespace)
    if not await logs.read(client, kind, obj, options, _print):
        what = "has not run yet" if kind == ENVIRONMENT else "has no container that has run"
        typer.echo(f"{objects.title(obj)} {what}{' before' * options.previous}. See `trimtab why {target}`", err=True)


def _print(line: logs.Line) -> None:
    if line.is_error:
        typer.echo(f"[{line.source}] cannot be read: {line.text}", err=True)
    elif line.source:
        typer.echo(f"{typer.style(f'[{line.source}]', dim=True)} {line.text}")
    else:
        typer.echo(line.text)
