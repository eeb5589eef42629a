"""What Trimtab asks of a database. Everything runs in its own container, through its own programs.

Two rules hold for every profile. A check that could not run raises UnavailableError, so it never passes. And only
`reload` changes the server.
"""

import abc
import contextlib
import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from trimtab import formats
from trimtab.kube.objects import Object
from trimtab.kube.pods import ExecError
from trimtab.profiles import catalog, container, reading
from trimtab.profiles.container import Container, Process
from trimtab.profiles.errors import UnavailableError
from trimtab.profiles.reading import Disk, Line, Mounted, Problem, Reader, Reading

RECONNECT = "connect to its primary again"  # the check that a replica makes with its own credentials
UNTOLD = "replicaof"  # the risk that a replica starts as a primary


@dataclass(frozen=True, slots=True)
class Fact:
    """What a running server knows about one parameter."""

    value: str | None
    dynamic: bool
    rule: Object = field(default_factory=dict)
    shadowed_by: str = ""  # what wins over every file, and how to get rid of it


@dataclass(frozen=True, slots=True)
class Survey:
    facts: dict[str, Fact]  # lacks the names that the server does not know
    similar: Sequence[str] = ()  # names that it does know and the catalog may lack, for a "did you mean"


@dataclass(frozen=True, slots=True)
class Member:
    """One server's place in replication. Positions can be compared within one lineage."""

    port: int
    data: str  # the folder that it keeps its data in
    is_replica: bool = False
    lineage: str = ""
    position: int = 0  # how far a primary has written, or a replica has applied
    offered: int = 0  # how far a replica knows its primary to be
    broken: str = ""  # why a replica does not stream
    followers: tuple[str, ...] = ()  # the addresses of those that stream from it
    is_busy: bool = False  # it is loading data, or copying it from its primary
    is_empty: bool = False  # it has no data to lose
    is_in_memory: bool = False  # its data does not outlive its process


@dataclass(frozen=True, slots=True)
class Outsider:
    """A replica that is no pod of this workload."""

    title: str
    server: "Profile | None" = None  # if it is a pod in this namespace

    async def value(self, name: str) -> str | None:
        """None if it cannot be asked."""
        with contextlib.suppress(UnavailableError, ExecError, KeyError):
            return (await self.server.survey([name])).facts[name].value if self.server else None
        return None


@dataclass(frozen=True, slots=True)
class Proposal:
    """A change, as one server would meet it."""

    before: Reading
    after: Reading
    restarts: bool
    member: Member
    peers: Sequence[Member]  # all of the workload's servers
    outsiders: Sequence[Outsider] = ()

    def changes(self, *names: str) -> list[str]:
        values = [{n: r.settings[n].value for n in names if n in r.settings} for r in (self.before, self.after)]
        return [name for name in names if values[0].get(name) != values[1].get(name)]

    @property
    def has_own_primary(self) -> bool:
        return any(not peer.is_replica and peer.lineage == self.member.lineage for peer in self.peers)


@dataclass(frozen=True, slots=True)
class Objection:
    """It refuses the change, unless it has a `risk`: then a person can agree to it."""

    text: str
    risk: str = ""  # names its kind, and stays the same while the figures in the text move
    waives: tuple[str, ...] = ()  # the checks that are bound to fail once it is agreed to
    is_blind: bool = False  # nobody can tell what will happen, so `--yes` does not agree to it
    is_meant: bool = False  # it is what the parameter is for. The command line asks, and nothing waits
    is_harmful: bool = False  # the server would load the files, so they must not stay where it can


@dataclass(frozen=True, slots=True)
class Move:
    """A parameter's value in the server and its next one. None stands for the default."""

    old: str | None
    new: str | None


