"""The steps that a change is made of, and the view of the pods from which the next one is chosen.

Every step can be repeated, and what cannot be seen afterwards is recorded before it is done.
"""

from dataclasses import dataclass
from datetime import datetime

from trimtab.changes import lifecycle
from trimtab.changes.checks.base import Fail, Wait
from trimtab.changes.history.change import Rollout
from trimtab.changes.history.events import Event
from trimtab.health import pods as health
from trimtab.health import rollout
from trimtab.kube import objects
from trimtab.kube.objects import Object
from trimtab.runtime import marks


@dataclass(frozen=True, slots=True)
class View:
    workload: Object
    pods: list[Object]  # its own
    now: datetime
    extra: Object | None = None  # the one that we have made for the trial
    template: str = ""  # the digest of the workload's, while templates are followed
    has_waiting: bool = False  # there are more pods, which we have yet to release
    is_held: bool = False  # its controller may not replace a pod for the template that it has
    trial_seconds: float | None = None
    least_trial_seconds: float = 0  # what its checks need, unless the guard says how long
    leaders: frozenset[str] = frozenset()  # the pods whose reload changes the others too
    can_reload_back: bool = True

    @property
    def everyone(self) -> list[Object]:
        return [*self.pods, self.extra] if self.extra else self.pods

    def done(self, run: Rollout) -> list[Object]:
        """Its own pods that have confirmed the change."""
        return list(filter(run.is_confirmed, self.pods))

    @property
    def is_paused(self) -> bool:
        return bool(self.workload["spec"].get("paused"))

    def awaiting(self, pod: Object) -> Wait:
        cause = lifecycle.trouble(pod, self.now)
        return Wait(cause.summary if cause else f"pod {objects.name(pod)} is starting", pod=pod, is_suspect=bool(cause))

    def roleless(self, run: Rollout) -> Wait | None:
        """A pod can be ready before it has joined the others."""
        has_roles = objects.annotations(self.workload).get(marks.REPLACED) == marks.BY_ROLE
        pod = next((pod for pod in self.done(run) if has_roles and marks.ROLE not in objects.labels(pod)), None)
        return Wait(f"waiting for pod {objects.name(pod)} to take a role", pod=pod, is_suspect=True) if pod else None

    def unsettled(self) -> Wait | None:
        """No pod is touched while another is away, be that our doing or another tool's rollout."""
        if unready := next((pod for pod in self.everyone if not health.is_ready(pod)), None):
            return self.awaiting(unready)
        title = objects.title(self.workload)
        if (wanted := rollout.desired(self.workload)) == 0:
            return Wait(f"{title} is scaled to zero, so no pod can confirm it", is_suspect=True)
        is_ours = self.is_held or (rollout.is_left_to_us(self.workload) and rollout.is_observed(self.workload))
        count, why = len(self.pods), None if is_ours else rollout.remaining(self.workload)
        if count != wanted:
            why = (
                f"{count} of {wanted} pods exist" if count < wanted else why or f"it has {count} pods, and not {wanted}"
            )
        return Wait(f"waiting for {title}: {why}", is_blocked=self.is_paused) if why else None


@dataclass(frozen=True, slots=True)
class Write:
    """Put the new files in their sources."""


@dataclass(frozen=True, slots=True)
class Restore:
    """Take them out again."""


@dataclass(frozen=True, slots=True)
class Confirm:
    """See that the pods have the files, reload them if `reload`, and read the values back if `read_back`."""

    pods: list[Object]
    reload: bool = False
    read_back: bool = True
    is_repair: bool = False  # they are unready already, so no check can tell anything yet


@dataclass(frozen=True, slots=True)
class Judge:
    """Run the checks of the pod whose trial is over."""

    pod: Object


@dataclass(frozen=True, slots=True)
class Verify:
    """Run the last checks, now that all pods have the change."""


@dataclass(frozen=True, slots=True)
class Surge:
    """Make the extra pod."""


@dataclass(frozen=True, slots=True)
class Stamp:
    """Have the workload's own controller replace its pods."""


@dataclass(frozen=True, slots=True)
class Replace:
    pods: list[Object]
    are_broken: bool = False  # by our change, so they are deleted and not evicted
    after_checks: bool = False


@dataclass(frozen=True, slots=True)
class Done:
    pass


Step = Event | Write | Restore | Confirm | Judge | Verify | Surge | Stamp | Replace | Wait | Fail | Done
