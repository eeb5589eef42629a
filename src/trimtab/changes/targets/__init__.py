"""The kinds of workload that can be changed."""

from trimtab.changes.reader import Reader
from trimtab.changes.targets.base import Target
from trimtab.changes.targets.daemonset import DaemonSet
from trimtab.changes.targets.deployment import Deployment
from trimtab.changes.targets.statefulset import StatefulSet
from trimtab.kube.objects import Object

TYPES: dict[str, type[Target]] = {each.kind.name: each for each in (StatefulSet, Deployment, DaemonSet)}
KINDS = {name: each.kind for name, each in TYPES.items()}


async def pods_of(reader: Reader, workload: Object) -> list[Object]:
    return await TYPES[workload["kind"]].pods_of(reader, workload)
