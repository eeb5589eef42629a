"""How soon a Deployment follows an edit of its workload, or comes back from an edit of its own."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass

from benchmarks.site import SPACE, Site
from trimtab.kube import objects, watch
from trimtab.kube.client import Query
from trimtab.kube.kinds import DEPLOYMENT
from trimtab.workloads.kinds import WORKLOAD


@dataclass(frozen=True)
class Stopwatch:
    """Each time runs from before the edit is sent, until a watch reports the right Deployment."""

    site: Site
    events: AsyncIterator[watch.Event]

    async def edit(self, name: str, image: str) -> float:
        began = time.monotonic()
        await self.site.space.edit(WORKLOAD, _replacing("/spec/containers/0/image", image), name)
        await self._seen(name, image)
        return time.monotonic() - began

    async def drift(self, name: str, right_image: str) -> float:
        began = time.monotonic()
        await self.site.space.edit(DEPLOYMENT, _replacing("/spec/template/spec/containers/0/image", "drift"), name)
        await self._seen(name, "drift")
        await self._seen(name, right_image)
        return time.monotonic() - began

    async def _seen(self, name: str, image: str) -> None:
        async with asyncio.timeout(120):
            async for event in self.events:
                is_it = isinstance(event, watch.Changed) and objects.name(event.obj) == name
                if is_it and event.obj["spec"]["template"]["spec"]["containers"][0]["image"] == image:
                    return


@contextlib.asynccontextmanager
async def stopwatch(site: Site) -> AsyncIterator[Stopwatch]:
    heard: asyncio.Queue[watch.Event] = asyncio.Queue()

    async def listen() -> None:
        async for event in watch.follow(site.client, Query(DEPLOYMENT, SPACE), snapshots=False):
            heard.put_nowait(event)

    async def events() -> AsyncIterator[watch.Event]:
        while True:
            yield await heard.get()

    listening = asyncio.create_task(listen())
    try:
        async with asyncio.timeout(60):
            while not isinstance(await heard.get(), watch.ListFinished):
                continue
        yield Stopwatch(site, events())
    finally:
        listening.cancel()
        await asyncio.gather(listening, return_exceptions=True)


def _replacing(path: str, value: str) -> list[dict]:
    return [{"op": "replace", "path": path, "value": value}]
