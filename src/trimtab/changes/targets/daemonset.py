"""A DaemonSet. A node has room for one of its pods, so there can be no extra one."""

from trimtab.changes.reader import Reader
from trimtab.changes.targets.base import Replacement, Target
from trimtab.kube.kinds import DAEMON_SET


class DaemonSet(Target):
    kind = DAEMON_SET

    async def replacement(self, reader: Reader, *, holds_data: bool) -> Replacement:
        return "Evict"
