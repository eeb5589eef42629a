"""The kinds Guard and Change."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta

from trimtab.kube.kinds import Kind
from trimtab.runtime.crd.models import FIXED, Model
from trimtab.runtime.status import Status

GUARD = Kind("trimtab.dev/v1alpha1", "Guard", "guards")
CHANGE = Kind("trimtab.dev/v1alpha1", "Change", "changes")

Phase = Literal[
    "Pending",
    "Checking",
    "AwaitingApproval",
    "Trying",
    "Spreading",
    "RollingBack",
    "Succeeded",
    "Refused",
    "RolledBack",
    "Superseded",
    "Failed",
]
ENDS: tuple[Phase, ...] = ("Succeeded", "Refused", "RolledBack", "Superseded", "Failed")

Origin = Literal["Baseline", "Edit", "Secret", "Template", "Spec", "Request"]
Strategy = Literal["Reload", "Restart", "RestartWatchingEach", "RestartInParallel", "ReloadThenRestart"]
Approval = Literal["Disruptive", "Always", "Never"]
Duration = Annotated[str, Meta(pattern=r"^(\d{1,6}(\.\d+)?(ms|s|m|h)){1,4}$")]


class WorkloadRef(Model):
    kind: Literal["StatefulSet", "Deployment", "DaemonSet"]
    """StatefulSet, Deployment or DaemonSet."""
    name: str
    """Its name."""


class FileRule(Model):
    name: str
    """The file's key in its ConfigMap."""
    format: str = ""
    """Its format, such as yaml or properties. By default it is the profile's."""
    section: str = ""
    """For the format ini: the section that parameter names belong to."""


class Setting(Model):
    file: str
    """The file's key in its ConfigMap."""
    name: str
    """The parameter's name."""
    value: str | None = None
    """Its value. Without one the parameter is kept out of the file, so that its default applies."""
    config_map: str = ""
    """The ConfigMap's name, if several have such a file."""


class HttpCheck(Model):
    port: Annotated[int, Meta(ge=1, le=65535)]
    """A port of the pod."""
    path: str = "/"
    """What to get."""
    scheme: Literal["HTTP", "HTTPS"] = "HTTP"
    """As for a probe, the certificate is not verified."""
    headers: dict[str, str] = {}  # noqa: RUF012 (msgspec copies it)
    """Such as Host."""


class ExecCheck(Model):
    command: Annotated[tuple[str, ...], Meta(min_length=1)]
    """No shell reads it."""
    container: str = ""
    """By default it is the pod's first."""


class PrometheusCheck(Model):
    query: str
    """It is asked for each changed pod, with $pod and $namespace filled in. Both must stand in quotes."""
    max: float | None = None
    """The greatest value that passes."""
    min: float | None = None
    """The least."""
    max_ratio: Annotated[float, Meta(ge=0)] | None = None
    """Instead: the greatest ratio of the changed pods' mean to that of the unchanged ones."""


class Check(Model):
    """Exactly one of these."""

    http: HttpCheck | None = None
    """A GET that must answer with a status from 200 to 399."""
    exec: ExecCheck | None = None
    """A command that must exit with 0."""
    prometheus: PrometheusCheck | None = None
    """A query to the Prometheus that the operator was given."""


class GuardSpec(Model):
    """How one workload's files are changed."""

    workload_ref: Annotated[WorkloadRef, FIXED]
    """The workload. It must have the annotation trimtab.dev/guard: "true"."""
    profile: str = ""
    """A database, or a Profile. By default the program is recognised, and an unknown one is restarted."""
    config_maps: tuple[str, ...] = ()
    """The ConfigMaps to guard. By default it is all that the pods read and that can be edited."""
    files: tuple[FileRule, ...] = ()
    """The formats of files whose parameters can be set. Any other file is compared and restored whole."""
    ignore: tuple[Annotated[str, Meta(pattern=r"^(ConfigMap|Secret)/.+$")], ...] = ()
    """Sources to leave out, each as ConfigMap/NAME or Secret/NAME. Their edits reach the pods as without Trimtab."""
    overrides: tuple[Setting, ...] = ()
    """Values that stay in the files, whatever else is written there. A request adds its own once it has succeeded."""
    trial: Duration = ""
    """How long the pods are watched at each step. By default 2s after a reload, 10s after a restart, and with a
    Prometheus check 15s more than its longest range."""
    checks: tuple[Check, ...] = ()
    """What must pass on the changed pods, beside their probes."""
    steps: tuple[int | str, ...] = ()
    """How many pods have the change at each pause, as numbers or percentages. One pod always goes first."""
    window: str = ""
    """Five cron fields, after an optional TZ=ZONE. A change that restarts pods begins only in those minutes."""
    progress_deadline: Duration = "10m"
    """How long one pod may take before the change is rolled back; 10m by default."""
    approval: Approval = "Disruptive"
    """When a change waits for approval: Always, Never, or by default if Disruptive to data or to a sole pod."""


