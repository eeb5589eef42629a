"""Caches of kinds that a cluster may lack, such as Knative's. Each fills once its API appears, with no restart."""

import asyncio
import contextlib
from collections.abc import Callable, Sequence

import structlog

from trimtab.kube import objects, watch
from trimtab.kube.client import Client, Query
from trimtab.kube.errors import ApiError, KubeError
from trimtab.kube.kinds import CRD
from trimtab.runtime import tasks
from trimtab.runtime.cache import Cache

log = structlog.get_logger()

# A CRD's arrival is watched for. An aggregated API, such as OpenShift's Routes, is found by asking again.
_FIRST_PAUSE, _LONGEST_PAUSE = 0.2, 60.0
_WHILE_UNKNOWN = 2.0


async def keep(client: Client, caches: Sequence[Cache]) -> None:
    hints = {cache.query.kind.resource: asyncio.Event() for cache in caches}

    def hint(name: str) -> None:
        if name in hints:
            hints[name].set()

    await tasks.race(_follow_crds(client, hint), *(_run(client, c, hints[c.query.kind.resource]) for c in caches))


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
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(hint.wait(), pause)
        pause = _FIRST_PAUSE if hint.is_set() else min(pause * 2, _LONGEST_PAUSE)  # it is served a moment later


async def _follow_crds(client: Client, hint: Callable[[str], None]) -> None:
    with contextlib.suppress(ApiError):  # with no right to watch CRDs, asking again has to do
        async for event in watch.follow(client, Query(CRD, metadata_only=True), snapshots=False):
            if isinstance(event, watch.Changed):
                hint(objects.name(event.obj))
    await asyncio.Future()
