"""`trimtab apply`."""

import typer

from trimtab.cli import as_kubectl, costs, diff, lookup, offline, waiting
from trimtab.cli.forecast import Change
from trimtab.cli.offline import Examined
from trimtab.cli.waiting import Awaited
from trimtab.health import members
from trimtab.kube import objects
from trimtab.kube.client import Client
from trimtab.kube.discovery import Discovery
from trimtab.kube.errors import ApiError
from trimtab.kube.kinds import Kind
from trimtab.kube.objects import Object
from trimtab.runtime import applying

_ATTEMPTS = 5


async def run(client: Client, found: list[Examined], namespace: str, wait_for: float | None) -> bool:
    """Nothing is written unless a dry run of everything passes. False if the wait ends in anything but Ready."""
    forecast = await diff.forecast_of(client, found, namespace)
    given = list(forecast.roots)
    if wait_for is not None:
        try:
            await forecast.unfold()
        except ApiError as error:  # the right to write an object is not the right to read its children
            if error.code != 403:
                raise
            typer.echo(f"warning: the wait may miss objects that the change reaches: {error}", err=True)
    awaited = [Awaited(c.kind, c.obj, True) for c in forecast.roots if not c.is_given and _is_reached(c)]
    discovery = Discovery(client)
    for examined, change in zip(offline.in_order(found), given, strict=True):
        kind, manifest = await as_kubectl.placed(discovery, examined.obj, namespace)
        written, verb = await _write(client, kind, manifest)
        typer.echo(f"{objects.title(written)} {verb}")
        if lookup.is_ours(written) or members.has_rollout(written):
            is_stale = verb == "unchanged" and any(each.differs for each in given)
            is_new_spec = not change.before or change.before.get("spec") != written.get("spec")
            is_indirect = is_stale or (not is_new_spec and _is_reached(change))
            awaited.append(Awaited(kind, written, is_indirect and (_is_reached(change) or not _is_ready(written))))
    if wait_for is None or not awaited:
        return True
    return await waiting.until_ready(client, awaited, wait_for, must_last=len(forecast.roots) > 1)


async def _write(client: Client, kind: Kind, manifest: Object, attempts: int = _ATTEMPTS) -> tuple[Object, str]:
    live = await client.get(kind, objects.namespace(manifest), manifest["metadata"].get("name", ""))
    try:
        written = await as_kubectl.apply(client, kind, manifest, live)
    except ApiError as error:
        if error.code != 409 or attempts == 1:
            raise
        return await _write(client, kind, manifest, attempts - 1)
    is_same = live and applying.content(live) == applying.content(written)
    return written, "created" if live is None else "unchanged" if is_same else "configured"


def _is_reached(root: Change) -> bool:
    return any(change.error or costs.of(change) or (change.differs and change is not root) for change in root.walk())


def _is_ready(obj: Object) -> bool:
    return objects.condition(obj, "Ready").get("status") != "False"
