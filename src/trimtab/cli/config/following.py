"""Following a request to its end."""

import asyncio

import typer

from trimtab.errors import TrimtabError
from trimtab.kube import objects, watch
from trimtab.kube.client import Client
from trimtab.kube.objects import Object
from trimtab.views.actions import config

_PATIENCE = 10  # after this long with no end, say what it is waiting for


async def to_its_end(client: Client, request: Object) -> bool:
    """Return whether it succeeded."""
    kind, (namespace, name) = config.kind_of(request), objects.Key.of(request)
    said: set[str] = set()

    def say(line: str) -> None:
        if line not in said:
            said.add(line)
            typer.echo(f"  {line}", err=True)

    def has_ended(obj: Object) -> bool:
        for line in config.news(obj):
            say(line)
        return config.result(obj) is not None

    typer.echo(f"Created {objects.title(request)}.", err=True)
    while not has_ended(request):
        try:
            async with asyncio.timeout(_PATIENCE):
                request = await watch.until(client, kind, namespace, name, has_ended)
        except TimeoutError:
            if (latest := await client.get(kind, namespace, name)) is None:
                raise TrimtabError(f"{objects.title(request)} was deleted, so the operator rolls it back") from None
            if not any(config.news(latest)) or kind.name != "Change":
                waiting = objects.condition(latest, "Ready").get("message")
                say(waiting or "no operator has taken it up; is `trimtab run` running?")
        except asyncio.CancelledError:
            undo = f"kubectl -n {namespace} delete {kind.resource} {name}"
            typer.echo(f"\nThe change goes on. To roll it back: {undo}", err=True)
            raise
    result = config.result(request)
    typer.echo(f"{result}: {objects.condition(request, 'Ready')['message']}", err=result != "Succeed")
    return result == "Succeed"
