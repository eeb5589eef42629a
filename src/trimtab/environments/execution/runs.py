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
    source_digest: str = ""
    variables: dict[str, Any] = {}
    env: dict[str, str] = {}
    secrets: tuple[str, ...] = ()
    labels: dict[str, str] = {}
    key: bytes = b""
    only_check: bool = False  # plan, and apply nothing
    approval: str = ""
    unlock: str = ""
    needs_approval: bool = False  # whatever the budget says
    inherited: bool = False
    restored: bool = False
    state_lineage: str = ""
    kubeconfig: Object | None = None  # of the step's cluster
    preflight_image: str = ""
    azure_login: azure.Login | None = None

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
    plan: api.Plan | None = None
    lock: api.Lock | None = None
    outputs: dict[str, Output] | None = None  # None if they are not known
    state_secret: str | None = None  # likewise; empty for another backend
    state_lineage: str | None = None  # likewise; empty if the state holds nothing


class Report(msgspec.Struct, kw_only=True):
    at: datetime
    host: str = ""
    pid: int = 0
    progress: str = ""
    log: tuple[str, ...] = ()
    state_secret: str = ""  # as soon as it is known, so that a backup made during the first apply leads to it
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
