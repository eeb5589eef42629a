"""Upstream's one condition, Synced: whether an object's children were written, whatever their health."""

from dataclasses import replace

from trimtab.kube import objects
from trimtab.runtime import status
from trimtab.runtime.controller.context import Context
from trimtab.runtime.status import Outcome


def amend(context: Context, outcome: Outcome) -> Outcome:
    if outcome.failed_step:
        synced = status.condition("Synced", False, "ReconcileError", outcome.message)
    else:
        synced = status.condition("Synced", True, "ReconcileSuccess", "")
    if synced["message"] != objects.condition(context.obj, "Synced").get("message", ""):
        synced["lastTransitionTime"] = objects.format_time(context.now)  # upstream's moves with the content
    return replace(outcome, conditions=(*outcome.conditions, synced))
