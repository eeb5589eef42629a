"""`trimtab install` and `uninstall`."""

from collections.abc import Sequence

import typer

from trimtab import features
from trimtab.kube.client import Client
from trimtab.runtime import installation
from trimtab.runtime.feature import Feature


async def install(client: Client, chosen: Sequence[Feature], *, take_over: bool) -> None:
    async for line in installation.install(client, chosen, take_over=take_over):
        typer.echo(line)


async def uninstall(client: Client, named: Sequence[Feature]) -> None:
    async for line in installation.uninstall(client, named, features.ALL):
        typer.echo(line)
