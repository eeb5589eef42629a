"""Caches of kinds that a cluster may lack. Each fills once its API appears, with no restart."""

import asyncio
import contextlib
from collections.abc import Callable, Sequence

import structlog

from trimtab.kube import objects, watch
from trimtab.kube.client import Client, Query
from trimtab.kube.errors import ApiError, KubeError
from trimtab.kube.kinds import API_SERVICE, CRD, Kind
from trimtab.runtime import tasks
from trimtab.runtime.cache.informer import Cache

log = structlog.get_logger()

# An API is served a moment after its CRD or APIService has changed, so it is asked for again, ever more rarely.
_FIRST_PAUSE, _LONGEST_PAUSE = 0.2, 60.0
_WHILE_UNKNOWN = 2.0


async def keep(client: Client, caches: Sequence[Cache]) -> None:
    hints = {cache: asyncio.Event() for cache in caches}

    def hint(name: str | None) -> None:
        """`name` is that of a CRD or an APIService; None for any."""
        for cache, event in hints.items():
            kind = cache.query.kind
            if name in (None, kind.resource, f"{kind.version}.{kind.group}"):
                event.set()

    async def run_caches() -> None:
        for event in listening.values():  # or an API could arrive unseen, just after it was asked for
            await event.wait()
        await tasks.race(*(_run(client, cache, event) for cache, event in hints.items()))

    listening = {CRD: asyncio.Event(), API_SERVICE: asyncio.Event()}
    await tasks.race(run_caches(), *(_follow(client, kind, hint, event) for kind, event in listening.items()))


async def _run(client: Client, cache: Cache, hint: asyncio.Event) -> None:
    pause, code = _LONGEST_PAUSE, 404
    while True:
        hint.clear()
        try:
            await cache.run(client, until_gone=True)
        except KubeError as error:
            if not isinstance(error, ApiError) or error.code not in (403, 404):
                cache.set_unknown(f"cannot tell whether {cache.query.kind.resource} is served: {error}")
                pause = min(pause, _WHILE_UNKNOWN)
            else:
                if error.code == 403 != code:
                    log.warning("treating an API as absent", resource=cache.query.kind.resource, error=str(error))
                code = error.code
                cache.set_absent()
        is_settled = pause == _LONGEST_PAUSE and code == 404
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(None if is_settled else pause):
                await hint.wait()
        pause = _FIRST_PAUSE if hint.is_set() else min(pause * 2, _LONGEST_PAUSE)  # it is served a moment later


async def _follow(client: Client, kind: Kind, hint: Callable[[str | None], None], listening: asyncio.Event) -> None:
    while True:
        with contextlib.suppress(ApiError):
            async for event in watch.follow(client, Query(kind, metadata_only=True), snapshots=False):
                if isinstance(event, watch.Changed):
                    hint(objects.name(event.obj))
                elif isinstance(event, watch.ListFinished):
                    if listening.is_set():  # there was a gap
                        hint(None)
                    listening.set()
        listening.set()
        await asyncio.sleep(_LONGEST_PAUSE)  # with no right to watch, asking again has to do
        hint(None)
