"""Reading a revision as the workload is now, so that only a real edit differs from it. All of this is pure."""

import dataclasses

from msgspec.structs import replace

from trimtab.changes.contents import Files
from trimtab.changes.history.revisions import Revision
from trimtab.changes.sources import renames
from trimtab.changes.targets.base import Target


def onto_sources(revision: Revision, target: Target) -> Revision:
    """For a pod template with other ConfigMaps.

    One that replaces another is an edit of that one. The files of any other come with the template, and are no edit.
    """
    earlier = renames.find(revision.files, target.own_files, target.sources)
    later = {old: new for new, old in earlier.items()}

    def of(files: Files) -> Files:
        found: Files = {}
        for name in target.sources:
            is_known = name in revision.sources or name in earlier
            found |= renames.moved(files if is_known else target.files, earlier.get(name, name), name)
        return found

    overrides = tuple(replace(each, mount=later.get(each.mount, each.mount)) for each in revision.overrides)
    return Revision(tuple(sorted(target.sources)), of(revision.base), of(revision.files), overrides)


def onto_unused(revision: Revision, target: Target, files: Files) -> Revision:
    """With the present content of each file that no container reads."""
    differing = (key for key in files.keys() | revision.files.keys() if files.get(key) != revision.files.get(key))
    unused = {key for key in differing if not target.place(key).is_used}

    def of(old: Files) -> Files:
        return {key: old[key] for key in old if key not in unused} | {key: files[key] for key in files if key in unused}

    return dataclasses.replace(revision, base=of(revision.base), files=of(revision.files)) if unused else revision
