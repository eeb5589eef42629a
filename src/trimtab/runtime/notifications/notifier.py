"""Finding news in the controllers' caches, and seeing that each is told once.

Three things keep a message from being repeated:

- An annotation on the object, written before the message is sent. A backup keeps it.
- What happened before this copy began to lead is old, so switching notifications on sends no backlog.
- What it has dealt with since is remembered, for an object that its owner makes again without the annotation.
"""

import base64
import functools
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime

import structlog

from trimtab import redaction
from trimtab.kube import objects
from trimtab.kube.client import Client
from trimtab.kube.errors import ApiError, KubeError
from trimtab.kube.kinds import SECRET, Kind
from trimtab.kube.objects import Key, Object, dig
from trimtab.runtime import marks, names
from trimtab.runtime.cache.informer import Cache
from trimtab.runtime.controller.queue import Queue
from trimtab.runtime.notifications import News
from trimtab.runtime.notifications.outbox import Outbox

log = structlog.get_logger()

_REMEMBERED = 10_000


class Notifier:
    def __init__(self, secret: Key, news_of: Mapping[Kind, Callable[[Object], News | None]]) -> None:
        self._secret, self._news_of, self._outbox = secret, news_of, Outbox()
        self._dealt_with: deque[str] = deque(maxlen=_REMEMBERED)

    async def run(self, client: Client, caches: Iterable[Cache]) -> None:
        """For as long as a manager leads. It looks at an object whenever that changes."""
        since = datetime.now(UTC).replace(microsecond=0)  # as a status keeps it
        queue: Queue[tuple[Cache, Key]] = Queue()

        def hear(cache: Cache, key: Key) -> None:
            queue.add((cache, key))

        readers = {cache: functools.partial(hear, cache) for cache in caches if cache.query.kind in self._news_of}
        for cache, reader in readers.items():
            cache.readers.append(reader)
        try:
            while True:
                cache, key = item = await queue.take()
                try:
                    if obj := cache.get(key):
                        await self._look(client, cache.query.kind, obj, since)
                    queue.reset_backoff(item)
                except KubeError as error:
                    pause = queue.retry(item)
                    if not (isinstance(error, ApiError) and error.code in (404, 409)):
                        log.warning("cannot notify", object=str(key), error=str(error), retry_in=pause)
                except Exception:  # one odd object must not stop the operator
                    log.exception("cannot notify", object=str(key))
                queue.done(item)
        finally:
            for cache, reader in readers.items():
                cache.readers.remove(reader)

    async def close(self) -> None:
        await self._outbox.close()

    async def _look(self, client: Client, kind: Kind, obj: Object, since: datetime) -> None:
        async def mark(value: str | None) -> None:
            await client.patch_if_unchanged(kind, obj, {"metadata": {"annotations": {marks.NOTIFIED: value}}})

        news, told = self._news_of[kind](obj), objects.annotations(obj).get(marks.NOTIFIED)
        if news is None:
            if told and objects.condition(obj, "Ready").get("status") == "True":
                await mark(None)  # should the same thing happen again, it is news again
            return
        token = names.digest([objects.name(obj), news.id])  # a copy under another name has news of its own
        occasion = names.digest([kind.name, objects.namespace(obj), token, news.at])
        if told == token or news.at < since or occasion in self._dealt_with:
            return
        if targets := await self._targets(client):
            await mark(token)
        self._dealt_with.append(occasion)
        for name, url in targets.items():
            self._outbox.post(name, url, (news.title, f"{redaction.text(news.cause)}\n\nRun: {news.command}"))

    async def _targets(self, client: Client) -> dict[str, str]:
        """They are read for each message, so an edit of the Secret counts at once."""
        data = dig(await client.get(SECRET, *self._secret), "data", default={})
        urls = {name: base64.b64decode(value or "").decode(errors="replace").strip() for name, value in data.items()}
        if not any(urls.values()):
            log.warning("cannot notify", problem=f"the Secret {self._secret} is missing or empty")
        return {name: url for name, url in urls.items() if url}
