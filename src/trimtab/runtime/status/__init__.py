"""The status that every kind shares, and the pure step from a pass's outcome to the next status."""

import enum
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, TypeVar

import msgspec

from trimtab import redaction
from trimtab.kube import objects
from trimtab.kube.client import Client
from trimtab.kube.kinds import Kind
from trimtab.kube.objects import Object, dig
from trimtab.runtime import marks, names
from trimtab.runtime.crd import models
from trimtab.runtime.crd.models import Model
from trimtab.runtime.failures import StepError

MAX_MESSAGE_BYTES = 4096
EXCERPT_HEADING = "Its last output:"
PROGRESSING = "Progressing"
SUSPENDED = "Suspended"

_WHILE_TRUE = ("Reconciling", "Stalled", "Unsupported")  # absent otherwise


class Condition(Model):
    type: str
    """Ready, Reconciling, Stalled, Unsupported, or a type that the kind adds."""
    status: str
    """True, False or Unknown."""
    reason: str = ""
    """The cause, as one identifier."""
    message: str = ""
    """The cause and what to do about it."""
    last_transition_time: datetime | None = None
    """When the status last changed."""
    observed_generation: int | None = None
    """The generation of the spec that the condition describes."""


KEYED_BY_TYPE = {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]}


class Status(Model):
    observed_generation: int = -1
    """(Trimtab) The generation of the spec that this status describes."""
    conditions: Annotated[tuple[Condition, ...], msgspec.Meta(extra_json_schema=KEYED_BY_TYPE)] = ()
    """Ready is always present. Reconciling, Stalled and Unsupported appear while they are true."""
    last_handled_reconcile_at: str = ""
    """(Trimtab) The last value of the annotation trimtab.dev/reconcile-at that was acted on."""


class State(enum.Enum):
    READY = "Ready"
    RECONCILING = "Reconciling"  # on its way, or waiting for something that can come by itself
    STALLED = "Stalled"  # a person has to act


@dataclass(frozen=True, slots=True)
class Outcome:
    """What a pass found."""

    state: State
    reason: str
    message: str
    excerpt: str = ""  # text that the user's program wrote: it follows the message in status, and goes nowhere else
    conditions: tuple[Object, ...] = ()  # the kind's own; stored ones of other types stay
    unsupported: tuple[str, ...] | None = None  # None if the pass did not get far enough to know
    failed_step: str | None = None
    recheck_at: datetime | None = None
    is_routine: bool = False  # not Ready, and still no cause for a warning
    status: Status | None = None
    """The kind's whole status, usually `stored` with changes. None leaves the kind's own fields as they are.

    A field at its default is removed. The fields of the base `Status` are the runtime's, and are ignored here.
    """


S = TypeVar("S", bound=Status)


def stored(obj: Object, model: type[S]) -> S:
    """A copy of the object's status, for a pass to change. A field that does not fit the model reads as absent."""
    found: Object = obj.get("status") or {}
    try:
        return msgspec.convert(found, model)
    except msgspec.ValidationError:  # another operator wrote it, under its own schema
        return msgspec.convert({key: value for key, value in found.items() if _fits({key: value}, model)}, model)


def of_failure(error: StepError) -> Outcome:
    state = State.STALLED if error.stalled else State.RECONCILING
    return Outcome(state, error.reason, str(error), failed_step=error.step)


def is_reconcile_requested(obj: Object) -> bool:
    request = objects.annotations(obj).get(marks.RECONCILE_AT)
    return bool(request) and request != dig(obj, "status", "lastHandledReconcileAt")


def is_requested_anew(obj: Object) -> bool:
    """Not by an annotation that it was created with: a restore brings that back without the status that answered."""
    return is_reconcile_requested(obj) and bool(dig(obj, "status", "conditions"))


def is_current(obj: Object) -> bool:
    """Whether the status describes the spec as it is now."""
    return bool(dig(obj, "status", "observedGeneration") == obj["metadata"].get("generation"))


