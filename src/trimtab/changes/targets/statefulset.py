"""A StatefulSet. Its pods have names and claims of their own, so there can be no extra one."""

from trimtab.changes.reader import Reader
from trimtab.changes.targets.base import Replacement, Target
from trimtab.kube.kinds import STATEFUL_SET


class StatefulSet(Target):
    kind = STATEFUL_SET

    async def replacement(self, reader: Reader, *, holds_data: bool) -> Replacement:
        return "Evict"
