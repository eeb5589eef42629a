"""A revision: the files of one change, with what it takes to apply and to undo it."""

from dataclasses import dataclass, field

import msgspec

from trimtab import waiting
from trimtab.changes import contents
from trimtab.changes.contents import Content, Files
from trimtab.changes.files.differences import Difference
from trimtab.changes.files.overrides import Override
from trimtab.changes.history import store as stores
from trimtab.changes.history.change import Change
from trimtab.changes.history.store import Store
from trimtab.runtime.apply.converge import Children

# A file of this size is a content of its own, which revisions share. A Secret for every small one would cost more.
_LARGE_BYTES = 16 * 1024


@dataclass(frozen=True, slots=True)
class Revision:
    sources: tuple[str, ...]
    base: Files  # as their owner last wrote them
    files: Files  # with the overrides
    overrides: tuple[Override, ...] = ()
    before: Files = field(default_factory=dict)  # what the sources held when the change began
    differences: tuple[Difference, ...] = ()  # for the pods
    edit: Files = field(default_factory=dict)  # an outside edit, as it was made
    edits: tuple[Override, ...] = ()  # what a request adds to the spec's overrides, once it has succeeded
    replaces: bool = False  # it replaces them instead
    earlier: dict[str, dict[str, str]] = field(default_factory=dict)  # live values, by "pod/container/key of the file"
    number: int = 0


class _Stored(msgspec.Struct, omit_defaults=True):
    """A stored format: fields may only be added, with defaults."""

    sources: tuple[str, ...]
    versions: tuple[dict[str, str], ...]  # base, files, before and edit, each with the ids of its contents
    small: dict[str, bytes]
    overrides: tuple[Override, ...] = ()
    differences: tuple[Difference, ...] = ()
    edits: tuple[Override, ...] = ()
    replaces: bool = False
    earlier: dict[str, dict[str, str]] = {}
    number: int = 0


_AS_THEY_ARE = [name for name in _Stored.__struct_fields__ if name not in ("versions", "small")]


async def save(store: Store, children: Children, revision: Revision) -> tuple[str, ...]:
    """Returns the ids of its contents, its own first."""
    return tuple([await store.put(children, content) for content in await waiting.in_thread(_encoded, revision)])


async def load(store: Store, change: Change | None) -> Revision | None:
    """None if it has none, or a Secret is gone."""
    return await by_id(store, change.contents[0]) if change and change.contents else None


async def by_id(store: Store, content_id: str) -> Revision | None:
    try:
        stored = msgspec.msgpack.decode(await store.get(content_id) or b"", type=_Stored)
    except msgspec.DecodeError:
        return None
    found: dict[str, Content] = {}
    for each in {each for version in stored.versions for each in version.values()}:
        if (tagged := stored.small.get(each) or await store.get(each)) is None:
            return None
        found[each] = tagged[1:].decode() if tagged.startswith(b"t") else tagged[1:]
    base, files, before, edit = ({key: found[each] for key, each in version.items()} for version in stored.versions)
    plain = {name: getattr(stored, name) for name in _AS_THEY_ARE}
    return Revision(base=base, files=files, before=before, edit=edit, **plain)


def _encoded(revision: Revision) -> list[bytes]:
    versions = (revision.base, revision.files, revision.before, revision.edit)
    distinct = {content for files in versions for content in files.values()}
    tagged = {each: (b"t" if isinstance(each, str) else b"b") + contents.as_bytes(each) for each in distinct}
    ids = {each: stores.id_of(data) for each, data in tagged.items()}
    stored = _Stored(
        versions=tuple({key: ids[content] for key, content in files.items()} for files in versions),
        small={ids[each]: data for each, data in tagged.items() if len(data) < _LARGE_BYTES},
        **{name: getattr(revision, name) for name in _AS_THEY_ARE},
    )
    large = sorted(data for data in tagged.values() if len(data) >= _LARGE_BYTES)
    return [msgspec.msgpack.encode(stored, order="deterministic"), *large]
