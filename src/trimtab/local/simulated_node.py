"""A node that runs nothing. It marks its pods ready, and confirms their deletion, as a kubelet would.

Neither it nor its pods have an address, so a request for logs or through a Service fails at once instead of going
to whoever has that address on the host's network.
"""

import asyncio
import sys
from datetime import UTC, datetime
from pathlib import Path

from trimtab.kube import client, objects
from trimtab.kube.client import Client, Query
from trimtab.kube.kinds import NODE, POD
from trimtab.kube.objects import Object
from trimtab.local import stand_in
from trimtab.local.sandbox import NODE_NAME

_MESSAGE = "The node is simulated: no container runs."


def node() -> Object:
    room = {"cpu": "32", "memory": "128Gi", "ephemeral-storage": "1Ti", "pods": "5000"}
    labels = {"kubernetes.io/hostname": NODE_NAME, "kubernetes.io/os": "linux", "trimtab.dev/simulated": "true"}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": NODE_NAME, "labels": labels},
        "status": {
            "capacity": room,
            "allocatable": room,
            "conditions": [{"type": "Ready", "status": "True", "reason": "Simulated", "message": _MESSAGE}],
        },
    }


def ready_status(pod: Object, now: datetime) -> Object:
    at = objects.format_time(now)
    running = {"started": True, "state": {"running": {"startedAt": at}}}
    finished = {"started": False, "state": {"terminated": {"exitCode": 0, "reason": "Completed", "finishedAt": at}}}

    def status(container: Object, state: Object) -> Object:
        return {"name": container["name"], "image": container["image"], "ready": True, "restartCount": 0, **state}

    return {
        "phase": "Running",
        "message": _MESSAGE,
        "startTime": at,
        "conditions": [
            {"type": name, "status": "True", "lastTransitionTime": at}
            for name in ("PodScheduled", "Initialized", "ContainersReady", "Ready")
        ],
        "containerStatuses": [status(container, running) for container in pod["spec"]["containers"]],
        "initContainerStatuses": [
            status(container, running if container.get("restartPolicy") == "Always" else finished)
            for container in pod["spec"].get("initContainers", ())
        ],
    }


async def pretend(api: Client, pod: Object) -> None:
    if objects.is_terminating(pod):
        options = {"gracePeriodSeconds": 0, "preconditions": {"uid": objects.uid(pod)}}
        await api.request("DELETE", POD.path(objects.namespace(pod), objects.name(pod)), body=options)
    elif pod["status"]["phase"] == "Pending":
        unchanged = {"resourceVersion": pod["metadata"]["resourceVersion"]}
        change = {"metadata": unchanged, "status": ready_status(pod, datetime.now(UTC))}
        await api.patch(POD, pod, change, subresource="status")


async def main(kubeconfig: Path) -> None:
    async with client.connect(kubeconfig, user_agent=stand_in.USER_AGENT) as api:
        if not await api.get(NODE, None, NODE_NAME):
            await api.create(NODE, node())
        await stand_in.tend(api, Query(POD, fields=f"spec.nodeName={NODE_NAME}"), pretend)


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
