"""A quick share of the edit sequences, and proof that they can fail."""

import pytest

from tests.faults.edits import Edit, Edits
from tests.faults.world import DivergedError
from trimtab.runtime.converge import Children


@pytest.mark.parametrize("subject", ["workload", "workflow", "statefulset"])
async def test_edits_lead_to_the_children_of_a_fresh_object(place, subject):
    editing = Edits(*place)
    await editing.run(subject, examples=2, seed=9, shrink=False)
    assert editing.tally.divergences == []
    assert editing.tally.edits


async def test_they_catch_an_operator_that_never_prunes(place, monkeypatch):
    async def nothing(*_, **__):
        pass

    monkeypatch.setattr(Children, "prune", nothing)
    with pytest.raises(DivergedError, match="leaked: ConfigMap/app-main"):
        await Edits(*place, patience=2).check("workload", [Edit({"files": ("/a/x",)}), Edit({"files": ()})])