class Profile(abc.ABC):
    """One server, for one pass: it remembers how it logged in. Parameters' names are canonical."""

    name: ClassVar[str]
    title: ClassVar[str]
    programs: ClassVar[tuple[str, ...]]
    """The names of its process, its own first."""
    banner: ClassVar[str] = ""
    """For a fork that also runs under its origin's name: matches what it says to `--version`."""
    format: ClassVar[str]
    section: ClassVar[str] = ""
    other_formats: ClassVar[tuple[str, ...]] = ()
    """Those that constraints with no engine use for its files."""
    files: ClassVar[str]
    """Matches the names of the files in its format."""
    main_file: ClassVar[str]
    rereads_file: ClassVar[bool] = False
    """Whether a reload reads the files. Otherwise values are set one by one, and need no file."""
    has_unlisted_options: ClassVar[bool] = False
    """Whether it starts with options that a running server cannot be asked about. Then only `errors` can tell."""
    memory_parameter: ClassVar[str] = ""
    """The one whose whole size the server allocates."""
    launch_variables: ClassVar[str] = r"DATA(?!BASE)|_DIR$|FLAGS$|ARGS$|_AOF_|_RDB_|REPLICATION_MODE"
    """Matches the variables by which its images choose the data's place, its persistence or its role."""
    link_credentials: ClassVar[frozenset[str]] = frozenset()
    """While one of these changes, a replica cannot connect again until its primary has the change too."""
    role_pattern: ClassVar[str]
    """For `grep -oE`: the part of an answer to `role` that changes with the role, and not otherwise."""

    def __init__(self, place: Container, texts: Sequence[str] = ()) -> None:
        """`texts` are files that it may be running with, likeliest first. They tell the port, and some a password."""
        self.container, self._texts = place, texts
        self._processes: list[Process] | None = None

    @classmethod
    def parameters(cls) -> dict[str, catalog.Parameter]:
        return catalog.of(cls.name).parameters

    @classmethod
    def is_named_so(cls, file: str) -> bool:
        """Whether a file of that name is in its format."""
        return re.fullmatch(cls.files, file) is not None

    @classmethod
    def file_format(cls) -> formats.Format:
        return formats.named(cls.format, cls.section)

    @staticmethod
    def identity(name: str) -> str:
        """Equal for two names of one parameter."""
        return name

    @staticmethod
    def is_copied(path: str) -> bool:
        """Bitnami's images take their files from these places, at start."""
        return path.startswith("/bitnami/") or "/mounted-etc/" in path

    @classmethod
    def arguments(cls, command: Sequence[str]) -> set[str]:
        """The parameters that a container's command sets, also within `sh -c`."""
        words = container.words(command)
        start = max((at for at, word in enumerate(words) if posixpath.basename(word) in cls.programs), default=-1)
        return {cls.identity(cls.file_format().canonical(name)) for name in cls._options(["", *words[start + 1 :]])}

    @classmethod
    def primary_first(cls, moves: Mapping[str, Move]) -> dict[str, bool]:
        """The parameters that fix the order of a restart, each with whether the primary must go first."""
        return {}

    # Is this my program?

    async def runs(self) -> bool:
        return any(process.name in self.programs for process in await self.processes())

    async def processes(self) -> list[Process]:
        if self._processes is None:
            self._processes = await container.processes(self.container.shell, self.programs)
        return self._processes

    async def process(self) -> Process:
        for process in await self.processes():
            if process.name in self.programs:
                return process
        raise UnavailableError(f"cannot ask {self.title}: no process is named {self.programs[0]}")

    @abc.abstractmethod
    async def survey(self, names: Sequence[str]) -> Survey: ...

    # Would it start?

    async def read(self, old: Mounted, new: Mounted, *, edited: Sequence[str] = ()) -> tuple[Reading, Reading]:
        """A file among `edited` that the server is not seen to read may reach it all the same, so it is added last."""
        disk = Disk(self.container, old.keys() | new.keys())
        return await self._reading(disk, old, edited), await self._reading(disk, new, edited)

    @abc.abstractmethod
    async def errors(self, files: Reading) -> list[Problem]:
        """Why it would not start with these files, or would not take them as they are meant."""

    # Who is who, and what would be lost?

    @abc.abstractmethod
    async def member(self) -> Member: ...

    async def role(self) -> str:
        """leader, follower or learner. Empty for a server among equals, which has no primary."""
        return "follower" if (await self.member()).is_replica else "leader"

    @abc.abstractmethod
    async def objections(self, proposal: Proposal) -> list[Objection]:
        """What only the running server can tell against files that it would start with."""

    # Does it still work, and how is it undone?

    @abc.abstractmethod
    async def reload(self, values: Mapping[str, str], *, is_undo: bool = False) -> None:
        """Make the values live, or raise RejectedError."""

    @abc.abstractmethod
    async def differing(self, values: Mapping[str, str]) -> dict[str, str]:
        """Those of the names whose live value is another, with that value."""

    @abc.abstractmethod
    async def logins(self, member: Member) -> dict[str, str]:
        """Log in as clients and replicas do. By what was tried: why it failed, or nothing if it did not."""

    async def undo_values(self, names: Sequence[str]) -> dict[str, str]:
        """What `reload` needs to take back a change of these names, with whatever changes alongside them."""
        facts = (await self.survey(names)).facts
        return {name: fact.value for name, fact in facts.items() if fact.dynamic and fact.value is not None}

    @staticmethod
    @abc.abstractmethod
    def _options(argv: Sequence[str]) -> Iterable[str]:
        """The names of the parameters among the server's arguments."""

    @abc.abstractmethod
    async def _read(self, reader: Reader) -> None:
        """Fill in the lines and the rules of the reader's reading."""

    async def _launch(self) -> list[str]:
        """The words of whatever starts the server."""
        return container.words(self.container.command)

    def _hinted(self, name: str) -> list[str]:
        """The values that the files give a parameter."""
        found = []
        for text in self._texts:
            with contextlib.suppress(formats.FormatError, KeyError):
                found.append(self.file_format().read(text)[name].value)
        return found

    async def _reading(self, disk: Disk, mounted: Mounted, edited: Sequence[str]) -> Reading:
        found = Reading(mounted)
        await self._read(Reader(disk, found, {}))
        launch = await self._launch()
        copies = {
            posixpath.basename(path): path
            for path in disk.known - found.opened
            if self.is_copied(path) or any("/" in path and word.startswith(posixpath.dirname(path)) for word in launch)
        }
        if any(posixpath.basename(path) in copies for path in found.opened):
            found = Reading(mounted)
            await self._read(Reader(disk, found, copies))
        for path in sorted(set(edited) - found.opened):
            texts = mounted.get(path, "").splitlines()
            found.lines += [Line(text, path, number) for number, text in enumerate(texts, 1)]
        found.settings = reading.settings_of(found.lines, self.file_format(), self.identity)
        return found
