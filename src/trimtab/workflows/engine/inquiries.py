"""Asking the engine, in the background: a request is what makes it reload, and it answers only when that is done."""

import asyncio
import contextlib
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace

from trimtab.kube import http, pods
from trimtab.kube.client import Client
from trimtab.kube.errors import KubeError
from trimtab.kube.objects import Object, dig
from trimtab.runtime.settings import Settings
from trimtab.workflows.engine import answers, leftovers
from trimtab.workflows.engine.answers import Answer, Reply
from trimtab.workflows.render.pod import CONTAINER, PORT

_REST_SECONDS = 30  # a refusal can have a cause outside the files, but each question costs the engine a build
_DELIVERY_SECONDS = 1  # for the kubelet to write the files
_SCAN_SECONDS = 2.1  # the engine looks at them at most every two seconds
_PATIENCE_SECONDS = 300
_PAGE_BYTES = 4 * 2**20


@dataclass(frozen=True, slots=True)
class Files:
    """What a dev pod mounts."""

    hash: str
    resources: Mapping[str, str]  # the text of each, by its path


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

    def answers(
        self, client: Client, uid: str, asked: list[Object], files: Files, occasion: str
    ) -> list[Answer] | None:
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


async def _inquire_all(client: Client, asked: list[Object], files: Files) -> list[Answer]:
    return await asyncio.gather(*(_inquire(client, pod, files) for pod in asked))


async def _inquire(client: Client, pod: Object, files: Files) -> Answer:
    """The engine's word counts only if it has not gone by leftovers of earlier resources."""
    removed: set[str] = set()
    has_started = _has_started(pod)  # a first build has no leftovers, and must not be disturbed
    if has_started and files.resources:
        with contextlib.suppress(KubeError):  # the check after the answer shows whether that has done harm
            removed = leftovers.outdated(await leftovers.copies(client, pod), files.resources)
            await leftovers.remove(client, pod, removed)
            await leftovers.collect_garbage(client, pod)
    answer = await _ask(client, pod, files.hash)
    if answer.verdict == "Refused":  # for the next try. A copy may be of a URL, and so none can be trusted
        with contextlib.suppress(KubeError):
            await leftovers.remove(client, pod, await leftovers.copies(client, pod))
            if not has_started:
                await leftovers.collect_garbage(client, pod)
    if answer.verdict != "Loaded" or not files.resources:
        return answer
    try:
        copies = await leftovers.copies(client, pod)
    except KubeError as error:
        return Answer("Unconfirmed", f"cannot check its copies of OpenAPI files: {error}")
    # Any request starts a reload, so one may have come before the leftovers were gone.
    return Answer("Pending") if leftovers.outdated(copies, files.resources) or removed - copies.keys() else answer


def _has_started(pod: Object) -> bool:
    reported = dig(pod, "status", "containerStatuses", default=())
    return any(each["name"] == CONTAINER and each.get("started") for each in reported)


async def _ask(client: Client, pod: Object, files_hash: str) -> Answer:
    replies: list[Reply] = []
    pause: float = _DELIVERY_SECONDS
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_PATIENCE_SECONDS):
            while True:
                await asyncio.sleep(pause)
                began = time.monotonic()
                replies.append(await _reply(client, pod))
                if answer := answers.conclusion(replies, files_hash):
                    return answer
                pause = began + _SCAN_SECONDS - time.monotonic()
    return Answer("Pending")


async def _reply(client: Client, pod: Object) -> Reply:
    try:
        status, body = await http.page_of(client, pod, PORT, "/q/health/ready", _PAGE_BYTES)
    except pods.ExecError as error:
        return Reply(0, problem=str(error))
    return Reply(status, answers.loaded_files(body), answers.refusal_in_page(body))
