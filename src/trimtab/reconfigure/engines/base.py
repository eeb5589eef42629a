"""What Trimtab asks of a database, through the client programs in its own container."""

import abc
from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Protocol

from trimtab.errors import TrimtabError
from trimtab.kube.objects import Object
from trimtab.kube.pods import Result

# Scripts are constants. Names, values and passwords reach them as arguments or on standard input.
SECRET_FUNCTION = """
secret() {
  for variable; do
    eval "value=\\${$variable-} file=\\${${variable}_FILE-}"
    if [ -n "$value" ]; then printf %s "$value"; return; elif [ -r "$file" ]; then cat "$file"; return; fi
  done
}
"""
# /dev/shm is writable even where the root file system is not.
WITH_TEMPORARY_FILE = """
file=$(mktemp /dev/shm/trimtab.XXXXXX) || exit 127
trap 'rm -f "$file"' EXIT
cat > "$file"
"""


class Shell(Protocol):
    """Runs a command where the database runs."""

    def __call__(self, command: Sequence[str], stdin: str = "") -> Awaitable[Result]: ...


class UnavailableError(TrimtabError):
    """The database cannot be asked."""


class BusyError(UnavailableError):
    """It answers, but cannot yet say that a value is live."""


class RejectedError(TrimtabError):
    """The database, or a reload command, said no. The message is its own, so it may hold a secret value."""


@dataclass(frozen=True, slots=True)
class Fact:
    """What a running database knows about one parameter."""

    value: str | None
    dynamic: bool
    rule: Object = field(default_factory=dict)
    shadowed_by: str = ""  # what wins over the file, and how to get rid of it


@dataclass(frozen=True, slots=True)
class Survey:
    facts: dict[str, Fact]  # lacks the names that the database does not know
    reads_file: bool = True  # false if a reload would not see the mounted file
    is_standby: bool = False


class Engine(abc.ABC):
    """Names are canonical. Every method raises UnavailableError if it cannot log in."""

    title: ClassVar[str]
    format: ClassVar[str]
    section: ClassVar[str] = ""
    rereads_file: ClassVar[bool] = False
    """Whether a reload reads the whole file. Otherwise values are set one by one, and need no file."""
    files: ClassVar[str]
    """Matches the names of the files in its format."""

    def __init__(self, shell: Shell, hints: Sequence[Mapping[str, str]] = ()) -> None:
        """`hints` are settings that may be in force, likeliest first. They tell the port, and Redis's password."""
        self._shell = shell
        self._hints = hints

    @staticmethod
    def danger_of_restart(name: str, live: str | None, new: str | None) -> str | None:
        """Why a server that has the value `live` must not simply be restarted with `new`."""
        return None

    @abc.abstractmethod
    async def survey(self, names: Sequence[str], path: str) -> Survey:
        """`path` is where the file is mounted."""

    @abc.abstractmethod
    async def check(self, text: str) -> None:
        """Raise RejectedError if the server would not start with these lines. It changes nothing."""

    @abc.abstractmethod
    async def reload(self, values: Mapping[str, str]) -> None:
        """Make the values live, or raise RejectedError."""

    @abc.abstractmethod
    async def differing(self, values: Mapping[str, str]) -> dict[str, str]:
        """Those of the names whose live value is another, with that value."""

    async def _script(self, script: str, *arguments: str, stdin: str) -> Result:
        return await self._shell(["sh", "-c", script, "trimtab", *arguments], stdin)

    def _hinted(self, name: str) -> list[str]:
        """The values to try for a setting. The empty one leaves it to the container's environment."""
        return list(dict.fromkeys([*(hint[name] for hint in self._hints if name in hint), ""]))

    def _unavailable(self, result: Result, telling: str) -> UnavailableError:
        lines = [line.strip() for line in result.err.splitlines() if line.strip()] or [f"exit code {result.code}"]
        return UnavailableError(f"cannot ask {self.title}: {next((s for s in lines if telling in s), lines[0])}")
