"""One running program that a Profile describes: checking files for it, reloading it, and seeing that this took."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from trimtab.kube.pods import NOT_FOUND, TIMED_OUT, Result
from trimtab.profiles import container
from trimtab.profiles.container import Container, Process
from trimtab.profiles.errors import RejectedError, UnavailableError
from trimtab.profiles.plain import reach, staging
from trimtab.profiles.plain.api import ProfileSpec
from trimtab.runtime import durations, names

_CHILDREN = 'grep -ls "^PPid:[[:space:]]*$PID\\$" /proc/[0-9]*/status; true'
_WITH_PID = "PID=$1; shift\n"
_INITS = ("tini", "dumb-init", "docker-init", "catatonit")
_PAUSE = 0.1
_TELLING = re.compile(r"emerg|alert|error|fatal|failed", re.IGNORECASE)


class LogLine(NamedTuple):
    time: str  # by the node's clock, and in an order that sorts
    text: str


Log = Callable[[float | None], Awaitable[list[LogLine]]]
"""The container's log of so many past seconds, or its last line for None."""


@dataclass(frozen=True, slots=True)
class Plain:
    name: str
    spec: ProfileSpec

    @property
    def title(self) -> str:
        return self.spec.title or self.name

    @property
    def timeout(self) -> float:
        return durations.seconds(self.spec.confirm.timeout) or 0

    def said(self, lines: Sequence[LogLine]) -> tuple[bool, str | None]:
        """Whether the lines show a reload, and the first that shows a failure."""
        good, bad = self.spec.confirm.log, self.spec.confirm.failure
        failure = next((line.text for line in lines if bad and re.search(bad, line.text)), None)
        return any(good and re.search(good, line.text) for line in lines), failure and names.clipped(failure, 400)


@dataclass(frozen=True, slots=True)
class Server:
    """Methods raise UnavailableError or ExecError if they cannot tell."""

    profile: Plain
    container: Container
    log: Log
    process: Process
    is_alone: bool  # no other program was started beside it, which might read a file that it only names

    @classmethod
    async def find(cls, profile: Plain, place: Container, log: Log) -> "Server":
        wanted = [name[:15] for name in profile.spec.processes]
        found = await container.processes(place.shell, wanted)
        for process in found:
            if process.name in wanted:
                return cls(profile, place, log, process, all(each.name in (*wanted, *_INITS) for each in found))
        raise UnavailableError(f"no process is named {wanted[0]}")

    @property
    def arguments(self) -> list[str]:
        return reach.arguments(self.process.argv)

    async def obstacle(self) -> str | None:
        """Why it cannot be reloaded, as it was started."""
        spec = self.profile.spec
        if spec.reload.requires and (result := await self._run(spec.reload.requires)).code:
            return _words(result) or f"{self.profile.title} was started in a way that allows no reload"
        if spec.confirm.log and not await self.log(None):
            return f"only its log can confirm a reload of {self.profile.title}, and the container's is empty"
        return None

    async def mentions(self, roots: Sequence[str], path: str) -> bool:
        return bool(roots and self.is_alone) and bool(
            (await self.container.shell(["grep", "-rlsF", "-e", path, "--", *roots])).out
        )

    async def complaint(self, roots: Sequence[str], files: Mapping[str, bytes | None]) -> str | None:
        """What its check says against these files, by their paths, in place of those that it has."""
        root = container.scratch_folder()
        first, lines = staging.given(root, roots, files)
        own = [str(self.process.pid), *(staging.moved(word, roots, root) for word in self.arguments)]
        script = f"{staging.SCRIPT}{_WITH_PID}(\n{self.profile.spec.check}\n)"
        result = await self.container.script_as(self.process, script, *first, *own, stdin=lines)
        if result.code in (staging.FAILED, NOT_FOUND, TIMED_OUT):
            raise container.failure(f"run the check of {self.profile.title}", result)
        return (_words(result).replace(root, "") or f"exit code {result.code}") if result.code else None

    async def reload(self, *, is_undo: bool) -> None:
        """Raises RejectedError unless it is confirmed. In an undo, the failure before may still be in the log."""
        spec, started = self.profile.spec, time.monotonic()
        marks, last = await asyncio.gather(self._marks(), self._lines(None))
        if (result := await self._run(spec.reload.script or f'kill -s {spec.reload.signal} "$PID"')).code:
            raise RejectedError(_words(result) or f"its script ended with exit code {result.code}")
        was_logged = False
        while True:
            is_late = time.monotonic() > started + self.profile.timeout
            is_new = marks is None or bool((await self._marks() or set()) - marks)
            if is_new and not spec.confirm.log:
                return
            lines = await self._lines(time.monotonic() - started)
            is_logged, failure = self.profile.said([line for line in lines if not last or line.time > last[-1].time])
            if failure and not is_undo:
                raise RejectedError(failure)
            if is_new and was_logged:  # a look ago, since a program can log its reload before that fails
                return
            was_logged = is_logged
            if is_late and not (is_new and is_logged):
                raise RejectedError(failure or f"{self.profile.title} showed no reload within {spec.confirm.timeout}")
            await asyncio.sleep(_PAUSE)

    async def _marks(self) -> set[str] | None:
        """Lines to which a reload adds one. None if the profile has none."""
        confirm = self.profile.spec.confirm
        script = "\n".join(filter(None, (_CHILDREN * confirm.new_workers, confirm.script)))
        return set((await self._run(script)).out.splitlines()) if script else None

    async def _lines(self, seconds: float | None) -> list[LogLine]:
        confirm = self.profile.spec.confirm
        return await self.log(seconds) if confirm.log or confirm.failure else []

    async def _run(self, script: str) -> Result:
        return await self.container.script(_WITH_PID + script, str(self.process.pid), *self.arguments)


def _words(result: Result) -> str:
    """The first lines that say why."""
    lines = [" ".join(line.split()) for line in f"{result.err}\n{result.out}".splitlines() if line.strip()]
    first = next((index for index, line in enumerate(lines) if _TELLING.search(line)), 0)
    return names.clipped(" ".join(lines[first : first + 2]), 500)
