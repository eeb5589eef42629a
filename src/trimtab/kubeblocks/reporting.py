"""An OpsRequest's status, with upstream's phases and conditions. All of this is pure."""

from dataclasses import dataclass, field, replace
from datetime import datetime

import msgspec

from trimtab.changes.errors import RefusedError
from trimtab.changes.history.change import Change
from trimtab.changes.planning import approval
from trimtab.kube import objects
from trimtab.kube.objects import Object
from trimtab.kubeblocks import history, requests
from trimtab.kubeblocks.api.configuration import Revision
from trimtab.kubeblocks.api.request import (
    ComponentProgress,
    ItemProgress,
    ReconfiguringStatus,
    RequestStatus,
    UpdatedParameters,
)
from trimtab.kubeblocks.requests import OpsRequest
from trimtab.runtime import notifications, status
from trimtab.runtime.notifications import News
from trimtab.runtime.status import PROGRESSING, Outcome, State, condition

_UNKNOWN = "-/-"
_STARTED = {  # upstream's condition for each type of request, and its reason
    requests.RECONFIGURING: ("Reconfigure", "ReconfigureStarted"),
    requests.RESTART: ("Restarting", "RestartStarted"),
    "VerticalScaling": ("VerticalScaling", "VerticalScalingStarted"),
    "HorizontalScaling": ("HorizontalScaling", "HorizontalScalingStarted"),
    "VolumeExpansion": ("VolumeExpanding", "VolumeExpansionStarted"),
    "Upgrade": ("VersionUpgrading", "VersionUpgradeStarted"),
    "Stop": ("Stopping", "StopStarted"),
    "Start": ("Starting", "StartStarted"),
}


def news(request: Object) -> News | None:
    """Once admitted, a reconfiguration or a restart has a Change, which is told of instead."""
    reason = objects.condition(request, "Ready").get("reason", "")
    what = {approval.AWAITING: "waits for approval", "Refused": "was refused", "Failed": "has failed"}.get(reason)
    at = status.stored(request, RequestStatus).completion_timestamp or notifications.since(request, "Stalled")
    if not what or not at or any(objects.condition(request, each) for each in ("Reconfigure", "Restarting")):
        return None
    title, namespace = objects.title(request), objects.namespace(request)
    command = f"trimtab {'approve' if reason == approval.AWAITING else 'why'} {title.lower()} -n {namespace}"
    return News(reason, at, f"{title} in {namespace} {what}", f"Cause: {notifications.cause(request)}", command)


def verdict(ended: Object) -> Outcome:
    """From upstream's conditions, since Ready is lost in a suspension, and absent if upstream ended the request."""
    phase = ended["status"]["phase"]
    is_invalid = objects.condition(ended, "Validated").get("status") == "False"
    is_refused = is_invalid or objects.condition(ended, "Ready").get("reason") == "Refused"
    state = State.READY if phase == "Succeed" else State.STALLED
    return Outcome(state, "Refused" if is_refused else phase, objects.condition(ended, phase).get("message", ""))


@dataclass(slots=True)
class Part:
    """One component's share of a request."""

    component: str
    change: Change | None  # None until it has begun
    running: Change | None = None  # in its component, be it this one or another
    obstacle: str = ""  # why it never will begin
    left: dict[str, dict[str, str]] = field(default_factory=dict)

    @property
    def revision(self) -> Revision | None:
        return history.revision(self.change, with_pods=True) if self.change else None

    @property
    def result(self) -> str:
        return history.result(self.change) if self.change else "Failed" if self.obstacle else "Running"

    @property
    def is_turning_back(self) -> bool:
        ending = self.change and self.change.ending
        return self.result not in ("Running", "Succeed") or ending not in (None, "Edited")

    @property
    def is_done(self) -> bool:
        return self.result == "Succeed" or bool(self.change and self.change.rollout and self.change.run.holding)

    @property
    def message(self) -> str:
        if self.change:
            return self.change.message
        return self.obstacle or (f"waiting for revision {self.running.number}" if self.running else "beginning")

    def is_over(self, request: OpsRequest, now: datetime) -> bool:
        """One that has not begun is over once the request is called off: its Configuration looks before it writes."""
        is_late = request.deadline is not None and now >= request.deadline
        is_off = request.spec.cancel or is_late or bool(objects.condition(request.obj, requests.ONE_FAILED))
        return self.result != "Running" or (is_off and self.change is None)


