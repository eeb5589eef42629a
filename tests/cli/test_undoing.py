"""What the timeline says about undoing an entry."""

from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

from trimtab.views.history import undoing
from trimtab.views.history.entries import Entry

EDIT = Entry(
    id="change/web-deployment-3",
    namespace="shop",
    subject="Deployment/web",
    number=3,
    origin="Edit",
    what="level=2",
    who="kubectl",
    result="Succeeded",
    message="",
    started_at=datetime(2030, 1, 1, tzinfo=UTC),
)
IMAGE = {"has_template": True, "rollout_revision": "7"}


@pytest.mark.parametrize(
    ("entry", "known", "how", "command"),
    [
        ({}, {}, "the files of revision 2", "trimtab undo deployment/web -n shop --to 2"),
        ({}, {"is_last": False}, "the later changes too", "trimtab undo deployment/web -n shop --to 2"),
        ({}, {"files": None}, "nothing to go back to", ""),
        ({"result": "Spreading"}, {}, "Call it off", "trimtab undo deployment/web -n shop"),
        ({"result": "RollingBack"}, {}, "undoing it now", ""),
        ({"result": "RolledBack"}, {}, "Correct or revert the edit", ""),
        ({"result": "Refused"}, {"is_last": False}, "a later change has taken its place", ""),
        ({"result": "AwaitingApproval"}, {}, "revert the edit", ""),
        (
            {"result": "Pending", "origin": "Request"},
            {},
            "delete the request",
            "kubectl -n shop delete changes.trimtab.dev web-deployment-3",
        ),
        ({"origin": "Baseline"}, {}, "how Trimtab found it", ""),
        ({"origin": "Secret"}, {}, "Put the earlier value back", ""),
        ({"subject": "SonataFlow/greeting"}, {}, "Apply the earlier spec", ""),
        ({}, IMAGE, "earlier pod template", "kubectl -n shop rollout undo deployment/web --to-revision=7"),
        ({}, {"has_template": True}, "Apply the earlier pod template again", ""),
        ({"who": "Helm release web, revision 4"}, IMAGE, "Roll the release back", "helm rollback web 3 -n shop"),
        ({"who": "Argo CD application web"}, IMAGE, "Revert the commit in git", ""),
    ],
)
def test_each_kind_of_change_has_its_own_way_back(entry, known, how, command):
    usual = {"files": 2, "rollout_revision": "", "has_template": False, "is_last": True}
    found = undoing.of_change(replace(EDIT, **entry), **usual | known)
    assert (how in found.how, found.command, found.is_ours) == (True, command, command.startswith("trimtab")), found


@pytest.mark.parametrize(
    ("result", "how"),
    [("Applied", "Revert the commit 0123456789,"), ("Waiting", "applied nothing"), ("Running", "under")],
)
def test_a_run_is_undone_in_git(result, how):
    assert how in undoing.of_run(replace(EDIT, result=result), "0123456789abcdef").how
