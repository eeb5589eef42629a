"""All the operator's caches. Only those of the controllers' own kinds always run; the others start on first use."""

import asyncio
from collections.abc import Callable, Collection, Coroutine, Iterable

from trimtab.kube.client import Client, Query
from trimtab.kube.errors import KubeError
from trimtab.kube.kinds import Kind
from trimtab.kube.objects import Object
from trimtab.runtime.cache import optional
from trimtab.runtime.cache.informer import Cache


class Caches:
    def __init__(self, client: Client, may_lack: Collection[Kind]) -> None:
        self._client, self._may_lack = client, may_lack
        self._declared: dict[tuple[Query, object], Cache] = {}
        self._named_later: dict[Query, Cache] = {}
        self._runs: dict[Cache, asyncio.Task[KubeError | None]] = {}
        self._crash: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def declare(self, query: Query, keeps: Callable[[Object], bool] | None = None) -> Cache:
        return self._declared.setdefault((query, keeps), Cache(query, keeps))

    @property
    def declared(self) -> list[Cache]:
        return list(self._declared.values())

    def of(self, query: Query) -> Cache:
        """For a kind that a user's object names. Unless it is declared, its cache ends when the kind does."""
        return self._declared.get((query, None)) or self._named_later.setdefault(query, Cache(query))

    def start(self, caches: Iterable[Cache]) -> None:
        uncertain = []
        for cache in caches:
            if cache in self._runs:
                continue
            cache.synced.clear()
            is_declared = cache is not self._named_later.get(cache.query)
            if is_declared and cache.query.kind in self._may_lack:
                uncertain.append(cache)
            else:
                self._run([cache], cache.run(self._client, until_gone=not is_declared))
        if uncertain:
            self._run(uncertain, optional.keep(self._client, uncertain))

    async def synced(self, caches: Collection[Cache]) -> None:
        """Start them, and wait. Raises KubeError if a kind cannot be listed; the next call tries again."""
        self.start(caches)
        for cache, run in [(cache, self._runs[cache]) for cache in caches]:
            await cache.synced.wait()
            if run.done() and (error := run.result()):
                raise error

    async def until_one_crashes(self) -> None:
        await self._crash

    async def close(self) -> None:
        runs = list(self._runs.values())
        for run in runs:
            run.cancel()
        await asyncio.gather(*runs, return_exceptions=True)

    def _run(self, caches: list[Cache], filling: Coroutine[None, None, None]) -> None:
        async def run() -> KubeError | None:
            try:
                await filling
            except Exception as error:
                for cache in caches:
                    del self._runs[cache]
                    cache.set_absent()
                if isinstance(error, KubeError):
                    return error
                if not self._crash.done():
                    self._crash.set_exception(error)
                raise
            return None

        task = asyncio.create_task(run())
        task.add_done_callback(lambda _: filling.close())  # it may be cancelled before it begins
        self._runs |= dict.fromkeys(caches, task)
