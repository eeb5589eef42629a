"""Counting the replicas that are no pods of a workload."""

import pytest

from trimtab.changes.checks import outsiders
from trimtab.profiles.base import Member


@pytest.mark.parametrize(
    ("followers", "broken", "expected"),
    [
        pytest.param("b c", "", 0, id="its own"),
        pytest.param("b c", "its link is down", 0, id="its own, before they have the data"),
        pytest.param("b b c", "", 0, id="its own, and a connection that one has left behind"),
        pytest.param("b c x", "its link is down", 1, id="and another"),
        pytest.param("x", "its link is down", 1, id="another, while its own are away"),
        pytest.param("proxy proxy proxy", "", 1, id="all through a proxy"),
    ],
)
def test_which_followers_are_outsiders(followers, broken, expected):
    primary = Member(1, "", lineage="one", followers=tuple(followers.split()))
    replica = Member(1, "", is_replica=True, lineage="one", broken=broken)
    assert outsiders.count([primary, replica, replica], [{"status": {"podIP": each}} for each in "abc"]) == expected


def test_the_address_of_a_node_is_no_pods_own():
    members = [Member(1, "", lineage="one", followers=("node",))]
    assert outsiders.count(members, [{"spec": {"hostNetwork": True}, "status": {"podIP": "node"}}]) == 1
