"""Admitting a request by its Cluster's phase. It is pure, and time is an argument."""

from datetime import datetime, timedelta

from trimtab.changes.errors import AbsentError, NotYetError
from trimtab.kube import objects
from trimtab.kube.objects import Object, dig
from trimtab.kubeblocks.clusters import phases
from trimtab.kubeblocks.requests import OpsRequest
from trimtab.runtime import marks, status

_PHASE_LAG = timedelta(seconds=5)


def check(cluster: Object, request: OpsRequest, now: datetime) -> None:
    """Raises AbsentError, so that the request waits out its own deadline for another phase."""
    phase, admitted, title = dig(cluster, "status", "phase"), phases.ADMITS[request.spec.type], objects.title(cluster)
    if request.spec.force:
        return
    if marks.is_set(cluster, marks.SUSPEND):
        raise NotYetError(f"{title} is suspended")
    if not status.is_current(cluster):
        raise NotYetError(f"waiting for the operator to act on {title}")
    if phase in admitted:
        return
    if phase == "Updating" and (operation := objects.condition(cluster, phases.OPERATION)):
        settled_at = objects.parse_time(operation["lastTransitionTime"]) + _PHASE_LAG
        if operation["status"] == "False" or now < settled_at:
            raise NotYetError(
                f"waiting for {title} to finish its last change", settled_at if now < settled_at else None
            )
    raise AbsentError(
        f"{title} is {phase}, and requests of the type {request.spec.type} need it to be {' or '.join(admitted)}. "
        "Set preConditionDeadlineSeconds to wait for that"
    )
