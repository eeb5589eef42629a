"""Saying where a job failed, and whether another try can help."""

import contextlib
from collections.abc import Iterator

from trimtab.environments.errors import PassingError, RunError
from trimtab.errors import TrimtabError
from trimtab.kube.errors import ApiError, KubeError


class UnresolvedError(RunError):
    """A template asks for a file or a vault secret that is not to be had."""


@contextlib.contextmanager
def at(place: str) -> Iterator[None]:
    """Turn any error that is meant for a person into a step's error that starts with `place`."""
    try:
        yield
    except TrimtabError as error:
        raise (PassingError if _may_pass(error) else RunError)(f"{place}: {error}") from error


def is_invalid(error: ApiError) -> bool:
    """Whether the API server objects to the manifest itself. A webhook or a policy can change its mind."""
    if "admission webhook" in str(error) or "ValidatingAdmissionPolicy" in str(error):
        return False
    # A field that the kind lacks is answered with a 500.
    return error.code in (400, 405, 413, 422) or "failed to create typed patch object" in str(error)


def _may_pass(error: TrimtabError) -> bool:
    return not is_invalid(error) if isinstance(error, ApiError) else isinstance(error, KubeError | PassingError)
