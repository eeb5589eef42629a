"""`trimtab logs`."""

import typer

from trimtab.cli import lookup
from trimtab.environments import memory
from trimtab.environments.api import ENVIRONMENT
from trimtab.errors import UsageError
from trimtab.kube import objects, watch
from trimtab.kube.client import Client
from trimtab.kube.kinds import CONFIG_MAP
from trimtab.kube.objects import Object, dig


async def show(client: Client, target: str, namespace: str, *, follow: bool) -> None:
    kinds, name = lookup.parse(target, [ENVIRONMENT])
    if not name:
        raise UsageError(f"name one object, as in `trimtab logs {target.rstrip('/')}/NAME`")
    _, obj = await lookup.one(client, kinds, namespace, name)
    await _of_runs(client, obj, follow=follow)


async def _of_runs(client: Client, environment: Object, *, follow: bool) -> None:
    namespace, name = objects.namespace(environment), memory.log_name(objects.name(environment))
    printed: dict[str, set[str]] = {}  # a line starts with its time, so no two are alike

    def print_news(log: Object) -> bool:
        for run, text in sorted(dig(log, "data", default={}).items()):
            for line in (line for line in text.splitlines() if line not in printed.get(run, ())):
                stamp, _, said = line.partition(" ")
                typer.echo(f"{stamp[:19]}Z {run.partition('-')[2]}  {said}")
            printed[run] = set(text.splitlines())
        return False

    if follow:
        await watch.until(client, CONFIG_MAP, namespace, name, print_news)
    elif log := await client.get(CONFIG_MAP, namespace, name):
        print_news(log)
    else:
        typer.echo(f"{objects.title(environment)} has not run yet.", err=True)
