"""The container that a server runs in: its process, its files, and commands that run as its user.

Scripts are constants. Names and paths reach them as arguments, and values and passwords on standard input.
"""

import posixpath
import re
import secrets
from collections.abc import Awaitable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

from trimtab.kube.pods import Result
from trimtab.profiles.errors import DeniedError, UnavailableError

SECRET_FUNCTION = """
secret() {
  for variable; do
    eval "value=\\${$variable-} file=\\${${variable}_FILE-}"
    if [ -n "$value" ]; then printf %s "$value"; return; elif [ -r "$file" ]; then cat "$file"; return; fi
  done
}
"""
# A Service with the program's name turns a variable such as REDIS_PORT into a URL.
PORT_FUNCTION = """
first_number() { for word; do case $word in ''|*[!0-9]*) ;; *) echo "$word"; return ;; esac; done; }
number_in() { for variable; do eval "first_number \\"\\${$variable-}\\""; done; }
"""
PROGRAM_FUNCTION = """
first_program() { for program; do command -v "$program" && return; done; echo "$1"; }
"""

# The topmost processes of the given names, and the first process. Containers that share their processes have
# cgroups of their own. Only these files of another user's process are open to root without CAP_SYS_PTRACE.
_PROCESSES = """
named() { read -r name 2>/dev/null < "/proc/$1/comm" && case " $names " in *" $name "*) ;; *) false ;; esac; }
names=$* own=$(cat /proc/self/cgroup)
for folder in /proc/[0-9]*; do
  pid=${folder#/proc/}
  named "$pid" || [ "$pid" = 1 ] || continue
  while read -r key parent; do [ "$key" = PPid: ] && break; done < "$folder/status"
  named "$parent" || [ "$(cat "$folder/cgroup")" != "$own" ] ||
    { printf '\\001'; cat "$folder/stat" "$folder/status"; printf '\\002'; cat "$folder/cmdline"; }
done
exit 0
"""
_DENIAL = re.compile("NOAUTH|WRONGPASS|NOPERM|unknown command|Access denied|authentication failed|pg_hba.conf")
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)\}|\((\w+)\))")
_RECORD = re.compile(
    r"(?P<pid>\d+) \((?P<name>.*?)\) (?:\S+ ){19}(?P<start>\d+) .*?^Uid:\s+(?P<uid>\d+).*?^Gid:\s+(?P<gid>\d+)"
    r".*?^Groups:(?P<groups>[ \t\d]*).*?\x02(?P<argv>.*)",
    re.DOTALL | re.MULTILINE,
)
# In the official images a command runs as root, and the server does not. No one tool is in all of them.
_AS_USER = """
uid=$1 gid=$2 groups=$3 script=$4; shift 4
[ "$(id -u)" != "$uid" ] || exec sh -c "$script" trimtab "$@"
setpriv --reuid="$uid" true 2>/dev/null &&
  exec setpriv --reuid="$uid" --regid="$gid" --groups="$groups" sh -c "$script" trimtab "$@"
command -v gosu > /dev/null && exec gosu "$uid" sh -c "$script" trimtab "$@"
command -v start-stop-daemon > /dev/null &&
  exec start-stop-daemon -S -p /nonexistent -c "$uid:$gid" -x /bin/sh -- -c "$script" trimtab "$@"
while IFS=: read -r name _ id _; do [ "$id" = "$uid" ] && break; done < /etc/passwd
exec su -s /bin/sh "$name" -c "$script" trimtab "$@"
"""
# /dev/shm is writable even where the root file system is not. Each line of the input begins with its file's name.
_IN_SCRATCH = """
umask 077; mkdir "$1" && cd "$1" || exit 126
trap 'cd /; rm -rf "$scratch"' EXIT
scratch=$1; cat > input || exit 126
for name in $2; do LC_ALL=C sed -n "s/^$name://p" input > "$name" || exit 126; done
shift 2
"""
# A process that changed its own user hides its program even from that user.
_VERSION = """
for program; do "$program" --version 2>/dev/null && exit; done
"""
_READ = """
mounted=$1; shift
set -f; IFS='
'
for path; do
  for own in $mounted; do [ "$path" -ef "$own" ] && { printf '\\000=%s' "$own"; continue 2; }; done
  if [ -d "$path" ]; then printf '\\000d'; ls -A "$path" || exit
  elif [ -e "$path" ]; then printf '\\000f'; cat "$path" || exit
  else printf '\\000-'; fi
done
"""
_TEST_PATHS = """
for path; do
  for test in e d r w; do test "-$test" "$path" && printf "$test"; done; echo
done
cat /proc/mounts
"""


class Shell(Protocol):
    """Runs a command where the server runs."""

    def __call__(self, command: Sequence[str], stdin: str = "") -> Awaitable[Result]: ...


@dataclass(frozen=True, slots=True)
class Process:
    pid: int
    name: str
    uid: str
    gid: str
    groups: tuple[str, ...]
    argv: tuple[str, ...]

    @property
    def program(self) -> str:
        """As it was called. A server may have put a title in the place of its arguments."""
        return posixpath.join(posixpath.dirname(self.argv[0].partition(" ")[0]), self.name)


@dataclass(frozen=True, slots=True)
class Node:
    """What is at a path."""

    kind: Literal["file", "folder", "link", "absent"]
    content: str = ""  # a file's text, a folder's names, or the mounted file that a link leads to


@dataclass(frozen=True, slots=True)
class Need:
    """A path that the server's user must be able to use. `new folder` is one that the server makes if it is missing."""

    parameter: str
    path: str
    use: Literal["read", "file", "folder", "new folder"]


