"""A run: one step's work, done by a runner. Operator and runner meet only in the run's Secret.

The operator creates the Secret with a request. A runner claims it by writing the first report, guarded by the Secret's
version, so a request is carried out at most once however often a runner is started. An Environment has one name for
that Secret, and so one run at a time. Both parts are stored: a new field needs a default.
"""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

import msgspec

from trimtab.environments import api, azure
from trimtab.environments.execution.reviews import Review
from trimtab.kube.kinds import SECRET
from trimtab.kube.objects import Object, dig
from trimtab.runtime import names
from trimtab.runtime.packing import pack, unpack

HEARTBEAT_SECONDS = 10


class Request(msgspec.Struct, kw_only=True):
    number: int
    runner: Literal["local", "job"]
    environment: str
    step: str
    type: api.StepType
    hash: str  # what the step's status gets on success
    inputs: str  # and what it gets otherwise
    timeout: float
    infra: api.Infra
    clusters: tuple[api.Cluster, ...] = ()  # for a cluster's step, only that one
    source: api.Source | None = None
    source_field: str = ""
    source_digest: str = ""  # empty if any will do
    source_roots: tuple[str, ...] = ()
    variables: dict[str, Any] = {}
    env: dict[str, str] = {}
    secrets: tuple[str, ...] = ()
    earlier_secrets: tuple[str, ...] = ()  # which a plan could show as old values
    labels: dict[str, str] = {}
    key: bytes = b""
    only_check: bool = False  # apply nothing, and leave the step as it is
    preview: str = ""  # such a run is for this preview,
    unlock: str = ""  # or removes this lock, or else looks for drift
    approval: str = ""
    approver: str = ""
    editor: str = ""  # who last edited the spec
    needs_approval: bool = False  # whatever the budget says
    inherited: bool = False
    restored: bool = False
    state_lineage: str = ""
    last_apply: int = 0
    last_applied_commit: str = ""
    killed_apply: api.KilledApply | None = None
    kubeconfig: Object | None = None  # of the step's cluster
    preflight_image: str = ""
    azure_login: azure.Login | None = None

    @property
    def is_errand(self) -> bool:
        """Whether a person asked for it, beside the steps."""
        return self.only_check and bool(self.preview or self.unlock)

    @property
    def source_ref(self) -> str:
        return self.source.ref if self.source else ""

    def __repr__(self) -> str:
        return f"Request({self.number}, {self.step})"


class Output(msgspec.Struct):
    value: Any
    sensitive: bool = False


Ending = Literal[
    "done",
    "planned",  # there is a plan, and it was not applied
    "outdated",  # the source had moved on, and nothing was done
    "passing",  # it failed, and may be tried again
    "failed",
    "interrupted",
]


class Result(msgspec.Struct, kw_only=True):
    ending: Ending
    message: str
    may_have_applied: bool = False
    plan: api.Plan | None = None  # one that was not applied
    review: Review | None = None  # of any plan
    lock: api.Lock | None = None
    killed_apply: api.KilledApply | None = None
    outputs: dict[str, Output] | None = None  # None if they are not known
    state_secret: str | None = None  # likewise; empty for another backend
    state_lineage: str | None = None  # likewise; empty if the state holds nothing
    state_secrets: tuple[str, ...] | None = None  # likewise; the input secrets that the state holds


class Report(msgspec.Struct, kw_only=True):
    at: datetime
    host: str = ""
    pid: int = 0
    progress: str = ""
    log: tuple[str, ...] = ()
    state_secret: str = ""  # as soon as it is known, so that a backup made during the first apply leads to it
    commit: str = ""
    author: str = ""  # of that commit
    plan: api.Plan | None = None  # the one being applied. It is stored before the apply begins
    creations: api.KilledApply | None = None  # what is known of that apply if the runner dies now
    result: Result | None = None


@dataclass(frozen=True, slots=True)
class Run:
    secret: Object
    request: Request
    report: Report | None  # None until a runner has claimed it

    @classmethod
    def of(cls, secret: Object) -> "Run":
        """Raises DamagedError."""
        report = dig(secret, "data", "report")
        request = unpack(dig(secret, "data", "request", default=""), Request)
        return cls(secret, request, unpack(report, Report) if report else None)

    @property
    def result(self) -> Result | None:
        return self.report.result if self.report else None


def secret_name(environment: str) -> str:
    return names.shortened(environment, 200) + "-trimtab-run"


def secret(request: Request) -> Object:
    metadata = {"name": secret_name(request.environment), "labels": request.labels}
    return {"apiVersion": "v1", "kind": SECRET.name, "metadata": metadata, "data": {"request": pack(request)}}


def reporting(report: Report) -> Object:
    """The merge patch that records a report."""
    return {"data": {"report": pack(report)}}
