"""The values that Sprig's functions return, with the fields and methods that they have in Go.

gotpl's own lack most of these. A template can reach the names in FIELDS and METHODS, and no others.
"""

from dataclasses import asdict, astuple, replace
from datetime import datetime, timezone
from typing import Any, Self

from goduration.go import Duration
from gotime import go
from gotpl.funcs.sprig import crypto, semver
from gotpl.runtime.gofmt import sprintf
from gotpl.runtime.results import FunctionResult
from gotpl.runtime.values import INVALID, UNTYPED_NIL


class Version(semver.Version):
    def String(self) -> str:
        return str(self)

    def Equal(self, other: Any) -> bool:
        return self.Compare(other) == 0

    def LessThan(self, other: Any) -> bool:
        return self.Compare(other) < 0

    def LessThanEqual(self, other: Any) -> bool:
        return self.Compare(other) <= 0

    def GreaterThan(self, other: Any) -> bool:
        return self.Compare(other) > 0

    def GreaterThanEqual(self, other: Any) -> bool:
        return self.Compare(other) >= 0

    def IncMajor(self) -> "Version":
        return self._released(self.Major + 1, 0, 0)

    def IncMinor(self) -> "Version":
        return self._released(self.Major, self.Minor + 1, 0)

    def IncPatch(self) -> "Version":
        return self._released(self.Major, self.Minor, self.Patch + (not self.Prerelease()))

    def _released(self, major: int, minor: int, patch: int) -> "Version":
        prefix = "v" if self.Original().startswith("v") else ""
        return Version(major, minor, patch, "", "", f"{prefix}{major}.{minor}.{patch}")


class _Named(int):
    """A number that prints as a text, as a month does."""

    _text: str

    def __new__(cls, number: int, text: str) -> Self:
        named = super().__new__(cls, number)
        named._text = text
        return named

    def String(self) -> str:
        return self._text

    def __str__(self) -> str:
        return self._text

    def __go_format__(self, spec: Any) -> str:
        return sprintf(f"%{spec.flags}{spec.width or ''}{spec.verb}", self._text if spec.verb in "sqv" else int(self))


class _Span(_Named):
    """A time.Duration, in nanoseconds."""

    def Hours(self) -> float:
        return self / 3600e9

    def Minutes(self) -> float:
        return self / 60e9

    def Seconds(self) -> float:
        return self / 1e9


class Time(datetime):
    """A datetime, since gotpl's functions take those."""

    @classmethod
    def of(cls, value: datetime) -> "Time":
        if (offset := value.utcoffset()) and value.tzname() in ("", "UTC"):  # Go names such a zone by its offset
            value = value.replace(tzinfo=timezone(offset, value.strftime("%z")))
        return cls.combine(value.date(), value.timetz())

    @property
    def _go(self) -> go.Time:
        return go.Time.from_datetime(datetime.combine(self.date(), self.timetz()))

    def __str__(self) -> str:
        return self.Format("2006-01-02 15:04:05.999999999 -0700 MST")

    def String(self) -> str:
        return str(self)

    def Format(self, layout: str) -> str:
        return self._go.format(layout)

    def Unix(self) -> int:
        return self._go.unix()

    def UnixMilli(self) -> int:
        return self._go.unix_milliseconds()

    def UnixMicro(self) -> int:
        return self._go.unix_microseconds()

    def UnixNano(self) -> int:
        return self._go.unix_nanoseconds()

    def Year(self) -> int:
        return self.year

    def Month(self) -> int:
        return _Named(self._go.month, self._go.month.name.title())

    def Day(self) -> int:
        return self.day

    def YearDay(self) -> int:
        return self._go.year_day

    def Weekday(self) -> int:
        return _Named(self._go.weekday, self._go.weekday.name.title())

    def Hour(self) -> int:
        return self.hour

    def Minute(self) -> int:
        return self.minute

    def Second(self) -> int:
        return self.second

    def Nanosecond(self) -> int:
        return self.microsecond * 1000

    def IsZero(self) -> bool:
        return self._go.is_zero()

    def UTC(self) -> "Time":
        return Time.of(self._go.utc().to_datetime())

    def Local(self) -> "Time":
        return Time.of(self.astimezone())

    def Add(self, nanoseconds: int) -> "Time":
        return Time.of(self._go.add(Duration(nanoseconds)).to_datetime())

    def AddDate(self, years: int, months: int, days: int) -> "Time":
        return Time.of(self._go.add_date(years, months, days).to_datetime())

    def Sub(self, other: Any) -> int:
        nanoseconds = self.UnixNano() - other.UnixNano()
        return _Span(nanoseconds, str(Duration(nanoseconds)))

    def Before(self, other: Any) -> bool:
        return bool(self < other)

    def After(self, other: Any) -> bool:
        return bool(self > other)

    def Equal(self, other: Any) -> bool:
        return bool(self == other)

    def Compare(self, other: Any) -> int:
        return self.After(other) - self.Before(other)


FIELDS = ("Cert", "Key", "Major", "Minor", "Patch")
METHODS = {name for cls in (Version, Time, _Span) for name in dir(cls) if name[0].isupper()} - set(FIELDS)


def as_in_go(value: object) -> object:
    """One of gotpl's versions or times as ours."""
    if isinstance(value, FunctionResult):
        return replace(value, value=as_in_go(value.value))
    if isinstance(value, semver.Version):
        return Version(*astuple(value))
    return Time.of(value) if isinstance(value, datetime) else value


def for_json(value: object) -> object:
    """gotpl writes nothing at all for a value that holds one of these."""
    match value:
        case dict():
            return {key: for_json(item) for key, item in value.items()}
        case list() | tuple() if value:  # an empty one may be Go's nil slice
            return [for_json(item) for item in value]
        case crypto.Certificate():
            return asdict(value)
        case Version():
            return str(value)
        case Time():
            return value.Format(go.RFC3339_NANO)
    return None if value is UNTYPED_NIL or value is INVALID else value
