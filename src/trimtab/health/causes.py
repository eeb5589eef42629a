"""Why something does not run."""

import enum
from dataclasses import dataclass
from datetime import datetime, timedelta

from trimtab.kube import objects
from trimtab.kube.objects import Object
from trimtab.runtime import names

PATIENCE = timedelta(seconds=30)  # how long a wait that every start-up has counts as normal


class Severity(enum.IntEnum):
    NORMAL = 0  # part of starting up
    SUSPECT = 1  # worth naming, but it can clear by itself: a failure only once the deadline has passed
    FAILURE = 2


@dataclass(frozen=True, slots=True)
class LogSource:
    pod: Object
    container: str
    previous: bool


@dataclass(frozen=True, slots=True)
class Cause:
    severity: Severity
    reason: str
    summary: str
    fix: str = ""
    since: datetime | None = None
    output: str = ""  # written by the user's program, so it may hold anything
    log: LogSource | None = None


class Clock:
    """A fixed `now` that notes the next moment at which one of the answers it gave will change."""

    def __init__(self, now: datetime) -> None:
        self.now = now
        self.next_change: datetime | None = None

    def has_passed(self, moment: datetime) -> bool:
        if moment > self.now:
            self.next_change = min(moment, self.next_change or moment)
        return moment <= self.now


def quoted(message: str) -> str:
    """Kubernetes' own words, bounded and fit to sit inside a sentence."""
    return names.clipped(" ".join(message.split()), 400).removesuffix(".")


def last_seen(event: Object) -> datetime:
    series = event.get("series") or {}
    stamp = series.get("lastObservedTime") or event.get("lastTimestamp") or event.get("eventTime")
    return objects.parse_time(stamp or event["metadata"]["creationTimestamp"])


def newest_first(events: list[Object], *reasons: str) -> list[Object]:
    return sorted((event for event in events if event.get("reason") in reasons), key=last_seen, reverse=True)
