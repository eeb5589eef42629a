"""The ReplicaSets and ControllerRevisions in which Kubernetes keeps a proven pod template."""

from trimtab.changes.history.observation import Observation
from trimtab.changes.sources import template
from trimtab.kube import objects
from trimtab.kube.objects import Object


async def of(observed: Observation, digest: str) -> Object | None:
    workload, known = observed.target.workload, observed.history.templates.get(digest)
    for name in reversed(known.holders if known else ()):
        if found := await observed.reader.client.get(template.holder_kind(workload), objects.namespace(workload), name):
            return found
    return None


async def undo_command(observed: Observation, digest: str) -> str:
    """For going back to that template. The one just before the present one may have failed too."""
    target, good = observed.target, await of(observed, digest)
    undo = f"kubectl -n {objects.namespace(target.workload)} rollout undo {target.title.lower()}"
    return f"{undo} --to-revision={template.revision_of(good)}" if good else undo
