"""The near end of the supervisor: launch it, give it orders, and wait for what they bring about."""

import contextlib
import fcntl
import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from trimtab.errors import TrimtabError
from trimtab.local import supervisor
from trimtab.local.state import State

_PATIENCE = 180.0  # seconds for one step. Steps take a few, and a process that dies is noticed at once.


@dataclass(frozen=True)
class Process:
    """A program for the supervisor to keep running. It starts in the cluster's private folder."""

    name: str
    argv: Sequence[str | Path]
    env: Mapping[str, str] = field(default_factory=dict)
    fds: Sequence[int] = ()
    network: int | None = None  # the supervisor's handle of a network namespace to run in, if not its own

    @classmethod
    def python(
        cls, module: str, *arguments: str | Path, package: str = "trimtab.local", fds: Sequence[int] = ()
    ) -> Self:
        """Run one of Trimtab's modules, finding the package wherever this process found it."""
        argv = [sys.executable, "-P", "-m", f"{package}.{module}", *arguments]
        env = {name: os.environ[name] for name in ("LD_LIBRARY_PATH", "PYTHONHOME") if name in os.environ}
        return cls(module, argv, env | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}, fds)


class Remote:
    def __init__(self, state: State) -> None:
        self._state = state
        self._starting: list[str] = []
        # Only the process that launched the supervisor has these.
        self._child: subprocess.Popen[bytes] | None = None
        self._lifeline: int | None = None

    def launch(self, fds: Sequence[int]) -> None:
        """Start the supervisor, which inherits `fds`, and return when it takes orders."""
        os.mkfifo(self._state.orders, 0o600)
        with contextlib.ExitStack() as ours:
            lock = ours.enter_context(self._state.lock.open("w"))
            fcntl.flock(lock, fcntl.LOCK_EX)
            orders = ours.enter_context(self._state.orders.open("r+b", buffering=0))
            far_end, self._lifeline = os.pipe()
            ours.callback(os.close, far_end)
            process = Process.python("supervisor", self._state.directory, str(orders.fileno()))
            self._child = subprocess.Popen(
                process.argv,
                env=process.env,
                cwd=self._state.root,
                stdin=far_end,
                stdout=subprocess.PIPE,  # a log file would be cleared up before we could read why it gave up
                stderr=subprocess.STDOUT,
                pass_fds=[lock.fileno(), orders.fileno(), *fds],
                start_new_session=True,  # Ctrl-C is for our caller, who may still need the cluster to tidy up
            )
        assert self._child.stdout
        said = b""
        for line in self._child.stdout:
            if line == supervisor.LISTENING:
                return
            said += line
        raise TrimtabError(said.decode(errors="replace").strip() or "The cluster's supervisor did not start.")

    def detach(self) -> None:
        assert self._lifeline is not None
        os.write(self._lifeline, supervisor.DETACH)

    def start(self, *processes: Process) -> None:
        for process in processes:
            self._state.write(self._state.command(process.name), asdict(process))
            self._starting.append(process.name)
            self._order(f"{supervisor.START} {process.name}")

    def restart(self, name: str) -> None:
        """Kill a process and return when its successor has started."""
        if not self._state.is_running():
            raise self.stopped()
        old = self._state.pid(name).read_text()
        self._state.exit(name).unlink(missing_ok=True)
        self._starting = [name]
        self._order(f"{supervisor.START} {name}")
        self.wait(name, lambda: self._state.pid(name).read_text() != old)

    def wait(self, what: str, condition: Callable[[], object]) -> None:
        """Poll until a condition holds. Fail as soon as a process that was just started ends, with its last words."""
        deadline = time.monotonic() + _PATIENCE
        while not condition():
            if not self._state.is_running():
                raise self.stopped()
            for name in self._starting:
                with contextlib.suppress(FileNotFoundError):
                    raise TrimtabError(
                        f"{name} exited with code {self._state.exit(name).read_text()}:{self._tail(name)}"
                    )
            if time.monotonic() > deadline:
                raise TrimtabError(f"Gave up waiting for {what} after {_PATIENCE:.0f} s.")
            time.sleep(0.1)

    def stop(self) -> None:
        """Return when the supervisor has cleared up and gone."""
        with contextlib.suppress(OSError), self._state.lock.open() as lock:
            with contextlib.suppress(TrimtabError):
                self._order(supervisor.DOWN)
            fcntl.flock(lock, fcntl.LOCK_SH)

    def close(self) -> None:
        """Let go of a supervisor that this process launched."""
        if self._lifeline is not None:
            os.close(self._lifeline)
            self._lifeline = None
        if self._child:
            self._child.communicate()
            self._child = None

    def stopped(self) -> TrimtabError:
        return TrimtabError(f"The cluster in {self._state.directory} is not running.")

    def _order(self, order: str) -> None:
        try:
            with os.fdopen(os.open(self._state.orders, os.O_WRONLY | os.O_NONBLOCK), "w") as fifo:
                fifo.write(f"{order}\n")
        except OSError as error:  # nobody reads
            raise self.stopped() from error

    def _tail(self, name: str) -> str:
        lines = self._state.log(name).read_text(errors="replace").splitlines()
        return "".join(f"\n  {line[:300]}" for line in lines[-10:])
