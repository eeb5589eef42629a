"""A watched copy of the objects of one kind."""

import asyncio
from collections import deque
from collections.abc import Callable, Container
from typing import NamedTuple

import msgspec

from trimtab.kube import objects, watch
from trimtab.kube.client import Client, Query
from trimtab.kube.objects import Key, Object
from trimtab.runtime import fieldsets, marks


class Notification(NamedTuple):
    key: Key
    owner: str | None  # `Kind/name`
    initial: bool  # found by the first list, so probably no news
    version: str  # empty for a deletion


class _Entry(msgspec.Struct, gc=False):
    """An object kept as JSON: a fifth of the memory of dictionaries, and no reader can alter it."""

    version: str
    owner: str | None
    data: bytes

    @classmethod
    def of(cls, obj: Object, owner: str | None, *, metadata_only: bool = False) -> "_Entry":
        if metadata_only:
            metadata = {key: value for key, value in obj["metadata"].items() if key != "managedFields"}
        else:
            metadata = obj["metadata"] | {"managedFields": fieldsets.ours_only(obj)}
        if marks.LAST_APPLIED in (notes := objects.annotations(obj)):
            metadata["annotations"] = {key: value for key, value in notes.items() if key != marks.LAST_APPLIED}
        # The copy drops the slack that the encoder leaves at the end of its buffer.
        data = bytes(memoryview(msgspec.json.encode(obj | {"metadata": metadata})))
        return cls(metadata.get("resourceVersion", ""), owner, data)


class Cache:
    def __init__(self, query: Query, keeps: Callable[[Object], bool] | None = None) -> None:
        """An object that `keeps` does not choose is treated as one that does not match the query."""
        self.query = query
        self._keeps = keeps or (lambda obj: True)
        self.synced = asyncio.Event()
        self.listeners: list[Callable[[Notification], None]] = []
        self.readers: list[Callable[[Key], None]] = []  # unlike listeners, they hear of our own writes too
        self.owner_of: Callable[[Object], str | None] = lambda obj: objects.annotations(obj).get(marks.OWNER)
        self.is_served = False  # whether the cluster has the kind
        self.doubt = ""  # why that cannot be told for now
        self.on_served_change: list[Callable[[], None]] = []
        self._entries: dict[Key, _Entry] = {}
        self._names_by_owner: dict[Key, list[str]] = {}  # a set takes three times the memory
        self._deleted: deque[Key] = deque(maxlen=64)
        self._position = ""  # the version up to which the watch has told us everything

    def get(self, key: Key) -> Object | None:
        entry = self._entries.get(key)
        return msgspec.json.decode(entry.data, type=Object) if entry else None

    def within(self, namespace: str) -> list[Object]:
        """It looks at every key, so it is for kinds with few objects."""
        keys = sorted(key for key in self._entries if key.namespace == namespace)
        return [msgspec.json.decode(self._entries[key].data) for key in keys]

    def marked_for(self, owner: Object, but: Container[str] = ()) -> list[Object]:
        """The objects that name `owner`. That is a hint, and no proof of ownership."""
        if not self._names_by_owner:
            return []
        namespace = objects.namespace(owner)
        names = (name for name in self._names_by_owner.get(Key(namespace, objects.title(owner)), ()) if name not in but)
        return [msgspec.json.decode(self._entries[Key(namespace, name)].data) for name in sorted(names)]

    def remember(self, obj: Object) -> None:
        """Take in the answer to our own write, so that the next pass sees it and its echo wakes nobody."""
        # If the watch is past this version, it may have reported a deletion that we must not undo.
        if objects.is_newer(obj["metadata"]["resourceVersion"], self._position) and self._is_news(obj):
            self._store(Key.of(obj), self._entry(obj))

    def remember_anyway(self, obj: Object) -> None:
        """For a cache that no watch feeds."""
        self._store(Key.of(obj), self._entry(obj))

    def was_just_deleted(self, key: Key) -> bool:
        return key in self._deleted

    def keys(self) -> list[Key]:
        return list(self._entries)

    def set_unknown(self, why: str) -> None:
        """What an earlier answer told stands."""
        if not self.synced.is_set():
            self.doubt = why
            self.synced.set()

    def set_absent(self) -> None:
        self._swap_in({})
        self._set_served(False)

    async def run(self, client: Client, *, until_gone: bool = False) -> None:
        snapshot: dict[Key, _Entry] = {}
        async for event in watch.follow(client, self.query, until_gone=until_gone):
            match event:
                case watch.ListStarted():
                    snapshot = {}
                case watch.Listed(listed):
                    snapshot.update((Key.of(obj), self._entry(obj)) for obj in listed if self._keeps(obj))
                case watch.ListFinished(version):
                    self._swap_in(snapshot)
                    snapshot, self._position = {}, version
                    self._set_served(True)
                case watch.Changed(obj) if self._keeps(obj):
                    self._position = obj["metadata"]["resourceVersion"]
                    if self._is_news(obj):
                        self._change(Key.of(obj), self._entry(obj))
                case watch.Changed(obj) | watch.Deleted(obj):
                    self._position = obj["metadata"]["resourceVersion"]
                    known = self._entries.get(Key.of(obj))
                    if known and not objects.is_newer(known.version, self._position):
                        self._deleted.append(Key.of(obj))
                        self._change(Key.of(obj), None)

    def _entry(self, obj: Object) -> _Entry:
        return _Entry.of(obj, self.owner_of(obj), metadata_only=self.query.metadata_only)

    def _set_served(self, is_served: bool) -> None:
        has_changed = self.synced.is_set() and (is_served != self.is_served or bool(self.doubt))
        self.is_served, self.doubt = is_served, ""
        self.synced.set()
        for listener in self.on_served_change if has_changed else ():
            listener()

    def _is_news(self, obj: Object) -> bool:
        known, version = self._entries.get(Key.of(obj)), obj["metadata"]["resourceVersion"]
        return known is None or not (known.version == version or objects.is_newer(known.version, version))

    def _swap_in(self, snapshot: dict[Key, _Entry]) -> None:
        """Never awaits, so no reader sees half of a snapshot."""
        for key in self._entries.keys() - snapshot.keys():
            self._change(key, None)
        for key, entry in snapshot.items():
            if key not in self._entries or self._entries[key].version != entry.version:
                self._change(key, entry)

    def _change(self, key: Key, entry: _Entry | None) -> None:
        owners = {e.owner for e in (self._entries.get(key), entry) if e}
        self._store(key, entry)
        for owner in owners:
            for listener in self.listeners:
                listener(Notification(key, owner, not self.synced.is_set(), entry.version if entry else ""))

    def _store(self, key: Key, entry: _Entry | None) -> None:
        if (old := self._entries.pop(key, None)) and old.owner:
            siblings = self._names_by_owner[Key(key.namespace, old.owner)]
            siblings.remove(key.name)
            if not siblings:
                del self._names_by_owner[Key(key.namespace, old.owner)]
        if entry:
            self._entries[key] = entry
            if entry.owner:
                self._names_by_owner.setdefault(Key(key.namespace, entry.owner), []).append(key.name)
        for reader in self.readers:
            reader(key)
