"""The loop of the two small controllers that stand in for parts of a full cluster."""

from collections.abc import Awaitable, Callable

from trimtab.kube import watch
from trimtab.kube.client import Client, Query
from trimtab.kube.errors import ApiError
from trimtab.kube.objects import Object

USER_AGENT = "local-cluster"  # nothing like the operator's, whose writes the tests count


async def tend(api: Client, query: Query, handle: Callable[[Client, Object], Awaitable[None]]) -> None:
    """Hand over every object, and again whenever it changes.

    There are no retries. On an error the process ends, and the supervisor starts another that lists afresh.
    """
    async for event in watch.follow(api, query):
        match event:
            case watch.Listed(listed):
                batch = list(listed)
            case watch.Changed(changed):
                batch = [changed]
            case _:
                continue
        for obj in batch:
            try:
                await handle(api, obj)
            except ApiError as error:
                if error.code not in (404, 409):  # the object has moved on, and the watch will say how
                    raise
