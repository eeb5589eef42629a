"""Running many short commands in a container through one shell.

Starting a command from outside costs the node about 50 ms of CPU, and checking a database takes dozens of them.
"""

import asyncio
import contextlib
import re
import secrets
import shlex
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

from trimtab import waiting
from trimtab.kube import objects, pods
from trimtab.kube.client import Client
from trimtab.kube.errors import KubeError
from trimtab.kube.objects import Object, dig
from trimtab.kube.pods import Result

if TYPE_CHECKING:
    from trimtab.kube.transport import Socket

IDLE_SECONDS = 10.0

_MOST_INPUT = 2**16  # bash reads its script a byte at a time
# The input is handed over by printf. Were that a program, the input would show among its arguments.
_IS_FIT = "case $(type printf) in *builtin*) ;; *) exit ;; esac\n"
_COMMAND = """printf {mark}; printf {mark} >&2
if command -v {program} > /dev/null; then printf %s {stdin} | (exec {command}); code=$?; else code=-; fi
printf {mark} >&2; printf {mark}%4s $code
"""


async def run(
    client: Client, pod: Object, container: str, command: Sequence[str], stdin: str = "", *, timeout: float = 30
) -> Result:
    """As `pods.execute`, to which it leaves what a shell cannot take, and containers that have none."""
    if len(stdin) > _MOST_INPUT or "\0" in "".join((stdin, *command)):
        return await pods.execute(client, pod, container, command, stdin, timeout=timeout)
    statuses = dig(pod, "status", "containerStatuses", default=())
    key = (
        objects.uid(pod),
        container,
        next((each.get("containerID") for each in statuses if each["name"] == container), ""),
    )
    await waiting.begin()
    client.check_may_write()
    idle = [shell for shell in client.transport.shells.values() if isinstance(shell, _Shell) and shell.is_idle(key)]
    shell = idle[0] if idle else _Shell(client, pod, key)
    try:
        async with asyncio.timeout(timeout):
            result = await shell.run(command, stdin)
    except TimeoutError:
        return Result(pods.TIMED_OUT, err=f"no answer within {timeout:.0f} s")
    return result or await pods.execute(client, pod, container, command, stdin, timeout=timeout)


class _Shell:
    """It runs one command at a time, and ends once it has been idle for a while."""

    def __init__(self, client: Client, pod: Object, key: tuple[str, str, str | None]) -> None:
        self._pod, self._key = pod, key
        self._socket: asyncio.Future[Socket | None] = asyncio.get_running_loop().create_future()
        self._received: dict[int, bytearray] = defaultdict(bytearray)
        self._has_news = asyncio.Event()
        self._is_open, self._has_begun = True, False
        self._expiry: asyncio.TimerHandle | None = None  # set while it is idle
        self._task = asyncio.create_task(self._listen(client))
        client.transport.shells[self._task] = self
        self._task.add_done_callback(client.transport.shells.pop)

    def is_idle(self, key: tuple[str, str, str | None]) -> bool:
        return key == self._key and self._expiry is not None and (self._is_open or not self._has_begun)

    async def run(self, command: Sequence[str], stdin: str) -> Result | None:
        """None if the command was not started."""
        if self._expiry:
            self._expiry.cancel()
            self._expiry = None
        try:
            result = await self._exchange(command, stdin) if self._is_open else None
        except BaseException:
            self._task.cancel()  # what the command still prints must not pass for the next one's output
            raise
        self._expiry = asyncio.get_running_loop().call_later(IDLE_SECONDS, self._task.cancel)
        return result

    async def _exchange(self, command: Sequence[str], stdin: str) -> Result | None:
        if (socket := await asyncio.shield(self._socket)) is None:
            return None
        mark, quote = secrets.token_hex(16), shlex.quote
        script = _COMMAND.format(mark=mark, program=quote(command[0]), stdin=quote(stdin), command=shlex.join(command))
        self._received.clear()
        with contextlib.suppress(ConnectionError):
            await socket.send(pods.STDIN, (script if self._has_begun else _IS_FIT + script).encode())
        out, err, fence = self._received[pods.STDOUT], self._received[pods.STDERR], mark.encode()
        while not (out.count(fence) == err.count(fence) == 2 and len(out.rpartition(fence)[2]) >= 4):
            if not self._is_open:
                if fence in out:
                    raise pods.ExecError(f"cannot run a command in pod {objects.name(self._pod)}: the connection broke")
                return None
            self._has_news.clear()
            await self._has_news.wait()
        self._has_begun = True
        (_, printed, code), (_, complained, _) = out.split(fence), err.split(fence)
        if not re.fullmatch(rb" *\d+", code[:4]):
            return pods.not_found(command[0])
        return Result(
            int(code[:4]), *(each[: pods.MAX_OUTPUT_BYTES].decode(errors="replace") for each in (printed, complained))
        )

    async def _listen(self, client: Client) -> None:
        try:
            with contextlib.suppress(KubeError):  # `pods.execute` meets it again, and has the words for it
                async with pods.attached(client, self._pod, self._key[1], ["sh"], has_input=True) as socket:
                    self._socket.set_result(socket)
                    async for channel, data in socket:
                        if channel == pods.STATUS:
                            break
                        kept = self._received[channel]
                        kept += data
                        del kept[pods.MAX_OUTPUT_BYTES + 64 : -64]  # the end has the closing mark
                        self._has_news.set()
        finally:
            self._is_open = False
            self._has_news.set()
            if not self._socket.done():
                self._socket.set_result(None)
        if not self._has_begun:
            await asyncio.sleep(IDLE_SECONDS)  # to be found, so that each command does not try for a shell anew
