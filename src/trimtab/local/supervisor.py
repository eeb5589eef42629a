"""The process that owns a cluster: it starts programs on order, keeps them running, and clears up after them.

Its stdin is a lifeline. When the process that holds the other end dies, in whatever way, the cluster goes down,
unless it was told to detach first. Orders arrive on a FIFO, one a line, so nobody ever has to signal a pid.
"""

import contextlib
import json
import os
import select
import signal
import subprocess
import sys
import time
from pathlib import Path

from trimtab.local import linux, sandbox
from trimtab.local.state import State

START, DOWN = "start", "down"  # orders; starting a process that runs already restarts it
DETACH = b"d"  # sent on the lifeline
LISTENING = b"listening\n"  # sent on stdout

_LIFELINE = 0
_RESTART_DELAY = 1.0


class Supervisor:
    def __init__(self, state: State, orders: int) -> None:
        self._state = state
        self._orders = orders
        self._running: dict[str, subprocess.Popen[bytes]] = {}
        self._restart_at: dict[str, float] = {}

    def run(self) -> None:
        """Follow orders until it is time to go down. No child is alive on return."""
        try:
            self._serve()
        finally:
            for name in list(self._running):
                self._stop(name)

    def _serve(self) -> None:
        os.write(sys.stdout.fileno(), LISTENING)
        sources = [self._orders, _LIFELINE]
        while True:
            readable, _, _ = select.select(sources, [], [], 0.2)
            if _LIFELINE in readable:
                if os.read(_LIFELINE, 1) != DETACH:
                    return
                sources.remove(_LIFELINE)
            if self._orders in readable:
                # A pipe holds no more than this, and short writes are atomic: no order is read in part.
                for line in os.read(self._orders, 1 << 16).decode().splitlines():
                    order, _, name = line.partition(" ")
                    if order == DOWN:
                        return
                    self._start(name)
            self._reap()
            for name in [name for name, due in self._restart_at.items() if due <= time.monotonic()]:
                self._start(name)

    def _start(self, name: str) -> None:
        self._stop(name)
        command = json.loads(self._state.command(name).read_bytes())
        with self._state.log(name).open("ab") as log:
            self._running[name] = process = subprocess.Popen(
                command["argv"],
                env=command["env"],
                pass_fds=command["fds"],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                preexec_fn=lambda: _prepare(command["network"]),
            )
        self._state.write(self._state.pid(name), str(process.pid))

    def _stop(self, name: str) -> None:
        self._restart_at.pop(name, None)
        if process := self._running.pop(name, None):
            process.kill()  # asked politely, an API server waits a minute for its watches to end
            process.wait()

    def _reap(self) -> None:
        """Collect every child that has ended. As PID 1 of a real node, that includes orphans we never started."""
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                for name in [name for name, process in self._running.items() if process.pid == ended[0]]:
                    self._running.pop(name).returncode = code = os.waitstatus_to_exitcode(ended[1])
                    self._state.write(self._state.exit(name), str(code))
                    self._restart_at[name] = time.monotonic() + _RESTART_DELAY


def _prepare(network: int | None) -> None:
    """In the child, before its program starts."""
    linux.die_with_parent()  # covers a supervisor that is itself killed
    if network is not None:
        linux.join_network(network)


def main(state: State, orders: int) -> None:
    signal.signal(signal.SIGTERM, lambda *_: os.write(orders, f"{DOWN}\n".encode()))
    try:
        supervisor = Supervisor(state, orders)
        if state.read_settings()["node"] == "real":
            sandbox.run(state, supervisor.run)
        else:
            supervisor.run()
    finally:
        state.remove()


if __name__ == "__main__":
    main(State(Path(sys.argv[1])), int(sys.argv[2]))
