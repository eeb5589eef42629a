"""Asking the engine, in the background: a request is what makes it reload, and it answers only when that is done."""

import asyncio
import contextlib
import time
from dataclasses import dataclass, replace

from trimtab.kube import pods
from trimtab.kube.client import Client
from trimtab.kube.objects import Object
from trimtab.runtime.settings import Settings
from trimtab.workflows.engine import answers
from trimtab.workflows.engine.answers import Answer, Reply
from trimtab.workflows.render.pod import PORT

_REST_SECONDS = 30  # a refusal can have a cause outside the files, but each question costs the engine a build
_DELIVERY_SECONDS = 1  # for the kubelet to write the files
_SCAN_SECONDS = 2.1  # the engine looks at them at most every two seconds
_PATIENCE_SECONDS = 300
_PAGE_BYTES = 4 * 2**20
_REQUEST = b"GET /q/health/ready HTTP/1.0\r\nHost: localhost\r\n\r\n"


@dataclass(frozen=True, slots=True)
class _Inquiry:
    occasion: str
    asking: asyncio.Task[list[Answer]]
    began: float
    answered: float | None = None  # when a pass took the answers


class Inquiries:
    """The latest for each workflow. One that no pass comes back for is forgotten."""

    def __init__(self, settings: Settings) -> None:
        self._latest: dict[str, _Inquiry] = {}

    def answers(self, client: Client, uid: str, asked: list[Object], files: str, occasion: str) -> list[Answer] | None:
        """Those of the pods, or None while they are being asked. They are given once; the next call asks again."""
        now = time.monotonic()
        for other, each in list(self._latest.items()):
            is_over = other == uid and (each.occasion != occasion or each.answered is not None)
            if is_over or now > each.began + 2 * _PATIENCE_SECONDS:
                self._latest.pop(other).asking.cancel()
        if uid not in self._latest:
            self._latest[uid] = _Inquiry(occasion, asyncio.create_task(_inquire_all(client, asked, files)), now)
        if not (inquiry := self._latest[uid]).asking.done():
            return None
        self._latest[uid] = replace(inquiry, answered=now)
        return inquiry.asking.result()

    def rest(self, uid: str, occasion: str) -> float:
        """The seconds until it is worth asking again after a refusal."""
        last = self._latest.get(uid)
        if last is None or last.occasion != occasion or last.answered is None:
            return 0
        return max(0, last.answered + _REST_SECONDS - time.monotonic())

    async def close(self) -> None:
        for each in self._latest.values():
            each.asking.cancel()
        await asyncio.gather(*(each.asking for each in self._latest.values()), return_exceptions=True)


async def _inquire_all(client: Client, asked: list[Object], files: str) -> list[Answer]:
    return await asyncio.gather(*(_inquire(client, pod, files) for pod in asked))


async def _inquire(client: Client, pod: Object, files: str) -> Answer:
    replies: list[Reply] = []
    pause: float = _DELIVERY_SECONDS
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_PATIENCE_SECONDS):
            while True:
                await asyncio.sleep(pause)
                began = time.monotonic()
                replies.append(await _get(client, pod))
                if answer := answers.conclusion(replies, files):
                    return answer
                pause = began + _SCAN_SECONDS - time.monotonic()
    return Answer("Pending")


async def _get(client: Client, pod: Object) -> Reply:
    """In HTTP/1.0, so that the body is whatever comes until the connection closes."""
    received = bytearray()
    async with pods.forward(client, pod, PORT) as tunnel:
        reader, writer = await asyncio.open_connection("127.0.0.1", tunnel.port)
        with contextlib.closing(writer), contextlib.suppress(ConnectionError):
            writer.write(_REQUEST)
            while len(received) < _PAGE_BYTES and (chunk := await reader.read(2**16)):
                received += chunk
    head, _, body = received.decode(errors="replace").partition("\r\n\r\n")
    status = head.partition(" ")[2][:3]
    if not status.isdecimal():
        return Reply(0, problem=tunnel.problem or f"no answer at port {PORT}")
    return Reply(int(status), answers.loaded_files(body), answers.refusal_in_page(body))
