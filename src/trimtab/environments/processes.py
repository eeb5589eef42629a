"""Running outside programs so that stopping one loses nothing."""

import asyncio
import contextlib
import os
import signal
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from trimtab.environments.errors import PassingError

GRACE_SECONDS = 600  # a provider may be in the middle of a slow call, whose result belongs in the state

# All that a program sees of our own environment.
_INHERITED = ("PATH", "LANG", "TZ", "SSL_CERT_FILE", "SSL_CERT_DIR", "TF_CLI_CONFIG_FILE")
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy")
_LAST_OUTPUT_SECONDS = 1


@dataclass(frozen=True, slots=True)
class Finished:
    code: int
    out: str
    err: str


def minimal_environment(home: Path) -> dict[str, str]:
    inherited = {name: os.environ[name] for name in (*_INHERITED, *_PROXIES) if name in os.environ}
    return inherited | {"HOME": str(home), "TMPDIR": str(home)}


async def run(
    command: Sequence[str | Path],
    *,
    cwd: Path,
    env: Mapping[str, str],
    on_line: Callable[[str], None] | None = None,
    grace: float = GRACE_SECONDS,
) -> Finished:
    """Anybody on the machine can read `command`, so secrets go in `env` or in a private file.

    With `on_line`, standard output goes there as it comes, and is not kept. A cancellation sends one SIGINT and
    waits up to `grace` seconds. Whatever is then left of the program's process group is killed.
    """
    try:
        transport, listener = await asyncio.get_running_loop().subprocess_exec(
            lambda: _Listener(on_line),
            *map(str, command),
            cwd=cwd,
            env=env,
            stdin=asyncio.subprocess.DEVNULL,
            start_new_session=True,  # or Ctrl-C would reach it as a second SIGINT, which makes OpenTofu drop its state
        )
    except OSError as error:
        raise PassingError(f"cannot run {Path(command[0]).name}: {error.strerror}") from error
    try:
        await listener.exited.wait()
    except asyncio.CancelledError:
        with contextlib.suppress(ProcessLookupError):
            transport.send_signal(signal.SIGINT)
        await _at_most(grace, listener.exited)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(transport.get_pid(), signal.SIGKILL)
        raise
    finally:
        await _at_most(_LAST_OUTPUT_SECONDS, listener.drained)  # a daemon that it started can hold the pipes for ever
        transport.close()
    return Finished(transport.get_returncode() or 0, *(text.decode(errors="replace") for text in listener.output))


async def _at_most(seconds: float, event: asyncio.Event) -> None:
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(event.wait(), seconds)


class _Listener(asyncio.SubprocessProtocol):
    def __init__(self, on_line: Callable[[str], None] | None) -> None:
        self._on_line = on_line
        self.output = (bytearray(), bytearray())
        self.exited, self.drained = asyncio.Event(), asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        assert isinstance(data, bytes)
        self.output[fd - 1].extend(data)
        if fd == 1 and self._on_line and b"\n" in data:
            *lines, self.output[0][:] = self.output[0].split(b"\n")
            for line in lines:
                self._on_line(line.decode(errors="replace"))

    def process_exited(self) -> None:
        self.exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.drained.set()
