"""Running outside programs so that stopping one loses nothing."""

import asyncio
import contextlib
import fcntl
import os
import signal
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from trimtab import waiting
from trimtab.environments.errors import PassingError

GRACE_SECONDS = 600  # a provider may be in the middle of a slow call, whose result belongs in the state

# All that a program sees of our own environment.
_INHERITED = ("PATH", "LANG", "TZ", "SSL_CERT_FILE", "SSL_CERT_DIR", "TF_CLI_CONFIG_FILE")
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy")
_READ_EVERY = 0.1


@dataclass(frozen=True, slots=True)
class Finished:
    code: int
    out: str
    err: str


def minimal_environment(home: Path) -> dict[str, str]:
    inherited = {name: os.environ[name] for name in (*_INHERITED, *_PROXIES) if name in os.environ}
    if api_server := os.environ.get("KUBERNETES_SERVICE_HOST"):  # it holds the state, and no proxy can reach it
        direct = ",".join(filter(None, (inherited.get("NO_PROXY") or inherited.get("no_proxy"), api_server)))
        inherited |= {"NO_PROXY": direct, "no_proxy": direct}
    return inherited | {"HOME": str(home), "TMPDIR": str(home)}


async def run(
    command: Sequence[str | Path],
    *,
    cwd: Path,
    env: Mapping[str, str],
    on_line: Callable[[str], None] | None = None,
    output: Path | None = None,
    grace: float = GRACE_SECONDS,
) -> Finished:
    """Anybody on the machine can read `command`, so secrets go in `env` or in a private file.

    With `on_line`, standard output goes there as it comes. A cancellation sends one SIGINT and waits up to `grace`
    seconds. Whatever is then left of the program's process group is killed.

    The program writes to files, since a pipe would kill it if we died. `output` names the one for standard output,
    which stays locked for as long as the program lives: see `await_end`.
    """
    await waiting.begin()
    with output.open("w+b") if output else tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        fcntl.flock(out, fcntl.LOCK_EX)
        try:
            process = await asyncio.create_subprocess_exec(
                *command,
                cwd=cwd,
                env=env,
                stdin=asyncio.subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                start_new_session=True,  # or Ctrl-C would reach it as a second SIGINT, and OpenTofu drops its state
            )
        except OSError as error:
            raise PassingError(f"cannot run {Path(command[0]).name}: {error.strerror}") from error
        lines = _Lines(out, on_line)
        try:
            await lines.until_exit(process)
        except asyncio.CancelledError:
            with contextlib.suppress(ProcessLookupError, TimeoutError):
                process.send_signal(signal.SIGINT)
                async with asyncio.timeout(grace):
                    await lines.until_exit(process)
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()
            raise
        if process.returncode and process.returncode < 0:  # its providers would go on, with nobody to hear of it
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        return Finished(
            process.returncode or 0, *(_read(f, at).decode(errors="replace") for f, at in ((out, lines.end), (err, 0)))
        )


def await_end(output: Path) -> None:
    """Block until no program is left that was started with this `output`, even by a process that has died since."""
    with contextlib.suppress(FileNotFoundError), output.open("rb") as file:
        fcntl.flock(file, fcntl.LOCK_EX)


class _Lines:
    def __init__(self, file: IO[bytes], listener: Callable[[str], None] | None) -> None:
        self._file = file
        self._listener = listener
        self.end = 0  # of what was passed on

    async def until_exit(self, process: asyncio.subprocess.Process) -> None:
        has_exited = False
        while not has_exited:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_READ_EVERY if self._listener else None):
                    await process.wait()
                has_exited = True
            for line in _read(self._file, self.end).split(b"\n")[:-1] if self._listener else ():
                self.end += len(line) + 1
                assert self._listener
                self._listener(line.decode(errors="replace"))


def _read(file: IO[bytes], start: int) -> bytes:
    """Without moving the position, which the program shares."""
    return os.pread(file.fileno(), os.fstat(file.fileno()).st_size - start, start)
