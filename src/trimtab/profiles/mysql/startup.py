"""How MySQL reads its option files, and whether it would start with them."""

import posixpath
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from trimtab.kube.objects import Object
from trimtab.kube.pods import Result
from trimtab.profiles import container, reading
from trimtab.profiles.container import Container, Need, Process
from trimtab.profiles.reading import COMMAND_LINE, Include, Line, Problem, Reader, Reading

_USUAL_FILES = ("/etc/my.cnf", "/etc/mysql/my.cnf", "/usr/etc/my.cnf")
_INCLUDE = re.compile(r"\s*!include(dir)?\s+(.*\S)\s*")
_HEADER = re.compile(r"\s*\[\s*(.*?)\s*\]")
_OPTION = re.compile(r"\s*(?:loose[-_])?([\w.-]+)")
# With these the check would do something else, or log where we cannot see.
_NOT_CHECKED = re.compile(r"initialize|daemonize|chroot|keyring_migration|log_error_s(ervices|uppression_list)")
# It prints the log, the exit code, and the names of the options that a help text lists.
_CHECK = """
mkdir data; program=$1; command -v "$program" > /dev/null || program=$2; shift 2
"$program" --defaults-file="$scratch/my.cnf" "$@" --datadir="$scratch/data" --log-error= 2>&1 > help
printf '\\000%s\\000' $?
sed -n 's/^  \\(-., \\)\\{0,1\\}--\\([a-z0-9_-]*\\).*/\\2/p' help
"""
_PROGRAM = r"\S*(?:mysqld|mariadbd): "
_LOGGED = re.compile(
    rf"^(?:\d.*? )?\[(ERROR|Warning)\] (?:\[\S+\] \[\w+\] |Buffered \w+: )?(?:{_PROGRAM})?(.*)"
    rf"|^{_PROGRAM}(?:\[ERROR\] )?(.*)",
    re.MULTILINE,
)
_MISREAD = re.compile(r"adjusted to|was not recognized|wasn't recognized|due to invalid value")
_AFTERMATH = re.compile(
    r"Aborting|Parsing options for plugin|Fatal error in defaults handling|\[Warning\]|Unknown suffix"
)
_FILES = ("general_log_file", "slow_query_log_file", "log_error", "pid_file", "socket", "log_bin", "relay_log")
_FOLDERS = ("tmpdir", "innodb_tmpdir", "replica_load_tmpdir", "innodb_log_group_home_dir", "innodb_undo_directory")
_READ = ("init_file", "ft_stopword_file", "ssl_ca", "ssl_cert", "ssl_key", "ssl_crl", "admin_ssl_cert", "admin_ssl_key")


def options(argv: Sequence[str]) -> dict[str, str | None]:
    """Those on the server's command line. One that stands alone has no value."""
    given = (re.fullmatch(r"--([\w.-]+)(?:=(.*))?", word) for word in argv[1:])
    return {found[1].replace("-", "_"): found[2] for found in given if found}


async def lines(reader: Reader, argv: Sequence[str], own: Collection[str]) -> list[Line]:
    """Only what the server's `own` groups hold, as one group."""
    given = options(argv)
    roots = [Include(path, is_optional=True) for path in _USUAL_FILES]
    if only := given.get("defaults_file"):
        roots = [Include(only)]
    elif extra := given.get("defaults_extra_file"):
        roots.append(Include(extra))
    await reader.disk.fetch(*(root.path for root in roots))
    everything = [line for root in roots if "no_defaults" not in given for line in await reader.lines(root, _includes)]

    found, groups = [Line("[mysqld]")], dict[str, str]()  # each file has a current group of its own
    for line in everything:
        if header := _HEADER.match(line.text):
            groups[line.path] = header[1].lower()
        elif groups.get(line.path) in own:
            found.append(line)
        elif line.path not in groups and line.text.strip()[:1] not in ("", "#", ";"):
            reader.reading.problems.append(Problem("an option stands before any group; add [mysqld]", line.place))
    for name, value in given.items():
        quoted = "" if value is None else '="' + re.sub(r'["\\]', r"\\\g<0>", value) + '"'
        found += [] if "defaults" in name else [Line(name + quoted, COMMAND_LINE)]
    return found


