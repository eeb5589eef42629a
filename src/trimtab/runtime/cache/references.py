"""Waking an object when something that it refers to, but does not own, changes.

These watches store nothing: an event is matched against the subscriptions and dropped. Each starts on first use,
and the objects themselves are read on demand.
"""

import asyncio
from collections.abc import Callable, Hashable
from typing import Generic, NamedTuple, TypeVar

from trimtab.kube import objects, watch
from trimtab.kube.client import Client, Query
from trimtab.kube.kinds import EVENT, Kind
from trimtab.kube.objects import Key, Object
from trimtab.runtime.cache.informer import Cache

S = TypeVar("S", bound=Hashable)

ANY_NAME = "*"


class Topic(NamedTuple):
    """Changes to the objects of a kind that have a name, a `label=value` or ANY_NAME in place of the key's name.

    For Events: the warnings about that name.
    """

    kind: Kind
    key: Key


class _Scope(NamedTuple):
    kind: Kind
    namespace: str | None


class References(Generic[S]):
    def __init__(self, client: Client, namespace: str | None, wake: Callable[[S], None]) -> None:
        self._client = client
        self._namespace = namespace
        self.wake = wake
        self._subscribers: dict[Topic, set[S]] = {}
        self._topics: dict[S, set[Topic]] = {}
        self._cached: set[Kind] = set()
        self._watches: dict[_Scope, tuple[asyncio.Task[None], asyncio.Future[None]]] = {}

    def hear_from(self, cache: Cache) -> None:
        """The cache has every object of its kind, so only a topic with a label needs a watch of its own."""
        kind = cache.query.kind
        self._cached.add(kind)
        cache.readers.append(lambda key: self._notify(Topic(kind, key)))
        cache.readers.append(lambda key: self._notify(Topic(kind, Key(key.namespace, ANY_NAME))))

    async def subscribe(self, subscriber: S, topic: Topic) -> None:
        """Once this returns, no change is missed. So subscribe first, then read."""
        self._subscribers.setdefault(topic, set()).add(subscriber)
        self._topics.setdefault(subscriber, set()).add(topic)
        if topic.kind in self._cached and "=" not in topic.key.name:
            return
        # An operator for one namespace watches another only if an object refers to it.
        scope = _Scope(topic.kind, self._namespace and topic.key.namespace)
        if scope not in self._watches:
            started = asyncio.get_running_loop().create_future()
            self._watches[scope] = asyncio.create_task(self._run(scope, started)), started
        await asyncio.shield(self._watches[scope][1])

    def retain(self, subscriber: S, topics: set[Topic]) -> None:
        """End the subscriber's other subscriptions."""
        for topic in self._topics.pop(subscriber, set()) - topics:
            self._subscribers[topic].remove(subscriber)
            if not self._subscribers[topic]:
                del self._subscribers[topic]
        if topics:
            self._topics[subscriber] = set(topics)

    async def close(self) -> None:
        tasks = [task for task, _ in self._watches.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _run(self, scope: _Scope, started: asyncio.Future[None]) -> None:
        kind, namespace = scope
        if kind == EVENT:
            query = Query(kind, namespace, fields="type=Warning")
        else:
            query = Query(kind, namespace, metadata_only=True)
        try:
            async for event in watch.follow(self._client, query, snapshots=False):
                match event:
                    case watch.ListFinished() if not started.done():
                        started.set_result(None)
                    case watch.ListFinished():
                        self._notify_all(kind)  # there was a gap, in which anything may have happened
                    case watch.Changed(obj) | watch.Deleted(obj):
                        key = _subject(kind, obj)
                        for name in (key.name, ANY_NAME, *map("=".join, objects.labels(obj).items())):
                            self._notify(Topic(kind, Key(key.namespace, name)))
        except Exception as error:
            # The failure belongs to the subscribers, whose next pass starts the watch again.
            del self._watches[scope]
            if started.done():
                self._notify_all(kind)
                raise
            started.set_exception(error)
            started.exception()  # or asyncio would log a traceback if every subscriber has left

    def _notify(self, topic: Topic) -> None:
        for subscriber in self._subscribers.get(topic, ()):
            self.wake(subscriber)

    def _notify_all(self, kind: Kind) -> None:
        for topic in self._subscribers:
            if topic.kind == kind:
                self._notify(topic)


def _subject(kind: Kind, obj: Object) -> Key:
    key = Key.of(obj)
    return Key(key.namespace, obj["involvedObject"].get("name", "")) if kind == EVENT else key
