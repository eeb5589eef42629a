"""OpsRequest: one change or restart, and how it went."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import Meta, field

from trimtab.runtime.crd.models import FIXED, Model, OpenModel
from trimtab.runtime.status import Status

Policy = Literal["simple", "parallel", "rolling", "autoReload", "operatorSyncUpdate", "dynamicReloadBeginRestart"]
PodState = Literal["Pending", "Processing", "Succeed", "Failed"]


class Parameter(Model):
    key: str
    """The parameter's name."""
    value: str | None = None
    """Its new value. Without one the parameter is removed from the file, so that its default applies."""


class FileChange(Model):
    key: str
    """The file's name in the ConfigMap."""
    parameters: tuple[Parameter, ...] = ()
    """Parameters to change, in a file that has a constraint."""
    file_content: str = ""
    """The whole new content, of a file that has no constraint."""


class ItemChange(Model):
    name: str
    """The name of an item of the Configuration."""
    keys: tuple[FileChange, ...]
    """The files to change."""
    policy: Policy | None = None
    """How to apply the change. By default it is reloaded if it can be, and otherwise the pods are restarted."""


class Reconfigure(Model):
    component_name: str
    """The component to change."""
    configurations: tuple[ItemChange, ...] = ()
    """The changes, by item and file."""
    parameters: tuple[Parameter, ...] = ()
    """The changes in the shape of KubeBlocks 1.0, which leaves it to Trimtab to find their files."""
    revision: int | None = None
    """(Trimtab) Instead of changes: go back to the content of this revision of the Configuration."""


class Restart(Model):
    component_name: str
    """The component to restart."""


class OfComponent(OpenModel):
    component_name: str
    """The component."""


class VerticalScaling(OfComponent):
    requests: dict[str, Any] = field(default_factory=dict)
    """For its first container. A resource that is not named keeps its value."""
    limits: dict[str, Any] = field(default_factory=dict)
    """The same for limits."""


class Difference(OpenModel):
    replica_changes: Annotated[int, Meta(ge=0)] = 0
    """How many pods."""


class HorizontalScaling(OfComponent):
    replicas: int | None = None
    """How many pods it is to have."""
    scale_out: Difference | None = None
    """Instead: how many more."""
    scale_in: Difference | None = None
    """Or how many fewer. Their claims stay."""


class Volume(OpenModel):
    name: str
    """One of the component's volumeClaimTemplates."""
    storage: int | str
    """Its new size."""


class VolumeExpansion(OfComponent):
    volume_claim_templates: tuple[Volume, ...] = ()
    """The volumes to expand."""


class ComponentUpgrade(OfComponent):
    service_version: str = ""
    """The name of a ClusterVersion, or the end of that name after a dash."""


class Upgrade(OpenModel):
    cluster_version_ref: str = ""
    """The ClusterVersion to go to."""
    components: tuple[ComponentUpgrade, ...] = ()
    """The same in the shape of KubeBlocks 1.0. It must name every component."""


class RequestSpec(Model):
    """What to do to which components. Other types of request are accepted, and fail."""

    type: Annotated[str, FIXED]
    """Reconfiguring, Restart, VerticalScaling, HorizontalScaling, VolumeExpansion, Upgrade, Stop or Start."""
    cluster_name: Annotated[str, FIXED] = ""
    """The clusterRef of the Configurations to act on, in this namespace."""
    cluster_ref: Annotated[str, FIXED] = ""
    """The older name of clusterName."""
    reconfigures: Annotated[tuple[Reconfigure, ...], FIXED] = ()
    """The changes, for one component each. If one component fails, all are rolled back."""
    reconfigure: Annotated[Reconfigure, FIXED] | None = None
    """The changes for one more component."""
    restart: Annotated[tuple[Restart, ...], FIXED] = ()
    """The components whose pods to replace."""
    vertical_scaling: Annotated[tuple[VerticalScaling, ...], FIXED] = ()
    """New resources. If a pod fails with them, the earlier ones are put back."""
    horizontal_scaling: Annotated[tuple[HorizontalScaling, ...], FIXED] = ()
    """New numbers of pods. If a new pod fails, the earlier number is put back."""
    volume_expansion: Annotated[tuple[VolumeExpansion, ...], FIXED] = ()
    """New sizes of volumes."""
    upgrade: Annotated[Upgrade, FIXED] | None = None
    """A new version. If its first pod fails, it stops there."""
    stop: Annotated[tuple[OfComponent, ...], FIXED] = ()
    """The components to stop; all by default."""
    start: Annotated[tuple[OfComponent, ...], FIXED] = ()
    """The components to start; all by default."""
    cancel: bool = False
    """Stop, and roll back what was done."""
    force: bool = False
    """Do not wait in the queue: roll back what is under way, and go first."""
    enqueue_on_force: bool = False
    """Wait in the queue in spite of force."""
    timeout_seconds: int = 0
    """Roll back and end as Aborted this long after the start. 0 means never."""
    pre_condition_deadline_seconds: int = 0
    """How long after its creation the request waits for its Configurations and their workloads to exist."""
    ttl_seconds_before_abort: int = 0
    """The older name of preConditionDeadlineSeconds."""
    ttl_seconds_after_succeed: int = 0
    """Delete the request this long after it has succeeded. 0 keeps it."""
    ttl_seconds_after_unsuccessful_completion: int = 0
    """Delete the request this long after any other end. 0 keeps it."""

    backup: Any = None
    """Not supported."""
    backup_spec: Any = None
    """Not supported."""
    custom: Any = None
    """Not supported."""
    expose: Any = None
    """Not supported."""
    rebuild_from: Any = None
    """Not supported."""
    restore: Any = None
    """Not supported."""
    restore_from: Any = None
    """Not supported."""
    restore_spec: Any = None
    """Not supported."""
    script_spec: Any = None
    """Not supported."""
    switchover: Any = None
    """Not supported."""


