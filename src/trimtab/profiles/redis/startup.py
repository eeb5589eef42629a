"""How Redis reads its files and arguments, and whether it would start with them."""

import contextlib
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from trimtab.formats import EditError, FormatError, redis
from trimtab.kube.pods import Result
from trimtab.profiles import container, reading
from trimtab.profiles.container import Container, Need, Process
from trimtab.profiles.reading import COMMAND_LINE, Include, Includes, Line, Problem, Reader, Reading

# A scratch server loads the configuration, its modules and its users, and then ends on a data file that is none.
_CHECK = """
echo 'no data file' > dump.rdb; program=$1; command -v "$program" > /dev/null || program=$2
"$program" "$scratch/redis.conf" 2>&1
printf '\\000%s' $?
"""
_PASSED = re.compile(r"Wrong signature trying to load DB")
# Reading these would act at once, or reach out.
_NOT_CHECKED = ("dir", "logfile", "replicaof", "slaveof")
# The lines before these are checked all the same.
_HARMLESS = (
    *("port 0", "tls-port 0", 'pidfile ""', "daemonize no", "supervised no", "syslog-enabled no", "loglevel warning"),
    *('save ""', "appendonly no", "dbfilename dump.rdb", "cluster-enabled no", "oom-score-adj no"),
    *("databases 1", "maxclients 10", "io-threads 1"),
)
_READ = re.compile(r"aclfile|tls-.*-(file|dir)")
_ADVICE = re.compile(r"WARNING|Warning|oO0|(Redis|Valkey) version|Configuration loaded|Server initialized|<\w+>")


def options(launch: Sequence[str], parameters: Iterable[str]) -> list[tuple[str, str]]:
    """The options among the words that start the server, in order, each with its first word."""
    known = {name.partition(" ")[0] for name in parameters} | {"include"}
    found = []
    for word, following in zip(launch, [*launch[1:], ""], strict=False):
        if word.startswith("--") and word[2:] in known:
            found.append((word[2:], "" if following.startswith("--") else following))
    return found


async def lines(
    reader: Reader, main: str, arguments: Sequence[tuple[str, str]], live: Mapping[str, str], folder: str
) -> list[Line]:
    """Redis overwrites its arguments, and a script's may be variables. So their values are the `live` ones."""
    includes = _includes(folder)
    found = await reader.lines(Include(main), includes) if main else []
    for name, word in arguments:
        if name == "include" and "$" not in word:
            found += await reader.lines(Include(posixpath.join(folder, word), is_optional=True), includes)
        elif (key := f"{name} {word}" if name == "client-output-buffer-limit" else name) in live:
            with contextlib.suppress(EditError):
                found.append(Line(redis.Redis().set("", key, live[key]).rstrip("\n"), COMMAND_LINE))
    return found


async def errors(
    place: Container, server: Process, folder: str, modules: Sequence[str], files: Reading
) -> list[Problem]:
    """`modules` are the paths of those that are loaded, which an image's entrypoint may have added."""
    scratch, staged = container.scratch_folder(), {}
    own = [line for line in files.lines if "".join(line.text.lower().split()[:1]) not in _NOT_CHECKED]
    added = {f"loadmodule {path}": "" for path in modules if f"loadmodule {path}" not in files.settings}
    added |= {"dir": scratch, "unixsocket": f"{scratch}/socket"}
    added |= (
        {"tls-replication": "yes"} if re.fullmatch("[1-9][0-9]*", files.value("tls-port")) else {}
    )  # so that TLS is set up
    for name, entry in files.settings.items():
        if _READ.fullmatch(name) and entry.value:
            added[name] = posixpath.join(folder, entry.value)
            if added[name] in files.mounted:  # it may come with this very change
                staged[name], added[name] = files.mounted[added[name]], f"{scratch}/{name}"
    own += [*map(Line, _HARMLESS), *(Line(redis.Redis().set("", *pair).rstrip("\n")) for pair in added.items())]

    found: list[Problem] = []
    while True:  # it stops at its first bad line, and an old one must not hide a new one
        text = {"redis.conf": reading.joined(own)}
        result = await place.in_scratch(server, scratch, staged | text, _CHECK, server.program, server.name)
        output, _, code = result.out.partition("\0")
        bad = re.search(r"at line (\d+)\n>>> '.*'\n(.*)", output)
        if code != "1" or not bad or not own[int(bad[1]) - 1].text:
            break
        line, own[int(bad[1]) - 1] = own[int(bad[1]) - 1], Line("")
        found.append(Problem(f"{line.text.split()[0]}: {bad[2]}", line.place))
    if not _PASSED.search(output):
        if code != "1" or not (said := _last_words(output)):
            raise container.failure(f"check the files with {server.name}", Result(1, err=result.err + output))
        found.append(Problem(said))
    return [*found, *map(Problem, await place.unmet(server, list(_needs(files, folder))))]


def _includes(folder: str) -> Includes:
    def of(line: str, path: str) -> Include | None:
        if line.lower().split()[:1] != ["include"]:
            return None
        try:
            whole = posixpath.join(folder, redis.Redis().read(line)["include"].value)
        except FormatError:
            return None
        is_pattern = re.search(r"[*?\[]", posixpath.basename(whole))
        return Include(*posixpath.split(whole), is_optional=True) if is_pattern else Include(whole)

    return of


def _last_words(output: str) -> str:
    if "FATAL CONFIG FILE ERROR" in output:
        return output.strip().rpartition("\n")[2]
    said = [line for line in re.findall(r"^\d+:\w .*? # (.*)", output, re.MULTILINE) if not _ADVICE.search(line)]
    return " ".join(re.sub(r">>> '(\S+).*", r"\1:", line) for line in said[-3:]).rstrip(".")


def _needs(files: Reading, folder: str) -> Iterator[Need]:
    for name in ("logfile", "unixsocket"):
        if (path := files.value(name)) and not path.startswith(("/dev/std", "/proc/")):
            yield Need(name, posixpath.join(folder, path), "file")
