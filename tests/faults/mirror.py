"""A watched copy of one namespace. It talks to the API server directly, so no fault touches it."""

import asyncio
import time

from trimtab.kube import objects, watch
from trimtab.kube.client import Query


class Mirror:
    def __init__(self, space, kinds):
        self.space, self.kinds = space, {kind.name: kind for kind in kinds}
        self.gone = set()  # UIDs
        self.changed_at = 0.0
        self.listeners = []  # each gets (before, after), of which one can be None
        self._objects = {name: {} for name in self.kinds}
        self._listed = {name: asyncio.Event() for name in self.kinds}
        self._changed = asyncio.Event()

    async def run(self):
        await asyncio.gather(*map(self._follow, self.kinds.values()))

    async def synced(self):
        for listed in self._listed.values():
            await listed.wait()

    def get(self, kind, name="app"):
        return self._objects[kind.name].get(name)

    def all(self, kind=None):
        tables = [self._objects.get(kind.name, {})] if kind else self._objects.values()
        return [table[name] for table in tables for name in sorted(table)]

    async def until(self, probe):
        while not (found := probe()):
            await self._changed.wait()
        return found

    def nudge(self):
        """Have every `until` look again."""
        self._changed.set()
        self._changed = asyncio.Event()

    def remember(self, obj):
        """Take in a version from the watch, or from the answer to a write, in whichever order they come."""
        if (table := self._objects.get(obj["kind"])) is None or objects.uid(obj) in self.gone:
            return obj
        before = table.get(objects.name(obj))
        if before and not objects.is_newer(obj["metadata"]["resourceVersion"], before["metadata"]["resourceVersion"]):
            return obj
        if before and objects.uid(before) != objects.uid(obj):
            before = self.forget(before)
        table[objects.name(obj)] = obj
        self._tell(before, obj)
        return obj

    def forget(self, obj):
        self.gone.add(objects.uid(obj))
        table = self._objects[obj["kind"]]
        if (before := table.get(objects.name(obj))) and objects.uid(before) == objects.uid(obj):
            del table[objects.name(obj)]
            self._tell(before, None)

    def _tell(self, before, after):
        for listener in self.listeners:
            listener(before, after)
        self.changed_at = time.monotonic()
        self.nudge()

    async def _follow(self, kind):
        listed = []
        async for event in watch.follow(self.space.client, Query(kind, self.space.name)):
            match event:
                case watch.ListStarted():
                    listed = []
                case watch.Listed(page):
                    listed += page
                case watch.ListFinished(version):
                    alive = {objects.uid(self.remember(obj)) for obj in listed}
                    for obj in self.all(kind):
                        is_later = objects.is_newer(obj["metadata"]["resourceVersion"], version)
                        if objects.uid(obj) not in alive and not is_later:
                            self.forget(obj)
                    self._listed[kind.name].set()
                case watch.Changed(obj):
                    self.remember(obj)
                case watch.Deleted(obj):
                    self.forget(obj)
