"""A quick share of the edit sequences, and proof that they can fail."""

import pytest

from tests.faults.edits import Edit, Edits
from tests.faults.world import DivergedError
from trimtab.runtime.apply.converge import Children


@pytest.mark.parametrize("subject", ["workload", "workflow", "statefulset"])
async def test_edits_lead_to_the_children_of_a_fresh_object(place, subject):
    editing = Edits(*place)
    await editing.run(subject, examples=2, seed=9, shrink=False)
    assert editing.tally.divergences == []
    assert editing.tally.edits


@pytest.mark.long
async def test_an_environment_that_has_run_twice_equals_one_that_has_run_once(place):
    await Edits(*place).check("environment", [Edit({"names": "ab"}), Edit({"names": "b", "secret": "other"})])


async def test_bad_commits_leave_no_trace_in_a_guarded_workload(place):
    edits = [Edit({}, "crash"), Edit({"replicas": 3}, "crash with a checksum"), Edit({"level": "2"})]
    await Edits(*place).check("guard", edits)


async def test_they_catch_an_operator_that_never_prunes(place, monkeypatch):
    async def nothing(*_, **__):
        pass

    monkeypatch.setattr(Children, "prune", nothing)
    with pytest.raises(DivergedError, match="leaked: ConfigMap/app-main"):
        await Edits(*place, patience=2).check("workload", [Edit({"files": ("/a/x",)}), Edit({"files": ()})])
