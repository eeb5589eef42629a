"""Which step to start, or why none."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from trimtab.environments import api, ledger, plans, schedule
from trimtab.environments.environment import Environment
from trimtab.environments.ledger import Record
from trimtab.environments.steps import Step, World
from trimtab.kube import objects
from trimtab.runtime.status import State

AWAITING_APPROVAL = "AwaitingApproval"
AWAITING_WINDOW = "AwaitingWindow"
FAILED = "Failed"
RUNNING = "Running"


@dataclass(frozen=True, slots=True)
class Hold:
    """Why a step that is not done does not start."""

    state: State
    reason: str
    message: str
    until: datetime | None = None


@dataclass(frozen=True, slots=True)
class Decision:
    start: Step | None = None
    only_check: bool = False
    holds: tuple[Hold, ...] = ()
    next_check: datetime | None = None


def decide(
    environment: Environment, record: Record, steps: Sequence[Step], world: World, approval: str, now: datetime
) -> Decision:
    """`record` is aligned with the steps, and `approval` is not yet used up."""
    next_check = _next_check(environment, record, now)
    is_check_due = next_check is not None and next_check <= now
    holds: dict[str, Hold] = {}  # by cluster: one that is held up holds up no other
    for step in steps:
        entry = record.steps[step.name]
        if "" in holds or step.cluster in holds:
            continue
        is_approved = not step.cluster and record.plan is not None and record.plan.id == approval
        if step.source.problem:
            state = State.RECONCILING if step.source.is_passing else State.STALLED
            holds[step.cluster] = Hold(state, "SourceUnavailable", step.source.problem)
        elif entry.state != ledger.READY or is_approved:
            # A waiting plan is made again when drift is due, as the world may have changed under it.
            waiting = None if is_approved else _waiting(environment, record, entry, step, now, is_check_due)
            hold = _refusal(environment, step, world) or waiting or _closed(step, now)
            if hold is None:
                return Decision(start=step)
            holds[step.cluster] = hold

    infra = next((step for step in steps if step.type == "Infra" and "" not in holds), None)
    if infra and is_check_due:
        return Decision(infra, only_check=True, holds=tuple(holds.values()))
    return Decision(holds=tuple(holds.values()), next_check=None if is_check_due else next_check)


def is_approval_in_vain(record: Record, steps: Sequence[Step], approval: str) -> bool:
    """Whether it matches no plan, and no run is coming whose plan it might match."""
    entry = next((record.steps[step.name] for step in steps if not step.cluster), None)
    is_run_coming = entry and entry.state != ledger.READY and (not entry.attempted or entry.retry_at)
    return not is_run_coming and (record.plan is None or record.plan.id != approval)


def tally(record: Record) -> str:
    """Upstream's summary, with which the Ready message starts."""
    states = [entry.state for entry in record.steps.values()]
    ready, running, errors = map(states.count, (ledger.READY, ledger.RUNNING, ledger.ERROR))
    return f"{ready}/{len(states)} ready, {running} running, {errors} error(s)"


def _next_check(environment: Environment, record: Record, now: datetime) -> datetime | None:
    if environment.drift_interval is None or environment.destroy:
        return None
    return record.last_planned_at + environment.drift_interval if record.last_planned_at else now


def _refusal(environment: Environment, step: Step, world: World) -> Hold | None:
    if step.type == "Destroy" and environment.infra.budget.delete_limit != plans.DESTROY_LIMIT:
        return Hold(State.STALLED, FAILED, f"destroy requires budget.deleteLimit={plans.DESTROY_LIMIT} to proceed")
    if step.cluster and step.cluster not in world.kubeconfigs:
        secret = f"Secret/{environment.infra.env_name}-{step.cluster}"
        return Hold(State.RECONCILING, "DependencyNotReady", f"{step.name} waits for an Infra step to write {secret}")
    return None


def _waiting(
    environment: Environment, record: Record, entry: api.StepStatus, step: Step, now: datetime, is_check_due: bool
) -> Hold | None:
    """What an earlier run with these inputs has left."""
    name = environment.name
    if entry.state == ledger.ERROR and entry.retry_at is None:
        fix = f"Change its inputs, or run `trimtab env reset {name}`"
        return Hold(State.STALLED, FAILED, f"{step.name}: {entry.message.rstrip('.')}. {fix}")
    if entry.retry_at and entry.retry_at > now:
        message = (
            f"{step.name}: {entry.message.rstrip('.')}. It is tried again at {objects.format_time(entry.retry_at)}"
        )
        return Hold(State.RECONCILING, FAILED, message, entry.retry_at)
    if entry.state == ledger.PENDING and entry.attempted and record.plan:
        if is_check_due and not _closed(step, now):
            return None
        why = "; ".join(record.plan.held_because)
        message = f"plan {record.plan.id} ({plans.counts(record.plan)}) waits: {why}"
        fix = f"See `trimtab env plan {name}`, then `trimtab env approve {name}`"
        return Hold(State.STALLED, AWAITING_APPROVAL, f"{message}. {fix}")
    return None


def _closed(step: Step, now: datetime) -> Hold | None:
    opening = schedule.opening(step.windows, now)
    if opening is None:
        problem = "spec.infra.schedule and its addons.schedule are never open together; change one"
        return Hold(State.STALLED, "InvalidSpec", f"{step.name} can never run: {problem}")
    if opening > now:
        message = f"{step.name} waits for its schedule, which opens at {objects.format_time(opening)}"
        return Hold(State.RECONCILING, AWAITING_WINDOW, message, opening)
    return None
