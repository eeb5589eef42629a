"""What the engine asks of the object that guards a workload: a Guard, or another API's kind in its place."""

import abc
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from trimtab.changes import targets
from trimtab.changes.api import Approval, Check, Isolation, Strategy, WorkloadRef
from trimtab.changes.errors import AbsentError, NotGuardedError, RefusedError
from trimtab.changes.files.differences import Difference
from trimtab.changes.files.overrides import Overrides
from trimtab.changes.reader import Reader
from trimtab.changes.requests import Policy, Request
from trimtab.changes.sources import configmap
from trimtab.changes.sources.base import Source
from trimtab.changes.sources.secret import Watched
from trimtab.changes.targets import sharing
from trimtab.changes.targets.base import Target
from trimtab.changes.targets.mounts import Mount
from trimtab.kube import objects
from trimtab.kube.client import Client
from trimtab.kube.kinds import CONFIG_MAP
from trimtab.kube.objects import Object, dig
from trimtab.profiles.plain.server import Plain
from trimtab.runtime import marks
from trimtab.runtime.crd import models
from trimtab.windows import Window


@dataclass(frozen=True, slots=True)
class Rules:
    workload: WorkloadRef
    trial_seconds: float | None = None
    deadline_seconds: float = 600
    approval: Approval = "Disruptive"
    checks: tuple[Check, ...] = ()
    steps: tuple[int | str, ...] = ()
    window: Window | None = None
    secret_changes: int = 10  # at once, in its namespace
    prometheus: str = ""  # its address, which is the administrator's

    @property
    def queries(self) -> list[str]:
        return [check.prometheus.query for check in self.checks if check.prometheus]


class Guard(abc.ABC):
    """It owns the workload's history and Changes, and its spec holds the overrides."""

    opt_in: ClassVar[str]
    """The annotation that the workload must have."""

    def __init__(self, obj: Object) -> None:
        self.obj = obj

    @property
    @abc.abstractmethod
    def rules(self) -> Rules:
        """Raises RefusedError."""

    @property
    @abc.abstractmethod
    def is_changing(self) -> bool:
        """Whether its status shows a change under way."""

    @abc.abstractmethod
    async def mounts(self, reader: Reader, workload: Object) -> list[Mount]:
        """Raises RefusedError or NotYetError."""

    @abc.abstractmethod
    def overrides(self, target: Target) -> Overrides:
        """Those in its spec."""

    @abc.abstractmethod
    def patch_for(self, target: Target, overrides: Overrides) -> list[Object]:
        """The JSON patch that puts these in their place."""

    @abc.abstractmethod
    def isolates(self, target: Target) -> Isolation | None:
        """The ConfigMaps of which each pod gets a copy. None if its pods cannot have any."""

    @property
    def isolation(self) -> Isolation | None:
        """As its status has it, which is what the webhook goes by."""
        found = dig(self.obj, "status", "isolation")
        return None if found is None else models.decode(found, Isolation, "status.isolation")

    @property
    def profiles(self) -> tuple[str, ...]:
        """Those of the programs in its workload, as far as it knows them apart from any file."""
        return ()

    @property
    def plain(self) -> dict[str, Plain]:
        """By container, the Profile of any other program that it knows."""
        return {}

    def has_opted_in(self, workload: Object) -> bool:
        return marks.is_set(workload, self.opt_in)

    async def watched(self, reader: Reader, workload: Object) -> list[Watched]:
        """The objects whose edit restarts the pods, and is neither held back nor undone."""
        return []

    def source(self, config_map: Object) -> Source:
        return configmap.ConfigMap(config_map)

    def details(
        self, target: Target, found: Sequence[Difference], action: Strategy | None, policy: Policy | None
    ) -> Object:
        """What it wants remembered of a change that begins, for its own status."""
        return {}

    def stamp(self, details: Object, restart: Request | None, token: str) -> dict[str, str]:
        """The annotation that rolls a Deployment. `token` is new for each change."""
        return {marks.PREFIX + "restart": token}

    async def check_exclusive(self, client: Client, target: Target, *, may_share: bool) -> None:
        """Refuse a target that others have a say in. It lists the namespace, so it is done only before a change."""
        for other, shared in () if may_share else await sharing.others(client, target.workload, target.sources):
            raise RefusedError(
                f"{objects.title(other)} uses the ConfigMap {min(shared)} too, and would get the change untried. "
                "Give each workload a ConfigMap of its own, or switch on the webhook, which gives each pod a copy"
            )

    async def target(self, reader: Reader, *, opted_in: bool = False) -> Target:
        """Raises RefusedError or NotYetError. With `opted_in`, the workload is taken to have the annotation."""
        reference = self.rules.workload
        title, type_ = f"{reference.kind}/{reference.name}", targets.TYPES[reference.kind]
        workload = await reader.read(type_.kind, reference.name)
        if workload is None or objects.is_terminating(workload):
            raise AbsentError(f"spec.workloadRef: there is no {title}; create it, or correct the name")
        self._check_not_rendered(workload)
        if not opted_in and not self.has_opted_in(workload):
            fix = f"kubectl annotate {title.lower()} {self.opt_in}=true"
            raise NotGuardedError(f"{title} has not opted in; run `{fix}`")

        found, sources = await self.mounts(reader, workload), {}
        for name in dict.fromkeys(mount.source for mount in found):
            config_map = await reader.read(CONFIG_MAP, name)
            if config_map is None and all(m.reference.get("optional") for m in found if m.source == name):
                config_map = configmap.empty(objects.namespace(workload), name)
            if config_map is None:
                raise AbsentError(f"{title} mounts the ConfigMap {name}, which does not exist; create it")
            self._check_not_rendered(config_map)
            if config_map.get("immutable"):
                raise RefusedError(f"the ConfigMap {name} is immutable; mount one that is not")
            sources[name] = self.source(config_map)
        return type_(workload, tuple(found), sources, self.profiles, self.plain)

    def _check_not_rendered(self, obj: Object) -> None:
        """What Trimtab makes from a spec, it also repairs. Only an owner that has made this guard leaves it alone."""
        maker = objects.annotations(obj).get(marks.OWNER)
        if maker and objects.controller(obj) and maker != objects.annotations(self.obj).get(marks.OWNER):
            raise RefusedError(
                f"{objects.title(obj)} is rendered from {maker}, which would undo the change. Edit that instead"
            )
