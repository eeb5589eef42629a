"""What the two ways of running a step have in common."""

from dataclasses import dataclass
from datetime import datetime
from typing import Protocol

from trimtab.environments.execution.runs import Request, Run
from trimtab.runtime.controller.context import Context

PROGRAM = "trimtab.environments.runner"


@dataclass(frozen=True, slots=True)
class Liveness:
    is_over: bool = False  # the runner has ended, or will never start
    detail: str = ""
    look_again: datetime | None = None


class Launcher(Protocol):
    async def admit(self, context: Context, request: Request) -> None:
        """Raise StepError if the request cannot be run in this way."""

    async def ensure(self, context: Context, run: Run) -> Liveness:
        """Start a runner if the run is unclaimed and has none, and say how it is. It is called on every pass."""
