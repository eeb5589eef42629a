"""A pass's hold on a worker. One that begins to wait gives it up, and goes on beside the others."""

import asyncio
from collections import Counter
from collections.abc import Callable

IN_A_NAMESPACE, IN_ALL = 64, 256  # passes that go on so. Further ones wait for a place, and hold nothing
DEADLINE = 900.0  # each wait has a shorter one of its own; this bounds their sum

_taken: Counter[str] = Counter()  # by namespace, in the whole process
_queued: dict[str, list[asyncio.Future[None]]] = {}


class Turn:
    def __init__(self, namespace: str, free_the_worker: Callable[[], None]) -> None:
        self.namespace, self.is_over = namespace, False
        self.deadline = asyncio.Timeout(None)
        self._free_the_worker = free_the_worker
        self._place: asyncio.Future[None] | None = None

    async def step_aside(self) -> None:
        if self._place is None:
            loop = asyncio.get_running_loop()
            self._free_the_worker()
            self.deadline.reschedule(loop.time() + DEADLINE)
            self._place = loop.create_future()
            _queued.setdefault(self.namespace, []).append(self._place)
            _admit()
        await asyncio.shield(self._place)  # several of a pass's tasks may wait for it

    def end(self) -> None:
        self.is_over = True
        if self._place is None:
            self._free_the_worker()
        elif self._place.done():
            _taken.subtract([self.namespace])
            _admit()
        else:
            _dequeue(self.namespace, self._place).cancel()


def _admit() -> None:
    """The namespace that has the fewest goes first."""
    while _queued and _taken.total() < IN_ALL:
        namespace = min(_queued, key=_taken.__getitem__)
        if _taken[namespace] >= IN_A_NAMESPACE:
            return
        _taken[namespace] += 1
        _dequeue(namespace, _queued[namespace][0]).set_result(None)


def _dequeue(namespace: str, place: asyncio.Future[None]) -> asyncio.Future[None]:
    _queued[namespace].remove(place)
    if not _queued[namespace]:
        del _queued[namespace]
    return place
