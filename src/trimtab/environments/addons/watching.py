"""Waiting for a set of objects to reach a state."""

import asyncio
import contextlib
from collections.abc import Callable

from trimtab.environments.errors import PassingError
from trimtab.environments.transcript import Transcript
from trimtab.kube import objects, watch
from trimtab.kube.client import Client, Query
from trimtab.kube.kinds import Kind
from trimtab.kube.objects import Object


class TimedOutError(PassingError):
    """The objects did not get there in time."""


def named(kind: Kind, namespace: str | None, name: str) -> Query:
    return Query(kind, namespace, fields=f"metadata.name={name}")


async def until(
    client: Client, query: Query, lack: Callable[[list[Object]], str], seconds: float, transcript: Transcript
) -> list[Object]:
    """Return the objects once `lack` has nothing to say about them. It is asked at least once."""
    found: dict[str, Object] = {}
    lacking = ""
    try:
        async with asyncio.timeout(None) as limit, contextlib.aclosing(watch.follow(client, query)) as events:
            while True:
                match await anext(events):
                    case watch.ListStarted():
                        found.clear()
                        continue
                    case watch.Listed(listed):
                        found |= {objects.uid(obj): obj for obj in listed}
                        continue
                    case watch.Changed(obj):
                        found[objects.uid(obj)] = obj
                    case watch.Deleted(obj):
                        found.pop(objects.uid(obj), None)
                before, lacking = lacking, lack(list(found.values()))
                if not lacking:
                    return list(found.values())
                if lacking != before:
                    transcript.say(f"waiting: {lacking}")
                if limit.when() is None:
                    limit.reschedule(asyncio.get_running_loop().time() + seconds)
    except TimeoutError:
        raise TimedOutError(f"timed out after {seconds:g} s: {lacking}") from None
