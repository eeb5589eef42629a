"""Definitions: expanding, checking and drawing them."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import engine, samples
from tests.support.engine import variants
from tests.support.flows import state, workflow
from tests.support.programs import trimtab
from trimtab.kube import manifests
from trimtab.workflows.flow import checks, definition, graph

DECLARED = {
    "functions": [{"name": "call", "operation": "api.yaml#call"}],
    "events": [{"name": "ping", "type": "p"}],
    "errors": [{"name": "oops", "code": "500"}],
    "retries": [{"name": "again", "maxAttempts": 3, "delay": "PT1.5S"}],
}


def operation(**action):
    return {"name": "A", "type": "operation", "actions": [action], "end": True}


def switch(**fields):
    for condition in fields.get("dataConditions", ()):
        condition.setdefault("condition", ".a")
    return {"name": "A", "type": "switch", "defaultCondition": {"end": True}} | fields


def other(type_, **fields):
    return {"name": "A", "type": type_, "end": True} | fields


def test_fault_11_short_forms_are_expanded_and_all_else_is_passed_through():
    action = {"functionRef": "call", "actionDataFilter": {"useResults": False}}
    flow = {
        "auth": "file:///etc/passwd",
        "constants": {"limits": {"most": 5}},
        "events": [{"name": "e", "type": "t", "dataOnly": False}],
        "states": [
            switch(defaultCondition="B", dataConditions=[{"condition": ".a", "end": True}]),
            {"name": "B", "type": "event", "exclusive": False, "onEvents": [{"actions": [action]}], "transition": "C"},
            state("C", data={"transition": "data", "end": True}, end=True),
        ],
    }
    obj = workflow(metadata={"annotations": {"sonataflow.org/description": "Grüße"}})
    document = json.loads(definition.document(obj, flow))
    action["functionRef"] = {"refName": "call"}
    flow["states"][0] |= {"defaultCondition": {"transition": {"nextState": "B"}}}
    flow["states"][0]["dataConditions"][0]["end"] = flow["states"][2]["end"] = {"terminate": True}
    flow["states"][1]["transition"] = {"nextState": "C"}
    head = {"id": "app", "description": "Grüße", "version": "", "specVersion": "0.8", "expressionLang": "jq"}
    assert document == head | flow | {"start": {"stateName": "A"}}


@pytest.mark.parametrize(
    ("fields", "states", "problem"),
    [
        ({}, [state("A"), state("A")], "states[1].name: another state is named A"),
        ({"auth": [{"name": "a"}, {"name": "a"}]}, [state()], "auth[1].name: another auth"),
        ({"start": "Helo"}, [state()], "start: there is no state Helo; did you mean Hello?"),
        ({}, [state(transition="B")], "states[0].transition: there is no state B"),
        (
            {},
            [switch(dataConditions=[{"transition": "A"}])],
            "states[0].dataConditions[0].transition: A leads to itself",
        ),
        ({}, [state(transition={"nextstate": "A"})], "states[0].transition: must be a name, or a map with nextState"),
        ({}, [operation(functionRef={"refname": "call"})], "states[0].actions[0].functionRef: must be a name"),
        ({}, [switch(dataConditions=[{"end": True}], defaultCondition=None)], "states[0]: needs defaultCondition"),
        ({}, [other("event", onEvents=[{}])], "states[0].onEvents[0]: needs eventRefs"),
        ({}, [state(end=False)], "states[0]: needs one of transition, end"),
        ({}, [state("A", end=True, transition="B"), state("B")], "states[0]: has transition and end; keep one"),
        ({}, [switch()], "states[0]: needs one of dataConditions, eventConditions"),
        ({}, [switch(dataConditions=[{"condition": "."}])], "states[0].dataConditions[0]: needs one of transition"),
        (
            {},
            [switch(eventConditions=[{"eventRef": "x", "end": True}], timeouts={"eventTimeout": "PT1S"})],
            "states[0].eventConditions[0].eventRef: there is no event",
        ),
        ({}, [operation()], "states[0].actions[0]: needs one of functionRef, eventRef, subFlowRef"),
        ({}, [operation(functionRef="cal")], "states[0].actions[0].functionRef.refName: there is no function cal"),
        ({}, [operation(subFlowRef="s", retryRef="x")], "states[0].actions[0].retryRef: there is no retry x"),
        (
            {},
            [operation(eventRef={"triggerEventRef": "ping", "resultEventRef": "x"})],
            "states[0].actions[0].eventRef.resultEventRef",
        ),
        (
            {},
            [operation(subFlowRef="s", sleep={"before": "5s"})],
            "states[0].actions[0].sleep.before: 5s is not an ISO 8601",
        ),
        (
            {},
            [other("event", onEvents=[{"eventRefs": ["ping", "x"]}])],
            "states[0].onEvents[0].eventRefs[1]",
        ),
        ({}, [state(end=True, onErrors=[{"end": True}])], "states[0].onErrors[0]: needs one of errorRef, errorRefs"),
        (
            {},
            [state(end=True, onErrors=[{"errorRefs": ["x"], "end": True}])],
            "states[0].onErrors[0].errorRefs[0]: there is no",
        ),
        (
            {},
            [state("A", end=True, compensatedBy="B"), state("B")],
            "states[0].compensatedBy: B must have usedForCompensation",
        ),
        (
            {},
            [state("A", transition="B"), state("B", usedForCompensation=True)],
            "states[0].transition: crosses between",
        ),
        (
            {},
            [state("A", end=True, compensatedBy="B"), state("B", usedForCompensation=True, compensatedBy="B")],
            "states[1].compensatedBy: a compensation state cannot be compensated",
        ),
        *(
            (
                {},
                [{"name": "A", "type": type_, "end": True} | dict.fromkeys(set(needed) - {field}, "x")],
                f"states[0]: a state of type {type_} needs {field}",
            )
            for type_, needed in checks._REQUIRED.items()
            for field in needed
        ),
        (
            {},
            [other("parallel", branches=[{}, {}], completionType="atLeast")],
            "states[0].completionType: atLeast",
        ),
        ({}, [other("sleep", duration="PT")], "states[0].duration: PT is not"),
        (
            {"timeouts": {"workflowExecTimeout": {"duration": 5}}},
            [state()],
            "timeouts.workflowExecTimeout.duration: 5 is not",
        ),
        ({}, [other("sleep", duration="P1M")], "states[0].duration: the engine cannot read P1M"),
        (
            {},
            [other("sleep", duration="PT1S", durtion="")],
            "states[0].durtion: the engine knows no such field; did you",
        ),
        ({}, [other("operation", actions="call")], "states[0].actions: must be a list"),
        ({}, [other("operation", actionMode="serial")], "states[0].actionMode: must be sequential or parallel"),
        ({}, [other("delay", timeDelay="PT1S")], "states[0].type: the engine has no delay state; use sleep"),
        ({"functions": [{"name": "f", "operation": "api.yaml"}]}, [state()], "functions[0].operation: must name a"),
        ({}, [state("A"), state("B")], "states[1]: B cannot be reached from the start"),
        (
            {},
            [switch(dataConditions=[{"transition": "B"}]), state("B", transition="C"), state("C", transition="B")],
            "states[1]: once in B",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_rule_names_its_field(fields, states, problem):
    found = [
        f"{path.removeprefix('spec.flow.')}: {text}"
        for path, text, _ in checks.problems(DECLARED | fields | {"states": states})
    ]
    assert found[0].startswith(problem)
    assert len(found) == (2 if "once in" in problem else 1)


def test_a_sound_flow_with_a_loop_and_compensation_has_no_problem():
    states = [
        operation(functionRef="call", retryRef="again") | {"end": False, "transition": "B", "compensatedBy": "Undo"},
        switch(
            name="B",
            dataConditions=[{"condition": ".more", "transition": "A"}],
            timeouts={"stateExecTimeout": "P1DT2H"},
        ),
        state("Undo", usedForCompensation=True),
    ]
    more = {
        "start": {"schedule": "R/PT1H"},
        "timeouts": {"workflowExecTimeout": {"duration": "P1D"}},
    }
    assert checks.problems(DECLARED | more | {"states": states}) == []


@variants.each
async def test_validate_fails_for_just_those_flows_that_the_engine_refuses_or_fails_on(variant):
    documents = [*(engine.order() | {"app": variant.workflow()}).values()]
    result = await trimtab("validate", "-f", "-", stdin=manifests.as_yaml(documents).encode())
    assert result.code == (variant.engine in ("refuses", "fails") and not variant.unnoticed), result.out


async def test_validate_only_notes_what_the_engine_lets_pass_or_what_may_lie_beside_a_plain_definition():
    plain = DECLARED | {"id": "a", "states": [operation(functionRef="call", retryRef="agian")]}
    result = await trimtab("validate", "-f", "-", stdin=json.dumps(plain).encode())
    assert result.code == 0
    assert [line.partition(" note: SonataFlow/a: ")[2].partition(";")[0] for line in result.out.splitlines()] == [
        "functions[0].operation: there is no file api.yaml",
        "states[0].actions[0].retryRef: there is no retry agian",
    ]


@samples.needed
def test_of_upstreams_samples_only_the_known_bad_one_has_a_problem():
    found = {
        path.name: checks.problems(obj["spec"]["flow"])
        for path, obj in samples.read("workflows", "\nkind: SonataFlow\n")
        if obj["kind"] == "SonataFlow" and obj["spec"]["flow"]
    }
    assert len(found) >= 10
    assert [name for name, problems in found.items() if problems] == ["preview-sink-sources.yaml"]


_FIELDS = """transition nextState end dataConditions eventConditions defaultCondition onErrors actions action
    onEvents branches functionRef refName eventRef eventRefs errorRefs compensatedBy timeouts sleep duration"""
_ANYTHING = st.recursive(
    st.sampled_from(["A", "", 0, True, None]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(_FIELDS.split()), inner, max_size=3),
    max_leaves=8,
)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.dictionaries(st.sampled_from(_FIELDS.split()), _ANYTHING, max_size=4), _ANYTHING)
def test_whatever_the_schema_lets_through_can_be_checked_and_drawn(fields, anything):
    flow = {
        "states": [fields | {"name": "A", "type": "switch"}],
        "start": anything,
        "auth": anything,
        "timeouts": anything,
    }
    assert all(path.startswith("spec.flow") for path, *_ in checks.problems(flow))
    assert graph.mermaid(flow).startswith("flowchart TD")


def test_names_cannot_break_the_drawing():
    states = [switch(name='end"]\n-->', dataConditions=[{"condition": '.a | "b"', "transition": "gone"}])]
    assert graph.mermaid({"states": states}).splitlines()[1:] == [
        "  begin((start))",
        '  s0{"end#34;] --#62;<br/>(switch)"}',
        '  s1["gone<br/>(missing)"]',
        '  finish((("end")))',
        "  begin --> s0",
        '  s0 -->|".a #124; #34;b#34;"| s1',
        '  s0 -->|"default"| finish',
    ]
