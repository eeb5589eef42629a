"""Kubernetes Events, sent in the background. They are a courtesy: none ever delays or fails a reconcile."""

import asyncio
import time
import uuid
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime

import structlog

from trimtab import redaction
from trimtab.kube import objects
from trimtab.kube.client import Client
from trimtab.kube.errors import ApiError, KubeError
from trimtab.kube.kinds import EVENT, Kind
from trimtab.kube.objects import Key, Object
from trimtab.runtime import names

log = structlog.get_logger()

BURST = 25  # for each object and type; after that, one every REFILL_SECONDS
REFILL_SECONDS = 300
MAX_MESSAGE_BYTES = 1024

_MAX_WAITING = 8192
_MAX_REMEMBERED_OBJECTS = 2048
_SENDERS = 8


@dataclass(frozen=True, slots=True)
class _Note:
    about: Object  # a reference, with the namespace
    parent: tuple[Kind, str] | None
    type: str
    reason: str
    message: str
    repeats: dict[int, tuple[str, int]]


@dataclass(slots=True)
class _History:
    uid: str
    tokens: float
    counted_at: float
    repeats: dict[int, tuple[str, int]] = field(default_factory=dict)  # by content: the Event's name and count


class Recorder:
    def __init__(self, client: Client, clock: Callable[[], float] = time.monotonic, *, is_on: bool = True) -> None:
        self._is_on = is_on
        self._client = client
        self._clock = clock
        self._waiting: asyncio.Queue[_Note] = asyncio.Queue(_MAX_WAITING)
        self._histories: OrderedDict[tuple[str, Key, bool], _History] = OrderedDict()

    def record(
        self, obj: Object, reason: str, message: str, *, warning: bool = False, parent_kind: Kind | None = None
    ) -> None:
        """The Event goes on the object's first owner of `parent_kind` if that can be read, else on the object."""
        if not self._is_on:
            return
        history = self._history(obj, warning)  # routine Events must not crowd out a warning
        if history.tokens < 1 or self._waiting.full():
            return
        history.tokens -= 1
        owners = obj["metadata"].get("ownerReferences") or ()
        parents = ((parent_kind, o["name"]) for o in owners if parent_kind and o["kind"] == parent_kind.name)
        parent = next(parents, None)
        about = objects.reference(obj) | {"namespace": objects.namespace(obj)}
        self._waiting.put_nowait(
            _Note(about, parent, "Warning" if warning else "Normal", reason, message, history.repeats)
        )

    async def run(self) -> None:
        await asyncio.gather(*(self._send_forever() for _ in range(_SENDERS)))

    async def flush(self) -> None:
        await self._waiting.join()

    def forget(self, kind: Kind, deleted: Key) -> None:
        for warning in (False, True):
            self._histories.pop((kind.name, deleted, warning), None)

    def _history(self, obj: Object, warning: bool) -> _History:
        now, key = self._clock(), (obj["kind"], Key.of(obj), warning)
        history = self._histories.pop(key, None)
        if history is None or history.uid != objects.uid(obj):
            history = _History(objects.uid(obj), BURST, now)
        history.tokens = min(BURST, history.tokens + (now - history.counted_at) / REFILL_SECONDS)
        history.counted_at = now
        self._histories[key] = history
        if len(self._histories) > _MAX_REMEMBERED_OBJECTS:
            self._histories.popitem(last=False)
        return history

    async def _send_forever(self) -> None:
        while True:
            note = await self._waiting.get()
            try:
                await self._send(note)
            except KubeError as error:
                # Those about cluster-scoped objects go in `default`, where we may have no rights.
                is_unwanted = isinstance(error, ApiError) and error.code == 403 and not note.about["namespace"]
                if not (is_unwanted or (isinstance(error, ApiError) and error.is_namespace_terminating)):
                    log.warning("event not recorded", reason=note.reason, error=str(error))
            finally:
                self._waiting.task_done()

    async def _send(self, note: _Note) -> None:
        now = objects.format_time(datetime.now(UTC))
        content = hash((note.type, note.reason, note.message))
        name, count = note.repeats.pop(content, ("", 0))
        if not name or not await self._count_again(note, name, count + 1, now):
            name, count = objects.name(await self._client.create(EVENT, await self._event(note, now))), 0
        if len(note.repeats) >= BURST:
            del note.repeats[next(iter(note.repeats))]
        note.repeats[content] = name, count + 1

    async def _count_again(self, note: _Note, name: str, count: int, now: str) -> bool:
        event = {"metadata": {"namespace": note.about["namespace"] or "default", "name": name}}
        try:
            await self._client.patch(EVENT, event, {"count": count, "lastTimestamp": now})
        except ApiError as error:
            if error.code == 404:  # it has expired
                return False
            raise
        return True

    async def _event(self, note: _Note, now: str) -> Object:
        about, message = note.about, note.message
        if parent := await self._parent(note):
            about, message = about | objects.reference(parent), f"{about['kind']}/{about['name']}: {message}"
        name = f"{names.shortened(about['name'], names.MAX_NAME - 17)}.{uuid.uuid4().hex[:16]}"
        return {
            "metadata": {"namespace": about["namespace"] or "default", "name": name},
            "involvedObject": about,
            "type": note.type,
            "reason": note.reason,
            "message": names.clipped(redaction.text(message), MAX_MESSAGE_BYTES),
            "source": {"component": note.about["kind"]},
            "reportingComponent": note.about["kind"],
            "count": 1,
            "firstTimestamp": now,
            "lastTimestamp": now,
        }

    async def _parent(self, note: _Note) -> Object | None:
        if note.parent is None:
            return None
        try:
            return await self._client.get(note.parent[0], note.about["namespace"], note.parent[1], metadata_only=True)
        except ApiError:
            return None
