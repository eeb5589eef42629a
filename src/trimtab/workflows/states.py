"""Ensure, follow and recover, as one decision. It is pure, and time is an argument.

The children are applied on every pass, whatever the state, so this decides only what to say and whether to restart.
"""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from trimtab.health.verdict import Health
from trimtab.kube import objects
from trimtab.kube.objects import Object, dig
from trimtab.runtime.status import PROGRESSING, State
from trimtab.workflows.api import WorkflowStatus
from trimtab.workflows.settings import WorkflowSettings

WAITING = "WaitingForDeployment"
FAILURE = "DeploymentFailure"
UNAVAILABLE = "DeploymentIsUnavailable"
GAVE_UP = "AttemptToRedeployFailed"
REFUSED = "RefusedByEngine"

# A new pod may fare better with these. With any other cause it meets the very same obstacle.
_CURABLE = frozenset(
    {"CrashLoop", "InitContainerFailed", "Restarting", "OutOfMemory", "PodNotSetUp", "ProgressDeadlineExceeded"}
    | {"LivenessProbeFailed", "ReadinessProbeFailed", "StartupProbeFailed"}
)
_REFUSALS = ("QuotaExceeded", "PodsRefused")


@dataclass(frozen=True, slots=True)
class Recovery:
    attempts: int = 0
    last_attempt: datetime | None = None
    has_given_up: bool = False

    @classmethod
    def of(cls, obj: Object) -> "Recovery":
        """From the status. A change of the spec starts afresh."""
        if dig(obj, "status", "observedGeneration") != obj["metadata"]["generation"]:
            return cls()
        last, attempts = (dig(obj, "status", field) for field in ("lastTimeRecoverAttempt", "recoverFailureAttempts"))
        # Upstream stamps the time with no attempt made.
        last_attempt = objects.parse_time(last) if last and attempts else None
        return cls(attempts or 0, last_attempt, objects.condition(obj, "Running").get("reason") == GAVE_UP)

    def record_in(self, status: WorkflowStatus) -> None:
        status.recover_failure_attempts = self.attempts
        status.last_time_recover_attempt = self.last_attempt.replace(microsecond=0) if self.last_attempt else None


@dataclass(frozen=True, slots=True)
class Decision:
    health: Health
    reason: str  # of Running=False; empty while it runs
    recovery: Recovery = Recovery()
    restarts: bool = False


def follow(deployment: Object, health: Health) -> Decision:
    """While old pods serve, the workflow is Running, and Ready tells of the rollout."""
    if health.reason == REFUSED and not health.still_serving:  # its pod is ready, and answers with an error
        return Decision(health, REFUSED)
    is_available = objects.condition(deployment, "Available").get("status") == "True"
    if health.state is State.READY or (is_available and dig(deployment, "status", "availableReplicas")):
        return Decision(health, "")
    if health.overdue or health.reason in _REFUSALS:
        return Decision(health, FAILURE)
    return Decision(health, WAITING if health.reason == PROGRESSING else UNAVAILABLE)


def recover(
    deployment: Object, health: Health, recovery: Recovery, settings: WorkflowSettings, now: datetime
) -> Decision:
    """For the dev profile."""
    decision = replace(follow(deployment, health), recovery=recovery)
    # The time on record is cut to whole seconds.
    due = recovery.last_attempt + timedelta(seconds=settings.recovery_interval + 1) if recovery.last_attempt else now
    if health.state is State.READY:
        # It has recovered once it is ready an interval after the last restart. One that runs for a moment has not.
        return (
            replace(decision, recovery=Recovery())
            if now >= due
            else replace(decision, health=replace(health, recheck_at=due))
        )
    is_curable = bool(decision.reason) and health.state is State.STALLED and health.reason in _CURABLE
    has_given_up = recovery.has_given_up and decision.reason not in ("", REFUSED)
    if (is_curable and recovery.attempts >= settings.recovery_attempts) or has_given_up:
        summary = f"Can't recover workflow from failure after maximum attempts: {recovery.attempts}"
        given_up = replace(
            health, state=State.STALLED, reason=GAVE_UP, summary=f"{summary}. The cause: {health.summary}"
        )
        return Decision(given_up, GAVE_UP, replace(recovery, has_given_up=True))
    if not is_curable:
        return decision
    if dig(deployment, "spec", "paused"):
        return replace(
            decision,
            health=replace(health, fix=f"Resume {objects.title(deployment)}, which is paused and cannot be restarted"),
        )
    if now >= due:
        return Decision(replace(health, recheck_at=now), decision.reason, Recovery(recovery.attempts + 1, now), True)
    count = f"restart {recovery.attempts + 1} of {settings.recovery_attempts} is due at {objects.format_time(due)}"
    return replace(
        decision, health=replace(health, fix=f"{health.fix}; {count}", recheck_at=min(due, health.recheck_at or due))
    )


def follow_knative(service: Object) -> Decision:
    """By the Knative Service's own word."""
    ready = objects.condition(service, "Ready")
    if dig(service, "status", "observedGeneration") != service["metadata"]["generation"]:
        ready = {"message": "Knative has yet to act on the Service"}
    if ready.get("status") == "True":
        return Decision(Health(State.READY, "Ready", "the Knative Service is ready"), "")
    still_serves = (
        bool(dig(service, "status", "latestReadyRevisionName"))
        and objects.condition(service, "RoutesReady").get("status") == "True"
    )
    summary = ready.get("message", "").rstrip(".") or "the Knative Service is not ready yet"
    if ready.get("status") == "False":
        health = Health(
            State.STALLED,
            ready.get("reason") or FAILURE,
            summary,
            f"See `kubectl describe ksvc {objects.name(service)}`",
        )
        return Decision(health, "" if still_serves else FAILURE)
    return Decision(Health(State.RECONCILING, PROGRESSING, summary), "" if still_serves else WAITING)
