"""How a step's work fails."""

from trimtab.errors import TrimtabError


class RunError(TrimtabError):
    """It would fail again in the same way, or is not safe to repeat. The step waits for other inputs, or a reset."""


class PassingError(RunError):
    """It may work later with the same inputs, so the step is tried again."""
