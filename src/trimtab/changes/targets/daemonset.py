"""A DaemonSet. A node has room for one of its pods, so there can be no extra one."""

from trimtab.changes.reader import Reader
from trimtab.changes.targets.base import Replacement, Target
from trimtab.kube.kinds import DAEMON_SET
from trimtab.kube.objects import Object, dig


class DaemonSet(Target):
    kind = DAEMON_SET

    async def replacement(self, reader: Reader, *, holds_data: bool) -> Replacement:
        return "Evict"


def node_of(pod: Object) -> str | None:
    """The node that its controller has made it for, also before it is scheduled."""
    required = dig(pod, "spec", "affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution")
    fields = (each for term in dig(required, "nodeSelectorTerms", default=()) for each in term.get("matchFields", ()))
    return next((each["values"][0] for each in fields if each["key"] == "metadata.name"), None)
