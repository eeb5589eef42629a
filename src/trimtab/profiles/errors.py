"""The ways in which asking a program can fail."""

from trimtab.errors import TrimtabError


class UnavailableError(TrimtabError):
    """The program cannot be asked, or a check could not run. It never counts as a pass."""


class BusyError(UnavailableError):
    """It answers, but cannot yet say that a value is live."""


class DeniedError(UnavailableError):
    """It answers, and will not let us in. Waiting does not help."""


class RejectedError(TrimtabError):
    """The program, or a reload command, said no. The message is its own, so it may hold a secret value."""