def with_excerpt(message: str, excerpt: str) -> str:
    return f"{message}\n{EXCERPT_HEADING}\n{excerpt}" if excerpt else message


def after(obj: Object, outcome: Outcome, now: datetime) -> Object:
    """The status that follows a pass. It equals the stored one if the pass found nothing new."""
    message = with_excerpt(outcome.message, outcome.excerpt)
    conditions = [condition("Ready", outcome.state is State.READY, outcome.reason, message)]
    if outcome.state is not State.READY:
        conditions.append(condition(outcome.state.value, True, outcome.reason, message))
    if outcome.unsupported:
        conditions.append(condition("Unsupported", True, "FieldsNotActedOn", "; ".join(outcome.unsupported)))
    elif outcome.unsupported is None and (known := objects.condition(obj, "Unsupported")):
        conditions.append(known)

    generation = obj["metadata"]["generation"]
    status = dig(obj, "status", default={}) | _changed_fields(obj, outcome.status)
    status["observedGeneration"] = generation
    conditions += outcome.conditions
    status["conditions"] = _merged(obj, [c | {"observedGeneration": generation} for c in conditions], now)
    if is_reconcile_requested(obj):
        status["lastHandledReconcileAt"] = objects.annotations(obj)[marks.RECONCILE_AT]
    return {key: value for key, value in status.items() if value is not None}


async def write(client: Client, kind: Kind, obj: Object, new: Object) -> Object:
    """It fails with 409 if anything, the spec included, has changed since `obj` was read."""
    patch: list[Object] = [
        {"op": "replace", "path": "/metadata/resourceVersion", "value": obj["metadata"]["resourceVersion"]},
        {"op": "add", "path": "/status", "value": new},
    ]
    return await client.patch(kind, obj, patch, subresource="status")


def while_suspended(obj: Object, now: datetime) -> Object:
    """Nobody looks at a suspended object, so Ready is unknown, and `observedGeneration` stays behind."""
    message = f"suspended; remove the annotation {marks.SUSPEND} to resume"
    ready = condition("Ready", False, SUSPENDED, message) | {"status": "Unknown"}
    status: Object = dig(obj, "status", default={})
    return status | {"conditions": _merged(obj, [ready], now)}


def condition(type_: str, holds: bool, reason: str, message: str) -> Object:
    shown = names.clipped(redaction.text(message), MAX_MESSAGE_BYTES)
    return {"type": type_, "status": str(holds), "reason": reason, "message": shown}


def _fits(fields: Object, model: type[Status]) -> bool:
    try:
        msgspec.convert(fields, model)
    except msgspec.ValidationError:
        return False
    return True


def _changed_fields(obj: Object, new: Status | None) -> Object:
    """None stands for a removal. Only what differs is written, so what others wrote keeps its exact form."""
    if new is None:
        return {}
    old = stored(obj, type(new))
    changed = [
        key
        for name, key in zip(new.__struct_fields__, new.__struct_encode_fields__, strict=True)
        if name not in Status.__struct_fields__ and getattr(new, name) != getattr(old, name)
    ]
    encoded = models.encode(new) if changed else {}
    return {key: encoded.get(key) for key in changed}


def _merged(obj: Object, conditions: list[Object], now: datetime) -> list[Object]:
    """Time the conditions, and keep those that other controllers have set."""
    merged = []
    for new in conditions:
        old = objects.condition(obj, new["type"])
        since = old.get("lastTransitionTime") if old.get("status") == new["status"] else None
        merged.append({"lastTransitionTime": since or objects.format_time(now)} | new)
    settled = {*_WHILE_TRUE, *(c["type"] for c in conditions)}
    others = [c for c in dig(obj, "status", "conditions", default=()) if c["type"] not in settled]
    return sorted(merged + others, key=lambda c: str(c["type"]))
