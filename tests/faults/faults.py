"""The faults, and the points at which they strike."""

import re
from collections import Counter
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple


class Fault(StrEnum):
    KILL_BEFORE = "kill before"
    KILL_AFTER = "kill after"
    LOST_REPLY = "lost reply"
    CONFLICT = "409"
    THROTTLED = "429"
    SERVER_ERROR = "500"
    PAUSED_LEADER = "paused leader"
    REPLACED = "re-created"
    RESTORED = "restored"
    STALE_WATCH = "stale watch"
    DROPPED_EVENT = "dropped event"
    GONE = "410"


ANSWERS = (Fault.CONFLICT, Fault.THROTTLED, Fault.SERVER_ERROR)
OF_WATCHES = (Fault.STALE_WATCH, Fault.DROPPED_EVENT, Fault.GONE)
OF_ANY_WRITE = (Fault.LOST_REPLY, *ANSWERS)
_UNDELIVERED = (Fault.KILL_BEFORE, Fault.PAUSED_LEADER, *ANSWERS)

OPERATOR, RUNNER, WATCH = "operator", "runner", "watch"
REPORT = " to report"  # ends the name of a write that is repeated for as long as there is progress to tell of


def in_any_namespace(text):
    """A workflow's managed properties have its namespace, so their copy has another name in each play."""
    return re.sub(r"(-managed-props)-[0-9a-f]{10}\b", r"\1-HASH", text)


class Point(NamedTuple):
    """The `nth` time in a step that `who` does `what`. Unlike a position, this survives another order of writes."""

    who: str
    what: str
    nth: int

    def __str__(self):
        return f"{self.who} {self.what} #{self.nth}"


@dataclass(frozen=True)
class Injection:
    fault: Fault
    point: Point

    def __str__(self):
        return f"{self.fault} at {self.point}"


class Trigger:
    """Notes the points that one step passes, and fires each of its injections at most once."""

    def __init__(self, injections=()):
        self._armed = {injection.point: injection for injection in injections}
        self._counts = Counter()
        self.points, self.fired = [], []

    def passing(self, who, what):
        what = in_any_namespace(what)
        point = Point(who, what, self._counts[who, what] + 1)
        injection = self._armed.pop(point, None)
        # A write that does not arrive is sent again. Counting it twice would shift the points after it.
        if injection is None or injection.fault not in _UNDELIVERED:
            self._counts[who, what] += 1
            self.points.append(point)
        if injection:
            self.fired.append(injection)
        return injection and injection.fault
