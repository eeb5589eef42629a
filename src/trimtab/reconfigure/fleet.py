"""The pods of a change: what each has been through, and in which order they get their turns. All of this is pure."""

from datetime import datetime

from trimtab.health import pods
from trimtab.health.causes import Cause, Clock, Severity
from trimtab.kube import objects
from trimtab.kube.objects import Object, dig
from trimtab.reconfigure.api.configuration import Run

_PRIMARY = ("primary", "master", "leader")


def exits(pod: Object) -> int:
    """How often its containers have ended. Unlike a restart count, this moves at the exit, not after the back-off."""
    return sum(map(exits_of, statuses(pod)))


def exits_of(status: Object) -> int:
    state = status.get("state", {})
    has_ended = "terminated" in state or ("waiting" in state and bool(status.get("lastState")))
    return int(status.get("restartCount", 0)) + (has_ended and not status.get("ready"))  # a finished init one is ready


def statuses(pod: Object) -> list[Object]:
    return [
        s for field in ("containerStatuses", "initContainerStatuses") for s in dig(pod, "status", field, default=())
    ]


def is_running(pod: Object) -> bool:
    containers = dig(pod, "status", "containerStatuses", default=())
    return bool(containers) and all("running" in status.get("state", {}) for status in containers)


def trouble(pod: Object, now: datetime) -> Cause | None:
    """None for a pod that is well, or only slow to start."""
    cause = pods.cause(pod, pods.Evidence(), Clock(now))
    return cause if cause and cause.severity > Severity.NORMAL else None


def is_failing(pod: Object, now: datetime) -> bool:
    cause = trouble(pod, now)
    return cause is not None and cause.severity is Severity.FAILURE


def is_only_a_sidecar_failing(pod: Object, readers: set[str], now: datetime) -> bool:
    """Whether the pod would be well with only the containers that read the files."""
    own = [container for container in pod["spec"]["containers"] if container["name"] in readers]
    return is_failing(pod, now) and not trouble(pod | {"spec": pod["spec"] | {"containers": own}}, now)


def started_since(pod: Object, moment: datetime) -> bool:
    starts = [pod["metadata"]["creationTimestamp"], *(dig(s, "state", "running", "startedAt") for s in statuses(pod))]
    return any(objects.parse_time(start) >= moment for start in starts if start)


def has_started_anew(run: Run, pod: Object) -> bool:
    """Whether it is new, or has restarted a container, since the change began."""
    return exits(pod) > run.initial.get(objects.uid(pod), -1)


def is_exposed(run: Run, pod: Object) -> bool:
    """Whether it may have the change."""
    return objects.uid(pod) in run.reloaded or (run.written and has_started_anew(run, pod))


def is_confirmed(run: Run, pod: Object) -> bool:
    return run.confirmed.get(objects.uid(pod)) == exits(pod)


def has_empty_dir(pod_spec: Object) -> bool:
    return any("emptyDir" in volume for volume in pod_spec.get("volumes", ()))


def is_primary(run: Run, pod: Object) -> bool:
    if run.primaries:  # what the engine says
        return objects.name(pod) in run.primaries
    roles = [value for key, value in objects.labels(pod).items() if key.lower().endswith(("role", "/component"))]
    return any(role.lower() in _PRIMARY for role in roles)


def in_turns(run: Run, candidates: list[Object], leaders: frozenset[str]) -> list[Object]:
    """The pods that go next, highest ordinal first. A rollback takes primary and standbys the other way round.

    `leaders` are the pods whose reload changes the others too.
    """
    primary_first = run.primary_first != (run.ending is not None and run.moves_standby_limit)

    def rank(pod: Object) -> tuple[bool, bool]:
        return objects.uid(pod) not in leaders, is_primary(run, pod) != primary_first

    first = min(map(rank, candidates), default=None)
    by_ordinal = sorted(candidates, key=lambda pod: (len(objects.name(pod)), objects.name(pod)), reverse=True)
    return [pod for pod in by_ordinal if rank(pod) == first]
