"""Running the real `tofu`. What happened is read from its JSON and its exit code, never from its prose."""

import contextlib
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from trimtab.environments import api, processes
from trimtab.environments.errors import PassingError, RunError
from trimtab.environments.transcript import Transcript
from trimtab.kube.objects import Object, dig

_PROGRESS = ("apply_start", "apply_progress", "apply_complete", "apply_errored", "refresh_start")
_UNSAID = ("version", "outputs")
_ERRORS_QUOTED = 3
_PUSH_IT = "Failed to persist state to backend"  # its advice is for a person at a terminal; see `rescue`
_PROVIDER_DIED = "Plugin did not respond"


class KilledError(PassingError):
    """OpenTofu or a provider died, so that nobody knows how its work ended."""


class LockedError(PassingError):
    def __init__(self, lock: api.Lock, environment: str, now: datetime) -> None:
        age = f" for {_span((now - lock.since).total_seconds())}" if lock.since else ""
        super().__init__(
            f"the state is locked: {lock.holder or 'somebody'} has held the lock {lock.id}{age}. "
            f"If that run is dead, run `trimtab env unlock {environment}`"
        )
        self.lock = lock


@dataclass(frozen=True, slots=True)
class Tofu:
    program: Path
    environment: str
    folder: Path
    shown_as: str  # the folder's path within the source
    env: Mapping[str, str]
    variables: Path  # every command needs them, since a backend or the state's encryption can use one
    transcript: Transcript
    output: Path

    async def stream(
        self,
        command: str,
        *arguments: str,
        failure: type[RunError] = PassingError,
        on_event: Callable[[Object], None] = lambda event: None,
    ) -> int:
        """Run a command that reports as it goes. Returns its exit code, which is 0 or a plan's 2."""
        errors: list[Object] = []
        loose: list[str] = []  # `init` tells some errors outside any diagnostic

        def hear(line: str) -> None:
            on_event(event := _event(line))
            if event.get("type") == "diagnostic":
                self.transcript.note(self._described(event["diagnostic"]))
                if event["diagnostic"].get("severity") == "error" and event["diagnostic"].get("summary") != _PUSH_IT:
                    errors.append(event["diagnostic"])
            elif event.get("type") in _PROGRESS:
                self.transcript.say(event["@message"])
            elif event.get("type") not in _UNSAID:
                self.transcript.note(event.get("@message", ""))
                loose.extend([event.get("@message", "")] if event.get("@level", "error") == "error" else [])

        line = self._line(command, "-json", "-no-color", "-input=false", *arguments)
        done = await processes.run(line, cwd=self.folder, env=self.env, on_line=hear, output=self.output)
        if done.code == 0 or (done.code == 2 and command == "plan" and "panic:" not in done.err):
            return done.code
        self.transcript.note(done.err)
        if lock := lock_in("\n".join([done.err, *(error.get("detail", "") for error in errors)])):
            raise LockedError(lock, self.environment, datetime.now(UTC))
        said = "; ".join(map(self._described, errors[:_ERRORS_QUOTED])) or self._last_words(
            replace(done, err="\n".join([*loose, done.err]))
        )
        more = f" (and {len(errors) - _ERRORS_QUOTED} more)" if len(errors) > _ERRORS_QUOTED else ""
        has_died = done.code < 0 or "panic:" in done.err or any(e.get("summary") == _PROVIDER_DIED for e in errors)
        raise (KilledError if has_died else failure)(f"tofu {command} failed: {said}{more}")

    async def read(self, command: str, *arguments: str) -> str:
        """Run a command for its output, which may hold secrets and so is never quoted."""
        done = await processes.run(self._line(command, "-no-color", *arguments), cwd=self.folder, env=self.env)
        if done.code and (lock := lock_in(done.err)):
            raise LockedError(lock, self.environment, datetime.now(UTC))
        if done.code:
            raise PassingError(f"tofu {command} failed: {self._last_words(done)}")
        return done.out

    async def lock(self) -> api.Lock | None:
        """No command shows the lock, so this tries the quickest one that takes it and changes nothing."""
        try:
            await self.read("untaint", "-allow-missing", "trimtab_none.none")
        except LockedError as error:
            return error.lock
        return None

    def _line(self, command: str, *arguments: str) -> list[str | Path]:
        return [self.program, *command.split(), f"-var-file={self.variables}", *arguments]

    def _described(self, diagnostic: Object) -> str:
        where = ""
        if file := dig(diagnostic, "range", "filename"):
            where = f"{Path(self.shown_as, file)}:{dig(diagnostic, 'range', 'start', 'line')}: "
        text = ": ".join(filter(None, (diagnostic.get("summary"), diagnostic.get("detail"))))
        return where + " ".join(self.transcript.redact(text).split())

    def _last_words(self, done: processes.Finished) -> str:
        if done.code < 0:
            return f"it was killed by signal {-done.code}"
        return (
            " ".join(re.sub("[╷│╵]", "", self.transcript.redact(done.err)).split())[-1000:] or f"exit code {done.code}"
        )


def lock_in(text: str) -> api.Lock | None:
    """OpenTofu names the holder of a lock only in an error's text, but in the same way for every backend."""
    fields = dict(re.findall(r"^\W*(ID|Operation|Who|Created): +(.*)$", text.partition("Lock Info:")[2], re.MULTILINE))
    if "ID" not in fields:
        return None
    since = None
    with contextlib.suppress(ValueError):
        moment = re.sub(r"(\.\d+)? ([-+]\d+).*", r"\2", fields.get("Created", ""))
        since = datetime.fromisoformat(moment).astimezone(UTC)
    return api.Lock(
        fields["ID"], fields.get("Who", ""), fields.get("Operation", "").removeprefix("OperationType"), since
    )


def _event(line: str) -> Object:
    try:
        return msgspec.json.decode(line, type=Object)
    except msgspec.DecodeError:
        return {"@message": line}


def _span(seconds: float) -> str:
    for unit, size in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size:.0f} {unit}"
    return f"{max(seconds, 0):.0f} s"
