import pytest

from tests.faults import scenarios, world
from trimtab import programs


@pytest.fixture
async def place(idle, tmp_path):
    """Where cases are played: the cluster, a client and a folder."""
    await scenarios.share(idle.cluster, idle.client)
    with world.in_process():
        yield idle.cluster, idle.client, tmp_path


@pytest.fixture(scope="session")
def tofu():
    """Fetched now, so that no case waits for it."""
    for name in ("tofu", "git"):
        programs.own_or_pinned(name)
