"""A workload with a Guard."""

from tests.support import build
from tests.support.component import FILE, TEXT, Component, toy
from trimtab.changes.api import CHANGE, GUARD
from trimtab.kube.kinds import CONFIG_MAP
from trimtab.runtime import marks

OPTED_IN = {"annotations": {marks.GUARD: "true"}}


def guard(workload, **spec):
    name, kind = workload["metadata"]["name"], workload["kind"]
    usual = {
        "workloadRef": {"kind": kind, "name": name},
        "files": [{"name": FILE, "format": "properties"}],
        "trial": "0s",
    }
    return build.manifest(GUARD, f"{name}-{kind.lower()}", spec=usual | spec)


def change(name, kind="StatefulSet", level=None, **request):
    request |= {"set": [{"file": FILE, "name": "level", "value": level}]} if level else {}
    return build.manifest(CHANGE, name, spec={"workloadRef": {"kind": kind, "name": "app"}, "request": request})


class Guarded(Component):
    @classmethod
    async def start(cls, space, workload=None, content=None, *, is_guarded=True, **spec):
        workload = workload or toy()
        self = cls(space, workload)
        await space.apply(build.manifest(CONFIG_MAP, self.config_map, **content or {"data": {FILE: TEXT}}), CONFIG_MAP)
        await space.apply(workload | {"metadata": workload["metadata"] | (OPTED_IN if is_guarded else {})}, self.kind)
        if is_guarded:
            await space.apply(guard(workload, **spec), GUARD)
        await (space.complete_rollout(self.kind, self.name) if space.cluster.node == "none" else self.whole())
        return self

    @property
    def guard(self):
        return f"{self.name}-{self.kind.name.lower()}"

    async def reaches(self, reason, saying=""):
        return await self.space.reaches(reason, self.guard, saying, GUARD)

    async def until(self, holds):
        return await self.space.until(GUARD, lambda obj: holds(obj["status"]), self.guard)

    async def settled(self, revision):
        return await self.until(lambda status: "change" not in status and status.get("liveRevision") == revision)

    async def overrides(self):
        spec = (await self.space.get(GUARD, self.guard))["spec"]
        return {each["name"]: each.get("value") for each in spec.get("overrides", ())}
