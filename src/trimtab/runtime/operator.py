"""The operator: sync the caches, become the leader, run the controllers, and stop cleanly."""

import asyncio
import contextlib
from collections.abc import Sequence

import structlog

from trimtab.errors import TrimtabError
from trimtab.kube.client import Client
from trimtab.kube.errors import ApiError
from trimtab.runtime import crds, lease, tasks
from trimtab.runtime.caches import Caches
from trimtab.runtime.controller import Runner
from trimtab.runtime.events import Recorder
from trimtab.runtime.feature import Feature
from trimtab.runtime.settings import Settings

log = structlog.get_logger()

SHUTDOWN_GRACE = 5.0


async def run(client: Client, features: Sequence[Feature], settings: Settings, stop: asyncio.Event) -> None:
    """Run until `stop` is set. A set-up that cannot work raises TrimtabError before anything is logged."""
    for feature in features:
        feature.check(settings)
    operator = _Operator(client, settings)
    try:
        await tasks.race(operator.serve(features), stop.wait())
        await operator.finish_work()
    finally:
        await operator.close()
    log.info("stopped")


class _Operator:
    def __init__(self, client: Client, settings: Settings) -> None:
        self._client = client
        self._settings = settings
        self._recorder = Recorder(client)
        self._recording = asyncio.create_task(self._recorder.run())
        self._caches = Caches(client)
        self._runners: list[Runner] = []
        # Outside a pod the place is fixed, so that two people with different contexts still meet at one Lease.
        home = client.credentials.namespace if client.credentials.in_cluster else "default"
        self._lease = (
            lease.Lease(client, settings.namespace or home, settings.lease_name) if settings.leader_election else None
        )

    async def serve(self, features: Sequence[Feature]) -> None:
        obstacles = {feature.name: await crds.obstacle(self._client, feature) for feature in features}
        if all(obstacles.values()):
            raise TrimtabError(
                "nothing to run: " + "; ".join(f"{name} is off: {why}" for name, why in obstacles.items())
            )
        self._runners = [
            Runner(controller, self._client, self._settings, self._recorder, self._caches)
            for feature in features
            if not obstacles[feature.name]
            for controller in feature.controllers
        ]
        may_lack = {kind for feature in features for controller in feature.controllers for kind in controller.optional}
        await tasks.race(self._work(obstacles), self._caches.run(may_lack))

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

    async def _work(self, obstacles: dict[str, str | None]) -> None:
        await self._caches.synced()
        leading = await self._first_claim()
        for name, why in obstacles.items():
            if why:
                log.warning("feature is off", feature=name, why=why)
        running = ",".join(name for name, why in obstacles.items() if not why)
        log.info("started", features=running, namespace=self._settings.namespace or "(all)")

        if self._lease is None:
            return await tasks.race(*(runner.dispatch() for runner in self._runners))
        while True:
            if not leading:
                await self._lease.acquire()
            log.info("leading")
            await tasks.race(self._lease.hold(), *(runner.dispatch() for runner in self._runners))
            await asyncio.gather(*(runner.stop(grace=0) for runner in self._runners))
            log.warning("lost the lease, and stopped writing")
            leading = False

    async def _first_claim(self) -> bool:
        try:
            return self._lease is None or await self._lease.try_acquire()
        except ApiError as error:
            raise TrimtabError(
                f"cannot use the Lease {self._settings.lease_name}: {error}. "
                "Fix that, or run a single copy with --no-leader-elect"
            ) from error
