"""Every transition of a change, as a table."""

import re
import typing
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import pytest

from tests.changes.test_steps import pod
from trimtab import changes
from trimtab.changes.api import ENDS, Phase
from trimtab.changes.controller import report
from trimtab.changes.history import events, phases, timeline
from trimtab.changes.history.change import Baseline, Change, Method, Reading, Roll, Rollout
from trimtab.changes.history.record import History
from trimtab.changes.rollout import progress
from trimtab.kubeblocks import history as words
from trimtab.runtime import packing, status

NOW = datetime(2030, 1, 1, tzinfo=UTC)
RUN = Rollout(Method("Reload"), Baseline(), NOW)

# From each of these phases: the first letters of the phase that follows, or a dash where the event cannot happen.
FROM = ("Pending", "Checking", "AwaitingApproval", "Trying", "Spreading", "RollingBack")
TABLE = [
    (events.Found(("id",)), "Succeeded - - - - -"),
    (events.Checking(), "Check Check Check - - -"),
    (events.Withdrawn("why"), "Super Super Super - - -"),
    (events.Refused("why"), "- Refused - - - -"),
    (events.Held("why"), "- Await - - - -"),
    (events.Begun(2, RUN), "- Try - - - -"),
    (events.Written(()), "- - - Try Spread -"),
    (events.Rolled(Roll("new", (), "old"), "what", 1), "- - - Try Try -"),
    (events.Mending(()), "- - - Try Spread -"),
    (events.Mended(()), "- - - Try Spread -"),
    (events.Reloading(()), "- - - Try Spread -"),
    (events.FoundNoRoom("why"), "- - - Try - -"),
    (events.Stamping(""), "- - - Try Spread -"),
    (events.TrialVoided(), "- - - Try Spread -"),
    (events.TrialPassed(), "- - - Spread Spread -"),
    (events.ReloadedAll(), "- - - Try Try -"),
    (events.Verified(), "- - - Try Spread -"),
    (events.Holding("why"), "- - - Try Spread -"),
    (events.Completed(), "- - - Spread Spread -"),
    (events.Committed(), "- - - - Succeeded -"),
    (events.Reopened(RUN), "- - - - - -"),
    (events.TurnedBack("Failed", "why"), "- - - Rolling Rolling -"),
    (events.Restored((), was_written=True), "- - - - - Rolling"),
    (events.Missed("why"), "- - - - - Rolling"),
    (events.Undone("note"), "- - - - - Rolled"),
    (events.Replaced("note"), "- - - - - Super"),
    (events.GivenUp("note"), "- - - Failed Failed Failed"),
    (events.Moved("what"), "- - - Try Spread Rolling"),
    (events.Confirmed({}, "what"), "- - - Try Spread Rolling"),
    (events.Waiting("why"), "- - - Try Spread Rolling"),
    (events.Counted(1, 1), "- - - Try Spread Rolling"),
    (events.Measured(Reading("check", "1", "at most 2", True)), "- - - Try Spread Rolling"),
    (events.Resumed("uid"), "Pend Check Await Try Spread Rolling"),
]
OF_SPECS = {  # and the same from Succeeded, Refused, RolledBack, Superseded and Failed
    events.Worked: "- - - Succ Succ Succ Succ - Succ - Succ",
    events.FellBack: "- - - Rolling Rolling Rolling Rolling - Rolling - Rolling",
    events.Recovered: "- - - Rolled Rolled Rolled Rolled - Rolled - Rolled",
    events.Overtaken: "- - - Super Super Super - - - - -",
}


def change(phase="Trying", number=2, **fields):
    return Change(f"c{number}", number, "Edit", NOW, phase, rollout=RUN if phase in FROM[3:] else None, **fields)


def test_the_table_has_every_event_and_every_phase():
    assert {type(event) for event, _ in TABLE} | OF_SPECS.keys() == {
        t for t in vars(events).values() if isinstance(t, type) and events.Event in t.__bases__
    }
    assert {*FROM, *ENDS} == set(typing.get_args(Phase))


