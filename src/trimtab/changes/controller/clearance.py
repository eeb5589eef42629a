"""Letting a workload's controller replace its pods for a new pod template.

Where that could lose data, or has to wait, the webhook refuses it the deletion of a pod until we have marked that.
"""

from trimtab.changes import isolation, lifecycle
from trimtab.changes.copies.pods import Pods
from trimtab.changes.history.observation import Observation
from trimtab.changes.history.record import History
from trimtab.changes.planning.plan import Plan
from trimtab.changes.sources import template
from trimtab.runtime import marks, tasks
from trimtab.runtime.apply import volumes


async def follow(observed: Observation, pods: Pods) -> None:
    """Mark the pods by what is on record. That also wakes their controller, which may be backing off."""
    history = observed.history
    if history.cleared != pods.wanted:
        history.cleared = ""
    if observed.has_new_template or not history.cleared:
        client, digest = observed.reader.client, None if _is_paused(history, pods) else history.cleared or None
        await tasks.limited(volumes.mark(client, pod, isolation.CLEARED_FOR, digest) for pod in pods.released)


async def secure(observed: Observation, pods: Pods) -> None:
    """While a database's template waits for approval, the webhook must refuse even when we are away."""
    is_asking = any(each.asking for each in observed.history.rejected.values())
    is_at_stake = is_asking and observed.is_held and observed.target.database_keys
    client, value = observed.reader.client, "true" if is_at_stake else None
    await tasks.limited(volumes.mark(client, pod, marks.HELD, value, "labels") for pod in pods.released)


def _is_paused(history: History, pods: Pods) -> bool:
    """Whether the template has failed, or has as many pods as its step allows."""
    change, rejected = history.running, history.rejected.get("Template")
    if change is None or change.run.roll is None:
        return change is None and rejected is not None and rejected.has_failed
    limit = change.run.limit
    is_at_limit = limit is not None and sum(map(change.run.is_rolled, pods.everyone)) >= limit
    return change.run.roll.template == pods.wanted and (change.phase == "RollingBack" or is_at_limit)


def clear_if_harmless(observed: Observation, pods: Pods) -> bool:
    """With no older pod that has run, there is nothing to lose. Returns whether it cleared the template."""
    older = [pod for pod in pods.everyone if pods.template_of(pod) != pods.wanted]
    if is_harmless := observed.is_held and not any(map(lifecycle.has_run, older)):
        clear(observed)
    return is_harmless


def clear(observed: Observation) -> None:
    observed.history.cleared = template.wanted_by(observed.target.workload)


async def is_needed_for(observed: Observation, plan: Plan) -> bool:
    """Whether the change cannot go past a template that is held: a pod that it replaced would come back with that."""
    if not observed.is_held:
        return False
    replaces = plan.restarts or plan.unwell or observed.history.pods_behind or observed.has_other_sources
    return bool(replaces or (await Pods.of(observed)).roll)