class Recognition(Model):
    images: str
    """A hash of the images in which Trimtab looked, and of what it looked for."""
    profiles: tuple[str, ...] = ()
    """Those of the databases that it found."""
    containers: dict[str, str] = {}  # noqa: RUF012
    """By container, the Profile of any other program that it found."""
    closed: dict[str, str] = {}  # noqa: RUF012
    """By container, why it cannot run commands there."""


class Isolation(Model):
    only: tuple[str, ...] = ()
    """The ConfigMaps of which a new pod gets copies. If empty, it is all but those in `leaves`."""
    leaves: tuple[str, ...] = ()
    """Those that it goes on sharing."""
    proven: tuple[str, ...] = ()
    """The ReplicaSets or ControllerRevisions whose pods need no readiness gate."""
    obstacle: str = ""
    """Why new pods get no copies for now."""
    template: str = ""
    """A hash of the live pod template, if no pod may be replaced for another until that has been checked."""


class GuardStatus(Status):
    """What the pods run, and whether they work."""

    live_revision: int = 0
    """The last revision of the files that was confirmed on every pod."""
    change: str = ""
    """The name of the Change that is under way."""
    last_rollback: str = ""
    """The name of the latest Change that failed and was undone."""
    recognised: Recognition | None = None
    """The program in the pods, while the spec names none."""
    isolation: Isolation | None = None
    """What the webhook does to a new pod."""


class Subject(Model):
    kind: str
    """The workload's kind."""
    name: str
    """Its name."""


class ChangeRequest(Model):
    set: tuple[Setting, ...] = ()
    """Parameters to change. They become the Guard's overrides once they are live."""
    revision: int | None = None
    """Instead: go back to the files and overrides of this revision."""
    restart: bool = False
    """Instead: replace the pods, and change no file."""
    strategy: Strategy | None = None
    """How the pods get it. By default they are reloaded if they can be, and otherwise restarted."""
    force: bool = False
    """Do not wait in the queue: roll back what is under way, and go first."""


class ChangeSpec(Model):
    """One attempt to change a workload. Trimtab makes one for every edit that it sees, and you can ask for one."""

    workload_ref: Annotated[Subject, FIXED]
    """The workload."""
    request: ChangeRequest | None = None
    """What you ask of a workload that has a Guard. It is read when its turn comes."""
    cancel: bool = False
    """Stop a request, and roll back what was done."""


class PodCounts(Model):
    total: int = 0
    """The pods that must get the change."""
    done: int = 0
    """Those that have confirmed it."""
    failed: tuple[str, ...] = ()
    """The names of those that failed."""


class ChangeStatus(Status):
    """How far it has come."""

    phase: Phase | None = None
    """Pending, Checking, AwaitingApproval, Trying, Spreading or RollingBack. In the end it is Succeeded, Refused,
    RolledBack, Superseded by a newer change, or Failed if it could not be undone."""
    revision: int = 0
    """Its number in the workload's history."""
    origin: Origin | None = None
    """What began it: an Edit of a ConfigMap, an edit of a Secret, of the pod Template or of a Spec, a Request, or the
    Baseline that Trimtab found."""
    by: str = ""
    """The request, or the field manager that made the edit."""
    who: str = ""
    """Its author: the user of a Trimtab command, the Helm release and revision, the Argo CD or Flux application, the
    change cause, or else the field manager."""
    summary: str = ""
    """What differs. Secret values are masked."""
    started_at: datetime | None = None
    """When it began."""
    ended_at: datetime | None = None
    """When it ended."""
    pods: PodCounts | None = None
    """How many pods have it."""
