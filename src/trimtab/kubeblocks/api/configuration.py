"""Configuration: a component's files, the overrides on them, their history, and the change that is under way."""

from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import Meta, field

from trimtab.changes.api import Isolation, WorkloadRef
from trimtab.kubeblocks.api.request import PodProgress, Policy, UpdatedParameters
from trimtab.runtime.crd.models import FIXED, Model
from trimtab.runtime.status import Status

Origin = Literal["Baseline", "Request", "Spec", "OutsideEdit"]
Result = Literal["Running", "Succeed", "Refused", "Failed", "Cancelled", "Aborted", "Superseded"]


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
    """Progress pod by pod, for the newest revision and at most 50 pods."""
    expected: int = 0
    """The number of pods that must get it."""
    confirmed: int = 0
    """The number that have it."""
    has_content: bool = False
    """Whether a Secret holds its files."""


class Rejection(Model):
    reason: str
    """Refused, AwaitingApproval, Unanswered, Failed, RolledBack or Contested."""
    message: str
    """The cause."""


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
    """(Trimtab) The history, newest first."""
    live_revision: int = 0
    """(Trimtab) The last revision that was confirmed on every pod."""
    written_revision: int = 0
    """(Trimtab) The revision that the ConfigMaps were left with. It differs after an outside edit that was stopped."""
    run: dict[str, Any] | None = None
    """(Trimtab) Set while the newest revision is being applied or rolled back: its Change, and its phase."""
    pods_behind: tuple[str, ...] = ()
    """(Trimtab) The UIDs of up to 50 pods that a change left with unknown content. The next change replaces them."""
    rejected: dict[str, Rejection] = field(default_factory=dict)
    """(Trimtab) What cannot be applied, by origin: Spec or OutsideEdit."""
    isolation: Isolation | None = None
    """(Trimtab) What the webhook does to a new pod."""
