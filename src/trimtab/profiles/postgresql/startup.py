"""How PostgreSQL reads its files, and whether it would start with them.

A scratch postmaster is the judge. It is made to fail on a last line of ours before it forks: the real server may be
the container's first process, and would take the exit of an orphan for a crash of its own.
"""

import contextlib
import posixpath
import re
from collections.abc import Iterator, Sequence

from trimtab.formats import FormatError, postgresql, spelling
from trimtab.kube.pods import Result
from trimtab.profiles import container, reading
from trimtab.profiles.container import Container, Need, Process
from trimtab.profiles.reading import COMMAND_LINE, Include, Line, Problem, Reading

AUTO_FILE = "postgresql.auto.conf"

_END = "trimtab_end_of_check"
_OWN = (
    "-c config_file=$scratch/$1 -c data_directory=$scratch -c hba_file=$scratch/hba -c ident_file=/dev/null "
    "-c lc_messages=C -c log_min_messages=warning -c log_line_prefix= -c log_error_verbosity=default "
    "-c log_destination=stderr -c logging_collector=off"
)
# The first start goes as far as the libraries, before any shared memory. The second, a tiny one, to pg_hba.conf.
_CHECK = f"""
mkdir global pg_notify pg_dynshmem && cp "$1/PG_VERSION" . && cp "$1/global/pg_control" global || exit 126
program=$2; command -v "$program" > /dev/null || program=postgres
start() {{ "$program" -D "$scratch" {_OWN} 2>&1; printf '\\000%s\\000' $?; }}
start settings; start access
"""
_TINY = ("listen_addresses = ''", "shared_buffers = 1MB", "max_connections = 5", "huge_pages = off")
_MESSAGE = re.compile(
    r"^(?:LOG|WARNING|ERROR|FATAL|PANIC|\S*postgres):\s+(.*(?:\n(?:DETAIL|HINT|CONTEXT):.*)*)", re.MULTILINE
)
_AT_LINE = re.compile(r' in file ".*?" line (\d+)|\nCONTEXT:\s+line (\d+) of .*')
_NO_ERROR = re.compile(
    r"skipping missing|starting PostgreSQL|listening on|database system is shut down|configuration file .* contains"
    r"|could not load \S*hba|hostssl record cannot match|hostgssenc record cannot match"
)
_TLS_FILES = ("ssl_cert_file", "ssl_key_file", "ssl_ca_file", "ssl_crl_file", "ssl_crl_dir", "ssl_dh_params_file")
_SHORT_OPTIONS = {"p": "port", "N": "max_connections", "B": "shared_buffers", "h": "listen_addresses"}
_SHORT_OPTIONS |= {"k": "unix_socket_directories", "S": "work_mem"}


def included(directive: str, target: str, path: str) -> Include:
    whole = posixpath.join(posixpath.dirname(path), target)
    return Include(whole, "*.conf" if directive == "include_dir" else "", directive == "include_if_exists")


def includes(line: str, path: str) -> Include | None:
    if "include" in line.lower():
        with contextlib.suppress(FormatError):
            for name, setting in postgresql.Postgresql().read(line).items():
                if name in postgresql.INCLUDES:
                    return included(name, setting.value, path)
    return None


def options(argv: Sequence[str]) -> dict[str, str]:
    """The parameters on the server's command line."""
    found, words = {}, iter(argv[1:])
    for word in words:
        if word.startswith(("--", "-c")):
            name, _, value = (word[2:] or next(words, "")).partition("=")
            found[name.lower().replace("-", "_")] = value
        elif word[:1] == "-" and word[1:2] in _SHORT_OPTIONS:
            found[_SHORT_OPTIONS[word[1]]] = word[2:] or next(words, "")
    return found


def command_line(argv: Sequence[str]) -> list[Line]:
    return [Line(_assignment(name, value), COMMAND_LINE) for name, value in options(argv).items()]


