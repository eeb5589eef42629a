"""`trimtab install` and `uninstall`."""

from collections.abc import Sequence

import typer

from trimtab.errors import TrimtabError
from trimtab.kube import objects
from trimtab.kube.client import Client
from trimtab.runtime import crds
from trimtab.runtime.feature import Feature

_NAMED = 5


async def install(client: Client, chosen: Sequence[Feature], *, take_over: bool) -> None:
    for feature in chosen:
        async for line in crds.install(client, feature, take_over=take_over):
            typer.echo(f"{feature.name}: {line}")


async def uninstall(client: Client, chosen: Sequence[Feature]) -> None:
    """Deleting a CRD deletes its objects, and with them their pods. So there must be none."""
    if left := [obj for feature in chosen for obj in await crds.users_objects(client, feature)]:
        named = [f"{obj['kind']} {objects.Key.of(obj)}" for obj in left[:_NAMED]]
        more = f" and {len(left) - _NAMED} more" if len(left) > _NAMED else ""
        raise TrimtabError(
            f"this would delete {', '.join(named)}{more}, so nothing was removed. "
            "Delete those first; with `kubectl delete --cascade=orphan`, what they run stays"
        )
    for feature in chosen:
        async for line in crds.uninstall(client, feature):
            typer.echo(f"{feature.name}: {line}")
