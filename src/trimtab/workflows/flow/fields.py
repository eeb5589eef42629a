"""The fields of a definition. The engine refuses a whole flow for one that it does not know."""

import difflib
from collections.abc import Iterator, Mapping
from typing import Any

from trimtab.kube.objects import Object
from trimtab.workflows.flow.definition import Path, Problem

# What a field holds: a map of these fields, a list of such maps, one of these words, or (None) anything.
Shape = Mapping[str, "Shape"] | list["Shape"] | tuple[str, ...] | None


def _map(plain: str, **inner: Shape) -> dict[str, Shape]:
    return {**dict.fromkeys(plain.split()), **inner}


_MODE = ("sequential", "parallel")
_EVENT_FILTER = _map("data toStateData useData")
_TIMEOUTS = _map(
    "stateExecTimeout actionExecTimeout branchExecTimeout eventTimeout",
    workflowExecTimeout=_map("duration interrupt runBefore"),
)
_ACTION = _map(
    "id name functionRef subFlowRef retryRef nonRetryableErrors retryableErrors condition",
    eventRef=_map("triggerEventRef resultEventRef resultEventTimeout data contextAttributes invoke"),
    sleep=_map("before after"),
    actionDataFilter=_map("fromStateData results toStateData useResults"),
)
_STATE = _map(
    "id name type end transition metadata compensatedBy",
    stateDataFilter=_map("input output"),
    onErrors=[_map("errorRef errorRefs transition end")],
    timeouts=_TIMEOUTS,
)
_STATES = {
    "inject": _map("data usedForCompensation"),
    "sleep": _map("duration usedForCompensation"),
    "operation": _map("usedForCompensation", actionMode=_MODE, actions=[_ACTION]),
    "callback": _map("eventRef usedForCompensation", action=_ACTION, eventDataFilter=_EVENT_FILTER),
    "event": _map(
        "exclusive", onEvents=[_map("eventRefs", actionMode=_MODE, actions=[_ACTION], eventDataFilter=_EVENT_FILTER)]
    ),
    "foreach": _map(
        "inputCollection outputCollection iterationParam batchSize usedForCompensation", mode=_MODE, actions=[_ACTION]
    ),
    "parallel": _map(
        "numCompleted usedForCompensation",
        completionType=("allOf", "atLeast"),
        branches=[_map("name", actions=[_ACTION], timeouts=_TIMEOUTS)],
    ),
    "switch": _map(
        "usedForCompensation",
        dataConditions=[_map("name condition transition end")],
        eventConditions=[_map("name eventRef transition end", eventDataFilter=_EVENT_FILTER)],
        defaultCondition=_map("transition end"),
    ),
}
_FLOW = _map(
    "id key name description version specVersion expressionLang annotations dataInputSchema start keepActive "
    "autoRetries metadata secrets constants auth states extensions",
    timeouts=_TIMEOUTS,
    functions=[_map("name operation type authRef metadata")],
    events=[_map("name source type correlation dataOnly kind metadata")],
    errors=[_map("name code description")],
    retries=[_map("name delay maxDelay increment multiplier maxAttempts jitter")],
)


def problems(flow: Object) -> Iterator[Problem]:
    """Of an expanded flow."""
    yield from _against(_FLOW, flow, ())
    for index, state in enumerate(flow["states"]):
        if state["type"] in _STATES:
            yield from _against(_STATE | _STATES[state["type"]], state, ("states", index))
        else:
            yield Problem(
                ("states", index, "type"), f"the engine has no {state['type']} state; use sleep, with a duration"
            )


def _against(shape: Shape, value: Any, at: Path) -> Iterator[Problem]:
    is_short_form = at[-1:] == ("workflowExecTimeout",) and isinstance(value, str)  # only its duration
    if shape is None or value is None or is_short_form:
        return
    if isinstance(shape, tuple):
        if value not in shape:
            yield Problem(at, f"must be {' or '.join(shape)}")
    elif isinstance(shape, list):
        if not isinstance(value, list):
            yield Problem(at, "must be a list")
        for index, item in enumerate(value) if isinstance(value, list) else ():
            yield from _against(shape[0], item, (*at, index))
    elif not isinstance(value, dict):
        yield Problem(at, f"must be a map, with fields among {', '.join(shape)}")
    else:
        for field, inner in value.items():
            if field in shape:
                yield from _against(shape[field], inner, (*at, field))
            else:
                near = difflib.get_close_matches(field, list(shape), n=1)
                yield Problem(
                    (*at, field),
                    "the engine knows no such field; " + (f"did you mean {near[0]}?" if near else "remove it"),
                )
