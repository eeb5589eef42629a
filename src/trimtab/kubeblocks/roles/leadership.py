"""Which pod a component's Service goes to. All of this is pure, and time is an argument."""

from collections.abc import Mapping
from datetime import datetime

import msgspec

from trimtab.kube import objects
from trimtab.kube.objects import Object
from trimtab.kubeblocks.roles.brief import LABEL, REPLICAS, Brief
from trimtab.runtime import marks

ANNOTATION = marks.PREFIX + "leadership"  # of the StatefulSet, so that it outlives pods and operators


class Leadership(msgspec.Struct, frozen=True, omit_defaults=True):
    """A stored format: fields may only be added, with defaults. Pods go by their names."""

    leader: str = ""
    is_confirmed: bool = False  # until then the leader is only the first pod, which scripts take for the primary
    followers: tuple[str, ...] = ()  # seen as such, and so holding the leader's data
    rivals: tuple[str, ...] = ()  # they claim to lead, and do not
    rivals_since: datetime | None = None
    problem: str = ""  # why no ready pod tells its role


def of(workload: Object | None) -> Leadership:
    return objects.json_annotation(workload, ANNOTATION, Leadership) or Leadership()


def advance(before: Leadership, brief: Brief, name: str, roles: Mapping[str, str | None], now: datetime) -> Leadership:
    """`roles` has each running pod of the StatefulSet `name`: empty if it tells none, and None until it is asked.

    While the leader is silent, only a pod that has followed it can take over. Any other may be an empty database.
    """
    members = [f"{name}-{ordinal}" for ordinal in range(brief.replicas)]
    claimants = [pod for pod in members if roles.get(pod) == brief.leader]
    following = {pod for pod in members if roles.get(pod) and pod not in claimants}
    followers = following.union(before.followers).intersection(members)
    leader, is_confirmed = before.leader or f"{name}-0", before.is_confirmed
    if leader not in claimants and roles.get(leader, "") is not None:
        has_left = leader in following or leader not in members or (brief.is_elected and not is_confirmed)
        heirs = [pod for pod in claimants if has_left or pod in followers]
        leader = heirs[0] if len(heirs) == 1 else leader
    rivals = tuple(pod for pod in claimants if pod != leader)
    since = (before.rivals_since or now.replace(microsecond=0)) if rivals else None
    kept = tuple(sorted(followers - {leader} if leader in claimants else followers))
    return Leadership(leader, is_confirmed or leader in claimants, kept, rivals, since)


def marks_for(pod: Object, role: str | None, brief: Brief, state: Leadership) -> dict[str, dict[str, str | None]]:
    """Its labels and annotations. A silent pod keeps its role, so a slow probe takes no leader out of service."""
    label = role or objects.labels(pod).get(LABEL)
    if label == brief.leader and objects.name(pod) != state.leader:
        label = None
    notes: dict[str, str | None] = {REPLICAS: str(brief.replicas)} if brief.tells_replicas else {}
    if brief.is_declared and brief.is_elected:
        notes["cs.apps.kubeblocks.io/leader"] = state.leader if state.is_confirmed else None
    elif brief.is_declared:
        notes["rs.apps.kubeblocks.io/primary"] = state.leader
    labels = {LABEL: label, marks.ROLE: label and ("leader" if label == brief.leader else "follower")}
    return {"labels": labels if brief.has_probe else {}, "annotations": notes}
