"""One case's surroundings: a namespace, the stand-ins for Kubernetes, and operators that come and go."""

import asyncio
import contextlib
import itertools
import time
from datetime import timedelta
from unittest import mock

from tests.faults import restoring, webhooks
from tests.faults.controllers import Controllers
from tests.faults.exposure import Exposure
from tests.faults.faults import Fault, Trigger
from tests.faults.kubelet import Kubelet, RealKubelet
from tests.faults.mirror import Mirror
from tests.faults.wire import Wire
from tests.support import backups
from tests.support.space import PATIENCE, Space
from trimtab import features
from trimtab.changes.api import GUARD
from trimtab.changes.controller import beginning
from trimtab.changes.rollout import forward, probation
from trimtab.changes.specs import revisions
from trimtab.environments.launchers.local import LocalLauncher
from trimtab.environments.settings import EnvironmentSettings
from trimtab.kube import objects
from trimtab.kube.client import connect
from trimtab.kube.kinds import LEASE
from trimtab.local.cluster import Node
from trimtab.runtime import operator
from trimtab.runtime.settings import Settings, Webhook

_TICK = 0.03
_WAKEFUL_TICKS = 10
_BETWEEN_RESTORED = 3  # ticks, so that the operator acts on each object before the next comes back
_LONGEST_WAIT = 240


class DivergedError(Exception):
    pass


@contextlib.contextmanager
def in_process():
    """What differs from an operator in a process of its own."""

    async def leave_them(self):
        """A killed operator cannot tell its runners to stop. Only the pipe to its spare one closes."""
        self._dismiss_spare()

    with (
        mock.patch.object(LocalLauncher, "close", leave_them),
        mock.patch.object(revisions, "GRACE", timedelta(0)),  # these four are only waited out
        mock.patch.object(probation, "PROBATION", timedelta(0)),
        mock.patch.object(beginning, "SETTLE", timedelta(0)),
        mock.patch.dict(forward.DEFAULT_TRIAL_SECONDS, Reload=0, Restart=0),
        webhooks.in_process(),
    ):
        yield


