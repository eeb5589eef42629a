"""Which step to start, or why none."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from trimtab import windows
from trimtab.environments import api
from trimtab.environments.api import EnvironmentStatus
from trimtab.environments.execution import creations, plans
from trimtab.environments.scheduling import transitions
from trimtab.environments.scheduling.steps import Observed, Step
from trimtab.environments.spec.environment import Environment
from trimtab.kube import objects
from trimtab.runtime.status import State

AWAITING_WINDOW = "AwaitingWindow"
FAILED = "Failed"
RUNNING = "Running"


@dataclass(frozen=True, slots=True)
class Blocker:
    """Why a step that is not done does not start."""

    state: State
    reason: str
    message: str
    until: datetime | None = None


@dataclass(frozen=True, slots=True)
class Decision:
    start: Step | None = None
    only_check: bool = False
    blockers: tuple[Blocker, ...] = ()
    next_check: datetime | None = None


def decide(
    environment: Environment,
    record: EnvironmentStatus,
    steps: Sequence[Step],
    observed: Observed,
    approval: str,
    now: datetime,
) -> Decision:
    """`record` is aligned with the steps, and `approval` is not yet used up."""
    next_check = _next_check(environment, record, now)
    is_check_due = next_check is not None and next_check <= now
    blockers: dict[str, Blocker] = {}  # by cluster: one that is held up holds up no other
    for step in steps:
        entry = record.steps[step.name]
        if "" in blockers or step.cluster in blockers:
            continue
        is_approved = not step.cluster and record.plan is not None and record.plan.id == approval
        if step.source.problem:
            state = State.RECONCILING if step.source.is_passing else State.STALLED
            blockers[step.cluster] = Blocker(state, "SourceUnavailable", step.source.problem)
        elif entry.state != transitions.READY or is_approved:
            # A waiting plan is made again when drift is due, as the world may have changed under it.
            waiting = None if is_approved else _waiting(environment, record, entry, step, now, is_check_due)
            blocker = _refusal(environment, step, observed) or waiting or _closed(step, now)
            if blocker is None:
                return Decision(start=step)
            blockers[step.cluster] = blocker

    infra = next((step for step in steps if step.type == "Infra" and "" not in blockers), None)
    if infra and is_check_due:
        return Decision(infra, only_check=True, blockers=tuple(blockers.values()))
    return Decision(blockers=tuple(blockers.values()), next_check=None if is_check_due else next_check)


def is_approval_in_vain(record: EnvironmentStatus, steps: Sequence[Step], approval: str) -> bool:
    """Whether it matches no plan, and no run is coming whose plan it might match."""
    entry = next((record.steps[step.name] for step in steps if not step.cluster), None)
    is_run_coming = entry and entry.state != transitions.READY and (not entry.attempted or entry.retry_at)
    return not is_run_coming and (record.plan is None or record.plan.id != approval)


def tally(record: EnvironmentStatus) -> str:
    """Upstream's summary, with which the Ready message starts."""
    states = [entry.state for entry in record.steps.values()]
    ready, running, errors = map(states.count, (transitions.READY, transitions.RUNNING, transitions.ERROR))
    return f"{ready}/{len(states)} ready, {running} running, {errors} error(s)"


def _next_check(environment: Environment, record: EnvironmentStatus, now: datetime) -> datetime | None:
    if environment.drift_interval is None or environment.destroy:
        return None
    return record.last_planned_at + environment.drift_interval if record.last_planned_at else now


def _refusal(environment: Environment, step: Step, observed: Observed) -> Blocker | None:
    if step.type == "Destroy" and environment.infra.budget.delete_limit != plans.DESTROY_LIMIT:
        return Blocker(State.STALLED, FAILED, f"destroy requires budget.deleteLimit={plans.DESTROY_LIMIT} to proceed")
    if step.cluster and step.cluster not in observed.kubeconfigs:
        secret = f"Secret/{environment.infra.env_name}-{step.cluster}"
        return Blocker(
            State.RECONCILING, "DependencyNotReady", f"{step.name} waits for an Infra step to write {secret}"
        )
    return None


def _waiting(
    environment: Environment,
    record: EnvironmentStatus,
    entry: api.StepStatus,
    step: Step,
    now: datetime,
    is_check_due: bool,
) -> Blocker | None:
    """What an earlier run with these inputs has left."""
    name = environment.name
    if entry.state == transitions.ERROR and entry.retry_at is None:
        fix = f"Change its inputs, or run `trimtab env reset {name}`"
        return Blocker(State.STALLED, FAILED, f"{step.name}: {entry.message.rstrip('.')}. {fix}")
    if entry.retry_at and entry.retry_at > now:
        message = (
            f"{step.name}: {entry.message.rstrip('.')}. It is tried again at {objects.format_time(entry.retry_at)}"
        )
        return Blocker(State.RECONCILING, FAILED, message, entry.retry_at)
    if entry.state == transitions.PENDING and entry.attempted and record.plan:
        if is_check_due and not _closed(step, now):
            return None
        why = "; ".join(record.plan.held_because)
        message = f"plan {record.plan.id} ({plans.counts(record.plan)}) waits: {why}"
        fix = f"See `trimtab env plan {name}`, then `trimtab env approve {name}`"
        if record.killed_apply:
            fix = creations.advice(record.killed_apply, record.plan, name) or fix
        return Blocker(State.STALLED, api.AWAITING_APPROVAL, f"{message}. {fix}")
    return None


def _closed(step: Step, now: datetime) -> Blocker | None:
    opening = windows.opening(step.windows, now)
    if opening is None:
        problem = "spec.infra.schedule and its addons.schedule are never open together; change one"
        return Blocker(State.STALLED, "InvalidSpec", f"{step.name} can never run: {problem}")
    if opening > now:
        message = f"{step.name} waits for its schedule, which opens at {objects.format_time(opening)}"
        return Blocker(State.RECONCILING, AWAITING_WINDOW, message, opening)
    return None
