"""The built-in traits, and VolumeClaim: the union of the original OAM runtime's schemas and its fork's."""

from typing import Annotated, Any, Literal, Self

from msgspec import Meta, field

from trimtab.kube.objects import Object
from trimtab.runtime.crd.models import Model
from trimtab.runtime.status import Status
from trimtab.workloads.api import Quantity, Reference

_Count = Annotated[int, Meta(ge=0, le=2**31 - 1)]


class TraitSpec(Model, kw_only=True):
    workload_ref: Reference | None = None
    """The workload that it acts on. An application fills it in."""


class ScalerSpec(TraitSpec):
    replica_count: _Count
    """How many pods there are to be. Without the trait, the count stays as it is."""


class AutoscalerSpec(TraitSpec):
    max_replicas: _Count
    """The most pods."""
    min_replicas: _Count | None = None
    """The fewest pods; 1 by default."""
    metrics: tuple[dict[str, Any], ...] = ()
    """What to scale by, as in autoscaling/v2beta1 or autoscaling/v2."""
    target_cpu_utilization_percentage: int | None = field(default=None, name="targetCPUUtilizationPercentage")
    """Short for one metric: the pods' use of the CPU that they request."""


class HostPath(Model):
    path: str
    """A path on the node. It takes the operator's --allow-host-paths."""
    type: str = ""
    """As in a pod's hostPath volume."""


class VolumePath(Model):
    name: str
    """The volume's name."""
    path: str
    """Where the container sees it."""
    size: Quantity | None = None
    """Makes a claim of this size, which all the pods share."""
    storage_class_name: str = ""
    """For that claim."""
    persistent_volume_claim: str = ""
    """Mounts the claim of this name, such as a VolumeClaim's."""
    host_path: HostPath | None = None
    """Mounts a folder of the node."""


class ContainerVolumes(Model):
    container_index: Annotated[int, Meta(ge=0)]
    """Which container, counting from 0."""
    paths: tuple[VolumePath, ...]
    """Its volumes."""
    is_init_container: bool = False
    """Whether the index counts the init containers."""


class VolumeSpec(TraitSpec):
    volume_list: tuple[ContainerVolumes, ...]
    """The volumes of each container."""


class CanarySpec(TraitSpec):
    type: Literal["traffic", "header"]
    """Whether requests are divided by proportion or by their headers."""
    proportion: Annotated[int, Meta(ge=0, le=100)] = 0
    """The percentage that goes to the stable workload, v1. The canary, v2, gets the rest."""
    header: dict[str, Any] = field(default_factory=dict)
    """Requests with all these headers go to the canary."""


class VolumeClaimSpec(Model, kw_only=True):
    type: str = ""
    """StorageClass, the default. In an application's volumeClaims, also HostPath."""
    storage_class_name: str = ""
    """The default is the cluster's."""
    access_mode: str = ""
    """ReadWriteOnce by default."""
    size: Quantity = "1Gi"
    """How large it is."""
    host_path: str = ""
    """For the type HostPath, a path on the node. It takes the operator's --allow-host-paths."""


class TraitStatus(Status):
    resources: tuple[Reference, ...] = ()
    """What it has made."""

    @classmethod
    def of(cls, *made: Object) -> Self:
        return cls(resources=tuple(map(Reference.to, made)))