@pytest.mark.parametrize(("event", "row"), TABLE, ids=lambda each: "" if isinstance(each, str) else type(each).__name__)
def test_transitions(event, row):
    after_the_end = dict.fromkeys(ENDS, "-") | ({"Succeeded": "Spread"} if isinstance(event, events.Reopened) else {})
    for phase, expected in [*zip(FROM, row.split(), strict=True), *after_the_end.items()]:
        if expected == "-":
            with pytest.raises(ValueError, match="cannot take"):
                phases.advance(change(phase), event, NOW)
        else:
            after = phases.advance(change(phase), event, NOW)
            assert after.phase.startswith(expected)
            assert (after.rollout is not None, after.ended_at is not None) == (after.phase in FROM[3:], after.has_ended)


@pytest.mark.parametrize(("event", "row"), OF_SPECS.items())
def test_transitions_of_a_spec(event, row):
    for phase, expected in zip((*FROM, *ENDS), row.split(), strict=True):
        if expected == "-":
            with pytest.raises(ValueError, match="cannot take"):
                phases.following(phase, event)
        else:
            assert phases.following(phase, event).startswith(expected)


def test_the_cause_of_a_rollback_stays_in_every_later_message():
    found, said = change(), []
    for event in (
        events.TurnedBack("Failed", "it crashed"),
        events.Waiting("a pod starts"),
        events.Undone("It is back"),
    ):
        found = phases.advance(found, event, NOW)
        said.append(found.message)
    assert said == ["it crashed; rolling back", "it crashed; a pod starts", "it crashed. It is back"]


def test_refusals_do_not_push_good_revisions_out_and_the_live_one_is_never_forgotten():
    history = History(live=1, written=1)
    for number in range(1, 41):
        phase, ending = (
            ("Succeeded", None) if number == 1 else ("RolledBack", "Failed") if number <= 20 else ("Refused", None)
        )
        history.put(change(phase, number, contents=("id",), ending=ending))
    assert [each.number for each in history.changes] == [40, 39, 38, *range(20, 10, -1), 1]


def test_a_thousand_pods_and_ten_revisions_stay_small():
    pods = [pod(f"a-workload-with-a-rather-long-name-{number}") for number in range(1000)]
    for number, each in enumerate(pods):
        each["metadata"]["uid"] = f"{hash(str(number)) % 2**64:016x}-0000-0000-{hash(str(-number)) % 2**32:08x}"
    uids, history = tuple(each["metadata"]["uid"] for each in pods), History()
    for number in range(1, 11):
        found = change("Checking", number, excerpt="x" * 2000)
        run = Rollout(Method("Reload"), Baseline(dict.fromkeys(uids, 0)), NOW)
        begun = events.Begun(number, run, ("id",), "s" * 1000, total=1000)
        for event in (
            begun,
            events.Written(uids),
            events.Reloading(uids),
            events.Confirmed(dict.fromkeys(uids, 0), ", ".join(uids)),
        ):
            found = phases.advance(found, event, NOW)
        found = phases.advance(found, progress.counted(found, pods, 1000, NOW), NOW)
        for event in (events.Completed(), events.Committed()) if number < 10 else ():
            found = phases.advance(found, event, NOW)
        history.put(found)

    shown = status.after({"metadata": {"generation": 1}}, timeline.outcome(report.entry(history.running)), NOW)
    assert (shown["pods"], len(msgspec.json.encode(shown)) < 20 * 1024) == ({"total": 1000, "done": 1000}, True)
    assert len(msgspec.json.encode(words.revisions(history))) < 64 * 1024
    assert len(packing.pack(history)) < 256 * 1024


def test_the_engine_names_no_program_and_no_upstream_api():
    named = re.compile(
        r"postgres|mysql|redis|nginx|kubeblocks|opsrequest|configconstraint|sonataflow|\boam\b", re.IGNORECASE
    )
    files = Path(changes.__file__).parent.rglob("*.py")
    assert [(file.name, found[0]) for file in files if (found := named.search(file.read_text()))] == []


def test_a_checks_value_is_stored_anew_only_when_it_fails_or_the_change_has_spread():
    def measured(given, value, has_passed=True):
        return phases.advance(given, events.Measured(Reading("errors", value, "at most 5", has_passed)), NOW)

    first = measured(change(), "1")
    assert measured(first, "2") == first
    spread = msgspec.structs.replace(first, rollout=msgspec.structs.replace(RUN, confirmed={"uid": 0}))
    assert [each.value for each in measured(spread, "3").readings] == ["3"]
    assert [each.value for each in measured(measured(spread, "9", has_passed=False), "4").readings] == ["9"]
