"""The operator: divide the work among managers, run them, and stop cleanly.

Each namespace that is listed has a manager, with a Lease in that namespace. So two copies that list the same namespace,
as two shards do while it moves between them, never both write there.
"""

import asyncio
import contextlib
import dataclasses
import functools
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import structlog
from yarl import URL

from trimtab.errors import TrimtabError
from trimtab.kube.client import Client
from trimtab.kube.objects import Key
from trimtab.runtime import installation, tasks
from trimtab.runtime.controller import turns
from trimtab.runtime.feature import Controller, Feature
from trimtab.runtime.leader.lease import Lease
from trimtab.runtime.manager import Manager
from trimtab.runtime.notifications.notifier import Notifier
from trimtab.runtime.settings import Settings
from trimtab.runtime.telemetry import metrics
from trimtab.runtime.telemetry.monitor import Monitor

log = structlog.get_logger()

RETRY_A_MANAGER = 15.0
START_AT_ONCE = 4  # or the handshakes of all namespaces would keep the first ones from renewing their Leases


@dataclass(frozen=True, slots=True)
class _Part:
    controllers: list[Controller]
    settings: Settings
    lease: Key


async def run(
    client: Client, features: Sequence[Feature], settings: Settings, stop: asyncio.Event, namespaces: Sequence[str] = ()
) -> None:
    """Run until `stop` is set, in `namespaces` if there are any. A set-up that cannot work raises TrimtabError."""
    for feature in features:
        feature.check(settings)
    # Each pass that waits may hold a thread. The usual pool has a few, and starts these only on demand too.
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(turns.IN_ALL + 32))
    host = URL(client.credentials.server).host_port_subcomponent
    counter = functools.cache(lambda method, code: metrics.REQUESTS.labels(code, method, host))
    client.transport.on_answer = lambda method, code: counter(method, code).inc()
    operator = _Operator(client, settings, list(dict.fromkeys(namespaces or filter(None, [settings.namespace]))))
    async with contextlib.AsyncExitStack() as stack:
        if settings.metrics_address:
            serving = Monitor(client, lambda: operator.is_ready).serving(*settings.metrics_address)
            log.info("serving metrics", port=await stack.enter_async_context(serving))
        stack.push_async_callback(operator.close)
        if settings.webhook:
            from trimtab.runtime.webhook import server

            await stack.enter_async_context(server.running(client, settings.webhook, operator.admitter_for))
        await tasks.race(operator.serve(features), stop.wait())
        await operator.finish_work()
    log.info("stopped")


class _Operator:
    def __init__(self, client: Client, settings: Settings, namespaces: list[str]) -> None:
        self._client = client
        self._settings = settings
        self._namespaces = namespaces
        # Outside a pod the place is fixed, so that two people with different contexts still meet at one Lease.
        self._home = client.credentials.namespace if client.credentials.in_cluster else "default"
        self._managers: dict[Key, Manager] = {}
        self._starts: dict[Key, TrimtabError | None] = {}  # how each manager's first start went
        self._notifier: Notifier | None = None
        self._starting = asyncio.Semaphore(START_AT_ONCE)
        self.is_ready = False

    async def serve(self, features: Sequence[Feature]) -> None:
        if secret := self._settings.notify_secret:
            news_of = {each.kind: each.news for feature in features for each in feature.crds if each.news}
            self._notifier = Notifier(Key(*secret), news_of)
        obstacles = {feature.name: await installation.obstacle(self._client, feature) for feature in features}
        if all(obstacles.values()):
            reasons = "; ".join(f"{name} is off: {why}" for name, why in obstacles.items())
            raise TrimtabError(f"nothing to run: {reasons}")
        parts = list(
            self._parts([c for feature in features if not obstacles[feature.name] for c in feature.controllers])
        )
        await tasks.race(*(self._keep(part, len(parts), obstacles) for part in parts))

    def admitter_for(self, namespace: str) -> Manager | None:
        """None unless a live leader serves the namespace."""
        manager = self._managers.get(Key(namespace if self._namespaces else self._home, self._settings.lease_name))
        return manager if manager and manager.is_led and self._settings.admits(namespace) else None

    async def finish_work(self) -> None:
        self.is_ready = False
        await asyncio.gather(*(manager.finish_work() for manager in self._managers.values()))

    async def close(self) -> None:
        await asyncio.gather(*(manager.close() for manager in self._managers.values()))
        if self._notifier:  # last, so that no standby waits for a target
            await self._notifier.close()

    def _parts(self, controllers: list[Controller]) -> Iterator[_Part]:
        settings, credentials, name = self._settings, self._client.credentials, self._settings.lease_name
        home = self._home
        if not self._namespaces:
            yield _Part(controllers, settings, Key(home, name))
            return
        # Somebody who tries one namespace may have no rights in another, so then there is just that one Lease.
        is_alone = len(self._namespaces) == 1 and not credentials.in_cluster
        here = [each for each in controllers if each.kind.namespaced or is_alone]
        for namespace in self._namespaces:
            yield _Part(here, dataclasses.replace(settings, namespace=namespace), Key(namespace, name))
        if others := [each for each in controllers if each not in here]:
            yield _Part(others, dataclasses.replace(settings, namespace=home), Key(home, f"{name}-definitions"))

    async def _keep(self, part: _Part, count: int, obstacles: dict[str, str | None]) -> None:
        """A namespace that is missing or forbidden fails alone, and is tried again."""
        whole_at = self._home if self._namespaces else None
        while True:
            await self._starting.acquire()
            starting = contextlib.ExitStack()
            starting.callback(self._starting.release)

            def has_started(starting: contextlib.ExitStack = starting) -> None:
                starting.close()
                self._note_start(part, None, count, obstacles)

            lease = Lease(self._client, *part.lease, whole_at=whole_at) if part.settings.leader_election else None
            manager = Manager(self._client, part.controllers, part.settings, lease, self._notifier)
            self._managers[part.lease] = manager
            try:
                with starting:
                    await manager.serve(has_started)
            except TrimtabError as error:
                self._note_start(part, error, count, obstacles)
                log.warning("cannot start", namespace=part.settings.namespace, error=str(error))
            await manager.close()
            del self._managers[part.lease]
            await asyncio.sleep(RETRY_A_MANAGER)

    def _note_start(
        self, part: _Part, error: TrimtabError | None, count: int, obstacles: dict[str, str | None]
    ) -> None:
        self._starts[part.lease] = error
        if self.is_ready or len(self._starts) < count:
            return
        if len(errors := [each for each in self._starts.values() if each]) == count:
            raise errors[0]
        self.is_ready = True
        for name, why in obstacles.items():
            if why:
                log.warning("feature is off", feature=name, why=why)
        running = ",".join(name for name, why in obstacles.items() if not why)
        log.info("started", features=running, namespace=",".join(self._namespaces) or "(all)")
