"""What a pod has been through."""

import pytest

from tests.changes.test_steps import at, pod
from trimtab.changes import lifecycle
from trimtab.kube import objects


@pytest.mark.parametrize(
    ("state", "is_rolling", "edited", "is_earlier"),
    [
        pytest.param("unready", True, 1, True, id="an earlier second"),
        pytest.param("ready", False, -1, False, id="a later second"),
        pytest.param("unready", True, 0, False, id="the same second, for the author's own rollout"),
        pytest.param("ready", True, 0, True, id="but not if it is ready already"),
        pytest.param("unready", False, 0, True, id="or if nothing rolls, as in a workload that is new"),
    ],
)
def test_whether_a_pod_was_made_before_an_edit(state, is_rolling, edited, is_earlier):
    found = lifecycle.made_before([pod("a", state)], objects.format_time(at(edited)), is_rolling=is_rolling)
    assert bool(found) == is_earlier
