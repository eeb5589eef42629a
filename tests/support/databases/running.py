"""A database's manifests, applied and running."""

import asyncio

from tests.support import component
from tests.support.databases import manifests
from tests.support.databases.clients import CLIENTS
from tests.support.space import eventually
from trimtab.health import rollout
from trimtab.kube import objects, pods
from trimtab.kube.kinds import POD, STATEFUL_SET
from trimtab.kubeblocks.api import CONFIGURATION

_FIRST_START = 400  # seconds; MySQL sets up its data then, beside other servers that do the same


class QueryError(AssertionError):
    pass


class Database:
    def __init__(self, space, found):
        self.space, self.password = space, manifests.PASSWORD
        self._manifests = {(m["kind"], objects.name(m)): m for m in found}
        self.workloads = {objects.name(m): m for m in found if m["kind"] == STATEFUL_SET.name}
        self.image = self.workloads["app"]["spec"]["template"]["spec"]["containers"][0]["image"]
        self.engine = "postgresql" if "postgres" in self.image else "mysql" if "mysql" in self.image else "redis"
        (self.primary,) = self._manifests["Service", "primary"]["spec"]["selector"].values()
        self.pods = [f"{name}-{n}" for name, m in self.workloads.items() for n in range(m["spec"]["replicas"])]
        self.replicas = [name for name in self.pods if name != self.primary]

    @classmethod
    async def start(cls, space, load_image, found):
        """Return once every pod is ready and every replica streams. It needs no operator."""
        self = cls(space, found)
        # It can take a minute, and the operator shares our event loop.
        await asyncio.to_thread(load_image, f"bitnami-{self.engine}" if "/" in self.image else self.engine)
        await space.put(*found)
        await self.whole()
        return self

    async def whole(self):
        for name in self.workloads:
            await self.space.until(STATEFUL_SET, rollout.is_complete, name, patience=_FIRST_START)
        for name in self.replicas:
            await eventually(lambda name=name: self.streams(name), ignoring=QueryError)

    async def streams(self, name):
        client = CLIENTS[self.engine]
        return client.streaming in await self.query(name, client.replication)

    async def query(self, name, statement):
        """Ask the server in that pod, as its administrator."""
        pod = await self.space.get(POD, name)
        command = ["sh", "-c", f"PASSWORD=$(cat); {CLIENTS[self.engine].local}", "sh", statement]
        container = pod["spec"]["containers"][0]["name"]
        result = await pods.execute(self.space.client, pod, container, command, f"{self.password}\n")
        if result.code:
            raise QueryError(f"{name}: {result.err}{result.out}")
        return result.out.strip()

    async def configure(self, name="app", *, volume="conf", file=None, keys=(), **spec):
        """Give that StatefulSet a Configuration. Requests change `file`, by default the volume's first."""
        workload = self.workloads[name]
        volumes = {v["name"]: v for v in workload["spec"]["template"]["spec"]["volumes"]}
        config_map = volumes[volume]["configMap"]["name"]
        file = file or next(iter(self._manifests["ConfigMap", config_map]["data"]))
        part = component.Component(self.space, workload, file, "db" if name == "app" else name)
        part.config_map = config_map
        await self.space.edit(STATEFUL_SET, {"metadata": component.OPTED_IN}, name)
        items = [component.item(self.engine, volume=volume, keys=list(keys))]
        await self.space.apply(component.configuration(workload, items, part.component, **spec), CONFIGURATION)
        return part
