"""Delivering messages in the background. Each target has a line of its own, so a dead one holds up no other."""

import asyncio
import contextlib
import json
import sys
from subprocess import DEVNULL, PIPE

import structlog

from trimtab.runtime.telemetry import metrics

log = structlog.get_logger()

PATIENCE = 60.0  # for one message
SHUTDOWN_GRACE = 5.0
MAX_WAITING = 1000  # for one target

# Apprise's own words are never shown, since they can quote the URL and so its token.
_PROBLEMS = {
    "invalid": "Apprise does not accept its URL",
    "failed": "it refused the message, or did not answer",
    "dropped": "too many messages wait for it",
}

Message = tuple[str, str]  # a title and a body


class Outbox:
    """A message is tried once: after a timeout it may have arrived, and a second try would repeat it."""

    def __init__(self) -> None:
        self._waiting: dict[tuple[str, str], list[Message]] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def post(self, name: str, url: str, message: Message) -> None:
        if (name, url) not in self._waiting:
            task = asyncio.create_task(self._deliver(name, url))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        waiting = self._waiting.setdefault((name, url), [])
        if len(waiting) < MAX_WAITING:
            waiting.append(message)
        else:
            _record(name, message, "dropped")

    async def close(self) -> None:
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=SHUTDOWN_GRACE)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _deliver(self, name: str, url: str) -> None:
        waiting = self._waiting[name, url]
        try:
            while waiting:
                try:
                    await _send(name, url, waiting)
                except OSError:  # a timeout too. The next process goes on with the next message
                    _record(name, waiting.pop(0), "failed")
        finally:
            for message in self._waiting.pop((name, url)):
                _record(name, message, "failed")


async def _send(name: str, url: str, waiting: list[Message]) -> None:
    """Those that wait now, by one process. Each leaves the list once its result is known."""
    command = (sys.executable, "-P", "-m", f"{__package__}.sending")
    # In a session of its own, so that Ctrl-C leaves it the time to finish.
    process = await asyncio.create_subprocess_exec(
        *command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, start_new_session=True
    )
    assert process.stdin
    assert process.stdout
    try:
        process.stdin.write(json.dumps([url, waiting]).encode())
        process.stdin.close()
        for _ in range(len(waiting)):
            async with asyncio.timeout(PATIENCE):
                result = (await process.stdout.readline()).decode(errors="replace").strip()
            if result != "sent" and result not in _PROBLEMS:
                raise ChildProcessError
            _record(name, waiting.pop(0), result)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(SHUTDOWN_GRACE):
                await process.wait()
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        await process.wait()


def _record(name: str, message: Message, result: str) -> None:
    metrics.NOTIFICATIONS.labels(name, result).inc()
    if problem := _PROBLEMS.get(result):
        log.warning("cannot notify", target=name, problem=problem, title=message[0])
    else:
        log.info("notified", target=name, title=message[0])
