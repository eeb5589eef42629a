"""A workload that only an annotation guards, with an operator that serves the webhook."""

import asyncio
import contextlib

from tests.support import build
from tests.support.component import FILE, TEXT, toy
from tests.support.guarded import OPTED_IN, Guarded
from tests.support.space import eventually
from trimtab.changes.api import GUARD
from trimtab.changes.copies.writing import COPY_FOR
from trimtab.health import pods as health
from trimtab.kube import objects, watch
from trimtab.kube.client import Query
from trimtab.kube.kinds import CONFIG_MAP, DAEMON_SET, EVENT, POD, STATEFUL_SET

GOOD, BAD = TEXT.replace("1", "2"), TEXT.replace("fine", "crash")


def workload(kind=STATEFUL_SET, replicas=2, **more):
    made = toy(kind, replicas, metadata=OPTED_IN, **more)
    if kind == DAEMON_SET:
        del made["spec"]["replicas"]
    return made


class Isolated(Guarded):
    @classmethod
    async def start(cls, space, manifest=None, *, trial="0s", **spec):
        """Its pods are made anew once it has a Guard, unless the Guard was quicker."""
        manifest = manifest or workload()
        self = cls(space, manifest)
        self.manifest = manifest
        await space.apply(build.manifest(CONFIG_MAP, self.config_map, data={FILE: TEXT}), CONFIG_MAP)
        await space.apply(manifest, self.kind)
        await self.until(lambda status: "isolation" in status)
        if trial or spec:
            await space.edit(GUARD, {"spec": {"trial": trial} | spec}, self.guard)

        await self.isolate((GUARD, self.guard))
        await self.reaches("Ready")
        return self

    @property
    def guard(self):
        return f"{self.name}.{self.kind.name.lower()}"

    async def commit(self, text=None, **annotations):
        """As Helm does: the ConfigMap, and then the workload."""
        if text:
            await self.space.apply(build.manifest(CONFIG_MAP, self.config_map, data={FILE: text}), CONFIG_MAP)
        if annotations:
            self.manifest["spec"]["template"]["metadata"]["annotations"] = annotations
            await self.space.apply(self.manifest, self.kind)

    async def replace_config_map(self, name, data):
        """As Kustomize does."""
        await self.space.apply(build.manifest(CONFIG_MAP, name, data=data), CONFIG_MAP)
        change = {"op": "replace", "path": "/spec/template/spec/volumes/0/configMap/name", "value": name}
        await self.space.edit(self.kind, [change], self.name)
        self.config_map = name

    async def serves(self, level, count=None):
        async def do_all():
            found = await self.pods()
            is_whole = len(found) == (count or self.manifest["spec"].get("replicas", 1))
            return is_whole and all(map(health.is_ready, found)) and set(await self.live("level")) == {level}

        await eventually(do_all, ignoring=Exception)

    async def was_kept(self, saying="it stays until the new pod"):
        """Wait until its controller has been refused the deletion of a pod."""

        async def is_told():
            return any(saying in each.get("message", "") for each in await self.space.all(EVENT))

        await eventually(is_told)

    async def delete_pods(self):
        for pod in await self.pods():
            await self.space.client.delete(POD, pod)

    async def copies(self):
        return [obj for obj in await self.space.all(CONFIG_MAP) if COPY_FOR in objects.labels(obj)]

    @contextlib.asynccontextmanager
    async def watching(self):
        """Yields, by the text of the file, the UIDs of the pods whose copy has had it meanwhile."""
        seen, started = {}, asyncio.Event()

        async def follow():
            async for event in watch.follow(self.space.client, Query(CONFIG_MAP, self.space.name, COPY_FOR)):
                started.set()
                if isinstance(event, watch.Changed) and self.file in event.obj.get("data", {}):
                    owners = event.obj["metadata"]["ownerReferences"]
                    seen.setdefault(event.obj["data"][self.file], set()).add(owners[0]["uid"])

        task = asyncio.create_task(follow())
        await started.wait()
        try:
            yield seen
        finally:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)
