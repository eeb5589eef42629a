"""The rules of Serverless Workflow 0.8 that a schema cannot express."""

import difflib
import re
from collections.abc import Iterator
from typing import Any

from trimtab.kube.objects import Object, dig
from trimtab.workflows.flow import definition, graph
from trimtab.workflows.flow.definition import Path, items

Problem = tuple[Path, str]

_NAMED = {
    "states": "state",
    "functions": "function",
    "events": "event",
    "retries": "retry",
    "errors": "error",
    "auth": "auth",
}
_REQUIRED = {
    "event": "onEvents",
    "inject": "data",
    "sleep": "duration",
    "delay": "timeDelay",
    "foreach": "inputCollection",
    "parallel": "branches",
    "callback": "eventRef",
}
_NUMBER = r"\d+([.,]\d+)?"
_DURATION = re.compile(
    rf"P(?=.)({_NUMBER}Y)?({_NUMBER}M)?({_NUMBER}W)?({_NUMBER}D)?(T(?=.)({_NUMBER}H)?({_NUMBER}M)?({_NUMBER}S)?)?"
)


def problems(flow: Object) -> list[tuple[str, str]]:
    """Each with the path of its field, in the order of the file. The flow must have passed the schema."""
    flow = definition.expanded(flow)
    checker = _Checker(flow)
    found = [*checker.names(), *checker.durations(), *checker.routes()]
    for at, state in items(flow, "states", ()):
        found += [*checker.shape(state, at), *checker.references(state, at)]
    found.sort(key=lambda problem: [(isinstance(step, int), step) for step in problem[0][:2]])
    return [
        ("spec.flow" + "".join(f"[{s}]" if isinstance(s, int) else f".{s}" for s in at), text) for at, text in found
    ]


