"""One case's surroundings: a namespace, the stand-ins for Kubernetes, and operators that come and go."""

import asyncio
import contextlib
import itertools
import time
from datetime import timedelta
from unittest import mock

from tests.faults.controllers import Controllers
from tests.faults.faults import Fault, Trigger
from tests.faults.kubelet import Kubelet, RealKubelet
from tests.faults.mirror import Mirror
from tests.faults.wire import Wire
from tests.support.space import Space
from trimtab import features
from trimtab.environments.launchers.local import LocalLauncher
from trimtab.health import rollback
from trimtab.kube import objects
from trimtab.kube.client import connect
from trimtab.kube.kinds import LEASE
from trimtab.local.cluster import Node
from trimtab.reconfigure import stages
from trimtab.reconfigure.controllers import configuration
from trimtab.runtime import operator
from trimtab.runtime.settings import EnvironmentSettings, Settings

_TICK = 0.03
_WAKEFUL_TICKS = 10
_LONGEST_WAIT = 240


class DivergedError(Exception):
    pass


@contextlib.contextmanager
def in_process():
    """What differs from an operator in a process of its own."""

    async def leave_them(_):
        """A killed operator cannot tell its runners to stop."""

    with (
        mock.patch.object(LocalLauncher, "close", leave_them),
        mock.patch.object(rollback, "GRACE", timedelta(0)),  # these three are only waited out
        mock.patch.object(configuration, "_SETTLE", timedelta(0)),
        mock.patch.dict(stages.DEFAULT_TRIAL_SECONDS, Reload=0, Restart=0),
    ):
        yield


class World:
    def __init__(self, space, folder, kinds):
        self.space, self.folder = space, folder
        self.mirror = Mirror(space, kinds)
        self.mirror.listeners.append(lambda *_: self.stir())
        self.kubelet = Kubelet(self.mirror) if space.cluster.node is Node.NONE else RealKubelet(space)
        self.trigger = Trigger()
        self.root = None  # the kind and name of what Fault.REPLACED strikes
        self.sleepers = []  # paused leaders, the earliest first
        self._controllers = Controllers(self.mirror, self.kubelet)
        self._stack = contextlib.AsyncExitStack()
        self._numbers = itertools.count()
        self._tasks, self._busy, self._stirs = set(), set(), 0
        self._errors = []
        self._operator = self._features = self._settings = None

    @classmethod
    @contextlib.asynccontextmanager
    async def made(cls, cluster, client, folder, kinds):
        async with cls.around(await Space.new(cluster, client), folder, kinds) as world:
            yield world

    @classmethod
    @contextlib.asynccontextmanager
    async def around(cls, space, folder, kinds):
        world = cls(space, folder / space.name, kinds)
        world.folder.mkdir()
        async with world._stack:
            try:
                world._background(world.mirror.run())
                await world.mirror.synced()
                if space.cluster.node is Node.NONE:
                    world._background(world._controllers.run())
                yield world
            finally:
                while tasks := list(world._tasks):
                    for task in tasks:
                        if not task.cancelling():  # a killed operator is still clearing up
                            task.cancel()
                    await asyncio.wait(tasks, timeout=1)
        world.check()

    async def wire(self, *, is_frugal=False):
        kubeconfig = self.folder / f"kubeconfig-{next(self._numbers)}"
        return await self._stack.enter_async_context(Wire(self, kubeconfig, is_frugal=is_frugal))

    async def operate(self, feature, *, leader_election=False):
        roots = EnvironmentSettings(workdir=self.folder / "work", source_roots=(self.folder.parent,))
        self._features = features.pick(feature)
        self._settings = Settings(self.space.name, leader_election=leader_election, environments=roots)
        await self._succeed()

    # What a user does.

    async def put(self, *manifests):
        for manifest in manifests:
            self.mirror.remember(await self.space.apply(manifest, self.mirror.kinds[manifest["kind"]]))

    async def edit(self, kind, change, name="app"):
        self.mirror.remember(await self.space.edit(kind, change, name))

    async def delete(self, kind, name="app"):
        """Returns once it is gone, which can take the operator."""
        doomed = await self.space.get(kind, name)
        await self.space.client.delete(kind, doomed)
        await self.mirror.until(lambda: objects.uid(doomed) in self.mirror.gone)

    async def replace(self, kind, name="app"):
        """Delete it, and create its like under the same name."""
        old = await self.space.get(kind, name)
        await self.delete(kind, name)
        kept = {key: value for key, value in old["metadata"].items() if key in ("name", "labels", "annotations")}
        await self.put({key: old[key] for key in ("apiVersion", "kind", "spec")} | {"metadata": kept})

    # What the wire asks for.

    def kill(self):
        wire, task = self._operator
        wire.cut()
        task.cancel()
        self.start(self._succeed())

    async def pause(self, woken):
        """The leader freezes with a write on its way, and another takes the Lease as if it had expired."""
        self._operator[0].cut()
        self.sleepers.append(self._operator)
        await self.space.edit(LEASE, {"spec": {"holderIdentity": ""}}, self._settings.lease_name)
        await self._succeed()
        self._busy.discard(asyncio.current_task())
        await woken()
        self._busy.add(asyncio.current_task())

    async def wake(self):
        """The earliest paused leader carries on, in the belief that it still leads."""
        wire, task = self.sleepers.pop(0)
        wire.mend()
        await self.quiet(_WAKEFUL_TICKS)
        wire.cut()
        task.cancel()

    async def replace_root(self):
        await self.replace(*self.root)

    async def outwait(self, fault):
        if fault is not Fault.DROPPED_EVENT:
            await self.quiet(_WAKEFUL_TICKS, limit=100)

    # Telling when all is at rest.

    def start(self, coroutine):
        """Run it as work that `quiet` waits for."""
        task = self._background(coroutine)
        self._busy.add(task)
        task.add_done_callback(self._busy.discard)
        self.stir()
        return task

    def stir(self):
        self._stirs += 1

    async def quiet(self, ticks, limit=None):
        """Wait until nothing has been sent, received or changed for a while. False if `limit` ticks pass first.

        That is counted in turns of the event loop, which a busy machine stretches as it does the operator's work.
        """
        calm = 0
        for _ in range(limit) if limit else itertools.count():
            seen = self._stirs
            await asyncio.sleep(_TICK)
            self.check()
            is_busy = self._controllers.is_busy or self._busy - {asyncio.current_task()}
            calm = 0 if is_busy or self._stirs != seen else calm + 1
            if calm >= ticks:
                return True
        return False

    def patience(self, seconds):
        """A function that tells whether to give up: once nothing has changed for that long, or nothing ever rests."""
        start = time.monotonic()
        return lambda: time.monotonic() > min(max(start, self.mirror.changed_at) + seconds, start + _LONGEST_WAIT)

    def check(self):
        """Raise what an operator or a stand-in has died of."""
        if self._errors:
            raise self._errors[0]

    async def _succeed(self):
        wire = await self.wire(is_frugal=True)
        self._operator = wire, self._background(self._run_operator(wire))

    async def _run_operator(self, wire):
        async with connect(wire.kubeconfig) as client:
            await operator.run(client, self._features, self._settings, asyncio.Event())

    def _background(self, coroutine):
        def ended(task):
            self._tasks.discard(task)
            if not task.cancelled() and task.exception():
                self._errors.append(task.exception())

        task = asyncio.create_task(coroutine)
        self._tasks.add(task)
        task.add_done_callback(ended)
        return task
