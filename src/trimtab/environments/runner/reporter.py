"""The runner's side of the run's Secret."""

import asyncio
import contextlib
import os
import socket
from collections.abc import Callable
from datetime import UTC, datetime

from msgspec.structs import replace

from trimtab.environments.execution import reviews, runs
from trimtab.environments.execution.runs import Report, Request, Result, Run
from trimtab.environments.transcript import Transcript
from trimtab.kube import objects
from trimtab.kube.client import Client
from trimtab.kube.errors import ApiError, KubeError
from trimtab.kube.kinds import SECRET
from trimtab.kube.objects import Object

_BETWEEN_REPORTS = 0.5
_LAST_REPORT_SECONDS = 100
_CLAIM_TRIES = 5


class _WithdrawnError(Exception):
    """The Secret is gone, as it is once the Environment is deleted."""


class Reporter:
    def __init__(self, client: Client, secret: Object, request: Request) -> None:
        self.client = client
        self._secret = secret
        self._news = asyncio.Event()
        self._urgent = asyncio.Event()
        self._known = Report(at=datetime.now(UTC), host=socket.gethostname(), pid=os.getpid())
        self._flushed: list[asyncio.Event] = []
        self._loop = asyncio.get_running_loop()
        self.request = request
        login = [request.azure_login.client_secret] if request.azure_login else []
        self.transcript = Transcript([*request.secrets, *login], self._heard)

    @classmethod
    async def claim(cls, client: Client, namespace: str, name: str, uid: str) -> "Reporter | None":
        """None if the request is gone, or another runner has it."""
        claims: list[Object] = []
        tries = _CLAIM_TRIES
        while True:
            try:
                secret = await client.get(SECRET, namespace, name)
                if secret is None or objects.uid(secret) != uid:
                    return None
                run = Run.of(secret)
                reporter = cls(client, secret, run.request)
                if run.report:  # it is ours if only the answer to our claim was lost
                    return reporter if {"data": {"report": secret["data"]["report"]}} in claims else None
                claims.append(runs.reporting(reporter._report()))
                reporter._secret = await client.patch_if_unchanged(SECRET, secret, claims[-1])
            except KubeError as error:
                code = error.code if isinstance(error, ApiError) else 500
                if code not in (404, 409):
                    if code < 500 or not (tries := tries - 1):
                        raise
                    await asyncio.sleep(_BETWEEN_REPORTS)
            else:
                return reporter

    def know(self, *, is_urgent: bool = False, **fields: object) -> None:
        """Set fields of every later report."""
        self._known = replace(self._known, **fields)
        self._news.set()
        if is_urgent:
            self._urgent.set()

    async def flush(self) -> None:
        """Wait until the cluster has all that is known."""
        self._flushed.append(flushed := asyncio.Event())
        self.know(is_urgent=True)
        await flushed.wait()

    async def keep_reporting(self, on_withdrawal: Callable[[], None]) -> None:
        while True:
            for event, patience in ((self._urgent, _BETWEEN_REPORTS), (self._news, runs.HEARTBEAT_SECONDS)):
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(patience):
                        await event.wait()
            self._urgent.clear()
            self._news.clear()
            waiting = list(self._flushed)
            try:
                await self._write(self._report())
            except _WithdrawnError:
                return on_withdrawal()
            except KubeError:  # an apply is not given up for an API server that restarts
                self._news.set()
            else:
                for flushed in waiting:
                    self._flushed.remove(flushed)
                    flushed.set()

    async def conclude(self, result: Result) -> None:
        result = replace(result, message=self.transcript.redact(result.message))
        self.transcript.note(result.message)
        with contextlib.suppress(_WithdrawnError, TimeoutError):
            async with asyncio.timeout(_LAST_REPORT_SECONDS):
                while not await self._is_delivered(result):  # noqa: ASYNC110 (a pause between tries)
                    await asyncio.sleep(1)

    async def _is_delivered(self, result: Result) -> bool:
        try:
            await self._write(self._report(result))
        except KubeError as error:
            is_too_large = isinstance(error, ApiError) and error.code in (413, 422)
            if is_too_large and result.review and result.review.text:
                return await self._is_delivered(replace(result, review=reviews.cut(result.review, 0)))
            if is_too_large and result.outputs:
                problem = "the outputs are too large for a Secret, which holds 1 MiB; remove some"
                return await self._is_delivered(replace(result, ending="failed", message=problem, outputs=None))
            return False
        return True

    async def _write(self, report: Report) -> None:
        change = runs.reporting(report) | {"metadata": {"uid": objects.uid(self._secret)}}
        # News of progress can be slow on its way, and must not then replace the result.
        patch = self.client.patch if report.result else self.client.patch_if_unchanged
        try:
            self._secret = await patch(SECRET, self._secret, change)
        except ApiError as error:
            if error.code == 404 or "metadata.uid" in error.fields:
                raise _WithdrawnError from error
            if error.code == 409:
                await self._catch_up()
            raise

    async def _catch_up(self) -> None:
        live = await self.client.get(SECRET, *objects.Key.of(self._secret), metadata_only=True)
        if live is None or objects.uid(live) != objects.uid(self._secret):
            raise _WithdrawnError
        self._secret = live
        self._news.set()

    def _report(self, result: Result | None = None) -> Report:
        progress, log = self.transcript.progress, tuple(self.transcript.lines)
        return replace(self._known, at=datetime.now(UTC), progress=progress, log=log, result=result)

    def _heard(self, line: str) -> None:
        print(line, flush=True)  # a Job's own log
        self._loop.call_soon_threadsafe(self._news.set)
