"""The ways in which a reconcile ends early."""

import contextlib
from collections.abc import Iterable, Iterator

from trimtab.errors import TrimtabError
from trimtab.kube.errors import ApiError, KubeError

# How a server-side apply refuses a field that the kind lacks, and a value such as a quantity that does not parse.
_MALFORMED = ("failed to create typed patch object", "failed to convert new object")


class OutdatedError(Exception):
    """The pass acted on a view that is no longer true. Nothing is wrong: read again, and decide again."""


class InvalidError(TrimtabError):
    """The object asks for something impossible. Only an edit helps."""

    def __init__(self, field: str, problem: str) -> None:
        super().__init__(f"{field}: {problem}")
        self.field, self.problem = field, problem
        self.further: Iterable[InvalidError] = ()  # other mistakes. A status names the first, and `validate` all


def raise_all(problems: Iterator[InvalidError]) -> None:
    """The rest are looked for only if somebody reads them."""
    if first := next(problems, None):
        first.further = problems
        raise first


class StepError(TrimtabError):
    """A named step failed. `stalled` says that a person has to act, and `retry` that no watch will tell us when."""

    def __init__(
        self, step: str, cause: str, *, reason: str, stalled: bool, retry: bool, is_own_fault: bool = True
    ) -> None:
        super().__init__(f"{step}: {cause}")
        self.step = step
        self.cause = cause
        self.reason = reason
        self.stalled = stalled
        self.retry = retry
        self.is_own_fault = is_own_fault  # false if no other spec would fare better


@contextlib.contextmanager
def step(name: str) -> Iterator[None]:
    """Name what is being done, as `cannot ...`, for the status and the Event if it fails."""
    try:
        yield
    except InvalidError as error:
        raise StepError(name, str(error), reason="InvalidSpec", stalled=True, retry=False) from error
    except KubeError as error:
        code = error.code if isinstance(error, ApiError) else None
        if code == 409 or (isinstance(error, ApiError) and error.is_namespace_terminating):
            raise OutdatedError from error
        if code == 500 and any(sign in str(error) for sign in _MALFORMED):
            code = 422
        # Even a refusal is retried: it can hang on a quota, a policy or a port that somebody else holds.
        reason = {400: "Refused", 413: "Refused", 422: "Refused", 403: "Forbidden"}.get(code or 0)
        raise StepError(
            name, str(error), reason=reason or "ReconcileError", stalled=bool(reason), retry=True
        ) from error
