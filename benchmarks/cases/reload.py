"""An edit of nginx's configuration under load, beside an edit that is followed by `kubectl rollout restart`."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass

from benchmarks import operators
from benchmarks import site as sites
from benchmarks.findings import Findings, InvalidRunError, Row, at_least, at_most, say
from benchmarks.options import Options
from benchmarks.site import Site
from tests.support import build, services
from tests.support.guarded import OPTED_IN
from tests.support.space import Space, eventually
from trimtab.changes import isolation
from trimtab.changes.api import GUARD
from trimtab.health import pods as health
from trimtab.health import rollout
from trimtab.kube import objects, pods
from trimtab.kube.kinds import CONFIG_MAP, DEPLOYMENT, POD, SERVICE
from trimtab.local.cluster import Node

_NGINX = services.ALL["nginx"]
_BAD_SECONDS = 120
_PATIENCE = 600
_CLIENT = """
until [ -e /dev/shm/stop ]; do
  if timeout 2 wget -qO /dev/null "http://$0:8080/" 2> /dev/null; then echo good; else echo failed; fi
  sleep 0.1
done
rm /dev/shm/stop
"""


async def run(options: Options) -> Findings:
    rows = []
    async with sites.new(options, Node.REAL) as site:
        site.cluster.load(_NGINX.image(site.folder / "image.tar"))
        async with operators.trimtab(site, "reload", "--webhook-addr", "127.0.0.1:0") as operator:
            await operator.logged("registered the webhook")
            await operator.logged("leading")
            for count in dict.fromkeys((3, max(options.sized(30), 3))):
                rows += await _sized(site, count)
    return Findings(rows)


async def _sized(site: Site, count: int) -> list[Row]:
    ours, theirs = [await _Side.start(site, count, is_guarded=each) for each in (True, False)]
    times: dict[bool, list[float]] = {True: [], False: []}
    failures: dict[bool, list[float]] = {True: [], False: []}
    for number in range(2, site.options.rounds + 2):
        for side in (ours, theirs):
            async with side.under_load() as answers:
                began = time.monotonic()
                await side.commit(200, str(number))
                await side.live(number)
                times[side.is_guarded].append(time.monotonic() - began)
            failures[side.is_guarded].append(answers.count("failed"))
            await side.check(str(number))
        say(f"{count} pods: {times[True][-1]:.1f} s, and {times[False][-1]:.1f} s by restarts")

    async def bad(side: "_Side") -> float:
        async with side.under_load() as answers:
            await side.commit(500, "0")
            await asyncio.sleep(_BAD_SECONDS * site.options.scale)
        say(f"{count} pods: {answers.count('failed')} of {len(answers)} requests failed")
        return answers.count("failed")

    few, many = await asyncio.gather(bad(ours), bad(theirs))
    for side in (ours, theirs):
        await side.space.delete(DEPLOYMENT, "app")
    what, baseline = f"{count} nginx pods", "restarts"
    return [
        Row(
            f"a good edit of {what}: live on all",
            "s",
            times[True],
            at_least(5 if count > 3 else 1),
            baseline,
            times[False],
        ),
        Row("the same: failed requests", "", failures[True], at_most(0), worst=True),
        Row(f"an edit of {what} that answers 500: failed requests", "", [few], at_most(1 / 50), baseline, [many]),
    ]


@dataclass
class _Side:
    space: Space
    is_guarded: bool
    address: str
    first: set[str]  # the UIDs of the pods

    @classmethod
    async def start(cls, site: Site, count: int, *, is_guarded: bool) -> "_Side":
        space = await Space.new(site.cluster, site.client)
        config_map, workload = _NGINX.manifests(0, sidecar=False)
        pod = workload["spec"]["template"]["spec"]
        del pod["terminationGracePeriodSeconds"], pod["containers"][0]["readinessProbe"]["periodSeconds"]
        workload["metadata"] |= OPTED_IN if is_guarded else {}
        await space.put(config_map, workload)
        if is_guarded:
            await space.until(GUARD, lambda obj: "isolation" in obj["status"], "app.deployment")
            await space.edit(GUARD, {"spec": {"checks": [{"http": {"port": 8080, "path": "/"}}]}}, "app.deployment")
        await space.edit(DEPLOYMENT, {"spec": {"replicas": count}})
        service = build.manifest(SERVICE, "app", spec={"selector": {"app": "app"}, "ports": [{"port": 8080}]})
        self = cls(space, is_guarded, (await space.apply(service, SERVICE))["spec"]["clusterIP"], set())
        await space.apply(build.manifest(POD, "client", spec={"containers": [build.container()]}), POD)
        await space.until(POD, health.is_ready, "client")
        await space.until(DEPLOYMENT, rollout.is_complete, patience=_PATIENCE)
        self.first = set(map(objects.uid, everyone := await self._pods()))
        if any(isolation.is_marked(pod) != is_guarded for pod in everyone):
            raise InvalidRunError("the pods are not as the case means them")
        if is_guarded:
            await space.reaches("Ready", "app.deployment", kind=GUARD)
        return self

    async def commit(self, status: int, value: str) -> None:
        await self.space.edit(CONFIG_MAP, {"data": {_NGINX.file: services.nginx.page(status, value)}}, "conf")
        if not self.is_guarded:
            stamp = {"annotations": {"kubectl.kubernetes.io/restartedAt": value}}
            await self.space.edit(DEPLOYMENT, {"spec": {"template": {"metadata": stamp}}})

    async def live(self, revision: int) -> None:
        if self.is_guarded:
            await self.space.until(GUARD, lambda obj: obj["status"]["liveRevision"] == revision, "app.deployment")
        else:
            await self.space.until(DEPLOYMENT, rollout.is_complete, patience=_PATIENCE)

    async def check(self, value: str) -> None:
        async def have_ended() -> bool:
            return not any(map(objects.is_terminating, await self.space.all(POD)))

        await eventually(have_ended)
        everyone = await self._pods()
        if {await _NGINX.value(self.space.client, pod) for pod in everyone} != {value}:
            raise InvalidRunError("a pod lacks the edit")
        if self.is_guarded and set(map(objects.uid, everyone)) != self.first:
            raise InvalidRunError("a pod was restarted")

    @contextlib.asynccontextmanager
    async def under_load(self) -> AsyncIterator[list[str]]:
        """Yields a list that afterwards has a word for each request."""
        pod, answers = await self.space.get(POD, "client"), []
        name, client = pod["spec"]["containers"][0]["name"], self.space.client
        command = ["sh", "-c", _CLIENT, self.address]
        asking = asyncio.create_task(pods.execute(client, pod, name, command, timeout=_PATIENCE))
        yield answers
        await pods.execute(client, pod, name, ["touch", "/dev/shm/stop"])
        answers += (await asking).out.split()
        if not answers:
            raise InvalidRunError("the client made no request")

    async def _pods(self) -> list[dict]:
        return [pod for pod in await self.space.all(POD) if objects.controller(pod) and health.is_active(pod)]
