from datetime import UTC, datetime, timedelta

from trimtab.kube import objects
from trimtab.runtime import status
from trimtab.runtime.status import Outcome, State, Status

NOON = datetime(2030, 1, 1, 12, tzinfo=UTC)
WAITING = Outcome(State.RECONCILING, "Progressing", "waiting", unsupported=())


def after(*outcomes, stored=None):
    """One pass a minute, from noon."""
    obj = {"metadata": {"generation": 3}, "status": stored or {}}
    for minute, outcome in enumerate(outcomes):
        obj["status"] = status.after(obj, outcome, NOON + timedelta(minutes=minute))
    return obj


def types(obj):
    return [condition["type"] for condition in obj["status"]["conditions"]]


def test_the_same_outcome_gives_the_same_status():
    assert after(WAITING, WAITING) == after(WAITING)


def test_negative_conditions_appear_only_while_true():
    stalled, ready = Outcome(State.STALLED, "Broken", "x"), Outcome(State.READY, "Ready", "x")
    assert types(after(WAITING)) == ["Ready", "Reconciling"]
    assert types(after(WAITING, stalled)) == ["Ready", "Stalled"]
    assert types(after(WAITING, stalled, ready)) == ["Ready"]


def test_the_transition_time_moves_only_with_the_status():
    stalled, ready = Outcome(State.STALLED, "Broken", "x"), Outcome(State.READY, "Ready", "x")
    assert objects.condition(after(WAITING, stalled), "Ready")["lastTransitionTime"] == "2030-01-01T12:00:00Z"
    assert objects.condition(after(WAITING, ready), "Ready")["lastTransitionTime"] == "2030-01-01T12:01:00Z"


def test_unsupported_outlasts_a_pass_that_ends_early():
    noting = Outcome(State.READY, "Ready", "x", unsupported=("spec.a: no",))
    assert "Unsupported" in types(after(noting, Outcome(State.RECONCILING, "ReconcileError", "x")))
    assert "Unsupported" not in types(after(noting, WAITING))


class Counts(Status):
    kept: str = ""
    removed: str = ""
    ready: int | None = None
    since: datetime | None = None


def test_only_the_fields_that_a_pass_changed_are_written():
    theirs = {"kept": "x", "since": "2030-01-01T12:00:00+00:00", "unknown": 1}
    stored = theirs | {"removed": "x", "conditions": [{"type": "Theirs", "status": "True"}]}
    new = status.stored({"status": stored}, Counts)
    new.removed, new.ready = "", 0
    obj = after(Outcome(State.READY, "Ready", "x", status=new), stored=stored)
    assert types(obj) == ["Ready", "Theirs"]
    del obj["status"]["conditions"]
    assert obj["status"] == theirs | {"ready": 0, "observedGeneration": 3}


def test_an_outcome_without_a_status_leaves_the_kinds_fields():
    assert after(WAITING, stored={"ready": 2})["status"]["ready"] == 2


def test_a_stored_field_that_does_not_fit_reads_as_absent():
    assert status.stored({"status": {"kept": "x", "ready": "two"}}, Counts) == Counts(kept="x")


def test_messages_are_bounded():
    obj = after(Outcome(State.STALLED, "Broken", "é" * 50_000))
    assert len(objects.condition(obj, "Ready")["message"].encode()) <= status.MAX_MESSAGE_BYTES