class World:
    def __init__(self, space, folder, kinds, has_webhook):
        self.space, self.folder, self._has_webhook = space, folder, has_webhook
        self.mirror = Mirror(space, kinds)
        self.mirror.listeners.append(lambda *_: self.stir())
        self.kubelet = Kubelet(self.mirror) if space.cluster.node is Node.NONE else RealKubelet(space)
        self.exposure = Exposure(self.mirror, self.kubelet)
        self.trigger = Trigger()
        self.root = None  # the kind and name of what Fault.REPLACED strikes
        self.sleepers = []  # paused leaders, the earliest first
        self.acting = asyncio.Lock()  # held while the user does something
        self.is_lost = False  # while it is emptied for a restore
        self.attend = None  # the scenario's, in a play with restores
        self.seed = 0  # of a restore's order
        self.controllers = Controllers(self.mirror, self.kubelet, has_webhook=has_webhook)
        self._stack = contextlib.AsyncExitStack()
        self._numbers = itertools.count()
        self._tasks, self._busy, self._stirs = set(), set(), 0
        self._errors = []
        self._operator = self._features = self._settings = None

    @classmethod
    @contextlib.asynccontextmanager
    async def made(cls, cluster, client, folder, kinds, *, has_webhook=False):
        async with cls.around(await Space.new(cluster, client), folder, kinds, has_webhook=has_webhook) as world:
            yield world

    @classmethod
    @contextlib.asynccontextmanager
    async def around(cls, space, folder, kinds, *, has_webhook=False):
        world = cls(space, folder / space.name, kinds, has_webhook)
        world.folder.mkdir()
        async with world._stack:
            try:
                world._background(world.mirror.run())
                await world.mirror.synced()
                if space.cluster.node is Node.NONE:
                    world._background(world.controllers.run())
                yield world
            finally:
                while tasks := list(world._tasks):
                    for task in tasks:
                        if not task.cancelling():  # a killed operator is still clearing up
                            task.cancel()
                    await asyncio.wait(tasks, timeout=1)
                if has_webhook:
                    await webhooks.withdraw(space)
        world.check()

    async def wire(self, *, is_frugal=False):
        kubeconfig = self.folder / f"kubeconfig-{next(self._numbers)}"
        return await self._stack.enter_async_context(Wire(self, kubeconfig, is_frugal=is_frugal))

    async def operate(self, feature, *, leader_election=False):
        roots = EnvironmentSettings(workdir=self.folder / "work", source_roots=(self.folder.parent,))
        self._features = features.pick(feature)
        webhook = Webhook(("127.0.0.1", 0), frozenset([self.space.name])) if self._has_webhook else None
        self._settings = Settings(self.space.name, leader_election=leader_election, features=(roots,), webhook=webhook)
        await self._succeed()

    # What a user does.

    async def put(self, *manifests):
        for manifest in manifests:
            self.mirror.remember(await self.space.apply(manifest, self.mirror.kinds[manifest["kind"]]))

    async def put_together(self, *manifests):
        """The operator hears of none before all are there. Outside the sweep it waits a moment instead."""
        wire, _ = self._operator
        wire.cut()
        await self.put(*manifests)
        wire.mend()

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
        if not self._has_webhook:
            task.cancel()
        self.start(self._succeed(task))

    def lose(self):
        """The cluster is lost with its operator, and a backup of this moment is restored."""
        wire, task = self._operator
        wire.cut()
        wire.admits_runners = False
        task.cancel()
        self.start(self._restore())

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
            is_busy = self.controllers.is_busy or self._busy - {asyncio.current_task()}
            calm = 0 if is_busy or self._stirs != seen else calm + 1
            if calm >= ticks:
                return True
        return False

    async def until_isolating(self):
        """Wait until a Guard has told the webhook of its workload."""
        with contextlib.suppress(TimeoutError):  # then the step's end will differ
            async with asyncio.timeout(PATIENCE):
                await self.mirror.until(lambda: any("isolation" in g.get("status", {}) for g in self.mirror.all(GUARD)))
        await self.quiet(_WAKEFUL_TICKS, limit=100)

    def patience(self, seconds):
        """A function that tells whether to give up: once nothing has changed for that long, or nothing ever rests."""
        start = time.monotonic()
        return lambda: time.monotonic() > min(max(start, self.mirror.changed_at) + seconds, start + _LONGEST_WAIT)

    def check(self):
        """Raise what an operator or a stand-in has died of."""
        if self._errors:
            raise self._errors[0]

    async def _restore(self):
        async with self.acting:
            await self.quiet(_WAKEFUL_TICKS)
            await self.mirror.until(lambda: not restoring.is_terraform_running(self.mirror))
            saved = await restoring.backup(self.mirror)
            with self.controllers.paused():
                self.is_lost = True
                await restoring.empty(self.mirror)
                self.is_lost = False
            self.exposure.note_restore()
            await self._succeed()
            with self._without_new_pods():
                for obj in restoring.shuffled(saved, self.seed):
                    await self.quiet(_BETWEEN_RESTORED, limit=_WAKEFUL_TICKS * 3)
                    await backups.restore(self.space, [obj])
                if self._has_webhook:
                    await self.until_isolating()

    def _without_new_pods(self):
        """One that the webhook has not seen would share its ConfigMap, and the play could not be compared."""
        return self.controllers.paused() if self._has_webhook else contextlib.nullcontext()

    async def _succeed(self, killed=None):
        with self._without_new_pods():
            if self._has_webhook:
                # A pod may be on its way to the predecessor's webhook.
                await self.mirror.until(lambda: not self.controllers.is_busy)
                await webhooks.withdraw(self.space)
                if killed:
                    killed.cancel()
            wire, connected = await self.wire(is_frugal=True), asyncio.Future()
            self._operator = wire, self._background(self._run_operator(wire, connected))
            while self._has_webhook and self._operator[0] is wire:
                if await webhooks.is_asked(self.space, await connected):
                    break
                await asyncio.sleep(_TICK * 3)

    async def _run_operator(self, wire, connected):
        async with connect(wire.kubeconfig) as client:
            connected.set_result(client)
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