class _Checker:
    def __init__(self, flow: Object) -> None:
        self._flow = flow
        self._names = {field: [str(item.get("name")) for _, item in items(flow, field, ())] for field in _NAMED}
        self._states = {state["name"]: state for state in reversed(flow["states"])}

    def names(self) -> Iterator[Problem]:
        for field, noun in _NAMED.items():
            seen = set()
            for (at, _), name in zip(items(self._flow, field, ()), self._names[field], strict=True):
                if name in seen:
                    yield (*at, "name"), f"another {noun} is named {name}; rename one"
                seen.add(name)

    def shape(self, state: Object, at: Path) -> Iterator[Problem]:
        type_ = state["type"]
        if (field := _REQUIRED.get(type_)) and state.get(field) in (None, "", []):
            yield at, f"a state of type {type_} needs {field}; add it"
        if type_ == "switch":
            yield from _exactly_one(state, at, "dataConditions", "eventConditions")
            yield from _needs(state, at, "defaultCondition")
        for where, waiting in items(state, "onEvents", at):
            yield from _needs(waiting, where, "eventRefs")
        if state.get("completionType") == "atLeast" and not re.fullmatch(r"0*[1-9]\d*", str(state.get("numCompleted"))):
            yield (*at, "completionType"), "atLeast needs numCompleted, of 1 or more"
        for where, way_out in definition.exits(state, at):
            if way_out is not state or (type_ != "switch" and not state.get("usedForCompensation")):
                yield from _exactly_one(way_out, where, "transition", "end")
            yield from _names(way_out, where, "transition", "nextState")
        for where, action in definition.actions(state, at):
            yield from _exactly_one(action, where, "functionRef", "eventRef", "subFlowRef")
            yield from _names(action, where, "functionRef", "refName")
        for where, handler in items(state, "onErrors", at):
            yield from _exactly_one(handler, where, "errorRef", "errorRefs")

    def references(self, state: Object, at: Path) -> Iterator[Problem]:
        yield from self._resolve(state, at, "events", "eventRef")
        for where, action in definition.actions(state, at):
            yield from self._resolve(action, where, "retries", "retryRef")
            yield from self._resolve(action, where, "errors", "retryableErrors", "nonRetryableErrors")
            for inner, call in items(action, "functionRef", where):
                yield from self._resolve(call, inner, "functions", "refName")
            for inner, exchange in items(action, "eventRef", where):
                yield from self._resolve(exchange, inner, "events", "triggerEventRef", "resultEventRef")
        for where, holder in (*items(state, "onEvents", at), *items(state, "eventConditions", at)):
            yield from self._resolve(holder, where, "events", "eventRef", "eventRefs")
        for where, handler in items(state, "onErrors", at):
            yield from self._resolve(handler, where, "errors", "errorRef", "errorRefs")
        for where, way_out in definition.exits(state, at):
            for inner, step in (*items(way_out, "transition", where), *items(way_out, "end", where)):
                for innermost, produced in items(step, "produceEvents", inner):
                    yield from self._resolve(produced, innermost, "events", "eventRef")

    def routes(self) -> Iterator[Problem]:
        start, links = str(dig(self._flow, "start", "stateName")), list(graph.edges(self._flow))
        yield from self._unknown(("start",), "states", start)
        for edge in links:
            if edge.target is not None:
                yield from self._unknown(edge.at, "states", edge.target)
            if edge.target in self._states and (problem := self._wrong_turn(edge)):
                yield edge.at, problem
        if start not in self._states:
            return
        reached = graph.reachable(
            [start, *_run_at_a_timeout(self._flow)], ((edge.source, edge.target) for edge in links)
        )
        # A state with a broken or missing exit is reported already, and does not count as a trap as well.
        has_exit = {edge.source for edge in links if not edge.is_compensation}
        ways_out = [None, *(e.target for e in links if e.target not in self._states), *(self._states.keys() - has_exit)]
        can_end = graph.reachable(ways_out, ((e.target, e.source) for e in links if not e.is_compensation))
        for at, state in items(self._flow, "states", ()):
            if state["name"] not in reached:
                yield at, f"{state['name']} cannot be reached from the start; lead a transition to it, or remove it"
            elif state["name"] not in can_end:
                yield at, f"once in {state['name']}, the flow cannot end; give it or a later state an end"

    def durations(self) -> Iterator[Problem]:
        places: list[tuple[Path, Object, tuple[str, ...]]] = []
        places += [(at, item, ("delay", "maxDelay", "increment")) for at, item in items(self._flow, "retries", ())]
        timed: list[tuple[Path, Object]] = [((), self._flow)]
        for at, state in items(self._flow, "states", ()):
            places.append((at, state, ("duration", "timeDelay")))
            timed += [(at, state), *items(state, "branches", at)]
            sleeps = (
                sleep for where, action in definition.actions(state, at) for sleep in items(action, "sleep", where)
            )
            places += [(where, sleep, ("before", "after")) for where, sleep in sleeps]
        for where, timeouts in (found for at, holder in timed for found in items(holder, "timeouts", at)):
            places.append((where, timeouts, tuple(timeouts)))
            places += [
                (at, long_form, ("duration", "single", "total"))
                for f in timeouts
                for at, long_form in items(timeouts, f, where)
            ]
        for at, holder, fields in places:
            for field in fields:
                value = holder.get(field)
                if isinstance(value, str | int | float) and not _is_duration(str(value)):
                    yield (*at, field), f"{value} is not an ISO 8601 duration; write one like PT30S"

    def _wrong_turn(self, edge: graph.Edge) -> str | None:
        source, target = self._states[edge.source], self._states[edge.target or ""]
        undoes, leads_to_undoing = bool(source.get("usedForCompensation")), bool(target.get("usedForCompensation"))
        if not edge.is_compensation:
            if edge.source == edge.target:
                return f"{edge.source} leads to itself; lead to another state"
            return "crosses between the main flow and compensation; stay in one" if undoes != leads_to_undoing else None
        if undoes:
            return "a compensation state cannot be compensated; remove this"
        if not leads_to_undoing or target["type"] == "event":
            return f"{edge.target} must have usedForCompensation, and not be an event state"
        return None

    def _resolve(self, holder: Object, at: Path, among: str, *fields: str) -> Iterator[Problem]:
        for field in fields:
            value: Any = holder.get(field)
            listed = (
                [((*at, field, n), name) for n, name in enumerate(value)]
                if isinstance(value, list)
                else [((*at, field), value)]
            )
            for where, name in listed:
                if isinstance(name, str):
                    yield from self._unknown(where, among, name)

    def _unknown(self, at: Path, among: str, name: str) -> Iterator[Problem]:
        if name not in self._names[among]:
            near = difflib.get_close_matches(name, self._names[among], n=1)
            fix = f"did you mean {near[0]}?" if near else f"declare it under {among}"
            yield at, f"there is no {_NAMED[among]} {name}; {fix}"


def _exactly_one(holder: Object, at: Path, *fields: str) -> Iterator[Problem]:
    given = [field for field in fields if holder.get(field) not in (None, False, "", [])]
    if len(given) != 1:
        yield at, f"has {' and '.join(given)}; keep one" if given else f"needs one of {', '.join(fields)}; add it"


def _needs(holder: Object, at: Path, field: str) -> Iterator[Problem]:
    if not holder.get(field):
        yield at, f"needs {field}; add it"


def _names(holder: Object, at: Path, field: str, key: str) -> Iterator[Problem]:
    """A field whose short form, a name, has been expanded."""
    if holder.get(field) and not isinstance(dig(holder, field, key), str):
        yield (*at, field), f"must be a name, or a map with {key}"


def _run_at_a_timeout(flow: Object) -> list[str]:
    state = dig(flow, "timeouts", "workflowExecTimeout", "runBefore")
    return [state] if isinstance(state, str) else []


def _is_duration(text: str) -> bool:
    is_expression = text.startswith(("$", "."))  # its value is known only later
    return _DURATION.fullmatch(text) is not None or is_expression or text == "unlimited"