async def errors(
    place: Container, server: Process, about: Object, files: Reading, title: str, check: Sequence[str]
) -> list[Problem]:
    """`check` are the options with which the server only reads its files.

    It then loads no installed plugin and no component, so their variables are left to the running server.
    """
    prefixes = tuple("_".join(plugin.lower().split("_")[:2]) for plugin in about["plugins"] or ())
    own = [
        line
        for line in files.lines
        if not (_NOT_CHECKED.match(name := _name(line)) or "." in name or name.startswith(prefixes))
    ]
    result = await place.in_scratch(
        server, container.scratch_folder(), {"my.cnf": reading.joined(own)}, _CHECK, server.program, server.name, *check
    )
    output, code, listed, *_ = *result.out.split("\0"), "", ""
    stops = code != "0" or "Parsing options for plugin" in output  # the help text goes on without it, even InnoDB
    found = [replace(p, is_fatal=p.is_fatal and stops) for p in dict.fromkeys(_problems(output, own, title))]
    has_passed = code == "0" and (listed or "--help" not in check)
    if not has_passed and not (code.isdecimal() and 0 < int(code) < 124 and found):
        raise container.failure(f"check the files with {server.name}", Result(1, err=result.err + output))
    found += _abbreviations(own, set(listed.replace("-", "_").split()), title) if not stops else ()
    return [*found, *map(Problem, await place.unmet(server, list(_needs(files, about["data"]))))]


def _includes(line: str, path: str) -> Include | None:
    found = _INCLUDE.fullmatch(line)
    return Include(found[2], "*.cnf" if found[1] else "", is_optional=not found[1]) if found else None


def _name(line: Line) -> str:
    return found[1].lower().replace("-", "_") if (found := _OPTION.match(line.text)) else ""


def _abbreviations(lines: Sequence[Line], listed: Collection[str], title: str) -> Iterator[Problem]:
    """MariaDB takes the beginning of a name for the whole, and every rule about that parameter would miss it."""
    for line in lines:
        name = _name(line)
        if name and name not in listed and (whole := sorted(each for each in listed if each.startswith(name))):
            text = f"{title} would take {name} for a longer name; write it in full, such as {whole[0]}"
            yield Problem(text, line.place, False, unknown=name)


def _problems(output: str, lines: Sequence[Line], title: str) -> Iterator[Problem]:
    has_failed = False
    for level, logged, printed in _LOGGED.findall(output):
        message = (logged or printed).rstrip(".")
        unknown = re.match(r"unknown (?:variable '|option '--)([\w-]+)", message)
        if _AFTERMATH.match(message) or (level == "Warning" and not _MISREAD.search(message)):
            continue
        if unknown and has_failed:  # a plugin that refuses one of its options leaves all of them unknown
            continue
        if unknown:
            other = "; use default-time-zone" if unknown[1] == "time_zone" else ""
            text = f"{title} has no option {unknown[1]}, and would not start with it{other}"
            yield Problem(text, _at(unknown[1], lines), unknown=unknown[1].lower().replace("-", "_"))
        elif level == "Warning":
            fix = "; write ON or OFF" if re.search("boolean|value '(?i:yes|no)'", message) else ""
            yield Problem(f"{title} would start with another value: {message}{fix}", _at(message, lines), False)
        else:
            has_failed = True
            yield Problem(message, _at(message, lines))


def _at(message: str, lines: Sequence[Line]) -> str:
    named = set(re.findall(r"\w+", message.replace("-", "_")))
    return next((line.place for line in reversed(lines) if _name(line) in named), "")


def _needs(files: Reading, data: str) -> Iterator[Need]:
    for name in (*_FILES, *_FOLDERS, *_READ):
        for value in filter(None, files.value(name).split(":" if name == "tmpdir" else "\0")):
            path = posixpath.normpath(posixpath.join(data, value))
            if name in _READ and path not in files.mounted:
                yield Need(name, path, "read")
            elif name not in _READ and "/" in value and not path.startswith(("/dev/std", "/proc/")):
                yield Need(name, path, "file" if name in _FILES else "folder")
