"""In which order the pods get their turns. All of this is pure."""

from trimtab.changes import lifecycle
from trimtab.changes.history.change import Change
from trimtab.kube import objects
from trimtab.kube.objects import Object
from trimtab.runtime import marks


def is_primary(change: Change, pod: Object) -> bool:
    if role := objects.labels(pod).get(marks.ROLE):  # which follows a failover in the middle of the change
        return role == "leader"
    if named := change.run.method.primaries:  # what the database said
        return objects.name(pod) in named
    return lifecycle.is_labelled_primary(pod)


def next_pods(change: Change, candidates: list[Object], leaders: frozenset[str] = frozenset()) -> list[Object]:
    """Those that go next, highest ordinal first. A rollback takes primary and standbys the other way round.

    `leaders` are the pods whose reload changes the others too.
    """
    method = change.run.method
    primary_first = method.primary_first != (change.phase == "RollingBack" and method.moves_standby_limit)

    def rank(pod: Object) -> tuple[bool, bool]:
        return objects.uid(pod) not in leaders, is_primary(change, pod) != primary_first

    first = min(map(rank, candidates), default=None)
    by_ordinal = sorted(candidates, key=lambda pod: (len(objects.name(pod)), objects.name(pod)), reverse=True)
    return [pod for pod in by_ordinal if rank(pod) == first]
