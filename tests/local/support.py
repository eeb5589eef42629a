"""What the tests of the local cluster share. They drive it as a user would, with kubectl."""

import contextlib
import json
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from trimtab import programs
from trimtab.local.cluster import Cluster

T = TypeVar("T")


class Kubectl:
    def __init__(self, cluster: Cluster, namespace: str = "default") -> None:
        self.namespace = namespace
        cache = cluster.audit_log.with_name("kubectl-cache")  # goes with the cluster
        self._argv = [programs.find("kubectl"), f"--kubeconfig={cluster.kubeconfig}", f"--cache-dir={cache}"]

    def attempt(self, *arguments: str, stdin: str | None = None) -> subprocess.CompletedProcess[str]:
        argv = [*self._argv, f"--namespace={self.namespace}", *arguments]
        return subprocess.run(argv, input=stdin, capture_output=True, text=True, timeout=60)

    def __call__(self, *arguments: str, stdin: str | None = None) -> str:
        result = self.attempt(*arguments, stdin=stdin)
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    def create(self, kind: str, name: str, spec: dict[str, Any]) -> None:
        manifest = {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, "spec": spec}
        self("create", "-f", "-", stdin=json.dumps(manifest))

    def wait(self, what: str, condition: str) -> None:
        self("wait", what, f"--for={condition}", "--timeout=45s")


def eventually(condition: Callable[[], T], seconds: float = 45) -> T:
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"not true after {seconds} s"
        time.sleep(0.05)
    return result


def processes() -> dict[int, tuple[int, str]]:
    """Map each live process to its parent and its command line."""
    found = {}
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            state, parent, *_ = (entry / "stat").read_text().rpartition(")")[2].split()
            if state != "Z":
                found[int(entry.name)] = int(parent), (entry / "cmdline").read_text(errors="replace")
    return found


def processes_of(directory: Path) -> dict[int, str]:
    """Map the supervisor of the cluster in a directory, first, and all its descendants to their command lines."""
    everyone = processes()
    supervisors = {pid for pid, (_, line) in everyone.items() if f"trimtab.local.supervisor\0{directory}\0" in line}
    family = [pid for pid in supervisors if everyone[pid][0] not in supervisors]
    for member in family:
        family += [pid for pid, (parent, _) in everyone.items() if parent == member]
    return {pid: everyone[pid][1] for pid in family}