async def errors(place: Container, server: Process, data: str, files: Reading) -> list[Problem]:
    scratch = container.scratch_folder()
    # A library that sessions cannot load lets nobody log in.
    preloaded = (files.value(f"{when}_preload_libraries").strip() for when in ("shared", "session"))
    libraries = ",".join(filter(None, [*preloaded, _END]))
    staged = {
        "settings": reading.joined([*files.lines, Line(_assignment("shared_preload_libraries", libraries))]),
        "hba": reading.joined([*files.rules["hba_file"], Line(""), Line(_END)]),
    }
    access = [*_TINY, _assignment("unix_socket_directories", scratch)]
    tls = {"ssl_cert_file": "server.crt", "ssl_key_file": "server.key"}
    for name, value in (tls | {n: entry.value for n, entry in files.settings.items() if n.startswith("ssl")}).items():
        path = posixpath.join(data, value)
        if name in _TLS_FILES and path in files.mounted:  # it may come with this very change
            staged[name], path = files.mounted[path], f"{scratch}/{name}"
        access.append(_assignment(name, path if name in _TLS_FILES and value else value))
    staged["access"] = "\n".join(access)

    program = posixpath.join(posixpath.dirname(server.argv[0]), "postgres")
    result = await place.in_scratch(server, scratch, staged, _CHECK, data, program)
    parts = result.out.split("\0")
    if parts[1::2] != ["1", "1"]:
        raise container.failure("check the files with postgres", Result(1, err=result.err + parts[0]))
    found = [*_problems(parts[0], files.lines), *_problems(parts[2], files.rules["hba_file"])]
    if not found and not all(_END in part for part in parts[:3:2]):
        raise container.failure("check the files with postgres", Result(1, err=parts[0] + parts[2]))
    return [*dict.fromkeys(found), *map(Problem, await place.unmet(server, list(_needs(files, data))))]


def _problems(output: str, lines: Sequence[Line]) -> Iterator[Problem]:
    """The postmaster logs what is wrong with a file as mere LOG lines, and libraries log what they like."""
    for found in _MESSAGE.finditer(output):
        message, at = found[1], _AT_LINE.search(found[1])
        number = int(at[1] or at[2]) if at else 0
        is_chatter = found[0].startswith(("LOG", "WARNING")) and not at and "parameter" not in message
        if _END in message or _NO_ERROR.match(message) or number > len(lines) or is_chatter:
            continue
        text = re.sub(r"\.?\n(?:DETAIL|HINT):\s+", ". ", _AT_LINE.sub("", message)).rstrip(".")
        place = lines[number - 1].place if number else _place_of(text, lines)
        yield Problem(text, place, is_fatal=not found[0].startswith("WARNING"))


def _place_of(message: str, lines: Sequence[Line]) -> str:
    name = re.search(r'parameter (?:name )?"([\w.]+)"', message)
    pattern = re.compile(rf"\s*{re.escape(name[1])}\b", re.IGNORECASE) if name else None
    return next((line.place for line in reversed(lines) if pattern and pattern.match(line.text)), "")


def _needs(files: Reading, data: str) -> Iterator[Need]:
    def whole(path: str) -> str:
        return posixpath.normpath(posixpath.join(data, path))

    if spelling.truth(files.value("logging_collector", "off")):
        folder = whole(files.value("log_directory", "log"))
        yield Need("log_directory", folder, "new folder")
        if inner := posixpath.dirname(files.value("log_filename")):
            yield Need("log_filename", f"{folder}/{inner}", "folder")
    for folder in map(str.strip, files.value("unix_socket_directories").split(",")):
        if folder and not folder.startswith("@"):
            yield Need("unix_socket_directories", whole(folder.strip('"')), "folder")
    if folder := files.value("stats_temp_directory"):
        yield Need("stats_temp_directory", whole(folder), "folder")


def _assignment(name: str, value: str) -> str:
    return f"{name} = {postgresql.quote(value)}".replace("\n", "\\n")
