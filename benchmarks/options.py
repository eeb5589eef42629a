"""What the command line chose."""

from dataclasses import dataclass
from pathlib import Path

WORKERS = 16  # the operator's default, and so every side's


@dataclass(frozen=True)
class Options:
    scale: float
    rounds: int
    fills: int
    events: bool
    profiles: Path | None

    def sized(self, count: int) -> int:
        return max(1, round(count * self.scale))
