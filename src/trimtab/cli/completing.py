"""Completing KIND/NAME in a shell."""

import contextlib
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from trimtab.cli.connection import connected
from trimtab.errors import TrimtabError

if TYPE_CHECKING:
    from trimtab.kube.client import Client

_PATIENCE = 3


def targets(ctx: typer.Context, incomplete: str) -> list[str]:
    """Whatever goes wrong, there is just nothing to offer."""
    import asyncio

    from trimtab.views import lookup

    steers = ctx.info_name in ("suspend", "resume", "reconcile")
    kinds = lookup.OUR_KINDS if steers else lookup.TREE_KINDS
    word, has_kind, _ = incomplete.partition("/")
    if not has_kind:
        return sorted({f"{name}/" for kind in kinds for name in (kind.name.lower(), *kind.short_names)})

    async def names(client: "Client") -> list[str]:
        namespace = ctx.params.get("namespace") or client.credentials.namespace
        async with asyncio.timeout(_PATIENCE):
            found = await lookup.every(client, lookup.parse(word, kinds)[0][0], namespace)
        return [f"{word}/{obj['metadata']['name']}" for obj in found]

    with contextlib.suppress(TrimtabError, TimeoutError):
        kubeconfig = ctx.params.get("kubeconfig")
        return connected(names, Path(kubeconfig) if kubeconfig else None, ctx.params.get("context"))
    return []