@dataclass(frozen=True, slots=True)
class Report:
    request: OpsRequest
    now: datetime
    counted: RequestStatus | None = None  # in place of the stored status

    def pending(self, why: str, recheck_at: datetime | None = None) -> Outcome:
        started = condition("Progressing", True, "OpsRequestProgressingStarted", "the request is accepted")
        new = msgspec.structs.replace(self._stored, phase="Pending", progress=_UNKNOWN, sequence=self.request.turn[1])
        return self._under_way(why, new, started, recheck_at=recheck_at)

    def awaiting(self, why: str) -> Outcome:
        return replace(self.pending(f"it waits for approval. {why}"), state=State.STALLED, reason=approval.AWAITING)

    def refused(self, why: str, reason: str) -> Outcome:
        return self._invalid(why, reason, RefusedError(why).followed_by("Nothing was changed"))

    def validated(self, warnings: list[str], generation: int) -> Outcome:
        message = "; ".join(f"warning: {warning}" for warning in warnings) or "the request is valid"
        type_, reason = _STARTED[self.request.spec.type]
        return self._under_way(
            "beginning",
            msgspec.structs.replace(
                self._stored, phase="Creating", start_timestamp=self._second, cluster_generation=generation
            ),
            condition("Validated", True, "ValidateOpsRequestPassed", message),
            condition(type_, True, reason, f"started on {', '.join(self.request.components) or self.request.cluster}"),
            recheck_at=self.now,
        )

    def running(self) -> Outcome:
        return self._under_way("beginning", msgspec.structs.replace(self._stored, phase="Running"), recheck_at=self.now)

    def working(self, message: str, recheck_at: datetime | None) -> Outcome:
        """For a day-2 request."""
        new, conditions = msgspec.structs.replace(self._stored), []
        if self.request.spec.cancel:
            new.phase, new.cancel_timestamp = "Cancelling", new.cancel_timestamp or self._second
            conditions.append(condition("Cancelled", False, "Canceling", "rolling back"))
        return self._under_way(message, new, *conditions, recheck_at=recheck_at)

    def progress(self, parts: list[Part]) -> Outcome:
        new, conditions = self._counted(parts), self._milestones(parts) if self._reconfigures else []
        if all(part.is_over(self.request, self.now) for part in parts):
            outcome = replace(self, counted=new)._end(parts)
            return replace(outcome, conditions=(*conditions, *outcome.conditions))
        if self.request.spec.cancel:
            new.phase, new.cancel_timestamp = "Cancelling", new.cancel_timestamp or self._second
            conditions.append(condition("Cancelled", False, "Canceling", "rolling back"))
        deadline = self.request.deadline
        is_news = any(
            c["type"] == requests.ONE_FAILED and not objects.condition(self.request.obj, c["type"]) for c in conditions
        )
        recheck_at = self.now if is_news else deadline if deadline and deadline > self.now else None
        return self._under_way(self._said(parts), new, *conditions, recheck_at=recheck_at)

    def ended(self, phase: str, message: str, excerpt: str = "", reason: str = "") -> Outcome:
        whole = status.with_excerpt(message, excerpt)
        conditions = {
            "Succeed": [condition("Succeed", True, "OpsRequestProcessedSuccessfully", message)],
            "Cancelled": [condition("Cancelled", True, "CancelSucceed", message)],
            "Aborted": [condition("Aborted", True, "Aborted", whole)],
        }.get(phase, [condition("Failed", False, "OpsRequestFailed", whole)])
        if self.request.spec.cancel and phase != "Cancelled":
            conditions.append(condition("Cancelled", True, "CancelFailed", "it was too late to cancel"))
        state = State.READY if phase == "Succeed" else State.STALLED
        new = msgspec.structs.replace(self._stored, phase=phase, completion_timestamp=self._second)
        return Outcome(state, reason or phase, message, excerpt, tuple(conditions), status=new, recheck_at=self.now)

    @property
    def _stored(self) -> RequestStatus:
        return self.counted or status.stored(self.request.obj, RequestStatus)

    @property
    def _second(self) -> datetime:
        return self.now.replace(microsecond=0)

    @property
    def _reconfigures(self) -> bool:
        return self.request.spec.type == requests.RECONFIGURING

    def _under_way(self, message: str, new: RequestStatus, *conditions: Object, recheck_at: datetime | None) -> Outcome:
        return Outcome(
            State.RECONCILING, PROGRESSING, message, conditions=conditions, status=new, recheck_at=recheck_at
        )

    def _invalid(self, why: str, reason: str, message: str) -> Outcome:
        outcome = self.ended("Failed", message, reason="Refused")
        return replace(outcome, conditions=(condition("Validated", False, reason, why), *outcome.conditions))

    def _said(self, parts: list[Part]) -> str:
        several = len(self.request.components) > 1
        return "; ".join(f"{part.component}: {part.message}" if several else part.message for part in parts)

    def _end(self, parts: list[Part]) -> Outcome:
        results = {part.result for part in parts}
        if results == {"Succeed"}:
            return self.ended("Succeed", self._said(parts))
        begun = [part for part in parts if part.result != "Running"]
        message = self._said(begun) or "it was called off before it began. Nothing was changed"
        if results == {"Refused"}:  # things changed after it was validated
            return self._invalid(message, "ValidateFailed", message)
        if results & {"Failed", "Refused"}:
            excerpt = next((part.revision.excerpt for part in parts if part.revision and part.revision.excerpt), "")
            return self.ended("Failed", message, excerpt)
        return self.ended("Cancelled" if self.request.spec.cancel else "Aborted", message)

    def _milestones(self, parts: list[Part]) -> list[Object]:
        revisions = [part.revision for part in parts if part.revision and part.revision.has_content]
        found = []
        if len(revisions) == len(parts) and not any(revision.expected for revision in revisions):
            found.append(
                condition("ReconfigureNoChanged", True, "ReconfigureNoChanged", "these values are live already")
            )
        elif revisions:
            summary = "; ".join(revision.summary for revision in revisions)
            found.append(condition("ReconfigurePersisted", True, "ReconfigurePersisted", summary))
            found.append(condition("ReconfigureRunning", True, "ReconfigureRunning", "the change is being applied"))
        if failing := [part for part in parts if part.is_turning_back]:
            found.append(condition(requests.ONE_FAILED, False, requests.ONE_FAILED, self._said(failing)))
        elif all(part.is_done for part in parts):
            found.append(condition(requests.ALL_DONE, True, requests.ALL_DONE, "every pod is confirmed"))
        return found

    def _counted(self, parts: list[Part]) -> RequestStatus:
        begun = {part.component: (part, part.revision) for part in parts if part.revision}
        done, expected = (sum(counts) for counts in zip((0, 0), *(_tally(r) for _, r in begun.values()), strict=True))
        items = {name: self._items(part, r) for name, (part, r) in begun.items() if self._reconfigures}
        # Upstream reports spec.reconfigure and spec.reconfigures apart. A sole component is in both places.
        single = self.request.spec.reconfigure.component_name if self.request.spec.reconfigure else parts[0].component
        return msgspec.structs.replace(
            self._stored,
            progress=f"{done}/{expected}" if expected else _UNKNOWN,
            components={name: _pods(part, r) for name, (part, r) in begun.items()},
            reconfiguring_status=items.get(single),
            reconfiguring_status_as_component=items,
        )

    def _items(self, part: Part, revision: Revision) -> ReconfiguringStatus:
        phase, result = {"Running": ("Upgrading", "Retry"), "Succeed": ("Finished", "None")}.get(
            revision.result, ("FailedAndPause", "Failed")
        )
        asked = [
            i.name for p in self.request.reconfigures if p.component_name == part.component for i in p.configurations
        ]
        done, expected = _tally(revision)
        return ReconfiguringStatus(
            tuple(
                ItemProgress(
                    name=name,
                    update_policy=revision.policy or "",
                    status=phase,
                    message=status.with_excerpt(revision.message, revision.excerpt),
                    succeed_count=done,
                    expected_count=expected,
                    last_status=result,
                    last_applied_configuration=part.left.get(name, {}),
                    updated_parameters=revision.updated.get(name, UpdatedParameters()),
                )
                for name in dict.fromkeys([*asked, *revision.updated, *part.left])
            )
        )


def _tally(revision: Revision) -> tuple[int, int]:
    return revision.confirmed, revision.expected


def _pods(part: Part, revision: Revision) -> ComponentProgress:
    phase = {"Running": "Updating", "Failed": "Failed"}.get(revision.result, "Running")
    details = tuple(msgspec.structs.replace(pod, group=part.component) for pod in revision.pods)
    return ComponentProgress(phase, revision.ended_at if phase == "Failed" else None, details)
