from datetime import UTC, datetime

import pytest

from tests.support.component import request
from trimtab.changes.history.change import Change
from trimtab.kubeblocks.reporting import Part, Report, verdict
from trimtab.kubeblocks.requests import OpsRequest
from trimtab.runtime import status

NOW = datetime(2030, 1, 1, tzinfo=UTC)


@pytest.mark.parametrize(
    ("phase", "ending", "result"),
    [
        ("Succeeded", None, "Succeed"),
        ("Refused", None, "Refused"),
        ("RolledBack", "Failed", "Failed"),
        ("Superseded", "Overtaken", "Aborted"),
    ],
)
def test_how_a_request_ended_outlasts_its_ready_condition_which_a_suspension_replaces(phase, ending, result):
    asked = request("r", {"level": "2"})
    asked["metadata"]["generation"] = 1
    change = Change("c", 2, "Request", NOW, phase, ending=ending, ended_at=NOW, message="why")
    outcome = Report(OpsRequest.of(asked), NOW).progress([Part("db", change)])

    stored = status.after(asked, outcome, NOW)
    resumed = verdict(asked | {"status": stored | {"conditions": list(outcome.conditions)}})
    assert (resumed.state, resumed.reason, resumed.message) == (outcome.state, result, "why")
