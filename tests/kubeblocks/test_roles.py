"""Whom the Service goes to, and reading roles from real servers."""

from datetime import UTC, datetime

import pytest

from trimtab.kubeblocks.roles import leadership
from trimtab.kubeblocks.roles.brief import Brief
from trimtab.kubeblocks.roles.leadership import Leadership

NOW = datetime(2026, 1, 1, tzinfo=UTC)
WORDS = {"P": "primary", "s": "secondary", "-": "", "?": None}


def after(*looks, **brief):
    """Each look has a letter for each pod. A space stands for one that does not run."""
    state = Leadership()
    for look in looks:
        roles = {f"db-{n}": WORDS[letter] for n, letter in enumerate(look) if letter != " "}
        state = leadership.advance(state, Brief(len(look), "redis", **brief), "db", roles, NOW)
    return state


@pytest.mark.parametrize(
    ("looks", "leader", "rivals"),
    [
        (["---"], 0, []),
        (["Pss"], 0, []),
        (["sPs"], 1, []),
        (["Pss", " Ps"], 1, []),
        (["Pss", "-Ps"], 1, []),
        (["Pss", "?Ps"], 0, [1]),  # the leader has yet to be asked
        (["Pss", "PPs"], 0, [1]),
        (["Pss", "PPs", "sPs"], 1, []),
        (["Pss", " Ps", "PPs"], 1, [0]),
        (["Pss", " Ps", "PPs", "P s"], 1, [0]),  # it lacks what was written since
        (["Pss", " PP"], 0, [1, 2]),
        (["P", "PP"], 0, [1]),
        (["P", "PP", " P"], 0, [1]),  # it has never had the data
        (["-P"], 0, [1]),
        (["ssP", "Ps"], 0, []),
    ],
)
def test_the_service_moves_only_to_a_sole_successor_that_has_the_data(looks, leader, rivals):
    state = after(*looks)
    assert (state.leader, state.rivals) == (f"db-{leader}", tuple(f"db-{n}" for n in rivals))


def test_the_first_election_needs_no_word_from_the_first_pod():
    assert after(" sP", is_elected=True).leader == "db-2"


def test_a_silent_leader_keeps_its_label_until_another_takes_over():
    pod, brief = {"metadata": {"name": "db-0", "labels": {"kubeblocks.io/role": "primary"}}}, Brief(2, "redis")
    labels = [leadership.marks_for(pod, "", brief, after("Ps", look))["labels"] for look in ("-s", "-P")]
    assert [each["kubeblocks.io/role"] for each in labels] == ["primary", None]