@dataclass(frozen=True, slots=True)
class Container:
    shell: Shell
    address: str = ""  # the pod's
    command: tuple[str, ...] = ()  # with its arguments, as the pod's spec has them
    variables: Mapping[str, str] = field(default_factory=dict)  # those whose values stand in the spec

    async def script(self, script: str, *arguments: str, stdin: str = "") -> Result:
        return await self.shell(["sh", "-c", script, "trimtab", *arguments], stdin)

    async def script_as(self, server: Process, script: str, *arguments: str, stdin: str = "") -> Result:
        groups = ",".join(server.groups or [server.gid])
        return await self.script(_AS_USER, server.uid, server.gid, groups, script, *arguments, stdin=stdin)

    async def in_scratch(
        self, server: Process, folder: str, files: Mapping[str, str], script: str, *arguments: str
    ) -> Result:
        """Run a script as the server's user, in a folder that holds `files` and is removed afterwards."""
        lines = "".join(f"{name}:{line}\n" for name, text in files.items() for line in text.split("\n"))
        return await self.script_as(server, _IN_SCRATCH + script, folder, " ".join(files), *arguments, stdin=lines)

    async def version(self, server: Process) -> str:
        """What the server's program says to `--version`; empty if it cannot be run."""
        result = await self.script_as(server, _VERSION, f"/proc/{server.pid}/exe", server.program, server.name)
        return result.out

    async def read(self, paths: Sequence[str], mounted: Iterable[str] = ()) -> dict[str, Node]:
        result = await self.script(_READ, "\n".join(mounted), *paths)
        answers = result.out.split("\0")[1:]
        if result.code or len(answers) != len(paths):
            raise failure("read the configuration files", result)
        nodes = (Node(_KINDS[answer[0]], answer[1:]) for answer in answers)
        return dict(zip(paths, nodes, strict=True))

    async def unmet(self, server: Process, needs: Sequence[Need]) -> list[str]:
        if not needs:
            return []
        paths = [path for need in needs for path in (need.path, posixpath.dirname(need.path))]
        result = await self.script_as(server, _TEST_PATHS, *paths)
        lines = result.out.split("\n")
        if result.code or len(lines) <= len(paths):
            raise failure("test the paths in the configuration", result)
        # BusyBox's test goes by a file's mode, even on a file system that is mounted read-only.
        mounts = {row[1]: row[3].startswith("ro") for row in map(str.split, lines[len(paths) :]) if row}
        rights = {
            path: line.replace("w", "") if mounts.get(innermost(path, mounts) or "") else line
            for path, line in zip(paths, lines, strict=False)
        }
        return [problem for need in needs if (problem := _unmet(need, rights))]


_KINDS: dict[str, Literal["file", "folder", "link", "absent"]] = {
    "f": "file",
    "d": "folder",
    "=": "link",
    "-": "absent",
}


async def processes(shell: Shell, names: Iterable[str]) -> list[Process]:
    """The container's first process and its topmost ones of these names, oldest first."""
    result = await Container(shell).script(_PROCESSES, *(name[:15] for name in names))  # Linux keeps no more of a name
    if result.code:
        raise failure("list the container's processes", result)
    records = [found for record in result.out.split("\x01") if (found := _RECORD.match(record))]
    return [
        Process(int(r["pid"]), r["name"], r["uid"], r["gid"], tuple(r["groups"].split()), _argv(r["argv"]))
        for r in sorted(records, key=lambda record: int(record["start"]))
    ]


def scratch_folder() -> str:
    return f"/dev/shm/trimtab-{secrets.token_hex(6)}"


def words(command: Iterable[str]) -> list[str]:
    """The words of a command or a script, near enough to find its options and paths."""
    text = re.sub(r"(?m)^\s*#.*", "", "\n".join(command))
    return re.findall(r"(?:\$\(\w+\)|[^\s\"'();&|\\])+", text)


def with_paths_expanded(given: Iterable[str], variables: Mapping[str, str]) -> list[str]:
    """Variables are filled in, from the spec or an earlier word, where that makes a word a whole path."""
    known, found = dict(variables), []
    for word in given:
        whole = _VARIABLE.sub(lambda use: known.get(use[1] or use[2] or use[3], use[0]), word)
        if assignment := re.fullmatch(r"(\w+)=(.+)", whole):
            known[assignment[1]] = assignment[2]
        found.append(whole if whole.startswith("/") else word)
    return found


def innermost(path: str, folders: Iterable[str]) -> str | None:
    return max((folder for folder in folders if f"{path}/".startswith(f"{folder.rstrip('/')}/")), key=len, default=None)


def failure(what: str, result: Result, telling: str = "") -> UnavailableError:
    """`telling` marks the line of the output that says the most."""
    lines = [line.strip() for line in result.err.splitlines() if line.strip()] or [f"exit code {result.code}"]
    said = next((line for line in lines if telling in line), lines[0])
    return (DeniedError if _DENIAL.search(said) else UnavailableError)(f"cannot {what}: {said}")


def _argv(cmdline: str) -> tuple[str, ...]:
    return tuple(cmdline.rstrip("\0").split("\0"))


def _unmet(need: Need, rights: Mapping[str, str]) -> str | None:
    parent = posixpath.dirname(need.path)
    own, above, at = set(rights[need.path]), set(rights[parent]), f"{need.parameter}: the server's user"
    if need.use == "read":
        return None if "r" in own else f"{at} cannot read {need.path}; mount it, or correct the path"
    if not own and need.use != "folder":
        fix = f"mount a volume at {parent if need.use == 'file' else need.path}, or choose another place"
        return None if {"d", "w"} <= above else f"{at} cannot create {need.path}; {fix}"
    if "w" in own and ("d" in own) == (need.use != "file"):
        return None
    return f"{at} cannot write to {need.path} as a {need.use.removeprefix('new ')}; choose another place"
