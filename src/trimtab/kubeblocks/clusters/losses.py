"""What fewer pods would lose. A request and an edit of the spec ask for the same approval."""

from trimtab.changes.history.observation import Observation
from trimtab.changes.planning import approval, planner
from trimtab.changes.planning.approval import Risk
from trimtab.health import rollout
from trimtab.kube import objects
from trimtab.kube.objects import Object
from trimtab.kubeblocks.roles import leadership
from trimtab.kubeblocks.roles.brief import Brief


def of_scaling(workload: Object | None, replicas: int) -> list[Risk]:
    """With no pod left, the leader keeps its claim and its place. So one that is stopped counts too."""
    brief, state = Brief.on(workload), leadership.of(workload)
    ordinal = int(tail) if (tail := state.leader.rpartition("-")[2]).isdecimal() else 0
    if brief and state.is_confirmed and 0 < replicas <= ordinal and not 0 < brief.replicas <= ordinal:
        text = f"Scaling to {replicas} removes {state.leader}, which is the leader. Have the program switch over first."
        return [Risk(f"removes {state.leader}", text)]
    return []


async def of_stopping(observed: Observation | None) -> list[Risk]:
    """What a restart would lose, this does too. Raises NotYetError while a server starts."""
    return (
        (await planner.for_template(observed)).risks if observed and rollout.desired(observed.target.workload) else []
    )


def token(risks: list[Risk], cluster: Object, generation: int) -> str:
    """The approval on a Cluster. It counts for one version of its spec."""
    return approval.token(risks, [objects.name(cluster), generation])
