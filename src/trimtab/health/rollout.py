"""How far a Deployment, StatefulSet or DaemonSet has come, by its own status."""

from trimtab.health.causes import Cause, Severity, last_seen, newest_first, quoted
from trimtab.kube import objects
from trimtab.kube.kinds import DAEMON_SET, DEPLOYMENT, STATEFUL_SET
from trimtab.kube.objects import Object, dig
from trimtab.runtime import marks

KINDS = (DEPLOYMENT, STATEFUL_SET, DAEMON_SET)

_DEPLOYMENT_REVISION = "deployment.kubernetes.io/revision"
_TEMPLATE_GENERATION = "deprecated.daemonset.template.generation"
# A DaemonSet counts nodes, each by its oldest pod. So a pod that surges counts only once the old one has gone.
_OF_A_DAEMON_SET = {
    "replicas": "currentNumberScheduled",
    "updatedReplicas": "updatedNumberScheduled",
    "readyReplicas": "numberReady",
    "availableReplicas": "numberAvailable",
}


def desired(obj: Object) -> int:
    if _is_daemon_set(obj):
        return count(obj, "desiredNumberScheduled")
    return int(dig(obj, "spec", "replicas", default=1))


def count(obj: Object, field: str) -> int:
    """A number from the status. For a DaemonSet too, `field` may be what a Deployment calls it."""
    own_field = _OF_A_DAEMON_SET.get(field, field) if _is_daemon_set(obj) else field
    return int(dig(obj, "status", own_field, default=0))


def _is_daemon_set(obj: Object) -> bool:
    return obj.get("kind") == DAEMON_SET.name


def is_observed(obj: Object) -> bool:
    """Until this holds, the status describes an earlier spec."""
    return count(obj, "observedGeneration") >= int(obj["metadata"].get("generation", 1))


def is_complete(obj: Object) -> bool:
    return remaining(obj) is None


def remaining(obj: Object) -> str | None:
    """What the rollout waits for; None once it is complete."""
    if not is_observed(obj):
        return f"Kubernetes has yet to act on {objects.title(obj)}"
    wanted, due = desired(obj), to_update(obj)
    if count(obj, "updatedReplicas") < due:
        paused = " (the rollout is paused)" if dig(obj, "spec", "paused") else ""
        return f"{count(obj, 'updatedReplicas')} of {due} pods are up to date{paused}"
    if count(obj, "replicas") > wanted:
        return f"{count(obj, 'replicas') - wanted} of {count(obj, 'replicas')} pods have yet to be replaced or stopped"
    available = count(obj, "availableReplicas" if dig(obj, "spec", "minReadySeconds") else "readyReplicas")
    if available < wanted:
        return f"{available} of {wanted} pods are available"
    status = obj["status"]
    if due == wanted > 0 and status.get("currentRevision") != status.get("updateRevision") and not is_left_to_us(obj):
        return "Kubernetes has yet to finish the update"
    return None


def is_left_to_us(obj: Object) -> bool:
    """Whether the change engine replaces its pods for a new template, since its controller knows nothing of roles."""
    return marks.REPLACED in objects.annotations(obj) and dig(obj, "spec", "updateStrategy", "type") == "OnDelete"


def outdated(obj: Object, pods: list[Object]) -> list[Object]:
    """Those of a StatefulSet's pods that we have yet to replace."""
    is_due = is_left_to_us(obj) and is_observed(obj) and desired(obj) > 0
    return [pod for pod in pods if not is_up_to_date(pod, obj, None)] if is_due else []


def to_update(obj: Object) -> int:
    """How many pods get a new template with nobody's help."""
    strategy = dig(obj, "spec", "updateStrategy", default={})
    if strategy.get("type") == "OnDelete" and not is_left_to_us(obj):
        return 0
    return max(0, desired(obj) - int(dig(strategy, "rollingUpdate", "partition", default=0)))


def newest_replica_set(deployment: Object, replica_sets: list[Object]) -> Object | None:
    own = [rs for rs in replica_sets if objects.is_controlled_by(rs, deployment)]
    return max(own, key=lambda rs: int(objects.annotations(rs).get(_DEPLOYMENT_REVISION, 0)), default=None)


def pods_of(obj: Object, pods: list[Object], replica_sets: list[Object]) -> list[Object]:
    """A selector can match other controllers' pods too."""
    controllers = [rs for rs in replica_sets if objects.is_controlled_by(rs, obj)] or [obj]
    return [pod for pod in pods if any(objects.is_controlled_by(pod, owner) for owner in controllers)]


def is_up_to_date(pod: Object, obj: Object, newest: Object | None) -> bool:
    """Whether the pod runs the revision that is meant for it. `newest` is a Deployment's newest ReplicaSet."""
    if obj["kind"] == DEPLOYMENT.name:
        return newest is not None and objects.is_controlled_by(pod, newest)
    if _is_daemon_set(obj):
        # After a return to an earlier template its pods keep their old label, and only the counts tell.
        is_done = is_observed(obj) and count(obj, "updatedReplicas") >= to_update(obj)
        generation = objects.annotations(obj).get(_TEMPLATE_GENERATION, "")
        return is_done or objects.labels(pod).get("pod-template-generation") == generation
    # Kubernetes counts the partition from the first ordinal, though its manual says from zero.
    ordinal, first = objects.name(pod).rpartition("-")[2], int(dig(obj, "spec", "ordinals", "start", default=0))
    if ordinal.isdecimal() and 0 <= int(ordinal) - first < desired(obj) - to_update(obj):
        return True
    return bool(objects.labels(pod).get("controller-revision-hash") == dig(obj, "status", "updateRevision"))


def has_timed_out(obj: Object, newest: Object | None) -> bool:
    progressing = objects.condition(obj, "Progressing")
    if progressing.get("reason") != "ProgressDeadlineExceeded":
        return False
    # After a return to an earlier ReplicaSet, the verdict on the abandoned one lingers for a moment.
    return newest is None or f'"{objects.name(newest)}"' in progressing.get("message", "")


def refusal(obj: Object, pods: list[Object], events: list[Object]) -> Cause | None:
    """Why the API server refuses the pods. A ReplicaSet says so in its status, other kinds only in Events."""
    if obj["kind"] in (STATEFUL_SET.name, DAEMON_SET.name):
        event = next(iter(newest_first(events, "FailedCreate")), None)
        births = [objects.parse_time(pod["metadata"]["creationTimestamp"]) for pod in pods]
        if event is None or any(birth > last_seen(event) for birth in births):
            return None
        message, since = event["message"], event["metadata"]["creationTimestamp"]
    else:
        failure = objects.condition(obj, "ReplicaFailure")
        if failure.get("status") != "True" or failure.get("reason") == "FailedDelete":
            return None
        message, since = failure["message"], failure["lastTransitionTime"]

    summary = f"pods cannot be created: {quoted(message.partition(' is forbidden: ')[2] or message)}"
    started = objects.parse_time(since)
    if "quota" in message:  # it can clear as other pods end
        fix = "Raise the ResourceQuota, or set requests and limits that fit it"
        return Cause(Severity.SUSPECT, "QuotaExceeded", summary, fix, started)
    severity = Severity.FAILURE if "is invalid" in message or "violates" in message else Severity.SUSPECT
    return Cause(severity, "PodsRefused", summary, "Change the pods, or the policy that refuses them", started)
