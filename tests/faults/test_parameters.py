"""A few of the random changes to each database, and proof that they can fail."""

import pytest

from tests.faults import parameters
from trimtab.profiles.redis.profile import Redis

pytestmark = [pytest.mark.real_node, pytest.mark.long, pytest.mark.timeout(900)]


@pytest.mark.parametrize("name", parameters.SUBJECTS)
async def test_succeed_means_that_it_starts_so_and_failed_that_nothing_moved(node, load_image, name):
    tally = await parameters.run(name, [node], load_image, seed=3, count=6)
    assert (tally.divergences, tally.outcomes.total()) == ([], 6)
    assert tally.outcomes["reloaded"]


async def test_they_catch_a_reload_that_does_nothing(node, load_image, monkeypatch):
    async def nothing(*_, **__):
        return {}

    monkeypatch.setattr(Redis, "reload", nothing)
    monkeypatch.setattr(Redis, "differing", nothing)
    play = await parameters.Play.start("redis", node, load_image, parameters.Tally())
    with pytest.raises(AssertionError, match=r"live and after a start: \{'hz': \('10', '20'\)"):
        await play.change({"hz": "20"}, {}, {})
