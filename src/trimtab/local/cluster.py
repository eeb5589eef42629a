"""Start a local cluster, find one that runs, and take it down."""

import contextlib
import dataclasses
import fcntl
import http.client
import json
import os
import random
import secrets
import socket
import ssl
import sys
import time
from collections.abc import Iterator, Mapping
from enum import StrEnum
from pathlib import Path
from typing import Self

from trimtab import programs
from trimtab.errors import TrimtabError, UsageError
from trimtab.local import cgroups, control_plane, images, real_node
from trimtab.local.remote import Process, Remote
from trimtab.local.sandbox import NODE_NAME
from trimtab.local.state import State


class Node(StrEnum):
    REAL = "real"
    SIMULATED = "simulated"
    NONE = "none"


_PROGRAMS = {
    Node.REAL: ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", *real_node.PROGRAMS),
    Node.SIMULATED: ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"),
    Node.NONE: ("etcd", "kube-apiserver"),
}
_DESCRIPTIONS = {
    Node.REAL: "The node is real: pods run, but cannot pull images or reach the internet.",
    Node.SIMULATED: "The node is simulated: pods are only marked ready, and no container runs.",
    Node.NONE: "It is only an API server: there is no node, and no controller runs.",
}


def default_node() -> Node:
    return Node.REAL if sys.platform == "linux" and os.geteuid() == 0 else Node.SIMULATED


class Cluster:
    """A cluster in a directory. Leaving a `with` block takes it down."""

    def __init__(self, state: State, remote: Remote) -> None:
        self._state = state
        self._remote = remote
        self._settings = state.read_settings()
        self.directory = state.directory
        self.kubeconfig = state.kubeconfig
        self.audit_log = state.root / control_plane.AUDIT_LOG
        self.node = Node(self._settings["node"])

    @classmethod
    def at(cls, directory: Path) -> Self:
        """Return the cluster that `up` started in a directory, or what a crash left of it."""
        state = State(directory.resolve())
        if not state.read_settings():
            raise TrimtabError(f"There is no cluster in {directory}. Name its directory with --dir.")
        return cls(state, Remote(state))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.down()

    def load(self, archive: Path) -> list[str]:
        """Put the images of a `docker save` archive on the node, and return their names."""
        if self.node is not Node.REAL:
            raise UsageError(f"Only a real node holds images, and this cluster was started with `--node {self.node}`.")
        names = images.names(archive)
        if not self._state.is_running():
            raise self._remote.stopped()
        real_node.load(self._state, archive)
        return names

    def start_operator(self, *flags: str | Path) -> Path:
        """Run `trimtab run` beside the cluster, so that it ends with it. Return the path of its log."""
        kubeconfig = self._state.root / control_plane.COMPONENT_KUBECONFIG
        process = Process.python("__main__", "run", "--kubeconfig", kubeconfig, *flags, package="trimtab")
        # The API server calls a webhook's loopback address on the host, so that is where it has to listen.
        self._remote.start(dataclasses.replace(process, name="operator", network=self._settings.get("host_network")))
        self._wait("the operator", "/apis/coordination.k8s.io/v1/namespaces/default/leases/trimtab")
        return self._state.log("operator")

    def restart_api_server(self) -> None:
        """Kill the API server, as a crash would, and return when a new one is ready on the same port."""
        self._remote.restart("kube-apiserver")
        self._wait("the API server", "/readyz")

    def down(self) -> None:
        """Stop everything and delete the cluster's files. Doing so twice is harmless."""
        if self._is_current():
            self._remote.stop()
        if self._is_current():  # the supervisor clears up after itself, unless it was killed
            self._state.remove()
        self._remote.close()

    def _is_current(self) -> bool:
        """By now the directory may hold another cluster, which is not ours to stop."""
        return self._state.read_settings() == self._settings

    def _boot(self, found: Mapping[str, Path], listener: socket.socket, host_network: int, audit: bool) -> None:
        state, start, real = self._state, self._remote.start, self.node is Node.REAL
        controllers = self.node is not Node.NONE
        port = self._settings["port"]

        control_plane.write_credentials(state, port, self._settings["token"])
        start(control_plane.etcd(found))
        start(control_plane.api_server(state, found, port, isolated=real, controllers=controllers, audit=audit))
        if real:
            start(Process.python("forwarder", str(listener.fileno()), fds=[listener.fileno()]))
            start(dataclasses.replace(Process.python("egress"), network=host_network))
            start(real_node.containerd(state, found))
            self._remote.wait("containerd", lambda: real_node.takes_images(state))
            real_node.load_built_in_images(state)
        self._wait("the API server", "/readyz", "/api/v1/namespaces/default")
        if not controllers:
            return

        start(control_plane.controller_manager(found), control_plane.scheduler(found))
        start(Process.python("volumes", state.root / control_plane.COMPONENT_KUBECONFIG))
        if real:
            start(real_node.kubelet(state, found), real_node.kube_proxy(state, found), real_node.coredns(state, found))
        else:
            start(Process.python("simulated_node", state.root / control_plane.COMPONENT_KUBECONFIG))
        self._remote.wait("the node", self._node_is_ready)
        self._wait(
            "the controllers",
            "/api/v1/namespaces/default/serviceaccounts/default",
            "/api/v1/namespaces/default/configmaps/kube-root-ca.crt",
            "/apis/storage.k8s.io/v1/storageclasses/standard",
        )
        if real:
            self._wait("the node's network", real_node.PROXY_HEALTH, real_node.DNS_HEALTH)

    def _node_is_ready(self) -> bool:
        status = json.loads(self._get(f"/api/v1/nodes/{NODE_NAME}") or "{}").get("status", {})
        return any((c["type"], c["status"]) == ("Ready", "True") for c in status.get("conditions", ()))

    def _wait(self, what: str, *paths: str) -> None:
        self._remote.wait(what, lambda: all(self._get(path) is not None for path in paths))

    def _get(self, path: str) -> bytes | None:
        """Probe the API server. `trimtab.kube` is async, and would retry what here only means "not yet"."""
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
    real = node is Node.REAL
    if real and default_node() is not Node.REAL:
        raise UsageError("A real node needs root on Linux. With `--node simulated`, pods are only marked ready.")
    branch = cgroups.choose(f"trimtab-{secrets.token_hex(4)}") if real else []
    found = programs.find_all(*_PROGRAMS[node])
    state = State(directory.resolve())
    remote = Remote(state)
    began = time.monotonic()

    with _listen() as listener, _host_network(real) as host_network, contextlib.ExitStack() as on_failure:
        settings = {"node": node, "port": listener.getsockname()[1], "token": secrets.token_hex(32)}
        with _claim(state) as made:
            settings |= {"programs": found, "cgroups": branch, "made_directory": made}
            state.write(state.settings, settings | {"host_network": host_network if real else None})
            cluster = on_failure.enter_context(Cluster(state, remote))
            remote.launch([listener.fileno(), host_network] if real else [])
        if not real:
            listener.close()  # the API server takes the port itself
        print(f"Starting a cluster in {directory}", file=sys.stderr)
        cluster._boot(found, listener, host_network, audit)
        if detach:
            remote.detach()
        on_failure.pop_all()

    print(f"Ready after {time.monotonic() - began:.1f} s. {_DESCRIPTIONS[node]}", file=sys.stderr)
    return cluster


