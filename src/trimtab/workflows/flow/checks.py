"""The rules of Serverless Workflow 0.8 that a schema cannot express, each weighed by what the engine makes of it."""

import difflib
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from trimtab.kube.objects import Object, dig
from trimtab.workflows.flow import definition, durations, fields, graph, resources
from trimtab.workflows.flow.definition import Path, Problem, items


class Finding(NamedTuple):
    field: str
    text: str
    is_fatal: bool


_NAMED = {
    "states": "state",
    "functions": "function",
    "events": "event",
    "retries": "retry",
    "errors": "error",
    "auth": "auth",
}
_REQUIRED = {
    "event": ("onEvents",),
    "inject": ("data",),
    "sleep": ("duration",),
    "foreach": ("inputCollection", "iterationParam"),
    "parallel": ("branches",),
    "callback": ("eventRef",),
}
_STRING = re.compile(r'"(\\.|[^"\\])*"')
_EMPTY_BRACKETS = re.compile(r"\(\)|\[]|\{}")


def problems(flow: Object, name: str = "", files: Mapping[str, str] | None = None) -> list[Finding]:
    """In the order of the file. The flow must have passed the schema. `files` are its resources, if they are known."""
    flow = definition.expanded(flow)
    checker = _Checker(flow)
    found = [*checker.names(), *checker.functions(), *durations.problems(flow), *checker.routes()]
    for at, state in items(flow, "states", ()):
        found += [*checker.shape(state, at), *checker.references(state, at)]
    found += fields.problems(flow)
    if files is not None:  # with none at all, it may be a plain definition whose files lie beside it
        needs = resources.problems(flow, name, files)
        found += needs if files else _tolerated(needs)
    found.sort(key=lambda problem: [(isinstance(step, int), step) for step in problem.at[:2]])
    return [
        Finding("spec.flow" + "".join(f"[{s}]" if isinstance(s, int) else f".{s}" for s in at), text, is_fatal)
        for at, text, is_fatal in found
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
                    text = f"another {noun} is named {name}; rename one"
                    yield Problem((*at, "name"), text, is_fatal=field in ("states", "functions"))
                seen.add(name)

    def functions(self) -> Iterator[Problem]:
        for at, function in items(self._flow, "functions", ()):
            type_, operation = function.get("type", "rest"), function["operation"]
            if type_ == "rest" and "#" not in operation:
                yield Problem((*at, "operation"), "must name a document and an operation; write it as api.yaml#find")
            elif type_ == "expression" and not _is_balanced(operation):
                yield Problem((*at, "operation"), "has a bracket or a quote that is not closed; correct it")

    def shape(self, state: Object, at: Path) -> Iterator[Problem]:
        type_ = state["type"]
        for field in _REQUIRED.get(type_, ()):
            if state.get(field) in (None, "", []):
                yield Problem(at, f"a state of type {type_} needs {field}; add it")
        if type_ == "switch":
            yield from self._switch(state, at)
        if type_ == "parallel" and len(list(items(state, "branches", at))) == 1:
            yield Problem((*at, "branches"), "the engine needs two or more; add one, or use an operation state")
        for where, waiting in items(state, "onEvents", at):
            yield from _needs(waiting, where, "eventRefs")
        if state.get("completionType") == "atLeast" and not re.fullmatch(r"0*[1-9]\d*", str(state.get("numCompleted"))):
            yield Problem((*at, "completionType"), "atLeast needs numCompleted, of 1 or more")
        for where, way_out in definition.exits(state, at):
            if way_out is not state or (type_ != "switch" and not state.get("usedForCompensation")):
                yield from _exactly_one(way_out, where, "transition", "end", takes_the_first=way_out is not state)
            yield from _names(way_out, where, "transition", "nextState")
        for where, action in definition.actions(state, at):
            yield from _exactly_one(action, where, "functionRef", "eventRef", "subFlowRef", takes_the_first=True)
            yield from _names(action, where, "functionRef", "refName")
            called = self._declared("functions", dig(action, "functionRef", "refName"))
            if called.get("operation", "").startswith("sysout") and dig(action, "functionRef", "arguments") is None:
                yield Problem((*where, "functionRef"), "sysout needs arguments, with a message; add them")
        for where, handler in items(state, "onErrors", at):
            yield from _tolerated(_exactly_one(handler, where, "errorRef", "errorRefs"))
            error = self._declared("errors", handler.get("errorRef"))
            if error and "code" not in error:
                yield Problem((*where, "errorRef"), f"the engine knows errors by their code; give {error['name']} one")

    def _switch(self, state: Object, at: Path) -> Iterator[Problem]:
        yield from _exactly_one(state, at, "dataConditions", "eventConditions")
        conditions = [*items(state, "dataConditions", at), *items(state, "eventConditions", at)]
        if not state.get("defaultCondition"):
            yield Problem(at, "needs defaultCondition; add it", is_fatal=len(conditions) < 2)
        for where, condition in items(state, "dataConditions", at):
            yield from _needs(condition, where, "condition")
        has_timeout = any(dig(holder, "timeouts", "eventTimeout") for holder in (state, self._flow))
        if state.get("eventConditions") and state.get("defaultCondition") and not has_timeout:
            yield Problem(at, "needs timeouts.eventTimeout, after which it takes its defaultCondition; add it")

    def _declared(self, among: str, name: object) -> Object:
        return next((each for _, each in items(self._flow, among, ()) if each.get("name") == name), {})

    def references(self, state: Object, at: Path) -> Iterator[Problem]:
        yield from self._resolve(state, at, "events", "eventRef")
        for where, action in definition.actions(state, at):
            yield from _tolerated(self._resolve(action, where, "retries", "retryRef"))
            yield from _tolerated(self._resolve(action, where, "errors", "retryableErrors", "nonRetryableErrors"))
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
                yield problem
        if start not in self._states:
            return
        reached = graph.reachable([start], ((edge.source, edge.target) for edge in links))
        # A state with a broken or missing exit is reported already, and does not count as a trap as well.
        has_exit = {edge.source for edge in links if not edge.is_compensation}
        ways_out = [None, *(e.target for e in links if e.target not in self._states), *(self._states.keys() - has_exit)]
        can_end = graph.reachable(ways_out, ((e.target, e.source) for e in links if not e.is_compensation))
        has_an_end = any(edge.target is None for edge in links)
        for at, state in items(self._flow, "states", ()):
            if (name := state["name"]) not in reached:
                text = f"{name} cannot be reached from the start; lead a transition to it, or remove it"
                yield Problem(at, text, is_fatal=not state.get("usedForCompensation"))
            elif name not in can_end:
                text = f"once in {name}, the flow cannot end; give it or a later state an end"
                yield Problem(at, text, is_fatal=not has_an_end)

    def _wrong_turn(self, edge: graph.Edge) -> Problem | None:
        source, target = self._states[edge.source], self._states[edge.target or ""]
        undoes, leads_to_undoing = bool(source.get("usedForCompensation")), bool(target.get("usedForCompensation"))
        if not edge.is_compensation:
            if edge.source == edge.target:
                text = f"{edge.source} leads to itself; lead to another state"
                return Problem(edge.at, text, is_fatal=source["type"] == "switch")
            crosses = Problem(edge.at, "crosses between the main flow and compensation; stay in one")
            return crosses if undoes != leads_to_undoing else None
        if undoes:
            return Problem(edge.at, "a compensation state cannot be compensated; remove this")
        if not leads_to_undoing or target["type"] == "event":
            return Problem(edge.at, f"{edge.target} must have usedForCompensation, and not be an event state")
        return None

    def _resolve(self, holder: Object, at: Path, among: str, *referring: str) -> Iterator[Problem]:
        for field in referring:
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
            yield Problem(at, f"there is no {_NAMED[among]} {name}; {fix}")


def _tolerated(found: Iterable[Problem]) -> Iterator[Problem]:
    return (problem._replace(is_fatal=False) for problem in found)


def _exactly_one(holder: Object, at: Path, *choices: str, takes_the_first: bool = False) -> Iterator[Problem]:
    given = [field for field in choices if holder.get(field) not in (None, False, "", [])]
    if not given:
        yield Problem(at, f"needs one of {', '.join(choices)}; add it")
    elif len(given) > 1:
        yield Problem(at, f"has {' and '.join(given)}; keep one", is_fatal=not takes_the_first)


def _needs(holder: Object, at: Path, field: str) -> Iterator[Problem]:
    if not holder.get(field):
        yield Problem(at, f"needs {field}; add it")


def _names(holder: Object, at: Path, field: str, key: str) -> Iterator[Problem]:
    """A field whose short form, a name, has been expanded."""
    if holder.get(field) and not isinstance(dig(holder, field, key), str):
        yield Problem((*at, field), f"must be a name, or a map with {key}")


def _is_balanced(expression: str) -> bool:
    if "\\(" in expression or "#" in expression or "'" in expression:  # it would take a parser to tell
        return True
    rest, count = re.sub(r'[^][(){}"]', "", _STRING.sub("", expression)), 1
    while count:
        rest, count = _EMPTY_BRACKETS.subn("", rest)
    return not rest
