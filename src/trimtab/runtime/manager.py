"""The controllers for one namespace or for the whole cluster, with their caches and the Lease that guards them."""

import asyncio
import contextlib
from collections.abc import Callable, Sequence

import structlog

from trimtab.errors import TrimtabError
from trimtab.kube.client import Client
from trimtab.kube.errors import ApiError
from trimtab.kube.objects import Object
from trimtab.runtime import tasks
from trimtab.runtime.cache.caches import Caches
from trimtab.runtime.controller.loop import ControlLoop
from trimtab.runtime.feature import Controller
from trimtab.runtime.leader.lease import Lease
from trimtab.runtime.notifications.notifier import Notifier
from trimtab.runtime.settings import Settings
from trimtab.runtime.status.events import Recorder
from trimtab.runtime.telemetry import metrics

log = structlog.get_logger()

LISTS_AT_ONCE = 8  # each takes a connection
SHUTDOWN_GRACE = 1.5  # a pass may be cut short anywhere, and a standby is waiting


class Manager:
    def __init__(
        self,
        client: Client,
        controllers: Sequence[Controller],
        settings: Settings,
        lease: Lease | None,
        notifier: Notifier | None = None,
    ) -> None:
        guarded = Client(client.transport, lease.check) if lease else client
        self._client, self._lease = client, lease
        if lease:  # so that a namespace that cannot start shows as having no leader
            metrics.LEADING.labels(str(lease.key))
        self._recorder = Recorder(guarded, is_on=settings.events)
        self._recording = asyncio.create_task(self._recorder.run())
        self._caches = Caches(guarded, may_lack={kind for each in controllers for kind in each.optional})
        self._loops = [ControlLoop(each, guarded, settings, self._recorder, self._caches) for each in controllers]
        self._duties = [loop.dispatch for loop in self._loops]  # of the leader
        if notifier:  # first, so that it hears of every pass
            self._duties.insert(0, lambda: notifier.run(guarded, self._caches.declared))
        self._subjects = [loop.subjects for loop in self._loops if loop.subjects]
        self._is_running = False

    @property
    def is_led(self) -> bool:
        """Whether our caches are whole, and some copy is there to follow up what the webhook does to a pod."""
        return self._is_running and (self._lease is None or self._lease.has_live_holder)

    def mutated(self, pod: Object) -> Object | None:
        """The first controller that alters the pod is the only one."""
        return next(filter(None, (subjects.mutated(pod) for subjects in self._subjects)), None)

    async def why_kept(self, pod: Object) -> str | None:
        for subjects in self._subjects:
            if why := await subjects.why_kept(self._client, pod):
                return why
        return None

    async def serve(self, on_start: Callable[[], None]) -> None:
        """Raises TrimtabError if it cannot start. After that, it runs until it is cancelled."""
        try:
            await tasks.race(self._work(on_start), self._caches.until_one_crashes())
        finally:
            self._is_running = False

    async def finish_work(self) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(SHUTDOWN_GRACE):
                await asyncio.gather(*(loop.stop(SHUTDOWN_GRACE) for loop in self._loops))
                await self._recorder.flush()

    async def close(self) -> None:
        await asyncio.gather(*(loop.close() for loop in self._loops))
        await self._caches.close()
        self._recording.cancel()
        await asyncio.gather(self._recording, return_exceptions=True)
        if self._lease:
            await self._lease.release()

    async def _work(self, on_start: Callable[[], None]) -> None:
        await tasks.limited((loop.synced() for loop in self._loops), at_once=LISTS_AT_ONCE)
        is_leading = await self._first_claim()
        self._is_running = True
        on_start()
        if self._lease is None:
            return await tasks.race(*(duty() for duty in self._duties))
        leading = metrics.LEADING.labels(str(self._lease.key))
        while True:
            if not is_leading:
                await self._lease.acquire()
            log.info("leading", lease=str(self._lease.key))
            with leading.track_inprogress():
                await tasks.race(self._lease.hold(), *(duty() for duty in self._duties))
            await asyncio.gather(*(loop.step_down() for loop in self._loops))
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
