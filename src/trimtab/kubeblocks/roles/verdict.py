"""What a component's roles mean for its health, and for its size. All of this is pure, and time is an argument."""

from collections.abc import Sequence
from datetime import timedelta

from trimtab.changes.planning.approval import Risk
from trimtab.health import rollout
from trimtab.health.causes import Clock
from trimtab.health.verdict import Health
from trimtab.kube import objects
from trimtab.kube.objects import Object
from trimtab.kubeblocks.roles import leadership
from trimtab.kubeblocks.roles.brief import LABEL, Brief
from trimtab.runtime.status import PROGRESSING, State

SEVERAL = "SeveralPrimaries"

_HANDOVER = timedelta(seconds=15)  # a server that comes back may lead for a moment, until its peers tell it otherwise
_ELECTION = timedelta(seconds=60)


def objection(workload: Object, pods: Sequence[Object], clock: Clock) -> Health | None:
    """For a workload whose pods are all ready."""
    brief, state = Brief.on(workload), leadership.of(workload)
    if brief is None or not brief.has_probe or not pods:
        return None
    if state.rivals and state.rivals_since:
        has_leader = any(objects.labels(pod).get(LABEL) == brief.leader for pod in pods)
        serving = f"The Service stays with {state.leader}" + ("" if has_leader else ", which does not answer")
        message = (
            f"{', '.join(state.rivals)} also claims to be the {brief.leader}, with data of its own. {serving}. "
            "Trimtab sets up no replication and elects nobody: make all but one follow it, or scale in"
        )
        is_lasting = clock.has_passed(state.rivals_since + _HANDOVER)
        return Health(
            State.STALLED if is_lasting else State.RECONCILING, SEVERAL if is_lasting else PROGRESSING, message
        )
    labels = {objects.name(pod): objects.labels(pod).get(LABEL) for pod in pods}
    if not brief.is_declared or (brief.leader in labels.values() and all(labels.values())):
        return None
    silent = ", ".join(name for name, role in labels.items() if not role)
    what = f"no pod is the {brief.leader}" if brief.leader not in labels.values() else f"{silent} tells no role"
    readied = (objects.condition(pod, "Ready").get("lastTransitionTime") for pod in pods)
    since = max(map(objects.parse_time, filter(None, readied)), default=clock.now)
    if not clock.has_passed(since + _ELECTION):
        return Health(State.RECONCILING, PROGRESSING, f"{what} yet")
    cause = state.problem or "Trimtab elects nobody, so look at the program's log"
    return Health(State.STALLED, "NoLeader" if brief.leader not in labels.values() else "NoRole", f"{what}; {cause}")


def risk_of_scaling(workload: Object | None, replicas: int) -> Risk | None:
    """With no pod left, the leader keeps its claim and its place."""
    state = leadership.of(workload)
    ordinal = state.leader.rpartition("-")[2]
    if (
        workload
        and state.is_confirmed
        and ordinal.isdecimal()
        and 0 < replicas <= int(ordinal) < rollout.desired(workload)
    ):
        text = f"Scaling to {replicas} removes {state.leader}, which is the leader. Have the program switch over first."
        return Risk(f"removes {state.leader} for {replicas}", text)
    return None
