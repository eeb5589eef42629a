"""Knowing when to look at a cluster again."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Iterable

from trimtab.kube import watch
from trimtab.kube.client import Client, Query
from trimtab.kube.errors import ApiError

_GATHER = 0.1  # changes come in bursts


async def on_change(client: Client, queries: Iterable[Query], *, at_least_every: float) -> AsyncGenerator[None]:
    """Yields at once, and then after each change. Time alone can change a verdict, so it also yields with none."""
    changed = asyncio.Event()

    async def follow(query: Query) -> None:
        with contextlib.suppress(ApiError):  # the kind is not installed, or not this user's
            async for _ in watch.follow(client, query, snapshots=False):
                changed.set()

    watches = [asyncio.create_task(follow(query)) for query in set(queries)]
    try:
        while True:
            changed.clear()
            yield
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(at_least_every):
                    await changed.wait()
                await asyncio.sleep(_GATHER)
    finally:
        for task in watches:
            task.cancel()
        await asyncio.gather(*watches, return_exceptions=True)
