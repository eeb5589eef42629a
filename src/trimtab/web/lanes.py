"""Where each entry lies along the timeline. All of this is pure."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from trimtab.views.history.entries import Entry

_TICKS = 5
_SHORTEST = timedelta(minutes=2)


@dataclass(frozen=True, slots=True)
class Bar:
    entry: Entry
    start: float  # in percent
    width: float


@dataclass(frozen=True, slots=True)
class Chart:
    ticks: list[datetime]
    lanes: dict[tuple[str, str], list[Bar]]  # by namespace and subject, the one that changed last first


def chart(entries: Sequence[Entry], since: datetime | None, now: datetime) -> Chart:
    """It spans only the time that has entries, so that changes a minute apart can be told apart. They are in order."""
    end = max([now, *(entry.ended_at or entry.started_at for entry in entries)])  # the cluster's clock may be ahead
    first = min((entry.started_at for entry in entries), default=end)
    start = min(max(first, since or first), end - _SHORTEST)
    lanes: dict[tuple[str, str], list[Bar]] = {}
    for entry in reversed(entries):
        left, right = (
            max(0, (time - start) / (end - start) * 100) for time in (entry.started_at, entry.ended_at or end)
        )
        lanes.setdefault((entry.namespace, entry.subject), []).insert(
            0, Bar(entry, round(left, 1), round(right - left, 1))
        )
    return Chart([start + (end - start) * step / (_TICKS - 1) for step in range(_TICKS)], lanes)
