"""Configuration: a component's files, the overrides on them, their history, and the change that is under way."""

from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import Meta, field

from trimtab.reconfigure.api.request import FIXED, PodProgress, Policy, UpdatedParameters
from trimtab.runtime.models import Model
from trimtab.runtime.status import Status

Action = Literal["Nothing", "Reload", "Restart"]
Origin = Literal["Baseline", "Request", "Spec", "OutsideEdit"]
Result = Literal["Running", "Succeed", "Refused", "Failed", "Cancelled", "Aborted", "Superseded"]


class WorkloadRef(Model):
    kind: Literal["StatefulSet", "Deployment"]
    """StatefulSet or Deployment."""
    name: str
    """Its name. It must have the annotation trimtab.dev/reconfigure: "true"."""


class ConfigSpec(Model):
    volume_name: str
    """The pod volume whose ConfigMap holds the files."""
    name: str = ""
    """The item's name again."""
    constraint_ref: str = ""
    """The name of a ConfigConstraint. Without one, files can only be replaced whole, with a restart."""
    keys: tuple[str, ...] = ()
    """The files that the constraint describes; all by default."""
    template_ref: str = ""
    """For a Cluster, a copy from its definition."""
    namespace: str = ""
    """The namespace of templateRef."""
    default_mode: int | None = None
    """For a Cluster, a copy from its definition."""
    as_env_from: tuple[str, ...] = ()
    """For a Cluster, a copy from its definition."""
    legacy_rendered_config_spec: dict[str, Any] | None = None
    """Has an effect only in a Cluster's definition."""


class FileParams(Model):
    content: str | None = None
    """The whole content, of a file that has no constraint."""
    parameters: dict[str, str | None] = field(default_factory=dict)
    """Values by name. Null keeps a parameter out of the file."""


class Item(Model):
    name: str
    """The name by which requests refer to these files."""
    config_spec: ConfigSpec | None = None
    """Where the files are, and their constraint. Required."""
    config_file_params: dict[str, FileParams] = field(default_factory=dict)
    """The overrides, by file. A request adds its own once it has succeeded."""
    version: str = ""
    """For a Cluster: a new value renders the files afresh, which drops edits by hand and keeps the overrides."""
    import_template_ref: dict[str, Any] | None = None
    """For a Cluster: {templateRef, namespace, policy}, a template to lay over the definition's."""


class ConfigurationSpec(Model):
    """The configuration files of one component."""

    cluster_ref: Annotated[str, FIXED]
    """The name that requests give as their cluster."""
    component_name: Annotated[str, FIXED]
    """The name that requests give as their component."""
    config_item_details: tuple[Item, ...] = ()
    """The files, by volume."""
    workload_ref: WorkloadRef | None = None
    """(Trimtab) The workload that uses the files."""
    trial_seconds: Annotated[int, Meta(ge=0, le=3600)] | None = None
    """(Trimtab) How long the first pod is watched before the rest follow: 2 after a reload, 10 after a restart."""
    progress_deadline_seconds: Annotated[int, Meta(ge=1, le=86400)] = 600
    """(Trimtab) How long one pod may take before the change is rolled back; 600 by default."""


class Revision(Model):
    number: int
    """Counts up."""
    origin: Origin
    """What began it: Baseline (the files as they were found), Request, Spec or OutsideEdit."""
    result: Result
    """Running, Succeed, Refused, Failed, Cancelled, Aborted, or Superseded by an outside edit."""
    started_at: datetime
    """When it began."""
    ended_at: datetime | None = None
    """When it ended."""
    by: str = ""
    """The request's name, or the field manager that edited the ConfigMap."""
    request_uid: str = ""
    """The request's UID."""
    summary: str = ""
    """What it changes. Secret values are masked."""
    policy: Policy | None = None
    """The policy that is used."""
    updated: dict[str, UpdatedParameters] = field(default_factory=dict)
    """What it changes, by item."""
    message: str = ""
    """What is happening, or how it ended."""
    excerpt: str = ""
    """The last output of a container that failed."""
    pods: tuple[PodProgress, ...] = ()
    """Progress pod by pod."""
    expected: int = 0
    """The number of pods that must get it."""
    has_content: bool = False
    """Whether a Secret holds its files."""


