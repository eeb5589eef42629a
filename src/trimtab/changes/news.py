"""What people are told about a Change."""

from trimtab.changes.api import ChangeStatus
from trimtab.kube import objects
from trimtab.kube.objects import Object
from trimtab.runtime import notifications, status
from trimtab.runtime.notifications import News

_TOLD = {
    "AwaitingApproval": "waits for approval",
    "Refused": "was refused",
    "RolledBack": "was rolled back",
    "Failed": "failed, and is not undone",
}


def of(change: Object) -> News | None:
    found = status.stored(change, ChangeStatus)
    stalled_at = notifications.since(change, "Stalled")
    # One that has waited from its first status on may have been made again from the history, and be old.
    may_be_old = "request" not in change["spec"] and stalled_at == notifications.since(change, "Ready")
    at = found.ended_at or (found.started_at if may_be_old else stalled_at)
    if found.phase is None or found.phase not in _TOLD or at is None:
        return None
    own, namespace = objects.title(change), objects.namespace(change)
    workload = "{kind}/{name}".format_map(change["spec"]["workloadRef"])
    if found.phase == "AwaitingApproval":
        command = f"approve {own}"
    else:  # a request that has failed leaves nothing wrong with its workload
        command = f"why {own if found.origin in (None, 'Request') else workload}"
    facts = {"Change": found.summary, "By": found.who or found.by, "Cause": notifications.cause(change)}
    return News(
        id=found.phase,
        at=at,
        title=f"{own} of {workload} in {namespace} {_TOLD[found.phase]}",
        cause="\n".join(f"{label}: {text}" for label, text in facts.items() if text),
        command=f"trimtab {command.lower()} -n {namespace}",
    )
