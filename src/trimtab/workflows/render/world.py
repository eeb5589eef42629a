"""What rendering knows beyond the workflow and its platform. The defaults are an empty, plain cluster."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from trimtab.kube import objects
from trimtab.kube.kinds import Kind
from trimtab.kube.objects import Object
from trimtab.workflows.settings import WorkflowSettings


@dataclass(frozen=True, slots=True)
class World:
    settings: WorkflowSettings = field(default_factory=WorkflowSettings)
    served: frozenset[Kind] = frozenset()  # of the optional kinds
    children: Sequence[Object] = ()
    user_properties: str = ""
    platform_values: Mapping[str, str] = field(default_factory=dict)  # properties taken from ConfigMaps
    platform_services: Mapping[str, str] = field(default_factory=dict)  # the addresses of those that exist, by field
    discovered: Mapping[str, str] = field(default_factory=dict)  # addresses by URI
    referenced: str = ""  # a hash of the ConfigMaps and Secrets that the pod reads at start
    resources: str = ""  # a hash of what a dev workflow's `resources` hold
    copies: Mapping[str, Object] = field(default_factory=dict)  # of users' ConfigMaps, by name: what the pods read
    fewest_replicas: int | None = None  # an autoscaler's
    restarted_at: str = ""
    touched_at: str = ""
    keeps_first_defaults: bool = False  # the pods have those of the first release, and nothing else would roll them

    def child(self, kind: Kind) -> Object | None:
        return next((child for child in self.children if objects.is_of(child, kind)), None)
