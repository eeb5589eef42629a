"""The work queue: parallel across keys, serial for each, fair between groups, with duplicates merged."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)

FIRST_BACKOFF = 0.02
LONGEST_BACKOFF = 120.0


class _Line(Generic[K]):
    """Keys with the time at which each was added. Groups take turns, and within one the oldest goes first."""

    def __init__(self, group_of: Callable[[K], Hashable]) -> None:
        self._group_of = group_of
        self._groups: OrderedDict[Hashable, OrderedDict[K, float]] = OrderedDict()

    def __len__(self) -> int:
        return sum(map(len, self._groups.values()))

    def __bool__(self) -> bool:
        return bool(self._groups)

    def __contains__(self, key: K) -> bool:
        return key in self._groups.get(self._group_of(key), ())

    def put(self, key: K, added_at: float) -> None:
        self._groups.setdefault(self._group_of(key), OrderedDict())[key] = added_at

    def remove(self, key: K) -> float:
        group = self._group_of(key)
        added_at = self._groups[group].pop(key)
        if not self._groups[group]:
            del self._groups[group]
        return added_at

    def take(self) -> tuple[K, float]:
        group, keys = next(iter(self._groups.items()))
        self._groups.move_to_end(group)
        key = next(iter(keys))
        return key, self.remove(key)


class Queue(Generic[K]):
    """Whoever takes a key must call `done` with it. A key added in between is handed out again afterwards."""

    def __init__(
        self,
        on_add: Callable[[], None] = lambda: None,
        on_take: Callable[[K, float], None] = lambda key, waited: None,
        group_of: Callable[[K], Hashable] = lambda key: None,
    ) -> None:
        self._on_add, self._on_take = on_add, on_take
        self._urgent, self._routine = _Line(group_of), _Line(group_of)
        self._taken: dict[K, bool] = {}  # whether the key was added again meanwhile
        self._timers: dict[K, tuple[float, asyncio.Handle]] = {}  # with the time at which each rings
        self._backoffs: dict[K, float] = {}
        self._waiting = asyncio.Semaphore(0)  # counts the keys in the two lines

    def __len__(self) -> int:
        return len(self._urgent) + len(self._routine)

    def add(self, key: K, *, urgent: bool = True) -> None:
        """Urgent keys go first, so that a fresh edit does not wait behind the pass over everything at start-up."""
        if key in self._taken:
            self._taken[key] = True
        elif key in self._routine:
            if urgent:
                self._urgent.put(key, self._routine.remove(key))
        elif key not in self._urgent:
            (self._urgent if urgent else self._routine).put(key, time.monotonic())
            self._on_add()
            self._waiting.release()

    def add_after(self, key: K, seconds: float) -> None:
        """Of two timers for a key the earlier stands. Taking the key cancels it: each pass sets its own."""
        loop = asyncio.get_running_loop()
        when = loop.time() + seconds
        if timer := self._timers.get(key):
            if timer[0] <= when:
                return
            timer[1].cancel()
        self._timers[key] = when, loop.call_at(when, self._ring, key)

    def retry(self, key: K) -> float:
        """Add the key after a pause that doubles with each call, and return the pause."""
        pause = self._backoffs.get(key, FIRST_BACKOFF)
        self._backoffs[key] = min(pause * 2, LONGEST_BACKOFF)
        self.add_after(key, pause)
        return pause

    def reset_backoff(self, key: K) -> None:
        self._backoffs.pop(key, None)

    async def take(self) -> K:
        await self._waiting.acquire()
        key, added_at = (self._urgent or self._routine).take()
        self._on_take(key, time.monotonic() - added_at)
        self._taken[key] = False
        if timer := self._timers.pop(key, None):
            timer[1].cancel()
        return key

    def done(self, key: K) -> None:
        if self._taken.pop(key):
            self.add(key)

    def _ring(self, key: K) -> None:
        del self._timers[key]
        self.add(key)
