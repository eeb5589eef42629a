"""A day-2 request that has begun. It is noted on the Cluster, in the same write as each edit of the spec."""

from datetime import datetime
from typing import Self

import msgspec

from trimtab.kube import objects
from trimtab.kube.objects import Object
from trimtab.kubeblocks.operations import edits
from trimtab.kubeblocks.operations.edits import Edit
from trimtab.runtime import marks

_ANNOTATION = marks.PREFIX + "operation"


class Attempt(msgspec.Struct, frozen=True, omit_defaults=True):
    """A stored format: fields may only be added, with defaults."""

    of: str  # the request's first UID, which a restore keeps
    before: Edit
    goal: Edit
    step: Edit  # what the spec was last given
    since: datetime  # when that was
    revisions: dict[str, int] = {}  # by component, the engine's latest at that time
    sizes: dict[str, int] = {}  # by component, its replicas
    ending: str = ""  # the phase that the request will end in, once its edit is being taken back
    cause: str = ""

    @classmethod
    def on(cls, cluster: Object, request: str) -> Self | None:
        found = objects.json_annotation(cluster, _ANNOTATION, cls)
        return found if found and found.of == request else None

    def patch(self, cluster: Object, approval: str = "") -> Object:
        notes = {_ANNOTATION: msgspec.json.encode(self).decode()} | ({marks.APPROVE: approval} if approval else {})
        return {"metadata": {"annotations": notes}, "spec": edits.patch(cluster, self.step)}
