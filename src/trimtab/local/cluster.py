"""Start a local cluster, find one that runs, and take it down."""

import contextlib
import fcntl
import http.client
import json
import os
import random
import secrets
import socket
import ssl
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import Self

from trimtab.errors import TrimtabError, UsageError
from trimtab.local import control_plane, programs, supervisor
from trimtab.local.control_plane import Process
from trimtab.local.state import State

_PATIENCE = 180.0  # seconds for one step. Steps take a few, and a process that dies is noticed at once.


class Node(StrEnum):
    REAL = "real"  # pods run
    SIMULATED = "simulated"  # pods are only marked ready
    NONE = "none"  # etcd and the API server alone


def default_node() -> Node:
    return Node.REAL if sys.platform == "linux" and os.geteuid() == 0 else Node.SIMULATED


class Cluster:
    """A cluster in a directory. Leaving a `with` block takes it down."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._settings = state.read_settings()
        self._supervisor: subprocess.Popen[bytes] | None = None
        self._lifeline: int | None = None
        self.directory = state.directory
        self.kubeconfig = state.kubeconfig
        self.audit_log = state.root / control_plane.AUDIT_LOG
        self.node = Node(self._settings["node"])

    @classmethod
    def at(cls, directory: Path) -> Self:
        """Return the cluster that `up` started in a directory, or what a crash left of it."""
        state = State(directory.resolve())
        if not state.read_settings():
            raise TrimtabError(f"There is no cluster in {directory}. Start one with `trimtab cluster up`.")
        return cls(state)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.down()

    def restart_api_server(self) -> None:
        """Kill the API server, as a crash would, and return when a new one is ready on the same port."""
        pid = self._state.pid("kube-apiserver")
        old = pid.read_text()
        self._order(f"{supervisor.START} kube-apiserver")
        self._wait("the API server", lambda: pid.read_text() != old and self._get("/readyz"))

    def down(self) -> None:
        """Stop everything and delete the cluster's files. Doing so twice is harmless."""
        # By now the directory may hold another cluster, which is not ours to stop.
        if self._state.read_settings() == self._settings:
            with contextlib.suppress(TrimtabError):
                self._order(supervisor.DOWN)
            with contextlib.suppress(FileNotFoundError), self._state.lock.open() as lock:
                fcntl.flock(lock, fcntl.LOCK_SH)  # granted when the supervisor has gone
            self._state.remove()  # it has done so itself, unless it was killed
        self._drop_lifeline()
        if self._supervisor:
            self._supervisor.wait()

    def _supervise(self, lock: int) -> None:
        os.mkfifo(self._state.orders, 0o600)
        orders = os.open(self._state.orders, os.O_RDWR)
        far_end, self._lifeline = os.pipe()
        try:
            with self._state.write(self._state.log("supervisor"), "").open("a") as log:
                self._supervisor = subprocess.Popen(
                    [sys.executable, "-P", "-m", supervisor.__name__, self.directory, str(orders)],
                    stdin=far_end,
                    stdout=log,
                    stderr=log,
                    pass_fds=[lock, orders],
                    start_new_session=True,  # Ctrl-C is for our caller, who may still need the cluster to tidy up
                )
        finally:
            os.close(orders)
            os.close(far_end)

    def _drop_lifeline(self, last_word: bytes = b"") -> None:
        if self._lifeline is not None:
            if last_word:
                os.write(self._lifeline, last_word)
            os.close(self._lifeline)
            self._lifeline = None

    def _order(self, order: str) -> None:
        try:
            with open(os.open(self._state.orders, os.O_WRONLY | os.O_NONBLOCK), "w") as fifo:
                fifo.write(f"{order}\n")
        except OSError as error:  # nobody reads
            raise TrimtabError(f"The cluster in {self.directory} is not running.") from error

    def _start(self, *processes: Process) -> None:
        for process in processes:
            self._state.write(self._state.command(process.name), asdict(process))
            self._order(f"{supervisor.START} {process.name}")

    def _wait(self, what: str, condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + _PATIENCE
        while not condition():
            if not self._state.is_running():
                raise TrimtabError(f"The cluster in {self.directory} stopped while waiting for {what}.")
            for ended in self._state.exit("any").parent.glob("*.exit"):
                tail = self._state.log(ended.stem).read_text(errors="replace").splitlines()[-10:]
                raise TrimtabError("\n  ".join([f"{ended.stem} exited with code {ended.read_text()}:", *tail]))
            if time.monotonic() > deadline:
                raise TrimtabError(f"Gave up waiting for {what} after {_PATIENCE:.0f} s.")
            time.sleep(0.05)

    def _get(self, path: str) -> bytes | None:
        """Probe the API server. This is not `trimtab.kube`, which is async, and retries what here means "not yet"."""
        try:
            tls = ssl.create_default_context(cafile=self._state.root / control_plane.CA)
            server = http.client.HTTPSConnection(control_plane.LOOPBACK, self._settings["port"], timeout=5, context=tls)
            with contextlib.closing(server):
                server.request("GET", path, headers={"Authorization": f"Bearer {self._settings['token']}"})
                response = server.getresponse()
                return response.read() if response.status == http.HTTPStatus.OK else None
        except (OSError, http.client.HTTPException):
            return None


def up(directory: Path, node: Node, *, detach: bool = False, audit: bool = False) -> Cluster:
    """Start a cluster and return when it is ready. Unless it is detached, it dies with this process."""
    found = programs.find_all("etcd", "kube-apiserver")
    state = State(directory.resolve())
    port, token = _free_port(), secrets.token_hex(32)
    made = not directory.exists()
    state.root.mkdir(0o700, parents=True)
    with state.lock.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        state.write(state.settings, {"node": node, "port": port, "token": token, "made_directory": made})
        cluster = Cluster(state)
        cluster._supervise(lock.fileno())
    try:
        control_plane.write_credentials(state, port, token)
        cluster._start(
            control_plane.etcd(found["etcd"]),
            control_plane.api_server(
                found["kube-apiserver"], state, port, isolated=False, controllers=False, audit=audit
            ),
        )
        cluster._wait("the API server", lambda: cluster._get("/readyz") and cluster._get("/api/v1/namespaces/default"))
        if detach:
            cluster._drop_lifeline(supervisor.DETACH)
    except BaseException:
        cluster.down()
        raise
    return cluster


def _free_port() -> int:
    # Below the range that the kernel hands to clients, so that none takes it while the API server restarts.
    for port in random.sample(range(20000, 30000), 100):
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind((control_plane.LOOPBACK, port))
            return port
    raise TrimtabError("Found no free port on the loopback address.")
