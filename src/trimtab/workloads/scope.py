"""HealthScope: the health of a list of workloads, in upstream's terms."""

from collections import Counter
from typing import Literal

import msgspec
from msgspec import field

from trimtab.health import members, rollout
from trimtab.kube import objects
from trimtab.kube.kinds import DAEMON_SET
from trimtab.kube.objects import Object, dig
from trimtab.runtime import names
from trimtab.runtime.controller.context import Context
from trimtab.runtime.crd import models
from trimtab.runtime.crd.models import Model
from trimtab.runtime.failures import StepError, step
from trimtab.runtime.status import Outcome, State, Status
from trimtab.workloads import allowance, kinds
from trimtab.workloads.api import Reference
from trimtab.workloads.workload import MAIN_KINDS

Verdict = Literal["HEALTHY", "UNHEALTHY", "UNKNOWN"]

_MAX_STATUS_BYTES = 2048


class ScopeSpec(Model):
    workload_refs: tuple[Reference, ...] = ()
    """The workloads. An application that names the scope adds its own."""
    probe_timeout: int | None = field(default=None, name="probe-timeout")
    """Has no effect: the workloads are watched."""
    probe_interval: int | None = field(default=None, name="probe-interval")
    """Has no effect: the workloads are watched."""


class WorkloadHealth(Model):
    health_status: str
    """HEALTHY, UNHEALTHY or UNKNOWN."""
    target_workload: Reference | None = None
    """The workload."""
    component_name: str = ""
    """The Component that it was made from."""
    diagnosis: str = ""
    """How many pods are ready, or what is wrong."""
    workload_status: str = ""
    """For a kind whose health is unknown, its status as JSON."""


class ScopeHealth(Model):
    health_status: str
    """HEALTHY if every workload is."""
    total: int = 0
    """How many workloads there are."""
    healthy_workloads: int = 0
    """How many are HEALTHY."""
    unhealthy_workloads: int = 0
    """How many are UNHEALTHY."""
    unknown_workloads: int = 0
    """How many are UNKNOWN."""


class ScopeStatus(Status):
    scope_health_condition: ScopeHealth | None = None
    """The health of all the workloads."""
    health_conditions: tuple[WorkloadHealth, ...] = ()
    """The health of each."""


async def reconcile(context: Context) -> Outcome:
    with step("cannot read the workloads"):
        spec = models.decode(context.obj.get("spec", {}), ScopeSpec, "spec")
        found = [await _looked_at(context, ref, index) for index, ref in enumerate(spec.workload_refs)]
    counts = Counter(each.health_status for each in found)
    ill = [
        f"{ref.kind}/{ref.name}: {each.diagnosis.strip()}"
        for ref, each in zip(spec.workload_refs, found, strict=True)
        if each.health_status != "HEALTHY"
    ]
    total = ScopeHealth(
        "UNHEALTHY" if ill else "HEALTHY", len(found), *(counts[v] for v in ("HEALTHY", "UNHEALTHY", "UNKNOWN"))
    )
    return Outcome(
        State.RECONCILING if ill else State.READY,
        "Unhealthy" if ill else "Ready",
        "; ".join([f"{counts['HEALTHY']} of {len(found)} workloads are healthy", *ill]),
        status=ScopeStatus(scope_health_condition=total, health_conditions=tuple(found)),
        unsupported=not_acted_on(context.obj),
        is_routine=True,
    )


def not_acted_on(obj: Object) -> tuple[str, ...]:
    given = [name for name in ("probe-interval", "probe-timeout") if dig(obj, "spec", name)]
    return tuple(f"spec.{name}: the workloads are watched, not probed" for name in given)


def judge(workload: Object) -> tuple[Verdict, str]:
    ready = rollout.count(workload, "readyReplicas")
    if any(objects.is_of(workload, kind) for kind in MAIN_KINDS):
        return _counted(ready, rollout.desired(workload))
    if objects.is_of(workload, DAEMON_SET):
        return _counted(rollout.count(workload, "numberAvailable"), rollout.count(workload, "desiredNumberScheduled"))
    said = members.by_its_status(workload)
    if objects.is_of(workload, kinds.WORKLOAD) and dig(workload, "status", "resources"):
        verdict, count = _counted(ready, rollout.count(workload, "replicas"))
        return verdict, count if verdict == "HEALTHY" else count + said.summary
    if objects.group(workload) in allowance.OUR_GROUPS:
        return "HEALTHY" if said.state is State.READY else "UNHEALTHY", said.summary
    return "UNKNOWN", "there is no health check for this kind"


def _counted(ready: int, wanted: int) -> tuple[Verdict, str]:
    return "HEALTHY" if ready >= wanted else "UNHEALTHY", f"Ready:{ready}/{wanted} "


async def _looked_at(context: Context, ref: Reference, index: int) -> WorkloadHealth:
    try:
        kind = await allowance.admitted(context, ref.api_version, ref.kind, f"spec.workloadRefs[{index}]")
    except StepError as error:
        return WorkloadHealth("UNKNOWN", ref, diagnosis=str(error))
    workload = await context.read(kind, ref.name)
    if workload is None:
        return WorkloadHealth("UNHEALTHY", ref, diagnosis="it does not exist")
    verdict, diagnosis = judge(workload)
    raw = msgspec.json.encode(workload["status"]).decode() if verdict == "UNKNOWN" and "status" in workload else ""
    component = objects.labels(workload).get("app.oam.dev/component", "")
    return WorkloadHealth(verdict, ref, component, diagnosis, names.clipped(raw, _MAX_STATUS_BYTES))
