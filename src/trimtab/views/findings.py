"""What `status` and `why` say about one object."""

from collections.abc import Iterator
from typing import Any

import msgspec

from trimtab.kube import objects
from trimtab.kube.objects import Object
from trimtab.runtime import status
from trimtab.runtime.status import State

UNKNOWN = "Unknown"

_WARNING = (
    "FlowValid",
    "Discovered",
    "Drifted",
    "ScalingActive",
)  # conditions that have a message only when something is amiss


class Finding(msgspec.Struct, omit_defaults=True):
    """Also the format of `-o json`."""

    kind: str
    namespace: str
    name: str
    state: str = ""
    reason: str = ""
    message: str = ""
    fix: str = ""
    excerpt: str = ""
    unsupported: str = ""
    warnings: list[str] = []
    children: list["Finding"] = []

    @classmethod
    def about(cls, obj: Object, **fields: Any) -> "Finding":
        return cls(obj["kind"], objects.namespace(obj), objects.name(obj), **fields)

    def walk(self) -> Iterator["Finding"]:
        yield self
        for child in self.children:
            yield from child.walk()


def under_guard(workload: Finding, guard: Finding) -> Finding:
    """A workload is no better off than its guard, which knows of an edit that never reached the pods."""
    is_worse = guard.state == State.STALLED.value != workload.state or (
        guard.state == State.RECONCILING.value and workload.state == State.READY.value
    )
    if is_worse:
        workload.state, workload.reason = guard.state, guard.reason
        workload.message += f", but {guard.kind}/{guard.name} is {guard.state.lower()}"
    workload.children.insert(0, guard)
    return workload


def from_status(obj: Object) -> Finding:
    """What the operator has recorded about one of our objects."""
    ready = objects.condition(obj, "Ready")
    if objects.is_terminating(obj) and ready.get("status") != "False":
        return Finding.about(obj, state=State.RECONCILING.value, reason="Terminating", message="it is being deleted")
    if ready.get("reason") != status.SUSPENDED and not status.is_current(obj):
        message = "the operator has yet to act on this spec. If that lasts, check that `trimtab run` is running"
        return Finding.about(obj, state=UNKNOWN, reason="NotObserved", message=message)
    state = next((s.value for s in State if objects.condition(obj, s.value).get("status") == "True"), UNKNOWN)
    message, _, excerpt = ready.get("message", "").partition(f"\n{status.EXCERPT_HEADING}\n")
    unsupported = objects.condition(obj, "Unsupported").get("message", "")
    reason = ready.get("reason", "")
    warnings = [line for type_ in _WARNING for line in objects.condition(obj, type_).get("message", "").splitlines()]
    return Finding.about(
        obj, state=state, reason=reason, message=message, excerpt=excerpt, unsupported=unsupported, warnings=warnings
    )
