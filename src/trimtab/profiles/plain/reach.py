"""Which edits a reload makes live, and which folders a check needs. All of this is pure."""

import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from trimtab.profiles import container
from trimtab.profiles.plain.api import ProfileSpec

_READ_AT_START = re.compile(r"\.(template|tmpl|tpl|j2|sh|envsh)$")


@dataclass(frozen=True, slots=True)
class Edit:
    """Of one file. None stands for no file."""

    path: str
    old: bytes | None
    new: bytes | None

    @property
    def lines(self) -> set[str]:
        old, new = (set((content or b"").decode(errors="replace").splitlines()) for content in (self.old, self.new))
        return old ^ new


def arguments(argv: Sequence[str]) -> list[str]:
    """Without the program. One that has put a title in their place has them in that, as words."""
    words = argv[0].split()[1:] if len(argv) == 1 else list(argv[1:])
    return list(filter(None, words))


def roots(spec: ProfileSpec, given: Sequence[str], mounted: Mapping[str, str]) -> list[str]:
    """Where the program begins to read. `mounted` has each mounted file's path, with that of its mount."""
    named = {posixpath.normpath(word.rpartition("=")[2]) for word in given}
    return outermost([*spec.folders, *(mount for path, mount in mounted.items() if {path, mount} & named)])


def outermost(paths: Iterable[str]) -> list[str]:
    every = sorted(set(paths))
    return [path for path in every if not container.innermost(path, (other for other in every if other != path))]


def obstacle(spec: ProfileSpec, edit: Edit, mount: str, command: Sequence[str], given: Sequence[str]) -> str | None:
    """`command` is the container's, and `given` are the arguments of the program that it has started."""
    name = posixpath.basename(edit.path)
    own, launch = ({word.rpartition("=")[2] for word in container.words(each)} for each in (given, command))
    if _READ_AT_START.search(name) or any(container.innermost(word, [mount]) for word in launch - own):
        return f"{name} is rendered, copied or run at start"
    for rule in (rule for rule in spec.restart_for if re.search(rule.path, edit.path)):
        if not rule.line:
            return f"{name} is read only at start"
        if found := next(filter(None, (re.search(rule.line, line) for line in sorted(edit.lines))), None):
            return f"{found[0].strip()} is read only at start"
    return None
