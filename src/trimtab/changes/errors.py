"""Why a change does not begin."""

from datetime import datetime, timedelta

from trimtab.errors import TrimtabError

UNANSWERED = "Unanswered"  # as the reason of a condition
INVALID_TARGET = "InvalidTarget"
QUEUED = "Queued"  # another workload that shares the ConfigMap takes the edit first
BLOCKED = "Blocked"  # and has not got through with it
FROZEN, DEFERRED, FLAPPING = "Frozen", "OutsideWindow", "Flapping"
IN_TURN = (QUEUED, FROZEN, DEFERRED)  # it goes on by itself, and nothing is wrong
LOOK_AGAIN = timedelta(seconds=5)  # no watch tells when a server answers


class RefusedError(TrimtabError):
    """The change cannot work as it is. Nothing was written. The message has no secret value."""

    def followed_by(self, sentence: str) -> str:
        return f"{self}{'' if str(self).endswith(('.', '?')) else '.'} {sentence}"


class NotGuardedError(RefusedError):
    """The workload is not this guard's: it has not opted in, or another guard has it."""


class HarmfulError(RefusedError):
    """The servers would load these files and then fail their clients, so an edit must not stay where they can."""


class RejectedFilesError(RefusedError):
    """By the program's own check, in a pod that may lack what a coming pod template brings."""


class AbsentError(RefusedError):
    """Something that the change needs does not exist, and may be on its way."""


class UnansweredError(AbsentError):
    """A check could not run, so it has not passed. It may run later."""


class NotYetError(TrimtabError):
    """The change has to wait, until a watch tells, or at most `until`."""

    def __init__(self, message: str, until: datetime | None = None) -> None:
        super().__init__(message)
        self.until = until
