"""Fixtures for clusters that a whole test session shares. They die with it, even when it is killed."""

import os
from collections.abc import Iterator

import pytest

from trimtab.local import cluster, programs
from trimtab.local.cluster import Cluster, Node


def require_real_node() -> None:
    """Skip where pods cannot run. Where CI should be able to run them, fail, so that lost coverage is noticed."""
    if cluster.default_node() is Node.REAL:
        return
    reason = "needs the real node, which takes root on Linux"
    if os.environ.get("CI") == "true" and programs.fetchable():
        pytest.fail(f"{reason}; under CI=true these tests must run", pytrace=False)
    pytest.skip(reason)


@pytest.fixture(scope="session")
def api_cluster(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Cluster]:
    """etcd and an API server, with an audit log. No controller runs, so nothing is garbage-collected."""
    with cluster.up(tmp_path_factory.mktemp("api-cluster"), Node.NONE, audit=True) as started:
        yield started


@pytest.fixture(scope="session")
def real_cluster(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Cluster]:
    """A cluster whose pods really run, with an audit log."""
    require_real_node()
    with cluster.up(tmp_path_factory.mktemp("real-cluster"), Node.REAL, audit=True) as started:
        yield started
