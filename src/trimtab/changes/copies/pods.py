"""A workload's pods, each with the pod template that it was made from."""

from dataclasses import dataclass

from trimtab.changes import isolation
from trimtab.changes.history.change import Roll
from trimtab.changes.history.observation import Observation
from trimtab.changes.sources import template
from trimtab.kube import objects
from trimtab.kube.objects import Object


@dataclass(frozen=True, slots=True)
class Pods:
    everyone: list[Object]  # oldest first, with those that wait for their release
    templates: dict[str, str]  # digests, by the names of their holders
    live: str  # the digest of the last good template
    wanted: str  # and of the one that the workload has

    @classmethod
    async def of(cls, observed: Observation) -> "Pods":
        target, history, client = observed.target, observed.history, observed.reader.client
        everyone = sorted(await target.every_pod(observed.reader, target.workload), key=objects.age)
        if not history.template:
            return cls(everyone, {}, "", "")
        if (wanted := template.wanted_by(target.workload)) == template.ANY:
            return cls(everyone, dict.fromkeys(map(template.holder, everyone), wanted), wanted, wanted)
        templates = {}
        for name in set(map(template.holder, everyone)):
            if known := history.template_of(name):
                templates[name] = known
            elif holder := await client.get(
                template.holder_kind(target.workload), observed.record.store.namespace, name
            ):
                templates[name] = template.digest(template.of(holder))
        return cls(everyone, templates, history.template, wanted)

    @property
    def released(self) -> list[Object]:
        """As `Target.pods` gives them."""
        return [isolation.as_if_open(pod) for pod in self.everyone if not isolation.is_waiting(pod)]

    def template_of(self, pod: Object) -> str:
        return self.templates.get(template.holder(pod), self.live)

    def holders(self, digest: str) -> tuple[str, ...]:
        return tuple(sorted(name for name, each in self.templates.items() if each == digest))

    @property
    def roll(self) -> Roll | None:
        """If the workload's controller has begun to replace the pods. Until then, as while it is paused, none has."""
        holders = self.holders(self.wanted) if self.wanted != self.live else ()
        return Roll(self.wanted, holders, self.live) if holders else None
