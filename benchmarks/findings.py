"""What a case found, and whether that meets its targets. It is stored as JSON."""

import operator
import statistics
import sys
from typing import Literal

import msgspec

_HOLDS = {"at most": operator.le, "under": operator.lt, "at least": operator.ge}


class Target(msgspec.Struct):
    relation: Literal["at most", "under", "at least"]
    bound: float


class Row(msgspec.Struct):
    """With a baseline, the target is for the ratio of the medians: ours to theirs, or for `at least` the reverse."""

    what: str
    unit: str
    ours: list[float]
    target: Target | None
    baseline: str = ""
    theirs: list[float] = []
    worst: bool = False  # every run has to meet the target, and not only the median

    @property
    def value(self) -> float:
        return max(self.ours) if self.worst else statistics.median(self.ours)

    @property
    def figure(self) -> float:
        if not self.theirs:
            return self.value
        theirs = statistics.median(self.theirs)
        return theirs / self.value if self.target and self.target.relation == "at least" else self.value / theirs

    @property
    def is_met(self) -> bool:
        return self.target is None or _HOLDS[self.target.relation](self.figure, self.target.bound)

    def cells(self) -> list[str]:
        """In the order of HEADINGS."""
        target = self.target
        bound = target and (f"{target.bound:.3g}x" if self.theirs else self._amount(target.bound))
        summary = "worst of" if self.worst else "median of"
        return [
            self.what,
            self._amount(self.value),
            f"{self.baseline}: {self._amount(statistics.median(self.theirs))}" if self.theirs else "",
            f"{self.figure:.2f}x" if self.theirs else "",
            f"{target.relation} {bound}" if target else "none",
            f"{summary} {len(self.ours)}" if self.ours[1:] else "1",
            "" if target is None else "met" if self.is_met else "**missed**",
        ]

    def _amount(self, value: float) -> str:
        return f"{value:{',.0f' if value >= 100 else '.3g'}} {self.unit}".strip()


HEADINGS = ["case", "Trimtab", "baseline", "ratio", "target", "runs", "result"]


class Point(msgspec.Struct):
    """One convergence, for the plot."""

    side: str
    workloads: int
    cpu_seconds: float
    megabytes: float


class Profile(msgspec.Struct):
    """Where the time of a row goes."""

    what: str
    runs: list[dict[str, float]]  # by part
    unit: str = "s"

    def table(self) -> str:
        medians = {part: statistics.median(run[part] for run in self.runs) for part in self.runs[0]}
        rows = [[part, f"{amount:.2f} {self.unit}"] for part, amount in medians.items()]
        return table([self.what, f"median of {len(self.runs)}"], rows)


class Findings(msgspec.Struct):
    rows: list[Row]
    points: list[Point] = []
    profiles: list[Profile] = []


class Record(msgspec.Struct):
    findings: Findings
    machine: str
    commit: str
    events: bool
    seconds: float


class InvalidRunError(Exception):
    """A side did other work than the case describes, so no figure can be taken from it."""


class SkippedError(Exception):
    """The case cannot run on this machine."""


def at_most(bound: float) -> Target:
    return Target("at most", bound)


def under(bound: float) -> Target:
    return Target("under", bound)


def at_least(bound: float) -> Target:
    return Target("at least", bound)


def table(headings: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (headings, ["---"] * len(headings), *rows))


def say(text: str) -> None:
    print(f"  {text}", file=sys.stderr, flush=True)
