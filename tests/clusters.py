"""Fixtures for clusters that a whole test session shares. They die with it, even when it is killed."""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

import pytest

from trimtab import programs
from trimtab.local import cluster
from trimtab.local.cluster import Cluster, Node

_OWNED: list[tuple[Cluster, Path]] = []


def require_real_node() -> None:
    """Skip where pods cannot run. Where CI should be able to run them, fail, so that lost coverage is noticed."""
    if cluster.default_node() is Node.REAL:
        return
    reason = "needs the real node, which takes root on Linux"
    if os.environ.get("CI") == "true" and programs.fetchable():
        pytest.fail(f"{reason}; under CI=true these tests must run", pytrace=False)
    pytest.skip(reason)


@contextlib.contextmanager
def locked(path: Path, mode: int = fcntl.LOCK_EX) -> Iterator[None]:
    with path.open("w") as file:
        fcntl.flock(file, mode)
        yield


@contextlib.contextmanager
def _shared(tmp_path_factory: pytest.TempPathFactory, node: Node) -> Iterator[Cluster]:
    """One cluster for all of pytest's workers. The first to need it starts it, and keeps it until the last is done."""
    own = tmp_path_factory.getbasetemp()
    folder = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / f"{node}-cluster"
    gate, users = folder.with_suffix(".gate"), folder.with_suffix(".users")
    with contextlib.ExitStack() as using:
        with locked(gate):
            is_ours = not (folder / "kubeconfig").exists()
            shared = cluster.up(folder, node, audit=True) if is_ours else Cluster.at(folder)
            using.enter_context(locked(users, fcntl.LOCK_SH))
        yield shared
    if is_ours:
        _OWNED.append((shared, users))


@pytest.hookimpl(trylast=True)
def pytest_sessionfinish() -> None:
    """By now this worker has let go of every cluster, so two that wait for each other cannot deadlock."""
    for owned, users in _OWNED:
        with locked(users):
            owned.down()


@pytest.fixture(scope="session")
def api_cluster(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Cluster]:
    """etcd and an API server, with an audit log. No controller runs, so nothing is garbage-collected."""
    with _shared(tmp_path_factory, Node.NONE) as started:
        yield started


@pytest.fixture(scope="session")
def real_cluster(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Cluster]:
    """A cluster whose pods really run, with an audit log."""
    require_real_node()
    with _shared(tmp_path_factory, Node.REAL) as started:
        yield started
