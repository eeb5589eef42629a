"""What a pod has been through."""

import pytest

from tests.changes.test_steps import at, pod
from trimtab.changes import lifecycle
from trimtab.kube import objects


@pytest.mark.parametrize(
    ("state", "made_from", "edited", "is_earlier"),
    [
        pytest.param("unready", "new", 1, True, id="an earlier second"),
        pytest.param("ready", "old", -1, False, id="a later second"),
        pytest.param("unready", "new", 0, False, id="the same second, for the author's own rollout"),
        pytest.param("ready", "new", 0, True, id="but not if it is ready already"),
        pytest.param("unready", "old", 0, True, id="or if nothing rolls, as in a workload that is new"),
    ],
)
def test_whether_a_pod_was_made_before_an_edit(state, made_from, edited, is_earlier):
    one, other = (
        pod("a", state, **{"controller-revision-hash": made_from}),
        pod("b", **{"controller-revision-hash": "old"}),
    )
    assert (one in lifecycle.made_before([one, other], objects.format_time(at(edited)))) == is_earlier
