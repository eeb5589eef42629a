"""An Environment's past runs, and its outputs."""

from typing import Any

from trimtab.environments import api
from trimtab.environments.results import store
from trimtab.environments.scheduling import transitions
from trimtab.kube import objects
from trimtab.kube.client import Client
from trimtab.kube.kinds import SECRET
from trimtab.kube.objects import Object
from trimtab.runtime import names
from trimtab.views import lookup

_GIST_BYTES = 120


async def find(client: Client, namespace: str | None, name: str) -> Object:
    if "/" in name:
        _, name = lookup.parse(name, [api.ENVIRONMENT])
    _, obj = await lookup.one(client, [api.ENVIRONMENT], namespace or client.credentials.namespace, name)
    return obj


def history(obj: Object) -> tuple[api.PastRun, ...]:
    return transitions.opened(obj).history


def gist(run: api.PastRun) -> str:
    """One short line."""
    said = run.changes if run.changes and run.result not in ("Failed", "Interrupted") else run.message
    return names.clipped(" ".join((f"{run.ref}: {said}" if run.ref else said).split()), _GIST_BYTES)


async def outputs(client: Client, obj: Object, *, with_sensitive: bool) -> dict[str, Any]:
    """The status has the small ones that are not sensitive. A Secret has them all."""
    if not with_sensitive:
        return transitions.opened(obj).outputs
    secret = await client.get(SECRET, objects.namespace(obj), store.secret_name(objects.name(obj)))
    return {name: each.value for name, each in (store.Store.of(secret).outputs or {}).items()}
