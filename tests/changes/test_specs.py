"""The pure rules for an object's revisions, with time as an argument."""

from datetime import UTC, datetime, timedelta

import pytest

from trimtab.changes.specs import attempts
from trimtab.changes.specs.attempts import Attempt
from trimtab.changes.specs.revisions import ReadyRevision, Rejection, Revision, Revisions, advance, as_reported
from trimtab.health import verdict
from trimtab.health.causes import Cause, Clock, Severity
from trimtab.health.verdict import Health
from trimtab.runtime.status import State

START = datetime(2030, 1, 1, tzinfo=UTC)


def at(seconds):
    return START + timedelta(seconds=seconds)


WELL = Health(State.READY, "Ready", "")
IDLE = Health(State.READY, verdict.SCALED_TO_ZERO, "")
WAITING = Health(State.RECONCILING, "Unschedulable", "", since=START)
FAILED = Health(State.STALLED, "CrashLoop", "it crashes", since=START)


def revisions(ready, rejected=None):
    return Revisions(tuple(ReadyRevision(id_, START) for id_ in ready), rejected and Rejection(rejected, "it crashes"))


@pytest.mark.parametrize(
    ("before", "wanted", "health", "now", "after"),
    [
        pytest.param(revisions("ba"), "c", WELL, 0, revisions("cb"), id="a Ready revision is recorded"),
        pytest.param(revisions("ba"), "b", WELL, 99, revisions("ba"), id="once"),
        pytest.param(revisions("a"), "b", IDLE, 0, revisions("a"), id="but not with no pods"),
        pytest.param(revisions("a"), "b", WAITING, 99, revisions("a"), id="waiting is no failure"),
        pytest.param(revisions("a"), "b", FAILED, 9, revisions("a"), id="a failure gets a moment to clear"),
        pytest.param(revisions("a"), "b", FAILED, 10, revisions("a", "b"), id="and is then rejected"),
        pytest.param(revisions(""), "b", FAILED, 99, revisions(""), id="unless there is nothing to go back to"),
        pytest.param(revisions("ba"), "b", FAILED, 99, revisions("a", "b"), id="briefly Ready is not good"),
        pytest.param(revisions("ba"), "b", FAILED, 999, revisions("ba"), id="a late failure is not the spec's"),
        pytest.param(revisions("ba"), "a", FAILED, 999, revisions("b", "a"), id="an older spec is on trial again"),
        pytest.param(revisions("a", "b"), "b", WELL, 999, revisions("a", "b"), id="a rejection stands"),
        pytest.param(revisions("ba", "c"), "c", FAILED, 999, revisions("ba", "c"), id="even if the fallback fails"),
        pytest.param(revisions("a", "b"), "c", WAITING, 0, revisions("a"), id="until the spec changes"),
    ],
)
def test_rollback(before, wanted, health, now, after):
    assert advance(before, wanted, health, Clock(at(now))) == after


@pytest.mark.parametrize(("unready_since", "rolled_back"), [(10, True), (500, False)])
def test_a_slow_failure_is_dated_from_its_start_and_not_from_its_deadline(unready_since, rolled_back):
    revisions = Revisions((ReadyRevision("new", START), ReadyRevision("old", START)))
    clock = Clock(at(unready_since + 600))
    cause = Cause(Severity.SUSPECT, "ReadinessProbeFailed", "it does not answer", "", at(unready_since))
    health = verdict.judge(cause, clock, verdict.DEFAULT_DEADLINE)
    assert bool(advance(revisions, "new", health, clock).rejected) == rolled_back


@pytest.mark.parametrize(("reported", "rolled_back"), [(None, False), (95, False), (89, True)])
def test_a_pod_that_is_slow_to_fail_has_its_grace_from_the_first_report(reported, rolled_back):
    conditions = [{"type": "Stalled", "lastTransitionTime": at(reported).isoformat()}] if reported else []
    health = as_reported(FAILED, {"status": {"conditions": conditions}}, at(99))
    assert bool(advance(revisions("a"), "b", health, Clock(at(99))).rejected) == rolled_back


@pytest.mark.parametrize(("lost", "after"), [("b", revisions("a", "c")), ("ab", revisions("ba"))])
def test_there_is_no_going_back_to_a_revision_whose_content_is_gone(lost, after):
    assert advance(revisions("ba"), "c", FAILED, Clock(at(99)), lost=set(lost)) == after


@pytest.mark.parametrize(
    ("phase", "before", "health", "now", "then"),
    [
        ("Trying", revisions("a"), WAITING, 99, "Trying"),
        ("Trying", revisions("a"), IDLE, 99, "Trying"),
        ("Trying", revisions("a"), WELL, 0, "Succeeded"),
        ("Trying", revisions("a"), FAILED, 9, "Trying"),
        ("Trying", revisions("a"), FAILED, 10, "RollingBack"),
        ("Trying", revisions(""), FAILED, 10, "Failed"),
        ("Failed", revisions(""), WELL, 99, "Succeeded"),
        ("Succeeded", revisions("ba"), FAILED, 99, "RollingBack"),
        ("Succeeded", revisions("ba"), FAILED, 999, "Succeeded"),
        ("RollingBack", revisions("a", "b"), WAITING, 999, "RollingBack"),
        ("RollingBack", revisions("a", "b"), WELL, 999, "RolledBack"),
        ("RollingBack", revisions("a", "b"), FAILED, 999, "Failed"),
        ("Failed", revisions("a", "b"), WELL, 999, "RolledBack"),
        ("RolledBack", revisions("a", "b"), FAILED, 999, "RolledBack"),
    ],
)
def test_the_phases_of_an_attempt(phase, before, health, now, then):
    clock = Clock(at(now))
    after = advance(before, "b", health, clock)
    moved = attempts.advance(Attempt(2, "b", phase, "Spec", START), before, after, health, clock)
    assert moved.phase == then
    if then != phase:
        assert (moved.ended_at is None) == (then == "RollingBack")
        assert ("it crashes" in attempts.as_entry(moved, "name", "kind/name").message) == (then != "Succeeded")


def test_a_new_attempt_supersedes_only_one_that_is_under_way_and_old_ones_go():
    tried = (Attempt(1, "a", "Succeeded", "Baseline", START, START),)
    for wanted in "bc":
        tried = attempts.begun(tried, wanted, "Spec", START)
    assert [(each.number, each.phase) for each in tried] == [(3, "Trying"), (2, "Superseded"), (1, "Succeeded")]
    for wanted in "defghijkl":
        tried = attempts.begun(tried, wanted, "Spec", START)
    assert [each.number for each in tried] == list(range(12, 2, -1))


@pytest.mark.parametrize(
    ("later", "summary"),
    [
        (Revision({"env": [{"value": "secret"}]}), "spec.env[0].value"),
        (Revision({"env": []}), "spec.env"),
        (Revision({"env": [{"value": "old"}]}, {"conf": {"data": {"a": "secret"}}}), "conf/a, conf/b"),
        (Revision(dict.fromkeys("abcd", "secret")), "spec.a, spec.b, spec.c and 2 more"),
        (Revision({"env": [{"value": "old"}]}), "back to the last Ready revision"),
    ],
)
def test_a_summary_names_what_differs_and_no_value(later, summary):
    earlier = Revision({"env": [{"value": "old"}]}, {"conf": {"data": {"a": "1"}, "binaryData": {"b": "AA=="}}})
    assert attempts.summary(earlier, later) == summary
