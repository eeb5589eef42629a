"""A runner as a child process. It has the operator's rights, which is why it is not the default in a cluster."""

import asyncio
import contextlib
import os
import socket
import subprocess
import sys
import tempfile
import threading
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import IO

import msgspec

from trimtab import programs
from trimtab.environments import processes
from trimtab.environments.execution import runs
from trimtab.environments.execution.runs import Report, Request, Run
from trimtab.environments.launchers.base import PROGRAM, Liveness
from trimtab.environments.settings import EnvironmentSettings
from trimtab.errors import TrimtabError
from trimtab.kube import objects
from trimtab.runtime import names
from trimtab.runtime.controller.context import Context
from trimtab.runtime.failures import StepError
from trimtab.runtime.settings import Settings

_LOOK_EVERY = timedelta(seconds=2)  # nothing in the API says that a process has died
_SPARE_SECONDS = 600
_LONGEST_SILENCE = timedelta(seconds=6 * runs.HEARTBEAT_SECONDS)


@dataclass(frozen=True, slots=True)
class _Child:
    process: subprocess.Popen[bytes]
    complaints: IO[bytes]
    reaper: threading.Thread

    def send(self, order: bytes) -> None:
        """One that has died is noticed as any other runner that did not start."""
        assert self.process.stdin
        with contextlib.suppress(BrokenPipeError), self.process.stdin as pipe:
            pipe.write(order)


class LocalLauncher:
    def __init__(self, settings: Settings) -> None:
        self._workdir = settings.of(EnvironmentSettings).workdir or programs.cache() / "environments"
        self._children: dict[str, _Child] = {}  # by the UID of the run's Secret
        self._spare: tuple[_Child, asyncio.TimerHandle] | None = None  # started, and waiting for a run
        self._most = settings.of(EnvironmentSettings).local_runs
        self._namespaces: dict[_Child, str] = {}  # of those that may still run
        self._path = ""

    async def admit(self, context: Context, request: Request) -> None:
        try:
            self._path = self._path or await asyncio.to_thread(_path_with_tools)
        except TrimtabError as error:
            raise StepError("cannot run", str(error), reason="MissingProgram", stalled=True, retry=True) from error

    async def ensure(self, context: Context, run: Run) -> Liveness:
        child = self._children.get(objects.uid(run.secret))
        if child is None and run.report is None:
            await self.admit(context, run.request)
            if why := self._why_not_yet(objects.namespace(run.secret)):
                return Liveness(detail=why, look_again=context.now + _LOOK_EVERY)
            child = self._start(context, run)
        if child and child.process.returncode is None:
            return Liveness(look_again=context.now + _LOOK_EVERY)
        if run.report and (child is None or child.process.pid != run.report.pid):
            return self._of_another_operator(run.report, context)
        assert child
        child.complaints.seek(0)
        last_line = child.complaints.read().decode(errors="replace").strip().rpartition("\n")[2]
        code = child.process.returncode
        return Liveness(
            is_over=True, detail=last_line or f"the runner ended with {f'signal {-code}' if code < 0 else code}"
        )

    async def close(self) -> None:
        """Each runner sends OpenTofu one SIGINT, waits for it to save its state, and reports."""
        self._dismiss_spare()
        for child in self._children.values():
            child.process.terminate()
        for child in self._children.values():
            await asyncio.to_thread(child.reaper.join)
            child.complaints.close()

    def _why_not_yet(self, namespace: str) -> str:
        """The last place is kept for another namespace, since a run can take an hour."""
        self._namespaces = {child: own for child, own in self._namespaces.items() if child.process.returncode is None}
        running = list(self._namespaces.values())
        if len(running) >= self._most or running.count(namespace) >= max(self._most - 1, 1):
            return f"waiting for another run to end, since the operator has --local-runs {self._most}"
        return ""

    def _start(self, context: Context, run: Run) -> _Child:
        for uid, child in list(self._children.items()):
            if child.process.returncode == 0:  # it has reported
                self._children.pop(uid).complaints.close()
        credentials, namespace = context.client.credentials, objects.namespace(run.secret)
        # Providers are never shared between namespaces: one's code could replace what another's runs.
        space = self._workdir.absolute() / names.digest(credentials.server, 8) / namespace
        arguments = [namespace, objects.name(run.secret), objects.uid(run.secret), str(space)]
        child = self._take_spare() or self._spawn()
        child.send(msgspec.json.encode([arguments, credentials.kubeconfig]))
        self._children[objects.uid(run.secret)], self._namespaces[child] = child, namespace
        # Python's start is a third of a small run, and one run tends to follow another.
        self._spare = self._spawn(), asyncio.get_running_loop().call_later(_SPARE_SECONDS, self._dismiss_spare)
        return child

    def _take_spare(self) -> _Child | None:
        if self._spare is None:
            return None
        (child, timer), self._spare = self._spare, None
        timer.cancel()
        return child if child.process.returncode is None else None

    def _dismiss_spare(self) -> None:
        if child := self._take_spare():
            child.send(b"")
            child.complaints.close()

    def _spawn(self) -> _Child:
        env = processes.minimal_environment(Path(tempfile.gettempdir())) | {"PATH": self._path}
        env |= {name: os.environ[name] for name in ("PYTHONPATH",) if name in os.environ}
        complaints = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the child)
        # Not asyncio's subprocess, which kills a child that it loses: this one must outlive a crash of ours.
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", PROGRAM],
            env=env,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=complaints,
            start_new_session=True,
        )
        child = _Child(process, complaints, threading.Thread(target=process.wait, daemon=True))
        child.reaper.start()
        return child

    @staticmethod
    def _of_another_operator(report: Report, context: Context) -> Liveness:
        """The runner of an operator before us."""
        if report.host == socket.gethostname() and not _exists(report.pid):
            return Liveness(is_over=True, detail="the runner's process is gone")
        if context.now - report.at > _LONGEST_SILENCE:
            return Liveness(is_over=True, detail=f"the runner on {report.host} has gone silent")
        return Liveness(look_again=context.now + _LOOK_EVERY)


def _path_with_tools() -> str:
    folders = [*os.get_exec_path(), *(str(programs.own_or_pinned(name).parent) for name in ("tofu", "git"))]
    return os.pathsep.join(dict.fromkeys(folders))


def _exists(pid: int) -> bool:
    try:
        os.getpgid(pid)
    except (ProcessLookupError, OverflowError):
        return False
    return True
