from datetime import UTC, datetime

import pytest

from tests.support.component import request
from trimtab.reconfigure.api.configuration import ConfigurationStatus, Revision
from trimtab.reconfigure.reporting import Part, Report, verdict
from trimtab.reconfigure.requests import Request

NOW = datetime(2030, 1, 1, tzinfo=UTC)


@pytest.mark.parametrize("result", ["Succeed", "Refused", "Failed", "Aborted"])
def test_how_a_request_ended_outlasts_its_ready_condition_which_a_suspension_replaces(result):
    asked = request("r", {"level": "2"})
    revision = Revision(number=2, origin="Request", result=result, started_at=NOW, ended_at=NOW, message="why")
    outcome = Report(Request.of(asked), NOW).progress([Part("db", revision, ConfigurationStatus())])

    resumed = verdict(asked | {"status": {**outcome.fields, "conditions": list(outcome.conditions)}})
    assert (resumed.state, resumed.reason, resumed.message) == (outcome.state, result, "why")
