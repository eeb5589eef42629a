"""Upstream's phases of components and of a Cluster. All of this is pure, and time is an argument."""

from collections.abc import Iterable, Sequence
from datetime import timedelta

from trimtab.health import pods as pod_health
from trimtab.health import rollout
from trimtab.health.causes import Clock, Severity
from trimtab.kube import objects
from trimtab.kube.objects import Object

OPERATION = "LatestOpsRequestProcessed"  # upstream's condition, which is false while a change runs
_ONCE_CREATED = ("Running", "Updating", "Abnormal", "Failed", "Stopping", "Stopped")
ADMITS = {
    "Reconfiguring": ("Running", "Updating", "Abnormal", "Failed"),  # so that a broken setting can be repaired
    "Restart": ("Running", "Abnormal", "Failed"),
    # Any of these may be the repair, or follow another that has only just ended.
    **dict.fromkeys(("VerticalScaling", "HorizontalScaling", "VolumeExpansion", "Upgrade", "Start"), _ONCE_CREATED),
    "Stop": (*_ONCE_CREATED, "Creating"),
}

_ERROR_LASTS, _UNSCHEDULABLE_LASTS = timedelta(seconds=10), timedelta(seconds=30)


def failures(pods: Iterable[Object], clock: Clock) -> dict[str, str]:
    """By pod, what has been wrong for long enough to count."""
    found = {}
    for pod in filter(pod_health.is_active, pods):
        cause = pod_health.cause(pod, pod_health.Evidence(), clock)
        is_unscheduled = not pod_health.is_scheduled(pod)
        if cause and (cause.severity is Severity.FAILURE or (is_unscheduled and cause.severity > Severity.NORMAL)):
            # A crash loop's own time starts anew with each crash.
            since = objects.condition(pod, "Ready").get("lastTransitionTime", pod["metadata"]["creationTimestamp"])
            if clock.has_passed(objects.parse_time(since) + (_UNSCHEDULABLE_LASTS if is_unscheduled else _ERROR_LASTS)):
                found[objects.title(pod)] = cause.summary
    return found


def of_component(
    workload: Object | None, pods: Sequence[Object], *, has_failures: bool, is_configured: bool, before: str
) -> str:
    if workload is not None and objects.is_terminating(workload):
        return "Deleting"
    if workload is not None and rollout.desired(workload) == 0:
        return "Stopping" if pods else "Stopped"
    if workload is not None and rollout.is_complete(workload) and is_configured:
        return "Running"
    if not has_failures:
        return "Creating" if before in ("", "Creating") else "Updating"
    return "Abnormal" if any(map(pod_health.is_ready, pods)) else "Failed"


def of_cluster(phases: Iterable[str]) -> str:
    found = set(phases)
    for phase in ("Running", "Creating", "Stopped", "Failed"):
        if found == {phase}:
            return phase
    if found <= {"Creating", "Running", "Updating"}:
        return "Updating"
    return "Stopping" if "Stopping" in found else "Abnormal"
