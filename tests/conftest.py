import faulthandler
import os

import pytest
import uvloop

pytest.register_assert_rewrite("tests.support")
pytest_plugins = ["tests.clusters", "tests.support.fixtures"]

_TEARDOWN_SECONDS = 240
_TERMINAL = pytest.StashKey[int]()


def pytest_asyncio_loop_factories():
    """The operator's own."""
    return {"uvloop": uvloop.new_event_loop}


def pytest_configure(config):
    config.stash[_TERMINAL] = os.dup(2)  # before a test's output is captured


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item):
    """A test's time limit ends when it fails, so a teardown that then hangs would hold up the run for ever."""
    faulthandler.dump_traceback_later(_TEARDOWN_SECONDS, exit=True, file=item.config.stash[_TERMINAL])
    try:
        return (yield)
    finally:
        faulthandler.cancel_dump_traceback_later()
