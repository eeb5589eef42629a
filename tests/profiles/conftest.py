import pytest

from trimtab import programs


@pytest.fixture(autouse=True)
def _servers_can_be_fetched():
    if not programs.fetchable():
        pytest.skip("the servers are fetched only on x86-64 Linux")
