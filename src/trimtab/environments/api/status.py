"""What the operator reports of an Environment."""

from datetime import datetime
from typing import Any, Literal

from msgspec import field

from trimtab.runtime.crd.models import Model
from trimtab.runtime.status import Status


class StepStatus(Model):
    state: str
    """Empty while the step is still to run, else Running, Ready or Error."""
    last_transition_time: datetime
    """When the state last changed."""
    message: str = ""
    """What it is doing, or how it ended."""
    hash: str = ""
    """A keyed digest of the inputs of its last success."""
    attempted: str = ""
    """(Trimtab) The same for the run that failed, or whose plan waits. Other inputs start a new run."""
    failures: int = 0
    """(Trimtab) How many runs in a row have failed."""
    needs_approval: bool = False
    """(Trimtab) It runs only because a correction of drift was approved, so it applies no other plan."""
    retry_at: datetime | None = None
    """(Trimtab) When a failed step is tried again. Without it, an Error waits for other inputs or a reset."""


class ResourceChange(Model):
    action: str
    """create, update, replace, delete, import, forget, move, output, or OpenTofu's word for any other."""
    address: str
    """The resource, or the output."""
    attributes: tuple[str, ...] = ()
    """The names of the attributes that an update changes, or that force a replacement."""


class Creation(Model):
    address: str
    """The resource."""
    progress: Literal["Begun", "Made"]
    """One that was begun may or may not exist."""
    id: str = ""
    """Its id, if OpenTofu told it."""
    replaces: bool = False
    """It takes the place of an earlier object. In a plan, the state still holds that one."""
    leaves: str | None = None
    """The id of the earlier object, unless that was deleted. It is empty if the id is not known."""
    left_the_code: bool = False
    """In a plan, the code no longer has the resource."""


class Plan(Model):
    id: str
    """A keyed digest of the inputs and the planned changes. The annotation trimtab.dev/approve takes it."""
    add: int = 0
    """How many resources it adds."""
    change: int = 0
    """How many it changes."""
    delete: int = 0
    """How many it deletes."""
    other: int = 0
    """How many imports, moves, forgotten resources and changed outputs it has."""
    changes: tuple[ResourceChange, ...] = ()
    """The first hundred changes, the most destructive first. They hold no values."""
    omitted: int = 0
    """How many more there are."""
    held_because: tuple[str, ...] = ()
    """Why it needs approval."""
    run: int = 0
    """The run that made it."""
    commit: str = ""
    """The commit that was planned."""
    unrecorded: tuple[Creation, ...] = ()
    """The resources of status.killedApply that the state lacks, and that this plan does not import."""


class KilledApply(Model):
    resources: tuple[Creation, ...] = ()
    """What it was creating, up to the last 300."""
    may_lack_some: bool = False
    """The runner died too, or the list was cut, so other resources may have been begun."""


class PastRun(Model):
    number: int
    """It counts up."""
    step: str
    """The step's name."""
    result: str
    """Applied, Unchanged, Waiting, Drifted, Previewed, Unlocked, Done, Failed or Interrupted."""
    ended_at: datetime
    """When its result was recorded."""
    started_at: datetime | None = None
    """When it was asked for."""
    message: str = ""
    """How it ended."""
    commit: str = ""
    """The commit that it fetched."""
    plan: str = ""
    """The id of its plan."""
    changes: str = ""
    """The counts of its plan."""
    approved_by: str = ""
    """The user that the approval named, and the program that wrote it."""
    who: str = ""
    """Who caused it: the approver, the author of a new commit, or whoever last edited the spec."""
    preview: str = ""
    """For a preview, the name in the annotation that asked for it."""
    ref: str = ""
    """For a preview, the ref."""


class Lock(Model):
    id: str
    """The annotation trimtab.dev/unlock takes it."""
    holder: str = ""
    """The user and host that took it."""
    operation: str = ""
    """What they took it for."""
    since: datetime | None = None
    """When they took it."""


class EnvironmentStatus(Status):
    steps: dict[str, StepStatus] = field(default_factory=dict)
    """Each step, by its type followed by its cluster's name. Removing an entry reruns the step."""
    plan: Plan | None = None
    """(Trimtab) The plan that waits for approval, or that would correct drift."""
    lock: Lock | None = None
    """(Trimtab) The lock on the state, unless a run of this Environment is under way and holds it."""
    killed_apply: KilledApply | None = None
    """(Trimtab) An apply was killed before it could save the state. Nothing more is applied without approval."""
    history: tuple[PastRun, ...] = ()
    """(Trimtab) The last runs, the oldest first."""
    last_apply: int = 0
    """(Trimtab) The number of the last run that may have applied something. Each gives later plans new ids."""
    last_applied_commit: str = ""
    """(Trimtab) The commit that the infrastructure last matched."""
    outputs: dict[str, Any] = field(default_factory=dict)
    """(Trimtab) The outputs that are not sensitive."""
    last_run: int = 0
    """(Trimtab) The number of the last run whose result is recorded here."""
    last_planned_at: datetime | None = None
    """(Trimtab) When the infrastructure was last compared with the code."""
    drift: str = ""
    """(Trimtab) What the last look for drift found, unless all was well."""
    last_handled_approval: str = ""
    """(Trimtab) The value of the annotation trimtab.dev/approve that is used up."""
    state_lineage: str = ""
    """(Trimtab) Identifies the state that holds the resources, so that its loss is noticed."""
    state_secret: str = ""
    """(Trimtab) The Secret that holds the state, unless the code has a backend of its own."""
    inherited: bool = False
    """(Trimtab) Another operator ran this object, and no plan has been accepted since."""
    restored: bool = False
    """(Trimtab) This object came back from a backup, and no plan has been accepted since."""
