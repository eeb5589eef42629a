"""What the client hands to the transport, whose imports are too slow for offline commands."""

from collections.abc import Callable
from dataclasses import dataclass


def allow() -> None:
    pass


@dataclass(slots=True, eq=False)
class Pulse:
    """When a watch last showed that it is not stuck."""

    resource: str
    at: float


@dataclass(slots=True)
class Call:
    method: str
    path: str
    params: dict[str, str]  # those with an empty value are left out
    headers: dict[str, str]
    data: bytes | None = None
    is_patient: bool = True
    guard: Callable[[], None] = allow
