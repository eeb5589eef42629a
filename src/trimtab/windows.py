"""Cron windows, in which steps or restarts may begin. The syntax is robfig/cron's, with ranges that may wrap."""

import functools
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from pathlib import Path
from typing import NamedTuple, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError

from trimtab.runtime.failures import InvalidError

LEAD = timedelta(minutes=10)  # a window is open while its next minute is nearer than this
HORIZON_YEARS = 5  # takes in a leap day

_SECOND, _MINUTE, _DAY = timedelta(seconds=1), timedelta(minutes=1), timedelta(days=1)
_ZONE_PREFIX = re.compile(r"\s*(?:CRON_)?TZ=(\S*)")
_TERM = re.compile(r"(?:[*?]|(?P<first>\w{1,9})(?:-(?P<last>\w{1,9}))?)(?:/(?P<step>\d{1,9}))?", re.ASCII)


class _Unit(NamedTuple):
    name: str
    values: range
    words: Sequence[str] = ()


_UNITS = (
    _Unit("minute", range(60)),
    _Unit("hour", range(24)),
    _Unit("day of the month", range(1, 32)),
    _Unit("month", range(1, 13), ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")),
    _Unit("day of the week", range(7), ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")),
)


@dataclass(frozen=True, slots=True)
class Window:
    expression: str = "0 * * * * *"  # as cronsim takes it
    zone: tzinfo = UTC

    @classmethod
    def parse(cls, text: str, field: str) -> Self:
        """An empty text is always open."""
        if not text.strip():
            return cls()
        prefix = _ZONE_PREFIX.match(text)
        try:
            zone = _zone(prefix[1]) if prefix else _own_zone()
            return cls(_translated(text[prefix.end() :] if prefix else text), zone)
        except ValueError as error:
            raise InvalidError(field, str(error)) from None

    def opens_at(self, now: datetime) -> datetime:
        """`now` itself if the window is open, else the first whole second at which it is."""
        # In UTC, since Python compares and subtracts two times of one zone by their wall clocks.
        edge = next(self._minutes_after(now)).astimezone(UTC) - LEAD
        return now if now.astimezone(UTC) > edge else edge + _SECOND

    def begins_at(self, now: datetime) -> datetime:
        """With no lead: `now` itself within one of its minutes, and else the next of those."""
        return max(now, next(self._minutes_after(now - _MINUTE)).astimezone(UTC))

    def _minutes_after(self, moment: datetime) -> CronSim:
        return CronSim(self.expression, moment.astimezone(self.zone))


def opening(windows: Sequence[Window], now: datetime) -> datetime | None:
    """The first moment at which all are open. None if there is none within HORIZON_YEARS."""
    # Windows can miss each other all day long for years, but there are few kinds of day. Each is searched once.
    calendars = [(window._minutes_after(now), window.zone) for window in windows]
    searched = set()
    start = now.astimezone(UTC)
    for _ in range(HORIZON_YEARS * 366):
        end = start + _DAY
        kind = tuple(_kind_of_day(cron, zone, start, end + LEAD) for cron, zone in calendars)
        if kind not in searched and (found := _first_shared(windows, start, end)):
            return found
        searched.add(kind)
        start = end
    return None


def _first_shared(windows: Sequence[Window], moment: datetime, end: datetime) -> datetime | None:
    while moment < end:
        latest = max((window.opens_at(moment) for window in windows), default=moment)
        if latest == moment:
            return moment
        moment = latest
    return None


def _kind_of_day(cron: CronSim, zone: tzinfo, start: datetime, end: datetime) -> tuple[object, ...]:
    """All that decides when a window is open between two times of day: the zone's offsets, and which dates match."""
    first, last = start.astimezone(zone), end.astimezone(zone)
    dates = (first.date(), first.date() + _DAY, last.date())
    return first.utcoffset(), last.utcoffset(), *(day.month in cron.months and cron.match_day(day) for day in dates)


def _translated(text: str) -> str:
    """Spell every field out, since cronsim follows Debian's cron on steps, on `?` and on the two day fields."""
    fields = text.split()
    if len(fields) != len(_UNITS):
        raise ValueError(
            f"{text.strip()!r} is not five fields; give the minute, hour, day of the month, month and day of the week, "
            "such as '* 20-04 * * MON-FRI'"
        )
    # With a field for seconds it also drops Debian's habit of moving a time that the clocks skip.
    expression = " ".join(["0", *map(_spelled_out, fields, _UNITS)])
    try:
        CronSim(expression, datetime.min.replace(tzinfo=UTC))
    except CronSimError:
        raise ValueError(f"day {fields[2]} of month {fields[3]} never comes; give a date that exists") from None
    return expression


def _spelled_out(field: str, unit: _Unit) -> str:
    terms = list(filter(None, field.split(","))) or [field]
    values = {value for term in terms for value in _values(term, unit)}
    # Only a star leaves a day field unrestricted. `*/2` and `0-6` do not, and then either day field may match.
    return "*" if {"*", "?", "*/1", "?/1"}.intersection(terms) else ",".join(map(str, sorted(values)))


def _values(term: str, unit: _Unit) -> list[int]:
    parts = _TERM.fullmatch(term)
    if not parts or not (step := int(parts["step"] or 1)):
        raise ValueError(f"cannot read the {unit.name} {term!r}; write *, a value, a range such as 1-5, or */2")
    values = list(unit.values)
    if parts["first"]:
        first = _position(parts["first"], unit)
        if parts["last"]:
            last = _position(parts["last"], unit)
            values = values[first : last + 1] if first <= last else values[first:] + values[: last + 1]
        else:
            values = values[first:] if parts["step"] else [values[first]]
    return values[::step]


def _position(word: str, unit: _Unit) -> int:
    if word.upper() in unit.words:
        return unit.words.index(word.upper())
    if word.isdecimal() and int(word) in unit.values:
        return unit.values.index(int(word))
    words = f", or {unit.words[0]} to {unit.words[-1]}" if unit.words else ""
    raise ValueError(f"there is no {unit.name} {word!r}; use {unit.values[0]} to {unit.values[-1]}{words}")


def _zone(name: str) -> tzinfo:
    if name == "Local":  # Go's name for it
        return _own_zone()
    try:
        return UTC if name == "UTC" else ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError, RecursionError):  # each / is tried as a package of tzdata
        raise ValueError(f"there is no time zone {name!r}; give one such as TZ=Europe/Amsterdam") from None


def _own_zone() -> tzinfo:
    return _system_zone(os.environ.get("TZ", "/etc/localtime").removeprefix(":"))


@functools.cache
def _system_zone(name: str) -> tzinfo:
    """The standard library knows the process's offset of the moment, but not its rules."""
    try:
        if not name.startswith("/"):
            return ZoneInfo(name)
        with Path(name).open("rb") as file:
            return ZoneInfo.from_file(file)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return UTC
