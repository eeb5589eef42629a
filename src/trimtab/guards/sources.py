"""Which ConfigMaps and Secrets a Guard covers."""

from dataclasses import dataclass

from trimtab.changes import isolation
from trimtab.changes.api import GuardSpec
from trimtab.changes.reader import Reader
from trimtab.changes.sources import secret
from trimtab.changes.sources.secret import Watched
from trimtab.changes.targets import mounts
from trimtab.guards import reloader
from trimtab.health.secrets import Use
from trimtab.kube import objects
from trimtab.kube.kinds import CONFIG_MAP, SECRET, Kind
from trimtab.kube.objects import Object


@dataclass(frozen=True, slots=True)
class Coverage:
    reader: Reader
    spec: GuardSpec
    workload: Object
    follows_reloader: bool

    async def has_config_map(self, name: str) -> bool:
        """Of those that the pods read."""
        if not await self._has(CONFIG_MAP, name):
            return False
        if self.spec.config_maps or name == isolation.CLUSTER_CA:
            return name in self.spec.config_maps
        return not (await self.reader.read(CONFIG_MAP, name) or {}).get("immutable")

    async def watched(self) -> list[Watched]:
        used = secret.used_by(self.workload)
        found = [(kind, use) for kind, use in used if await self._has(kind, use.name)]
        read = {SECRET: {use.name for _, use in used}, CONFIG_MAP: set(mounts.config_maps_used(self.workload))}
        for kind in (
            each for each in reloader.KINDS if self.follows_reloader and reloader.patterns(self.workload, each)
        ):
            for obj in await self.reader.select(kind, {}, metadata_only=True):
                is_other = objects.name(obj) not in read[kind] and not _is_ours(obj)
                if is_other and reloader.triggers(self.workload, kind, obj, is_used=False):
                    found.append((kind, Use(objects.name(obj), frozenset(), False)))
        return found

    async def _has(self, kind: Kind, name: str) -> bool:
        if f"{kind.name}/{name}" in self.spec.ignore or not self.follows_reloader:
            return f"{kind.name}/{name}" not in self.spec.ignore
        source = await self.reader.read(kind, name, metadata_only=True) or {"metadata": {"name": name}}
        return reloader.triggers(self.workload, kind, source, is_used=True)


def _is_ours(obj: Object) -> bool:
    """A pattern such as `web.*` fits the history and the pods' copies too, which every restart changes."""
    return any(label.startswith("trimtab.dev/") for label in objects.labels(obj))
