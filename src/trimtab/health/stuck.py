"""A StatefulSet's pods that are stuck on an earlier revision."""

from datetime import datetime

from trimtab.health import pods, rollout
from trimtab.health.causes import Clock, Severity
from trimtab.kube import objects
from trimtab.kube.kinds import POD, STATEFUL_SET
from trimtab.kube.objects import Object, dig
from trimtab.runtime.controller.context import Context
from trimtab.runtime.failures import step


async def replace_stuck_pods(context: Context, workload: Object, pods: list[Object]) -> None:
    with step("cannot replace a stuck pod"):
        for pod in stuck_pods(workload, pods, context.now):
            if await context.client.delete(POD, pod):
                context.report("Pod deleted", f"deleted {objects.title(pod)}, which was stuck on an earlier revision")


def stuck_pods(obj: Object, candidates: list[Object], now: datetime) -> list[Object]:
    """The pods to delete so that a StatefulSet moves on. It never replaces an unready pod, even of an old template."""
    if obj["kind"] != STATEFUL_SET.name or not rollout.is_observed(obj):
        return []
    unready = [pod for pod in rollout.pods_of(obj, candidates, []) if pods.is_active(pod) and not pods.is_ready(pod)]
    if any(rollout.is_up_to_date(pod, obj, None) for pod in unready):
        return []  # the newest template has yet to prove that it is any better

    def is_stuck(pod: Object) -> bool:
        abandoned = objects.labels(pod).get("controller-revision-hash") != dig(obj, "status", "currentRevision")
        abandoned &= not rollout.is_left_to_us(obj)  # whose currentRevision never moves on
        cause = pods.cause(pod, pods.Evidence(), Clock(now))
        return abandoned or dig(pod, "status", "phase") == "Pending" or bool(cause and cause.severity > Severity.NORMAL)

    return [pod for pod in unready if is_stuck(pod)]