@contextlib.contextmanager
def _claim(state: State) -> Iterator[bool]:
    """Make the private folder, with any other `up` locked out for the block. Yield whether the directory is new."""
    with contextlib.ExitStack() as stack:
        try:
            made = not state.directory.exists()
            state.directory.mkdir(parents=True, exist_ok=True)
            guard = os.open(state.directory, os.O_RDONLY)
            stack.callback(os.close, guard)
            fcntl.flock(guard, fcntl.LOCK_EX)
            crashed = state.read_settings()
            if state.is_running():
                raise TrimtabError(
                    f"A cluster is already running in {state.directory}. "
                    f"Stop it with `trimtab cluster down --dir {state.directory}`, or choose another --dir."
                )
            state.remove(keep_directory=True)
            if os.path.lexists(state.kubeconfig):
                raise UsageError(f"{state.kubeconfig} exists and is not ours to replace. Choose another --dir.")
            state.root.mkdir(0o700)
            (state.root / "logs").mkdir()
        except OSError as error:
            raise UsageError(f"Cannot keep a cluster in {state.directory}: {error.strerror}.") from error
        yield made or crashed.get("made_directory", False)


@contextlib.contextmanager
def _host_network(is_needed: bool) -> Iterator[int]:
    """A handle by which a process in a real node's sandbox can come back to this network."""
    with Path("/proc/self/ns/net" if is_needed else os.devnull).open("rb") as handle:
        yield handle.fileno()


def _listen() -> socket.socket:
    # Below the range that the kernel hands to clients, so that none takes the port while the API server restarts.
    for port in random.SystemRandom().sample(range(20000, 30000), 100):
        with contextlib.suppress(OSError):
            return socket.create_server((control_plane.LOOPBACK, port))
    raise TrimtabError("Found no free port on the loopback address.")
