"""Telling people about an object that needs them. A feature opts in with `Resource.news`."""

from dataclasses import dataclass
from datetime import datetime

from trimtab.kube import objects
from trimtab.kube.objects import Object
from trimtab.runtime import status


@dataclass(frozen=True, slots=True)
class News:
    id: str
    """Tells it from the object's other news. It must be the same after a restore, which drops status and UIDs."""
    at: datetime
    """When it happened."""
    title: str
    cause: str
    command: str


def cause(obj: Object) -> str:
    """Its Ready message, without the output of the user's program, which stays in the cluster."""
    message: str = objects.condition(obj, "Ready").get("message", "")
    return message.partition(f"\n{status.EXCERPT_HEADING}")[0]


def since(obj: Object, condition: str) -> datetime | None:
    time = objects.condition(obj, condition).get("lastTransitionTime")
    return objects.parse_time(time) if time else None
