"""Following an OpsRequest pod by pod."""

import asyncio
from collections.abc import Iterator

import typer

from trimtab.errors import TrimtabError
from trimtab.kube import objects, watch
from trimtab.kube.client import Client
from trimtab.kube.objects import Object, dig
from trimtab.reconfigure import requests
from trimtab.reconfigure.api import REQUEST

_PATIENCE = 10  # after this long with no end, say what it is waiting for


async def to_its_end(client: Client, request: Object) -> bool:
    """Return whether it succeeded."""
    namespace, name = objects.Key.of(request)
    said: set[str] = set()

    def say(line: str) -> None:
        if line not in said:
            said.add(line)
            typer.echo(f"  {line}", err=True)

    def has_ended(obj: Object) -> bool:
        for line in _news(obj):
            say(line)
        return dig(obj, "status", "phase") in requests.ENDS

    typer.echo(f"Created {objects.title(request)}.", err=True)
    while not has_ended(request):
        try:
            async with asyncio.timeout(_PATIENCE):
                request = await watch.until(client, REQUEST, namespace, name, has_ended)
        except TimeoutError:
            if (latest := await client.get(REQUEST, namespace, name)) is None:
                raise TrimtabError(f"{objects.title(request)} was deleted, so the operator rolls it back") from None
            waiting = objects.condition(latest, "Ready").get("message")
            say(waiting or "no operator has taken it up; is `trimtab run` running?")
        except asyncio.CancelledError:
            typer.echo(f"\nThe change goes on. To roll it back: kubectl -n {namespace} delete ops {name}", err=True)
            raise
    phase: str = request["status"]["phase"]
    typer.echo(f"{phase}: {objects.condition(request, 'Ready')['message']}", err=phase != "Succeed")
    return phase == "Succeed"


def _news(request: Object) -> Iterator[str]:
    for component in dig(request, "status", "components", default={}).values():
        yield from (f"{p['objectKey']}: {p['message']}" for p in component.get("progressDetails", ()) if "message" in p)
    if objects.condition(request, requests.ONE_FAILED):
        yield "rolling back"