class Run(Model):
    """Bookkeeping. Pods are named by their UIDs."""

    action: Action
    """What is being done to the pods."""
    progress_at: datetime
    """When something last moved."""
    then_restart: bool = False
    """A restart follows the reload."""
    tries_first: bool = False
    """The first pod gets the values through its engine, before the files are written."""
    not_before: datetime | None = None
    """Until then no pod is touched, since the tool that edited the ConfigMap may be about to roll them itself."""
    names: tuple[str, ...] = ()
    """The parameters and files that change."""
    primaries: tuple[str, ...] = ()
    """The names of the pods that the engine calls primary."""
    primary_first: bool = False
    """A PostgreSQL limit is lowered, which the primary must do before its standbys."""
    moves_standby_limit: bool = False
    """Such a limit is raised or lowered, so a rollback takes the opposite order."""
    edited_at: datetime | None = None
    """When an outside edit took the overrides out of the files."""
    initial: dict[str, int] = field(default_factory=dict)
    """The pods that there were at the start, and how often their containers had ended."""
    unwell: tuple[str, ...] = ()
    """Those of them that were failing already."""
    behind: tuple[str, ...] = ()
    """Those of them that run unknown content, and so are replaced even by a reload."""
    written: bool = False
    """The ConfigMaps have the new files."""
    outdated: tuple[str, ...] = ()
    """The pods that there were when the files were last written."""
    reloaded: tuple[str, ...] = ()
    """The pods that may have been given the new values."""
    confirmed: dict[str, int] = field(default_factory=dict)
    """The pods that are confirmed to be done, and how often their containers had ended by then."""
    watched: str = ""
    """The pod on trial."""
    watched_until: datetime | None = None
    """The end of its trial."""
    trial_passed: bool = False
    """The first pod has passed."""
    holding: bool = False
    """All pods are done, and the request's other components are not."""
    stuck: bool = False
    """It waits for something that may never come, so a repair can overtake it."""
    stamp: dict[str, str] = field(default_factory=dict)
    """The annotation that rolls a Deployment."""
    own_settings: dict[str, Any] | None = None
    """The fields of a Deployment that rolling it changes, as they were before."""
    ending: Result | None = None
    """Set once the result is decided. Any but Succeed begins a rollback."""
    cause: str = ""
    """Why it is being rolled back."""
    culprit: str = ""
    """The name of the pod that failed."""
    restored: bool = False
    """The ConfigMaps have the old files again."""

    @property
    def is_failing(self) -> bool:
        return self.ending not in (None, "Succeed")


class Reverts(Model):
    times: tuple[datetime, ...] = ()
    """When another tool lately put its own content back over ours."""
    by: str = ""
    """Its field manager."""


class Rejection(Model):
    inputs: str
    """A hash of the overrides or the files, and of the constraints. When it changes, Trimtab tries again."""
    reason: str
    """Refused, Failed, RolledBack or Contested."""
    message: str
    """The cause."""
    excerpt: str = ""
    """The last output of a container that failed."""


class ReconcileDetail(Model):
    policy: str = ""
    """The policy of the latest change."""
    exec_result: str = ""
    """None for success, Retry while it runs, or Failed."""
    current_revision: str = ""
    """The generation that this describes."""
    succeed_count: int = -1
    """The pods that have the latest change."""
    expected_count: int = -1
    """The pods that must get it."""
    err_message: str = ""
    """Why it failed."""


class ItemStatus(Model):
    name: str
    """The item's name."""
    phase: str = ""
    """Init, Upgrading, Finished, MergeFailed or FailedAndPause."""
    update_revision: str = ""
    """The generation that is being applied."""
    last_done_revision: str = ""
    """The last generation that was applied."""
    message: str = ""
    """What is happening, or what went wrong."""
    reconcile_detail: ReconcileDetail | None = None
    """The latest change."""


class ConfigurationStatus(Status):
    """What the files hold and the pods run."""

    message: str = ""
    """The message of the Ready condition."""
    configuration_status: tuple[ItemStatus, ...] = ()
    """Each item."""
    revisions: tuple[Revision, ...] = ()
    """(Trimtab) The history, newest first. A Secret holds the files of each of the last ten."""
    live_revision: int = 0
    """(Trimtab) The last revision that was confirmed on every pod."""
    written_revision: int = 0
    """(Trimtab) The revision that the ConfigMaps were left with. It differs after an outside edit that failed."""
    run: Run | None = None
    """(Trimtab) Set while the newest revision is being applied or rolled back."""
    pods_behind: tuple[str, ...] = ()
    """(Trimtab) The UIDs of pods that a change left with unknown content. The next change replaces them."""
    rejected: dict[str, Rejection] = field(default_factory=dict)
    """(Trimtab) What cannot be applied, by origin: Spec or OutsideEdit."""
    reverts: Reverts | None = None
    """(Trimtab) Evidence of a fight with another tool."""
