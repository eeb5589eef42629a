"""Which ConfigMaps a revision's pods mount.

The first revision mounts those with upstream's names. One that has other files mounts copies, so that the earlier pods
keep theirs, and the originals follow once it is ready.
"""

from collections.abc import Sequence

from trimtab.changes.specs import copies
from trimtab.kube import objects
from trimtab.kube.kinds import CONFIG_MAP
from trimtab.kube.objects import Object, dig
from trimtab.runtime import marks
from trimtab.runtime.apply import converge
from trimtab.workloads.workload import Workload


def copies_for(
    workload: Workload, originals: list[Object], template: Object, live: Sequence[Object], running: Object | None
) -> list[Object]:
    """`template` is the wanted one, and `running` the live Deployment or StatefulSet."""
    present = {objects.name(child): child for child in live if objects.is_of(child, CONFIG_MAP)}
    mounted = copies.read_by(running)
    is_inherited = running is not None and converge.is_inherited(running)  # its files are already this spec's
    is_unchanged = is_inherited or _hash(dig(running, "spec", "template")) == _hash(template)

    def is_needed(copy: Object, original: str) -> bool:
        if objects.name(copy) in mounted:
            return True
        if original in mounted:  # by the hash first, since an edit by hand is repaired in place
            return not is_unchanged and dig(present, original, "data") != copy["data"]
        return objects.name(copy) in present or dig(present, original, "data", default=copy["data"]) != copy["data"]

    possible = {
        objects.name(each): copies.manifest(
            workload.obj, objects.name(each), {"data": each["data"]}, objects.labels(each)
        )
        for each in originals
    }
    return [copy for original, copy in possible.items() if is_needed(copy, original)]


def _hash(template: Object | None) -> object:
    return dig(template, "metadata", "annotations", marks.CONFIG_HASH)
