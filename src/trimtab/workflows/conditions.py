"""Upstream's conditions, which have a `lastUpdateTime`. All of this is pure."""

from datetime import datetime

from trimtab.kube import objects
from trimtab.kube.objects import Object
from trimtab.runtime import status


def running(reason: str, message: str) -> Object:
    """An empty reason says that it runs."""
    return status.condition("Running", not reason, reason, message if reason else "")


def unknown(type_: str) -> Object:
    return status.condition(type_, False, "", "") | {"status": "Unknown"}


def timed(obj: Object, condition: Object, now: datetime) -> Object:
    """The time moves only when another field does."""
    old = objects.condition(obj, condition["type"])
    is_same = all(old.get(field, "") == condition[field] for field in ("status", "reason", "message"))
    return condition | {"lastUpdateTime": (is_same and old.get("lastUpdateTime")) or objects.format_time(now)}
