"""All the operator's caches: those that controllers declare, and those of kinds that users' objects name later."""

import asyncio
from collections.abc import Callable, Collection

from trimtab.kube.client import Client, Query
from trimtab.kube.errors import KubeError
from trimtab.kube.kinds import Kind
from trimtab.kube.objects import Object
from trimtab.runtime import tasks
from trimtab.runtime.cache import optional
from trimtab.runtime.cache.informer import Cache


class Caches:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._declared: dict[tuple[Query, object], Cache] = {}
        self._late: dict[Query, Cache] = {}
        self._runs: dict[Query, asyncio.Task[KubeError | None]] = {}

    def declare(self, query: Query, keeps: Callable[[Object], bool] | None = None) -> Cache:
        """Only before `run`."""
        return self._declared.setdefault((query, keeps), Cache(query, keeps))

    @property
    def declared(self) -> list[Cache]:
        return list(self._declared.values())

    async def run(self, may_lack: Collection[Kind]) -> None:
        runs = [cache.run(self._client) for cache in self._declared.values() if cache.query.kind not in may_lack]
        if uncertain := [cache for cache in self._declared.values() if cache.query.kind in may_lack]:
            runs.append(optional.keep(self._client, uncertain))
        await tasks.race(*runs)

    async def synced(self) -> None:
        for cache in self._declared.values():
            await cache.synced.wait()

    async def started(self, query: Query) -> Cache:
        """The cache, synced. Raises KubeError if the kind cannot be listed; the next call tries again."""
        if declared := self._declared.get((query, None)):
            return declared
        cache = self._late.setdefault(query, Cache(query))
        if query not in self._runs:
            cache.synced.clear()
            self._runs[query] = asyncio.create_task(self._run_late(cache))
        run = self._runs[query]
        await cache.synced.wait()
        if run.done() and (error := run.result()):
            raise error
        return cache

    async def close(self) -> None:
        runs = list(self._runs.values())
        for run in runs:
            run.cancel()
        await asyncio.gather(*runs, return_exceptions=True)

    async def _run_late(self, cache: Cache) -> KubeError | None:
        try:
            await cache.run(self._client, until_gone=True)
        except KubeError as error:
            return error
        finally:
            del self._runs[cache.query]
            cache.set_absent()
        return None
