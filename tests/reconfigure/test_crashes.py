"""The operator dies after every single thing that it does, and a new one takes over."""

import asyncio
import contextlib

import pytest

from tests.support.component import TEXT, Component, toy
from trimtab import features
from trimtab.kube import pods
from trimtab.kube.client import connect
from trimtab.kube.kinds import CONFIG_MAP, DEPLOYMENT, STATEFUL_SET
from trimtab.runtime import operator
from trimtab.runtime.settings import Settings

pytestmark = pytest.mark.real_node


class Reaper:
    """Kills an operator just after a write or a command that it has not yet died of in this step."""

    def __init__(self, space, monkeypatch):
        self.space, self.deaths, self._survivable = space, 0, set()
        self._client = self._death = None
        execute = pods.execute

        async def executing(client, pod, container, command, *more):
            result = await execute(client, pod, container, command, *more)
            if client is self._client and "kill -s" in " ".join(command):
                await self._after(pod["metadata"]["name"])
            return result

        monkeypatch.setattr(pods, "execute", executing)

    async def _after(self, effect):
        if self._death.is_set() or effect not in self._survivable:
            self._survivable.add(effect)
            self._death.set()
            await asyncio.Future()

    async def run(self):
        while True:
            self._death = asyncio.Event()
            async with connect(self.space.cluster.kubeconfig) as self._client:
                self._client.request = self._mortal(self._client.request)
                settings = Settings(self.space.name, leader_election=False)
                life = asyncio.create_task(
                    operator.run(self._client, features.pick("reconfigure"), settings, asyncio.Event())
                )
                try:
                    await self._death.wait()
                    self.deaths += 1
                finally:
                    life.cancel()
                    await asyncio.gather(life, return_exceptions=True)

    def _mortal(self, request):
        async def mortal(method, path, **options):
            if self._death.is_set():
                await asyncio.Future()
            answer = await request(method, path, **options)
            if method != "GET" and "/events" not in path and self.space.name in path:
                if path.endswith("configurations/shop-db/status"):  # the step is on record, so the next one begins
                    self._survivable.clear()
                if not path.endswith("/status") or "configurations" in path:
                    await self._after((method, path))
            return answer

        return mortal


@pytest.mark.parametrize(
    ("kind", "change", "phase"),
    [
        (STATEFUL_SET, {"level": "2"}, "Succeed"),
        (STATEFUL_SET, {"mode": "other"}, "Succeed"),
        (STATEFUL_SET, {"mode": "crash"}, "Failed"),
        (DEPLOYMENT, {"mode": "crash"}, "Failed"),
    ],
    ids=["reload", "restart", "rollback", "rollback of a Deployment"],
)
async def test_killing_the_operator_at_any_step_leads_to_the_same_end(idle_node, monkeypatch, kind, change, phase):
    app = await Component.start(idle_node, toy(kind))
    lives, spec, mark = await app.lives(), (await idle_node.get(kind))["spec"], idle_node.audit_mark()
    reaper = Reaper(idle_node, monkeypatch)
    reaping = asyncio.create_task(reaper.run())
    try:
        await app.change(change, phase)
    finally:
        reaping.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await reaping

    ((name, value),) = change.items()
    assert reaper.deaths >= 12
    assert await app.live(name) == [value if phase == "Succeed" else "fine"] * 2
    assert (await app.text() == TEXT, await app.overrides()) == ((False, change) if phase == "Succeed" else (True, {}))
    expected = {"2": [], "other": ["evict app-1", "evict app-0"], "crash": ["evict app-1", "delete app-1"]}[value]
    assert app.disruptions(mark) == (expected if kind == STATEFUL_SET else [])
    assert await app.changed_since(lives) == sorted({line.split()[1] for line in app.disruptions(mark)})
    assert (await idle_node.get(kind))["spec"] == spec
    managers = (await idle_node.get(CONFIG_MAP, "conf"))["metadata"]["managedFields"]
    assert "trimtab" not in [entry["manager"] for entry in managers]
