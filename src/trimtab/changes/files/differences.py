"""What differs between two sets of files, by meaning: comments and order are no change."""

import contextlib
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator

import msgspec

from trimtab import redaction
from trimtab.changes import contents
from trimtab.changes.contents import Content, Files
from trimtab.changes.errors import RefusedError
from trimtab.changes.programs import Program
from trimtab.changes.targets.base import Target
from trimtab.formats import FormatError, Setting
from trimtab.runtime import names

_LENIENT = ("properties", "props-plus")  # they read any text at all


class Difference(msgspec.Struct, frozen=True, omit_defaults=True):
    """It is stored in revisions' Secrets, so fields may only be added."""

    key: str  # of the file
    name: str  # canonical; empty for a whole file
    old: str | None
    new: str | None
    path: tuple[str, ...] = ()
    is_secret: bool = False
    reloads: bool = False
    is_static: bool = False  # only a restart makes it live
    is_readable: bool = False  # it can be read back
    was_live: str | None = None  # what the program had before, whatever the file said
    via: str = ""  # for a file with no program that a database reads: the key of that database's main file

    @property
    def home(self) -> str:
        """The key of the file whose program governs it."""
        return self.via or self.key

    @property
    def is_parameter(self) -> bool:
        """Not a whole file, an include, or a line of another section."""
        return bool(self.name) and not self.name.startswith(("[", "!", "include"))

    @property
    def label(self) -> str:
        return self.name or self.key.partition("/")[2]

    def shown(self, value: str) -> str:
        if self.is_secret and not redaction.is_trivial(value):
            return redaction.MASK
        return names.clipped(redaction.Redactor().file(value, None), 200)

    def __str__(self) -> str:
        if not self.name:
            return f"{self.label} {'added' if self.old is None else 'removed' if self.new is None else 'replaced'}"
        return f"{self.name} unset" if self.new is None else f"{self.name}={self.shown(self.new)}"


def read(program: Program, key: str, text: str) -> dict[str, Setting]:
    try:
        return program.format.read(text)
    except FormatError as error:
        config_map, _, file = key.partition("/")
        raise RefusedError(f"{file} in the ConfigMap {config_map}: {error}") from None


def is_opaque(program: Program, settings: Collection[Setting]) -> bool:
    """Whether the file has blocks, which its format would take for parameters."""
    has_blocks = any(each.name.startswith(("}", "</")) or each.value.endswith("{") for each in settings)
    return has_blocks and program.format_name in _LENIENT


def between(target: Target, old: Files, new: Files) -> list[Difference]:
    """Raises RefusedError if a new file does not parse. Files that no container sees do not count."""
    found: list[Difference] = []
    for key in sorted(key for key in old.keys() | new.keys() if old.get(key) != new.get(key)):
        if (place := target.place(key)).is_used:
            own = _by_meaning(place.program, key, old.get(key), new.get(key)) if place.program else None
            found += (
                [Difference(key, "", "" if key in old else None, "" if key in new else None)] if own is None else own
            )
    return found


def of(
    program: Program,
    key: str,
    name: str,
    old: Setting | None,
    new: Setting | None,
    others: Collection[Setting] = (),
) -> Difference:
    """`others` are the file's settings, one of which may say that this one is a password."""
    path = next((setting.path for setting in (new, old) if setting), (name,))
    before, after = (setting.value if setting else None for setting in (old, new))
    is_secret = any(program.redactor.is_secret_setting(setting, others) for setting in (old, new) if setting)
    return Difference(key, name, before, after, path, is_secret or program.redactor.is_secret(name))


def summary(changes: Iterable[Difference]) -> str:
    return names.clipped(", ".join(map(str, changes)), 1000)


def redactor(changes: Iterable[Difference]) -> redaction.Redactor:
    """One that knows the secret values of these changes."""
    found = redaction.Redactor()
    found.hide_passwords(*(value for c in changes if c.is_secret for value in (c.old, c.new, c.was_live) if value))
    return found


def redactor_for(target: Target, *versions: Files) -> redaction.Redactor:
    """One that knows the secret values in these files, which a program may print. A file needs no format for that."""
    found = redaction.Redactor()
    for key, text in {pair for files in versions for pair in contents.texts(files).items()}:
        program = target.place(key).program
        own, format = (
            (program.redactor, program.format) if program else (redaction.Redactor(), redaction.format_of(key))
        )
        found.hide_passwords(*(text[start:end].strip("\"';,") for start, end in own.in_file(text, format)))
    return found


def scrubbed(changes: Iterable[Difference], text: str) -> str:
    """A program's words with the secret values of these changes masked."""
    return redactor(changes).text(text)


def masked_file(program: Program | None, text: Content, file: str = "") -> str:
    """For the user's own terminal. Without a program, the name of the file may tell its format."""
    if isinstance(text, bytes):
        return f"({len(text):,} bytes with the hash {contents.digest({file: text})[:8]})"
    if program:
        return program.redactor.file(text, program.format)
    return redaction.Redactor().file(text, redaction.format_of(file))


def _parameters(program: Program, key: str, old: dict[str, Setting], new: dict[str, Setting]) -> Iterator[Difference]:
    before, after = ({name: setting.value for name, setting in each.items()} for each in (old, new))
    differing, others = [n for n in old | new if before.get(n) != after.get(n)], [*old.values(), *new.values()]
    changes = [of(program, key, name, old.get(name), new.get(name), others) for name in differing]
    for change in changes:
        # A mapping that has lost its last key, or got its first, is no parameter of its own.
        is_parent = any(other.path[:-1][: len(change.path)] == change.path for other in changes)
        if not (is_parent and {change.old, change.new} == {None, "{}"}):
            yield change


def _by_meaning(program: Program, key: str, old: Content | None, new: Content | None) -> list[Difference] | None:
    """None if the file can only be compared whole."""
    if not isinstance(new, str):
        return None
    after = read(program, key, new)
    if not isinstance(old, str):
        return None
    try:
        before = read(program, key, old)
    except RefusedError:
        return None
    if is_opaque(program, [*before.values(), *after.values()]):
        return None
    found = list(_parameters(program, key, before, after))
    # The last of two lines with one name hides the first, and some programs read both.
    is_hidden = not found and program.format_name in _LENIENT and _lines(program, old) != _lines(program, new)
    return None if is_hidden else found


def _lines(program: Program, text: str) -> Counter[tuple[str, str]]:
    found: Counter[tuple[str, str]] = Counter()
    for line in re.split(r"(?<![\\\r])\r?\n", text):
        with contextlib.suppress(FormatError):
            found.update((name, setting.value) for name, setting in program.format.read(line).items())
    return found
