"""What a pod has been through, as a change needs to know it."""

import secrets
from datetime import datetime

from trimtab.changes import isolation
from trimtab.health import pods
from trimtab.health.causes import Cause, Clock, Severity
from trimtab.kube import objects
from trimtab.kube.client import Client
from trimtab.kube.objects import Object, dig
from trimtab.runtime import tasks
from trimtab.runtime.apply import volumes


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


def has_run(pod: Object) -> bool:
    """And has not ended, so it may hold data, even between two crashes."""
    return dig(pod, "status", "phase") == "Running" and not objects.is_terminating(pod)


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


def has_empty_dir(pod_spec: Object) -> bool:
    return any("emptyDir" in volume for volume in pod_spec.get("volumes", ()))


def is_labelled_primary(pod_or_template: Object) -> bool:
    labels = objects.labels(pod_or_template)
    roles = {value.lower() for key, value in labels.items() if key.lower().endswith(("role", "/component"))}
    return not roles.isdisjoint(("primary", "master", "leader"))


def images(pod_or_template: Object) -> list[str]:
    return [container["image"] for container in pod_or_template["spec"]["containers"]]


async def deliver(client: Client, readers: list[Object]) -> None:
    """Have the kubelet update their files now, so that a container that restarts does not read the old ones.

    A pod that has copies gets that when they are written.
    """
    sharing = [pod for pod in readers if not isolation.copies(pod)]
    await tasks.limited(volumes.refresh(client, pod, secrets.token_hex(4)) for pod in sharing)


def made_before(everyone: list[Object], time: str, *, is_rolling: bool) -> list[Object]:
    """Times are whole seconds. A pod of that very second came later only if it has just been made for a rollout."""

    def is_earlier(pod: Object) -> bool:
        born = pod["metadata"]["creationTimestamp"]
        return bool(born < time or (born == time and (pods.is_ready(pod) or not is_rolling)))

    return list(filter(is_earlier, everyone))