def field_of(type_: str) -> str:
    return f"spec.{type_[0].lower()}{type_[1:]}"


def parts_of(spec: RequestSpec) -> Sequence[OfComponent]:
    """Of a day-2 request."""
    lists: dict[str, Sequence[OfComponent]] = {
        "VerticalScaling": spec.vertical_scaling,
        "HorizontalScaling": spec.horizontal_scaling,
        "VolumeExpansion": spec.volume_expansion,
        "Upgrade": spec.upgrade.components if spec.upgrade else (),
        "Stop": spec.stop,
        "Start": spec.start,
    }
    return lists.get(spec.type, ())


class UpdatedParameters(Model):
    added_keys: dict[str, str] = field(default_factory=dict)
    """The files that are added."""
    deleted_keys: dict[str, str] = field(default_factory=dict)
    """The files that are removed."""
    updated_keys: dict[str, str] = field(default_factory=dict)
    """For each changed file, a JSON merge patch of its parameters. Secret values are masked."""


class ItemProgress(Model):
    name: str
    """The item's name."""
    update_policy: str = ""
    """The policy that is used."""
    status: str = ""
    """Upgrading, Finished or FailedAndPause."""
    message: str = ""
    """What is happening, or what went wrong."""
    succeed_count: int = -1
    """The pods that are confirmed to have the change."""
    expected_count: int = -1
    """The pods that must get it."""
    last_status: str = ""
    """None for success, Retry while it runs, or Failed."""
    last_applied_configuration: dict[str, str] = field(default_factory=dict)
    """The text that the request left in each file that it was to change. Secret values are masked."""
    updated_parameters: UpdatedParameters = field(default_factory=UpdatedParameters)
    """What changes."""


class ReconfiguringStatus(Model):
    configuration_status: tuple[ItemProgress, ...] = ()
    """Each item that the request changes."""


class PodProgress(Model):
    object_key: str
    """Pod/NAME, or PVC/NAME."""
    status: PodState
    """Pending, Processing, Succeed or Failed."""
    group: str = ""
    """The component."""
    message: str = ""
    """What is being done to the pod."""
    start_time: datetime | None = None
    """When its turn came."""
    end_time: datetime | None = None
    """When it was confirmed, or failed."""


class ComponentProgress(Model):
    phase: str = ""
    """Updating, Running or Failed."""
    last_failed_time: datetime | None = None
    """When it failed."""
    progress_details: tuple[PodProgress, ...] = ()
    """Each pod, up to 50."""


class RequestStatus(Status):
    """How far the request has come."""

    phase: str = ""
    """Pending, Creating, Running or Cancelling, and in the end Succeed, Failed, Cancelled or Aborted."""
    progress: str = ""
    """The pods that are done, out of all, or -/- if that is not known."""
    start_timestamp: datetime | None = None
    """When it left the queue."""
    cancel_timestamp: datetime | None = None
    """When cancelling began."""
    completion_timestamp: datetime | None = None
    """When it ended."""
    cluster_generation: int = 0
    """The generation of the first component's Configuration when the request began to run."""
    components: dict[str, ComponentProgress] = field(default_factory=dict)
    """Progress pod by pod, for each component."""
    reconfiguring_status: ReconfiguringStatus | None = None
    """Progress of spec.reconfigure."""
    reconfiguring_status_as_component: dict[str, ReconfiguringStatus] = field(default_factory=dict)
    """Progress of each entry of spec.reconfigures."""
    last_configuration: dict[str, Any] = field(default_factory=dict)
    """What the Cluster had in the fields that a day-2 request sets."""
    sequence: int = 0
    """(Trimtab) Orders requests that were created within one second."""
