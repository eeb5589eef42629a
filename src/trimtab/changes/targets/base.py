"""A workload with the sources of its files. A subclass says what is particular to its kind."""

import abc
import functools
import math
from dataclasses import dataclass, field
from typing import ClassVar, Literal

from trimtab.changes import contents, isolation
from trimtab.changes.contents import Files
from trimtab.changes.errors import RefusedError
from trimtab.changes.programs import Program
from trimtab.changes.reader import Reader
from trimtab.changes.sources.base import Source
from trimtab.changes.targets.mounts import Mount, Place
from trimtab.health import pods, rollout
from trimtab.kube import objects
from trimtab.kube.kinds import POD, Kind
from trimtab.kube.objects import Object, dig
from trimtab.profiles import PROFILES
from trimtab.profiles.plain.server import Plain
from trimtab.runtime import names
from trimtab.runtime.apply import patching

Replacement = Literal[
    "Evict",  # one pod is evicted for the trial, and then the others in turn
    "Surge",  # an extra pod is tried, and then the workload's own controller replaces the others
    "Recreate",  # that controller stops the only pod before it starts the next, which is the trial
]


@dataclass(frozen=True)
class Target(abc.ABC):
    kind: ClassVar[Kind]

    workload: Object
    mounts: tuple[Mount, ...]
    sources: dict[str, Source]  # by name
    profiles: tuple[str, ...] = ()  # of the databases that run in it, with a file in its sources or without
    plain: dict[str, Plain] = field(default_factory=dict)  # by container, the Profile of the program in it
    overlay: Files | None = None  # what stands in for their files, while only the pods' copies may be written

    @abc.abstractmethod
    async def replacement(self, reader: Reader, *, holds_data: bool) -> Replacement:
        """How its pods are restarted."""

    @classmethod
    async def controllers(cls, reader: Reader, workload: Object) -> list[Object]:
        """The objects between the workload and its pods."""
        return []

    @classmethod
    async def pods_of(cls, reader: Reader, workload: Object) -> list[Object]:
        """Those that run, or are meant to, as they would be without our gates."""
        return [isolation.as_if_open(p) for p in await cls.every_pod(reader, workload) if not isolation.is_waiting(p)]

    @classmethod
    async def every_pod(cls, reader: Reader, workload: Object) -> list[Object]:
        """With those that we have yet to release."""
        selected = await reader.select(POD, workload["spec"]["selector"])
        own = rollout.pods_of(workload, selected, await cls.controllers(reader, workload))
        return [pod for pod in own if pods.is_active(pod)]

    async def pods(self, reader: Reader) -> list[Object]:
        return await self.pods_of(reader, self.workload)

    async def trial_pods(self, reader: Reader) -> list[Object]:
        """The extra pods that were made for it, in any state."""
        return []

    @property
    def title(self) -> str:
        return objects.title(self.workload)

    @property
    def template(self) -> Object:
        template: Object = self.workload["spec"]["template"]
        return template

    @property
    def rolls_at_once(self) -> int | None:
        """How many unready pods stop its controller's rollout. None if it keeps its old pods however many there are."""
        pace = dig(self.workload, "spec", "updateStrategy", "rollingUpdate", default={})
        counts = (str(pace.get(name, 0)) for name in ("maxUnavailable", "maxSurge"))
        total = rollout.desired(self.workload)
        return max(1, sum(math.ceil(int(n[:-1]) * total / 100) if n.endswith("%") else int(n) for n in counts))

    @property
    def files(self) -> Files:
        return self.own_files if self.overlay is None else self.overlay

    @functools.cached_property
    def own_files(self) -> Files:
        """What the sources really hold."""
        return {key: content for source in self.sources.values() for key, content in source.files.items()}

    @property
    def digests(self) -> dict[str, str]:
        """Of each source's own files."""
        return {name: contents.digest(source.files) for name, source in self.sources.items()}

    @property
    def used_digest(self) -> str:
        """Of those of its own files that a container reads."""
        return contents.digest({key: content for key, content in self.own_files.items() if self.place(key).is_used})

    @property
    def rendered(self) -> Files:
        return {key: content for source in self.sources.values() for key, content in source.rendered.items()}

    @property
    def applied(self) -> str:
        return names.digest([source.applied for source in self.sources.values()])

    @property
    def last_writer(self) -> Object:
        """The entry of `managedFields` for whoever else changed a source last."""
        writers = (patching.last_writer(source.obj) for source in self.sources.values())
        return {"manager": "another tool"} | max(writers, key=lambda entry: entry.get("time", ""), default={})

    @property
    def database_keys(self) -> list[str]:
        """Those of the databases' files, main files first. A database with none has a key with no source."""
        described = {key: place.program for key in self.files if (place := self.place(key)).is_used}
        found = {key: program.profile for key, program in described.items() if program and program.profile}
        keys = sorted(found, key=lambda key: key.partition("/")[2] != found[key].main_file)
        return [*keys, *(f"/{name}" for name in self.profiles if PROFILES[name] not in found.values())]

    def mount(self, name: str) -> Mount:
        if found := next((mount for mount in self.mounts if mount.name == name), None):
            return found
        known = ", ".join(dict.fromkeys(mount.name for mount in self.mounts)) or "none"
        raise RefusedError(f"{self.title} has no configuration {name}; it has {known}")

    def place(self, key: str) -> Place:
        return self.places(key)[0]

    def places(self, key: str) -> list[Place]:
        """In each container that mounts the file, the default one first. There is always one."""
        source, _, file = key.partition("/")
        if not source:
            return [Place("", "", Program.of(PROFILES[file]), c, True) for c in self.template["spec"]["containers"]]
        mounts = sorted((m for m in self.mounts if m.source == source), key=lambda m: not m.program_of(file))
        program = None if isinstance(self.files.get(key), bytes) else mounts[0].program_of(file)
        own, as_env = (mounts[0].name, file, program), any(mount.is_variable(file) for mount in mounts)

        def path_in(container: Object) -> tuple[str, bool] | None:
            return next(filter(None, (mount.path_in(container, file) for mount in mounts)), None)

        preferred = dig(self.template, "metadata", "annotations", "kubectl.kubernetes.io/default-container")
        containers = sorted(self.template["spec"]["containers"], key=lambda container: container["name"] != preferred)
        if found := [Place(*own, each, True, *path, as_env) for each in containers if (path := path_in(each))]:
            return found
        is_copied = any(map(path_in, dig(self.template, "spec", "initContainers", default=())))
        return [Place(*own, containers[0], is_copied or as_env, is_env=as_env)]

    def is_required(self, key: str) -> bool:
        """Whether the pod template names this very file, in a volume's items or as a subPath."""
        is_listed = any(key in map(mount.key, mount.projection or ()) for mount in self.mounts)
        return is_listed or any(place.path and not place.is_refreshed for place in self.places(key))
