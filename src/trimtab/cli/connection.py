"""Running a command's work against a cluster. Nothing slow is imported until then, so that --help is quick."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

    from trimtab.kube.client import Client

T = TypeVar("T")


def connected(
    work: Callable[["Client"], Awaitable[T]],
    kubeconfig: Path | None,
    context: str | None,
    user_agent: str = "trimtab-cli",
    loop_factory: "Callable[[], AbstractEventLoop] | None" = None,
) -> T:
    import asyncio

    from trimtab.kube.client import connect

    async def connect_and_work() -> T:
        async with connect(kubeconfig, context, user_agent=user_agent) as client:
            return await work(client)

    with asyncio.Runner(loop_factory=loop_factory) as runner:
        return runner.run(connect_and_work())
