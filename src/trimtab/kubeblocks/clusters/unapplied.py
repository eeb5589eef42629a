"""Children whose content others write too: the credential, the configuration files and the Configuration.

An apply would take that content back. So they are created whole, and afterwards only patched.
"""

from trimtab.kube import objects
from trimtab.kube.kinds import Kind
from trimtab.kube.objects import Object
from trimtab.runtime import marks
from trimtab.runtime.apply import converge
from trimtab.runtime.controller.context import Context
from trimtab.runtime.failures import StepError

MANAGER = "cluster-template"  # the history of a Configuration shows it as the author of a new rendering


async def find(context: Context, kind: Kind, name: str) -> Object | None:
    return context.children.get(kind, name) or await context.read(kind, name)


def is_ours(context: Context, live: Object) -> bool:
    return converge.belongs(live, context.obj)


def conflict(live: Object) -> StepError:
    cause = f"{objects.title(live)} exists and belongs to somebody else. Delete it, or rename the Cluster"
    return StepError(f"cannot write the {live['kind'].lower()}", cause, reason="Conflict", stalled=True, retry=False)


async def keep(
    context: Context, kind: Kind, manifest: Object, live: Object | None, change: Object | None = None
) -> Object:
    """Create the object. Or else give it the manifest's metadata, and the merge patch `change`, in one write."""
    child = converge.as_child(manifest, context.obj)
    del child["metadata"]["annotations"][marks.APPLIED]
    if live is None:
        created = await context.client.create(kind, child)
        context.report(f"{kind.name} created", f"created {objects.title(created)}")
        return created
    present = live["metadata"].get("ownerReferences", [])
    owners = [ref for ref in present if ref["uid"] != objects.uid(context.obj)] + child["metadata"].get(
        "ownerReferences", []
    )
    is_marked = all(
        child["metadata"][key].items() <= live["metadata"].get(key, {}).items() for key in ("labels", "annotations")
    )
    if is_marked and all(ref in present for ref in owners) and len(owners) == len(present) and not change:
        return live
    metadata = {key: child["metadata"][key] for key in ("labels", "annotations")} | {"ownerReferences": owners}
    patch = (change or {}) | {"metadata": metadata | {"resourceVersion": live["metadata"]["resourceVersion"]}}
    return await context.client.patch(kind, live, patch, manager=MANAGER)
