"""Letting a workload's controller replace its pods for a new pod template.

Where that could lose data, or needs approval, the webhook refuses it the deletion of a pod until we have marked that.
"""

from trimtab.changes import isolation, lifecycle
from trimtab.changes.copies.pods import Pods
from trimtab.changes.history.observation import Observation
from trimtab.changes.planning.plan import Plan
from trimtab.changes.sources import template
from trimtab.runtime import tasks
from trimtab.runtime.apply import volumes


async def follow(observed: Observation, pods: Pods) -> None:
    """Mark the pods by what is on record. That also wakes their controller, which may be backing off."""
    history = observed.history
    if history.cleared != pods.wanted:
        history.cleared = ""
    if observed.has_new_template or not history.cleared:
        client, digest = observed.reader.client, history.cleared or None
        await tasks.limited(volumes.annotate(client, pod, isolation.CLEARED_FOR, digest) for pod in pods.released)


def clear_if_harmless(observed: Observation, pods: Pods) -> bool:
    """With no older pod that has run, there is nothing to lose. Returns whether it cleared the template."""
    older = [pod for pod in pods.everyone if pods.template_of(pod) != pods.wanted]
    if is_harmless := observed.is_held and not any(map(lifecycle.has_run, older)):
        clear(observed)
    return is_harmless


def clear(observed: Observation) -> None:
    observed.history.cleared = template.digest(observed.target.template)


async def is_needed_for(observed: Observation, plan: Plan) -> bool:
    """Whether the change cannot go past a template that is held: a pod that it replaced would come back with that."""
    if not observed.is_held:
        return False
    replaces = plan.restarts or plan.unwell or observed.history.pods_behind or observed.has_other_sources
    return bool(replaces or (await Pods.of(observed)).roll)
