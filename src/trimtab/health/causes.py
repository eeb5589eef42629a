"""Why something does not run."""

import enum
from dataclasses import dataclass
from datetime import datetime, timedelta

from trimtab.kube import objects
from trimtab.kube.objects import Object, dig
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

    @property
    def started(self) -> datetime | None:
        """When the run began that wrote this log."""
        statuses = (
            *dig(self.pod, "status", "initContainerStatuses", default=()),
            *dig(self.pod, "status", "containerStatuses", default=()),
        )
        own: Object = next((status for status in statuses if status["name"] == self.container), {})
        runs = own.get("lastState" if self.previous else "state", {}).values()
        stamps = (run.get(field) for run in runs for field in ("startedAt", "finishedAt"))
        # The runtime gives 1970 as the start of a container that could not start.
        return next((objects.parse_time(stamp) for stamp in stamps if stamp and not stamp.startswith("1970")), None)


@dataclass(frozen=True, slots=True)
class Cause:
    severity: Severity
    reason: str
    summary: str
    fix: str = ""
    since: datetime | None = None
    source: LogSource | None = None  # the run of a container that the excerpt is from
    output: str | None = None  # the excerpt's text, if that is not the run's log. It may hold anything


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
