"""Opting a workload in and out, and freezing a namespace."""

import contextlib
import time

from trimtab.changes import freeze as freezes
from trimtab.changes.api import GUARD
from trimtab.errors import TrimtabError
from trimtab.guards import reloader
from trimtab.kube import objects
from trimtab.kube.client import Client, Query
from trimtab.kube.kinds import CONFIG_MAP, Kind
from trimtab.kube.objects import Object, dig
from trimtab.runtime import marks, status
from trimtab.runtime.status import State
from trimtab.views import findings, guarded, lookup, watches

_TAKING_OVER = 30.0


async def opt_in(client: Client, kind: Kind, workload: Object) -> bool:
    """Whether it had to."""
    if marks.is_set(workload, marks.GUARD):
        return False
    await lookup.every(client, GUARD, objects.namespace(workload), limit_to="-")  # is the CRD installed?
    await _annotate(client, kind, workload, "true")
    return True


def opt_out_value(workload: Object) -> str | None:
    """Reloader's annotations can opt a workload in too, and only "false" overrules them."""
    return "false" if reloader.opts_in(workload) else None


async def opt_out(client: Client, kind: Kind, workload: Object) -> None:
    await _annotate(client, kind, workload, opt_out_value(workload))


async def answered(client: Client, workload: Object, timeout: float, outdated: Object | None = None) -> Object:
    """The workload's guard, once it has a baseline or says why not. What `outdated` says is from before the opt-in."""
    namespace, title, deadline = objects.namespace(workload), objects.title(workload), time.monotonic() + timeout
    queries = [Query(GUARD, namespace, metadata_only=True)]
    async with contextlib.aclosing(watches.on_change(client, queries, at_least_every=1)) as looks:
        while True:
            await anext(looks)
            guard, is_late = await guarded.guard_of(client, workload), time.monotonic() > deadline
            if guard and marks.is_set(guard, marks.SUSPEND):
                return guard
            if guard and status.is_current(guard):
                is_new = objects.condition(guard, "Ready") != objects.condition(outdated or {}, "Ready")
                is_stalled = findings.from_status(guard).state == State.STALLED.value
                if is_new and (is_stalled or is_late or dig(guard, "status", "liveRevision")):
                    return guard
            if is_late:
                raise TrimtabError(
                    f"no operator has answered within {timeout:g} s, so {title} is not guarded yet. It will be once "
                    f"one runs: check that `trimtab run` serves the namespace {namespace}, with the feature guards"
                )


async def until_replaced(client: Client, default: Object, own: Object) -> None:
    deadline, queries = time.monotonic() + _TAKING_OVER, [Query(GUARD, objects.namespace(own), metadata_only=True)]
    async with contextlib.aclosing(watches.on_change(client, queries, at_least_every=1)) as looks:
        async for _ in looks:
            if await client.is_gone(GUARD, default):
                return
            if time.monotonic() > deadline:
                raise TrimtabError(
                    f"{objects.title(own)} has not taken the place of {objects.title(default)}, so nothing was set. "
                    f"See `trimtab why {objects.title(own).lower()}`"
                )


async def freeze(client: Client, namespace: str, reason: str) -> None:
    await client.apply(CONFIG_MAP, freezes.manifest(namespace, reason))


async def unfreeze(client: Client, namespace: str) -> bool:
    """Whether it was frozen."""
    found = await client.get(CONFIG_MAP, namespace, freezes.NAME)
    return found is not None and await client.delete(CONFIG_MAP, found)


async def _annotate(client: Client, kind: Kind, workload: Object, value: str | None) -> None:
    await client.patch(kind, workload, {"metadata": {"annotations": {marks.GUARD: value}}}, manager="trimtab-cli")
