"""The controllers for one namespace or for the whole cluster, with their caches and the Lease that guards them."""

import asyncio
import contextlib
from collections.abc import Callable, Sequence

import structlog

from trimtab.errors import TrimtabError
from trimtab.kube.client import Client
from trimtab.kube.errors import ApiError
from trimtab.runtime import metrics, tasks
from trimtab.runtime.caches import Caches
from trimtab.runtime.controller import Runner
from trimtab.runtime.events import Recorder
from trimtab.runtime.feature import Controller
from trimtab.runtime.lease import Lease
from trimtab.runtime.settings import Settings

log = structlog.get_logger()

SHUTDOWN_GRACE = 1.5  # a pass may be cut short anywhere, and a standby is waiting


class Share:
    def __init__(self, client: Client, controllers: Sequence[Controller], settings: Settings, lease: Lease | None):
        guarded = Client(client.transport, lease.check) if lease else client
        self._lease = lease
        if lease:  # so that a namespace that cannot start shows as having no leader
            metrics.LEADING.labels(str(lease.key))
        self._recorder = Recorder(guarded, is_on=settings.events)
        self._recording = asyncio.create_task(self._recorder.run())
        self._caches = Caches(guarded)
        self._runners = [Runner(each, guarded, settings, self._recorder, self._caches) for each in controllers]
        self._may_lack = {kind for controller in controllers for kind in controller.optional}

    async def serve(self, on_start: Callable[[], None]) -> None:
        """Raises TrimtabError if it cannot start. After that, it runs until it is cancelled."""
        await tasks.race(self._work(on_start), self._caches.run(self._may_lack))

    async def finish_work(self) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(SHUTDOWN_GRACE):
                await asyncio.gather(*(runner.stop(SHUTDOWN_GRACE) for runner in self._runners))
                await self._recorder.flush()

    async def close(self) -> None:
        await asyncio.gather(*(runner.close() for runner in self._runners))
        await self._caches.close()
        self._recording.cancel()
        await asyncio.gather(self._recording, return_exceptions=True)
        if self._lease:
            await self._lease.release()

    async def _work(self, on_start: Callable[[], None]) -> None:
        await self._caches.synced()
        is_leading = await self._first_claim()
        on_start()
        if self._lease is None:
            return await tasks.race(*(runner.dispatch() for runner in self._runners))
        leading = metrics.LEADING.labels(str(self._lease.key))
        while True:
            if not is_leading:
                await self._lease.acquire()
            log.info("leading", lease=str(self._lease.key))
            with leading.track_inprogress():
                await tasks.race(self._lease.hold(), *(runner.dispatch() for runner in self._runners))
            await asyncio.gather(*(runner.step_down() for runner in self._runners))
            log.warning("lost the lease, and stopped writing", lease=str(self._lease.key))
            is_leading = False

    async def _first_claim(self) -> bool:
        if self._lease is None:
            return True
        try:
            return await self._lease.try_acquire()
        except ApiError as error:
            raise TrimtabError(
                f"cannot use the Lease {self._lease.key}: {error}. "
                "Fix that, or run a single copy with --no-leader-elect"
            ) from error
