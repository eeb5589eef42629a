"""What differs between two sets of files, by meaning: comments and order are no change."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from trimtab.formats import EditError, FormatError, Setting
from trimtab.reconfigure import masking
from trimtab.reconfigure.api.request import UpdatedParameters
from trimtab.reconfigure.constraint import Constraint
from trimtab.reconfigure.errors import RefusedError
from trimtab.reconfigure.target import Files, Target
from trimtab.runtime import names

MAX_SHOWN_FILE_BYTES = 64 * 1024


class Change(msgspec.Struct, frozen=True, omit_defaults=True):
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

    @property
    def label(self) -> str:
        return self.name or self.key.partition("/")[2]

    def shown(self, value: str) -> str:
        return masking.MASK if self.is_secret else names.clipped(masking.without((), value), 200)

    def __str__(self) -> str:
        if not self.name:
            return f"{self.label} {'added' if self.old is None else 'removed' if self.new is None else 'replaced'}"
        return f"{self.name} unset" if self.new is None else f"{self.name}={self.shown(self.new)}"


def read(constraint: Constraint, key: str, text: str) -> dict[str, Setting]:
    try:
        return constraint.format.read(text)
    except FormatError as error:
        config_map, _, file = key.partition("/")
        raise RefusedError(f"{file} in the ConfigMap {config_map}: {error}") from None


def between(target: Target, old: Files, new: Files) -> list[Change]:
    """Raises RefusedError if a new file does not parse. Files that no container sees do not count."""
    found: list[Change] = []
    for key in sorted(old.keys() | new.keys()):
        place = target.place(key)
        if old.get(key) == new.get(key) or not place.is_used:
            continue
        whole = Change(key, "", "" if key in old else None, "" if key in new else None)
        if place.constraint and key in new:
            after = read(place.constraint, key, new[key])
            with contextlib.suppress(RefusedError, KeyError):  # the old one is missing or broken
                found += _parameters(place.constraint, key, read(place.constraint, key, old[key]), after)
                continue
        found.append(whole)
    return found


def of(constraint: Constraint, key: str, name: str, old: Setting | None, new: Setting | None) -> Change:
    path = next((setting.path for setting in (new, old) if setting), (name,))
    before, after = (setting.value if setting else None for setting in (old, new))
    holds_secret = any(masking.lines(value) != value for value in (before, after) if value)  # such as PGPASSWORD=...
    return Change(key, name, before, after, path, constraint.is_secret(name) or holds_secret)


def summary(changes: Iterable[Change]) -> str:
    return names.clipped(", ".join(map(str, changes)), 1000)


def scrubbed(changes: Iterable[Change], text: str) -> str:
    """A program's words with the secret values of these changes masked."""
    values = [value for c in changes if c.is_secret for value in (c.old, c.new, c.was_live) if value]
    return masking.without(values, text)


def by_item(target: Target, changes: Iterable[Change]) -> dict[str, UpdatedParameters]:
    """In upstream's shape: files that come and go, and for the others a JSON merge patch."""
    items: dict[str, UpdatedParameters] = {}
    patches: dict[str, dict[str, Any]] = {}
    for change in changes:
        place = target.place(change.key)
        updated = items.setdefault(place.item, UpdatedParameters())
        if not change.name and None in (change.old, change.new):
            (updated.added_keys if change.old is None else updated.deleted_keys)[place.file] = ""
            continue
        node = patch = patches.setdefault(change.key, {})
        if place.constraint and change.name:
            *parents, leaf = (*filter(None, [place.constraint.section]), *change.path)
            for parent in parents:
                node = node[parent] = node[parent] if isinstance(node.get(parent), dict) else {}
            node[leaf] = None if change.new is None else change.shown(change.new)
        updated.updated_keys[place.file] = names.clipped(msgspec.json.encode(patch).decode(), 8192)
    return items


def masked_file(constraint: Constraint | None, text: str) -> str:
    secrets = []
    if constraint:
        with contextlib.suppress(FormatError):
            for name, setting in constraint.format.read(text).items():
                if constraint.is_secret(name) and setting.value:
                    secrets.append(setting.value)
                    with contextlib.suppress(EditError):
                        text = constraint.format.set(text, setting.name, masking.MASK)
    text = masking.lines(text, constraint.spec.secret_parameters if constraint else ())
    return masking.without((value for value in secrets if len(value) > 3), text)


def _parameters(constraint: Constraint, key: str, old: dict[str, Setting], new: dict[str, Setting]) -> Iterator[Change]:
    changes = [of(constraint, key, name, old.get(name), new.get(name)) for name in old | new]
    changes = [change for change in changes if change.old != change.new]
    for change in changes:
        # A mapping that has lost its last key, or got its first, is no parameter of its own.
        is_parent = any(other.path[:-1][: len(change.path)] == change.path for other in changes)
        if not (is_parent and {change.old, change.new} == {None, "{}"}):
            yield change
