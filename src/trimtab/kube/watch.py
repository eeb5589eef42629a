"""Following a set of objects for good: list, watch from the list's version, and list again when history is lost."""

import asyncio
import contextlib
import random
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from dataclasses import dataclass

import msgspec
import structlog

from trimtab.kube.calls import Pulse
from trimtab.kube.client import Client, Query, with_kind
from trimtab.kube.errors import ApiError, KubeError
from trimtab.kube.kinds import Kind
from trimtab.kube.objects import Object

log = structlog.get_logger()

# A half-open connection looks like a quiet one, so the length of a watch bounds how long we can be deaf.
WATCH_SECONDS = (40, 55)
GRACE_SECONDS = 5.0
_FIRST_PAUSE, _LONGEST_PAUSE = 0.2, 8.0


@dataclass(frozen=True, slots=True)
class ListStarted:
    """A snapshot follows. Forget any earlier one that did not finish."""


@dataclass(frozen=True, slots=True)
class Listed:
    objects: Iterator[Object]


@dataclass(frozen=True, slots=True)
class ListFinished:
    """The snapshot is whole: what was not in it is gone. Changes since the last event were not reported."""

    version: str


@dataclass(frozen=True, slots=True)
class Changed:
    obj: Object


@dataclass(frozen=True, slots=True)
class Deleted:
    """The object is gone, or no longer matches the query."""

    obj: Object


Event = ListStarted | Listed | ListFinished | Changed | Deleted


async def follow(
    client: Client, query: Query, *, snapshots: bool = True, until_gone: bool = False
) -> AsyncGenerator[Event]:
    """Yield what happens to the objects, without end.

    A failure of the first list is raised, so that a wrong set-up shows at once; later ones are retried.
    With `snapshots=False` a list only fixes the point to watch from, and nothing is `Listed`.
    With `until_gone`, it is also raised that the API server no longer serves the kind.
    """
    pulse = Pulse(query.kind.resource, time.monotonic())
    client.transport.watches.add(pulse)
    try:
        async with contextlib.aclosing(_follow(client, query, pulse, snapshots, until_gone)) as events:
            async for event in events:
                yield event
    finally:
        client.transport.watches.discard(pulse)


async def _follow(
    client: Client, query: Query, pulse: Pulse, snapshots: bool, until_gone: bool
) -> AsyncGenerator[Event]:
    version: str | None = None
    started = False
    pause = _FIRST_PAUSE
    while True:
        tried_at = time.monotonic()
        try:
            if version is None:
                yield ListStarted()
                if snapshots:
                    async for page in client.pages(query):
                        pulse.at = time.monotonic()
                        yield Listed(page.objects(query.kind))
                else:
                    page = await client.page(query, limit=1)
                version, started = page.metadata.version, True
                yield ListFinished(version)

            opened = asyncio.get_running_loop().time()
            async for type_, obj in _changes(client, query, version):
                version, pause = obj["metadata"]["resourceVersion"], _FIRST_PAUSE
                pulse.at = time.monotonic()
                if type_ != "BOOKMARK":
                    yield Deleted(obj) if type_ == "DELETED" else Changed(obj)
            if asyncio.get_running_loop().time() - opened >= 1:
                pause, pulse.at = _FIRST_PAUSE, time.monotonic()
                continue  # a clean end is routine; only one that comes at once earns a pause
        except (KubeError, msgspec.DecodeError) as error:
            lost = isinstance(error, ApiError) and _is_history_lost(error)
            is_gone = until_gone and isinstance(error, ApiError) and error.code == 404
            if is_gone or (not started and not lost):
                raise
            # No restart would cure a refusal, or a server that answers nothing at all.
            if client.transport.answered_at < tried_at or (isinstance(error, ApiError) and error.code in (403, 404)):
                pulse.at = time.monotonic()
            if lost:
                version = None
            report = log.debug if lost else log.warning
            report("watch interrupted", resource=query.kind.resource, error=str(error))
        await asyncio.sleep(pause * random.uniform(0.5, 1))
        pause = min(pause * 2, _LONGEST_PAUSE)


async def until(
    client: Client, kind: Kind, namespace: str | None, name: str, holds: Callable[[Object], bool]
) -> Object:
    """Wait for the object to exist and satisfy `holds`, and return it."""
    async with contextlib.aclosing(follow(client, Query(kind, namespace, fields=f"metadata.name={name}"))) as events:
        while True:
            match await anext(events):
                case Listed(listed) if found := next(filter(holds, listed), None):
                    return found
                case Changed(obj) if holds(obj):
                    return obj


async def _changes(client: Client, query: Query, version: str) -> AsyncIterator[tuple[str, Object]]:
    events = client.watch(query, version, seconds=random.randint(*WATCH_SECONDS), grace=GRACE_SECONDS)
    async with contextlib.aclosing(events):
        async for event in events:
            if event["type"] == "ERROR":
                raise ApiError(event["object"].get("code", 500), event["object"])
            yield event["type"], with_kind(event["object"], query.kind)


def _is_history_lost(error: ApiError) -> bool:
    # Too large a version means that the server's storage was restored or replaced.
    return error.code == 410 or any(cause.get("reason") == "ResourceVersionTooLarge" for cause in error.causes)
