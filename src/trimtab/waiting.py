"""How code that is about to wait for long tells the reconcile pass that it runs in. Outside one, it has no effect."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import ParamSpec, Protocol, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


class Turn(Protocol):
    namespace: str
    is_over: bool

    async def step_aside(self) -> None: ...


TURN: ContextVar[Turn | None] = ContextVar("turn", default=None)


class Unready(BaseException):
    """Code that cannot wait needs what only `work` can give. The runtime does that, and then begins the pass again.

    It is no Exception, so that it ends the pass as a cancellation would.
    """

    def __init__(self, work: Callable[[], object]) -> None:
        self.work = work


def turn() -> Turn | None:
    """A task that a pass has started may outlive it."""
    found = TURN.get()
    return None if found is None or found.is_over else found


async def begin() -> None:
    """Before waiting for a pod, git, a vault or Prometheus. The pass frees its worker, and goes on."""
    if own := turn():
        await own.step_aside()


async def in_thread(function: Callable[P, T], *arguments: P.args, **named: P.kwargs) -> T:
    import asyncio  # `trimtab --help` loads this module

    await begin()
    return await asyncio.to_thread(function, *arguments, **named)
