"""Starting and stopping, however rudely: a cluster takes all that is its own with it, and nothing else."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pytest
from typer.testing import CliRunner

from tests.clusters import require_real_node
from tests.local.support import Kubectl, eventually, processes, processes_of
from trimtab import programs
from trimtab.cli.cluster import app
from trimtab.errors import TrimtabError, UsageError
from trimtab.local import cluster, images
from trimtab.local.cluster import Cluster, Node
from trimtab.local.state import State

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="looks for leftovers in /proc")

OWNER = """
import pathlib, signal, sys
from trimtab.local import cluster
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
cluster.up(pathlib.Path(sys.argv[1]), cluster.Node(sys.argv[2]), detach=sys.argv[3] == "True")
print("ready", flush=True)
sys.stdin.read()
"""


@pytest.fixture(params=[Node.NONE, pytest.param(Node.REAL, marks=pytest.mark.real_node)])
def node(request: pytest.FixtureRequest) -> Node:
    if request.param is Node.REAL:
        require_real_node()
    return request.param


@pytest.fixture
def directory(tmp_path: Path) -> Iterator[Path]:
    path = tmp_path / ("too long for a socket's path, " * 4 + "with spaces")
    yield path
    with contextlib.suppress(TrimtabError):
        Cluster.at(path).down()


def owner(directory: Path, node: Node, *, detach: bool) -> subprocess.Popen[str]:
    argv = [sys.executable, "-c", OWNER, directory, node, str(detach)]
    return subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


@dataclass
class Footprint:
    directory: Path
    processes: dict[int, str]
    cgroups: list[Path]

    @classmethod
    def of(cls, directory: Path) -> "Footprint":
        return cls(directory, processes_of(directory), [Path(p) for p in State(directory).read_settings()["cgroups"]])

    def left(self) -> list[object]:
        alive = [line for pid, (_, line) in processes().items() if self.processes.get(pid) == line]
        return [*alive, *(path for path in (self.directory, *self.cgroups) if path.exists())]


def host() -> list[object]:
    sysctls = ["vm/overcommit_memory", "kernel/panic", "kernel/panic_on_oops", "net/ipv4/ip_forward", "kernel/hostname"]
    files = ["/proc/self/mountinfo", "/etc/resolv.conf", *(f"/proc/sys/{name}" for name in sysctls)]
    folders = ["/var/lib/kubelet", "/var/lib/cni", "/var/log/pods", "/opt/containerd", "/usr/libexec/kubernetes"]
    return [socket.if_nameindex(), *(Path(f).read_text() for f in files), *(Path(f).exists() for f in folders)]


@pytest.mark.real_node
def test_a_real_node_with_a_running_pod_never_shows_on_the_host_and_leaves_nothing(directory: Path) -> None:
    require_real_node()
    before = host()
    with cluster.up(directory, Node.REAL) as started:
        started.restart_api_server()  # here, because the tests that share a cluster should not have to sit one out
        kubectl = Kubectl(started)
        kubectl("run", "sleeper", f"--image={images.BUSYBOX}", "--", "sleep", "12345")
        kubectl.wait("pod/sleeper", "condition=Ready")
        footprint = Footprint.of(directory)
        assert any("12345" in line for line in footprint.processes.values())
        assert {cgroup.is_dir() for cgroup in footprint.cgroups} == {True}
        assert host() == before

    assert footprint.left() == []
    assert host() == before


def test_a_cluster_dies_with_its_killed_parent(directory: Path, node: Node) -> None:
    with owner(directory, node, detach=False) as parent:
        assert parent.stdout.readline() == "ready\n"
        footprint = Footprint.of(directory)
        parent.kill()

    eventually(lambda: not footprint.left())


@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGKILL], ids=lambda number: number.name)
def test_an_interrupted_up_leaves_nothing_though_it_meant_to_detach(
    directory: Path, node: Node, interruption: int
) -> None:
    with owner(directory, node, detach=True) as parent:
        eventually(State(directory).pid("kube-apiserver").exists, seconds=240)  # the programs may have to be fetched
        footprint = Footprint.of(directory)
        parent.send_signal(interruption)
        assert parent.stdout.read() == ""

    eventually(lambda: not footprint.left())


@pytest.mark.long
def test_down_clears_up_after_a_killed_supervisor(directory: Path, node: Node) -> None:
    with cluster.up(directory, node):
        footprint = Footprint.of(directory)
        os.kill(next(iter(footprint.processes)), signal.SIGKILL)
        eventually(lambda: not footprint.processes.keys() & processes().keys())
        with pytest.raises(TrimtabError, match="is not running"):
            Cluster.at(directory).restart_api_server()

        Cluster.at(directory).down()

        assert footprint.left() == []


def test_a_detached_cluster_outlives_its_parent_and_down_spares_the_users_files(directory: Path) -> None:
    (directory / "logs").mkdir(parents=True)
    (directory / "logs" / "mine.txt").write_text("mine")
    with owner(directory, Node.NONE, detach=True) as parent:
        assert parent.stdout.readline() == "ready\n"

    with pytest.raises(TrimtabError, match="already running"):
        cluster.up(directory, Node.NONE)
    kubectl = Kubectl(Cluster.at(directory))
    assert kubectl("get", "--raw=/readyz") == "ok"
    kubectl("config", "set-context", "trimtab", "--namespace=edited")

    assert CliRunner().invoke(app, ["down", "--dir", str(directory)]).exit_code == 0
    assert sorted(path.name for path in directory.rglob("*")) == ["logs", "mine.txt"]


@pytest.mark.long
def test_up_replaces_a_crashed_cluster_whose_old_handle_then_stops_nothing(directory: Path) -> None:
    with cluster.up(directory, Node.NONE) as crashed:
        os.kill(next(iter(processes_of(directory))), signal.SIGKILL)
        eventually(lambda: not State(directory).is_running())

        with cluster.up(directory, Node.NONE) as successor:
            crashed.down()
            assert Kubectl(successor)("get", "--raw=/readyz") == "ok"

    assert not directory.exists()


def test_up_refuses_to_replace_the_users_kubeconfig(tmp_path: Path) -> None:
    (tmp_path / "kubeconfig").write_text("mine")

    with pytest.raises(UsageError, match="not ours to replace"):
        cluster.up(tmp_path, Node.NONE)

    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("kubeconfig", "mine")]


def test_up_says_why_it_cannot_use_a_directory(tmp_path: Path) -> None:
    (tmp_path / "file").touch()

    with pytest.raises(UsageError, match=r"Cannot keep a cluster in .*Not a directory"):
        cluster.up(tmp_path / "file" / "cluster", Node.NONE)


def test_a_program_that_fails_is_quoted(directory: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    for name, script in {"etcd": "echo the disk is full; exit 3", "kube-apiserver": "exec /bin/sleep 600"}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setattr(programs, "fetchable", lambda: False)
    monkeypatch.setenv("PATH", str(tmp_path))

    with pytest.raises(TrimtabError, match="etcd exited with code 3:\n  the disk is full"):
        cluster.up(directory, Node.NONE)

    assert not directory.exists()


@pytest.mark.real_node
def test_root_without_the_right_to_make_namespaces_is_told_what_to_do(directory: Path) -> None:
    require_real_node()
    argv = ["setpriv", "--bounding-set=-sys_admin", sys.executable, "-c", OWNER, directory, "real", "True"]

    result = subprocess.run(argv, capture_output=True, text=True, stdin=subprocess.DEVNULL)

    assert "TrimtabError: This machine does not allow a real node" in result.stderr.splitlines()[-1]
    assert not directory.exists()


def test_without_root_the_node_is_simulated(directory: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(os, "geteuid", lambda: 1000)

    assert cluster.default_node() is Node.SIMULATED
    with pytest.raises(UsageError, match="needs root"):
        cluster.up(directory, Node.REAL)
