"""A real program that Profiles know, in a workload that only the annotation guards."""

import asyncio
import contextlib

from tests.support import services
from tests.support.guarded import OPTED_IN
from tests.support.isolated import Isolated
from tests.support.programs import trimtab, within
from tests.support.space import eventually
from trimtab.changes.api import GUARD
from trimtab.health import pods as health
from trimtab.kube import objects, pods
from trimtab.kube.kinds import POD
from trimtab.runtime import status

# It prints a line for each request that fails. PgBouncer speaks no HTTP, so that is only connected to.
_CLIENT = """
port=$1 path=$2; shift 2
until [ -e /dev/shm/stop ]; do
  for address; do
    if [ -n "$path" ]; then wget -qO /dev/null "http://$address:$port$path"
    else nc "$address" "$port" < /dev/null; fi || echo "$address"
  done
  sleep 0.1
done
rm /dev/shm/stop
"""


class Served(Isolated):
    @classmethod
    async def start(cls, space, load_image, name, alter=lambda config_map, workload: None, replicas=2, **spec):
        service = services.ALL[name]
        await asyncio.to_thread(load_image, name)
        config_map, workload = service.manifests(replicas)
        workload["metadata"] |= OPTED_IN
        alter(config_map, workload)
        self = cls(space, workload, service.file)
        self.service, self.manifest = service, workload
        await space.put(config_map, workload)
        await self.until(lambda found: "isolation" in found)
        if spec:
            await space.edit(GUARD, {"spec": spec}, self.guard)
        await self.isolate((GUARD, self.guard))
        await self.reaches("Ready")
        return self

    async def pods(self):
        own = [pod for pod in await self.space.all(POD) if objects.labels(pod).get("app") == self.name]
        return [pod for pod in own if health.is_active(pod) and objects.controller(pod)]

    async def values(self):
        return [await self.service.value(self.space.client, pod) for pod in await self.pods()]

    async def shows(self, value):
        """Old workers may answer for a moment after a reload."""

        async def do_all():
            return set(await self.values()) == {value}

        await eventually(do_all, ignoring=Exception)

    async def told(self):
        return " ".join((await trimtab("guard", f"{self.kind.name}/{self.name}", *within(self.space))).out.split())

    async def set_rules(self, **spec):
        await self.space.edit(GUARD, {"spec": spec}, self.guard)
        await self.space.until(GUARD, status.is_current, self.guard)

    @contextlib.asynccontextmanager
    async def under_load(self, path=None):
        """Yields a list that afterwards has an entry for each failed request. The client runs in a sidecar."""
        everyone, failed = await self.pods(), []
        path = path or objects.dig(self.service.probe, "httpGet", "path", default="")

        def run(*command):
            return pods.execute(self.space.client, everyone[0], "sidecar", command, timeout=280)

        addresses = [pod["status"]["podIP"] for pod in everyone]
        client = asyncio.create_task(run("sh", "-c", _CLIENT, "client", str(self.service.port), path, *addresses))
        try:
            yield failed
            await run("touch", "/dev/shm/stop")
            result = await client
            assert result.code == 0, result
            failed += result.out.split()
        finally:
            client.cancel()
            await asyncio.gather(client, return_exceptions=True)
