"""From a cause to what a user reads."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta

from trimtab.health.causes import Cause, Clock, Severity
from trimtab.runtime import names
from trimtab.runtime.status import Outcome, State

SCALED_TO_ZERO = "ScaledToZero"
DEFAULT_DEADLINE = timedelta(minutes=10)  # as Kubernetes gives a Deployment

_CONTROL_CODES = re.compile(r"\x1b\[[0-9;?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")


@dataclass(frozen=True, slots=True)
class ExcerptLimit:
    lines: int
    line_bytes: int


IN_STATUS = ExcerptLimit(lines=5, line_bytes=200)
IN_FULL = ExcerptLimit(lines=30, line_bytes=1000)


@dataclass(frozen=True, slots=True)
class Health:
    state: State
    reason: str
    summary: str
    fix: str = ""
    excerpt: str = ""
    since: datetime | None = None
    recheck_at: datetime | None = None
    overdue: bool = False  # it stalled by lasting too long, so `since` is when the trouble began
    still_serving: int = 0  # ready pods of earlier revisions

    @property
    def explanation(self) -> str:
        if self.still_serving and self.state is not State.READY:
            pods = f"{self.still_serving} pod{'s' if self.still_serving > 1 else ''}"
            return f"{self.summary}; the previous revision still serves with {pods}"
        return self.summary

    @property
    def cannot_make_a_pod(self) -> bool:
        """Only Events tell of these. A volume is not among them, since it may take minutes to attach."""
        return self.reason in ("QuotaExceeded", "PodsRefused") or (
            self.reason == "PodNotSetUp" and "sandbox" in self.summary
        )

    def as_outcome(self) -> Outcome:
        message = f"{self.explanation}. {self.fix}." if self.fix else self.explanation
        return Outcome(self.state, self.reason, message, self.excerpt, recheck_at=self.recheck_at)


def judge(cause: Cause, clock: Clock, deadline: timedelta, *, timed_out: bool = False) -> Health:
    """A failure stalls at once. Anything else stalls once it has lasted for `deadline`."""
    state, reason, summary, fix = State.STALLED, cause.reason, cause.summary, cause.fix
    if cause.severity is not Severity.FAILURE:
        if not timed_out and not (cause.since and clock.has_passed(cause.since + deadline)):
            state = State.RECONCILING
        elif cause.severity is Severity.NORMAL:
            reason, summary = "ProgressDeadlineExceeded", f"no progress for {deadline.total_seconds():.0f} s: {summary}"
            fix = "Look at the pods' Events, or raise progressDeadlineSeconds"
    overdue = state is State.STALLED and cause.severity is not Severity.FAILURE
    return Health(state, reason, summary, fix, since=cause.since, recheck_at=clock.next_change, overdue=overdue)


def printable(text: str) -> str:
    return _CONTROL_CODES.sub("", text)


def excerpt(text: str, limit: ExcerptLimit) -> str:
    """The end of a program's output, bounded and safe to print on a terminal."""
    lines = [line.rstrip() for line in printable(text).split("\n") if line.strip()]
    return "\n".join(names.clipped(line, limit.line_bytes) for line in lines[-limit.lines :])
