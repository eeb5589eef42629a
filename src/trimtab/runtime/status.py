"""The status that every kind shares, and the pure step from a pass's outcome to the next status."""

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, Any

import msgspec

from trimtab.kube import objects
from trimtab.kube.objects import Object, dig
from trimtab.runtime import marks, names
from trimtab.runtime.failures import StepError
from trimtab.runtime.models import Model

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
    """What a pass found. `fields` replace those of the stored status (None removes one), and the rest stay."""

    state: State
    reason: str
    message: str
    excerpt: str = ""  # text that the user's program wrote: it follows the message in status, and goes nowhere else
    fields: Mapping[str, Any] = field(default_factory=dict)
    conditions: tuple[Object, ...] = ()  # the kind's own; stored ones of other types stay
    unsupported: tuple[str, ...] | None = None  # None if the pass did not get far enough to know
    failed_step: str | None = None
    recheck_at: datetime | None = None
    is_routine: bool = False  # not Ready, and still no cause for a warning


def of_failure(error: StepError) -> Outcome:
    state = State.STALLED if error.stalled else State.RECONCILING
    return Outcome(state, error.reason, str(error), failed_step=error.step)


def is_reconcile_requested(obj: Object) -> bool:
    request = objects.annotations(obj).get(marks.RECONCILE_AT)
    return bool(request) and request != dig(obj, "status", "lastHandledReconcileAt")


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
    status = dig(obj, "status", default={}) | dict(outcome.fields)
    status["observedGeneration"] = generation
    conditions += outcome.conditions
    status["conditions"] = _merged(obj, [c | {"observedGeneration": generation} for c in conditions], now)
    if is_reconcile_requested(obj):
        status["lastHandledReconcileAt"] = objects.annotations(obj)[marks.RECONCILE_AT]
    return {key: value for key, value in status.items() if value is not None}


def while_suspended(obj: Object, now: datetime) -> Object:
    """Nobody looks at a suspended object, so Ready is unknown, and `observedGeneration` stays behind."""
    message = f"suspended; remove the annotation {marks.SUSPEND} to resume"
    ready = condition("Ready", False, SUSPENDED, message) | {"status": "Unknown"}
    status: Object = dig(obj, "status", default={})
    return status | {"conditions": _merged(obj, [ready], now)}


def condition(type_: str, holds: bool, reason: str, message: str) -> Object:
    return {"type": type_, "status": str(holds), "reason": reason, "message": names.clipped(message, MAX_MESSAGE_BYTES)}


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
