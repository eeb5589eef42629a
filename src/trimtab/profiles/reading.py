"""A server's whole configuration as it would read it at a start, with the mounted files in a version of our choice."""

import fnmatch
import posixpath
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from trimtab.formats import Format, FormatError
from trimtab.profiles.container import Container, Node

Mounted = Mapping[str, str]  # the text of each file that comes from a ConfigMap, by its path in the container

COMMAND_LINE = "the server's command line"

_MAX_DEPTH = 10


@dataclass(frozen=True, slots=True)
class Line:
    text: str
    path: str = ""  # empty for a line that is in no file
    number: int = 0

    @property
    def place(self) -> str:
        return f"{self.path}, line {self.number}" if self.number else self.path


@dataclass(frozen=True, slots=True)
class Problem:
    """Two are the same wherever they stand, since an edit moves lines."""

    text: str
    place: str = field(default="", compare=False)
    is_fatal: bool = field(default=True, compare=False)  # otherwise the server starts, but not as the line means
    unknown: str = field(default="", compare=False)  # the name that the server does not know, if that is the problem

    def __str__(self) -> str:
        return f"{self.place}: {self.text}" if self.place else self.text


@dataclass(frozen=True, slots=True)
class Include:
    path: str
    pattern: str = ""  # given for a folder, whose files of such names are read in their order
    is_optional: bool = False


# What a line includes, given the path of its file.
Includes = Callable[[str, str], Include | None]


@dataclass(frozen=True, slots=True)
class Entry:
    """A parameter's value at a start, and the line that has the last word on it."""

    name: str
    value: str
    line: Line


@dataclass(slots=True)
class Reading:
    mounted: Mounted
    lines: list[Line] = field(default_factory=list)  # of the settings, with what they include in its place
    settings: dict[str, Entry] = field(default_factory=dict)  # by the profile's `identity`
    rules: dict[str, list[Line]] = field(default_factory=dict)  # other files, such as pg_hba.conf
    opened: set[str] = field(default_factory=set)  # mounted files by their mounted paths, however they were reached
    copied: set[str] = field(default_factory=set)  # those of them that the server reads a copy of
    problems: list[Problem] = field(default_factory=list)

    def value(self, name: str, default: str = "") -> str:
        return self.settings[name].value if name in self.settings else default


class Disk:
    """The container's files, each read once. `known` are the paths that either version mounts."""

    def __init__(self, container: Container, known: Iterable[str]) -> None:
        self._container, self.known = container, frozenset(known)
        self._nodes: dict[str, Node] = {path: Node("link", path) for path in self.known}

    async def fetch(self, *paths: str) -> list[Node]:
        if missing := [path for path in dict.fromkeys(paths) if path not in self._nodes]:
            self._nodes |= await self._container.read(missing, sorted(self.known))
        return [self._nodes[path] for path in paths]


@dataclass(frozen=True, slots=True)
class Reader:
    """Follows includes for one version, and notes in its `reading` what it opens and what it misses."""

    disk: Disk
    reading: Reading
    copies: Mapping[str, str]  # by a file's name, the mounted file that one of that name is a copy of

    async def lines(self, include: Include, includes: Includes, at: Line | None = None, depth: int = 0) -> list[Line]:
        at = at or Line("")
        if depth > _MAX_DEPTH:
            self.reading.problems.append(Problem(f"{include.path} includes itself; remove the loop", at.place))
            return []
        found = []
        for path in await self._paths(include, at):
            origin, text = await self._file(path)
            if text is None:
                self._miss(include, path, at)
                continue
            for number, written in enumerate(text.split("\n"), 1):
                line = Line(written.removesuffix("\r"), origin, number)
                inner = includes(line.text, path)
                found += await self.lines(inner, includes, line, depth + 1) if inner else [line]
        return found

    async def _paths(self, include: Include, at: Line) -> list[str]:
        folder = posixpath.normpath(include.path)
        if not include.pattern:
            return [folder]
        (node,) = await self.disk.fetch(folder)
        own = {path for path in self.reading.mounted if posixpath.dirname(path) == folder}
        if node.kind != "folder" and not own:
            self._miss(include, folder, at)
            return []
        paths = ({posixpath.join(folder, name) for name in node.content.splitlines()} - self.disk.known) | own
        names = [name for name in map(posixpath.basename, sorted(paths)) if not name.startswith(".")]
        chosen = [posixpath.join(folder, name) for name in names if fnmatch.fnmatchcase(name, include.pattern)]
        nodes = await self.disk.fetch(*chosen)
        return [path for path, found in zip(chosen, nodes, strict=True) if found.kind != "folder"]

    async def _file(self, path: str) -> tuple[str, str | None]:
        (node,) = await self.disk.fetch(path)
        origin = node.content if node.kind == "link" else self.copies.get(posixpath.basename(path), path)
        self.reading.opened.add(origin)
        if origin not in self.disk.known:
            return origin, node.content if node.kind == "file" else None
        if node.kind != "link":
            self.reading.copied.add(origin)
        return origin, self.reading.mounted.get(origin)

    def _miss(self, include: Include, path: str, at: Line) -> None:
        if not include.is_optional:
            self.reading.problems.append(Problem(f"there is no {path}; add it, or correct the path", at.place))


def joined(lines: Iterable[Line]) -> str:
    return "".join(f"{line.text}\n" for line in lines)


def settings_of(lines: Sequence[Line], format: Format, identity: Callable[[str], str]) -> dict[str, Entry]:
    """A line that we cannot parse is left to the server's own check."""
    texts = [line.text for line in lines]
    while True:
        try:
            found = format.read("\n".join(texts))
        except FormatError as error:
            if not texts[error.line - 1]:
                raise
            texts[error.line - 1] = ""
        else:
            in_order = sorted(found.items(), key=lambda pair: pair[1].line)
            return {identity(name): Entry(name, s.value, lines[s.line - 1]) for name, s in in_order}
