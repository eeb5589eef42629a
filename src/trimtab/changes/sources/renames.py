"""ConfigMaps that take the place of others, as Kustomize makes one for every edit. All of this is pure."""

from collections.abc import Collection
from difflib import SequenceMatcher

from trimtab.changes import contents
from trimtab.changes.contents import Files


def find(old: Files, new: Files, kept: Collection[str] = ()) -> dict[str, str]:
    """By the name of each source that only `new` has, that of the one which it replaces.

    The two have a file's name in common. `kept` are sources that are still in use, and so were not replaced.
    """
    before, after = _file_names(old), _file_names(new)
    gone, come = before.keys() - after.keys() - set(kept), after.keys() - before.keys()
    pairs = sorted((name, earlier) for name in come for earlier in gone if before[earlier] & after[name])
    found: dict[str, str] = {}
    for name, earlier in sorted(pairs, key=lambda pair: -SequenceMatcher(None, *pair).ratio()):
        if name not in found and earlier not in found.values():
            found[name] = earlier
    return found


def moved(files: Files, earlier: str, name: str) -> Files:
    """The files of the source `earlier`, as those of `name`."""
    return {f"{name}/{key.partition('/')[2]}": each for key, each in contents.within(earlier, files).items()}


def _file_names(files: Files) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    for source, _, file in (key.partition("/") for key in files):
        found.setdefault(source, set()).add(file)
    return found
