"""Why a change does not begin."""

from datetime import datetime

from trimtab.errors import TrimtabError


class RefusedError(TrimtabError):
    """The change cannot work as it is. Nothing was written. The message has no secret value."""

    def followed_by(self, sentence: str) -> str:
        return f"{self}{'' if str(self).endswith(('.', '?')) else '.'} {sentence}"


class AbsentError(RefusedError):
    """Something that the change needs does not exist, and may be on its way."""


class NotYetError(TrimtabError):
    """The change has to wait, until a watch tells, or at most `until`."""

    def __init__(self, message: str, until: datetime | None = None) -> None:
        super().__init__(message)
        self.until = until
