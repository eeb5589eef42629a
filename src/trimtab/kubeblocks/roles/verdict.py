"""What a component's roles mean for its health. All of this is pure, and time is an argument."""

from collections.abc import Sequence
from datetime import timedelta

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
            "Trimtab sets up no replication and elects nobody: make the others follow it"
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
