"""Running coroutines side by side."""

import asyncio
from collections.abc import Awaitable, Coroutine, Iterable
from typing import Any, TypeVar

T = TypeVar("T")


async def race(*coroutines: Coroutine[Any, Any, Any]) -> None:
    """Run them until one ends, cancel the others, and raise what that one raised.

    Unlike a TaskGroup this raises the error itself, so that a user gets one line and not a group of them.
    """
    tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in tasks:
        if task in done:
            task.result()


async def limited(work: Iterable[Awaitable[T]], at_once: int = 8) -> list[T]:
    """It raises the first error once all have ended, so that none runs on unseen."""
    slots = asyncio.Semaphore(at_once)

    async def one(each: Awaitable[T]) -> T:
        async with slots:
            return await each

    answers = await asyncio.gather(*map(one, work), return_exceptions=True)
    if error := next((answer for answer in answers if isinstance(answer, BaseException)), None):
        raise error
    return [answer for answer in answers if not isinstance(answer, BaseException)]
