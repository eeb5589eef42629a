"""A step's `portForward`, which takes the arguments of `kubectl port-forward`."""

import re
from dataclasses import dataclass

from trimtab.environments.addons import flags
from trimtab.environments.addons.target import Target
from trimtab.environments.errors import PassingError, RunError
from trimtab.health import pods
from trimtab.kube import objects
from trimtab.kube.client import Query
from trimtab.kube.kinds import POD, SERVICE
from trimtab.kube.objects import Object, dig


@dataclass(frozen=True, slots=True)
class Forward:
    namespace: str
    type: str
    name: str
    ports: dict[int, str]  # each local port, and the number or name that it leads to


def parse(text: str) -> Forward:
    parser = flags.Parser("portForward", "-n vault svc/vault 8200:8200")
    parser.add_argument("--address")  # only we connect, and we do not wait for the pod
    parser.add_argument("--pod-running-timeout")
    given = parser.read(text)
    ports = [found for word in given.words[1:] if (found := re.fullmatch(r"([0-9]{1,5})(?::([-a-z0-9]+))?", word))]
    if not ports or len(ports) != len(given.words) - 1:
        parser.error("give a pod or TYPE/NAME, and then PORT or LOCAL:REMOTE")
    type_, _, name = given.words[0].rpartition("/")
    return Forward(given.namespace, type_ or POD.plural, name, {int(port[1]): port[2] or port[1] for port in ports})


async def destination(forward: Forward, local_port: int, target: Target) -> tuple[Object, int]:
    """The pod and its port, chosen as kubectl does."""
    kind, namespace = await target.kind_named(forward.type), forward.namespace or target.namespace
    obj = await target.client.get(kind, namespace, forward.name)
    if obj is None:
        raise PassingError(f"portForward: there is no {kind.name} {forward.name} in {namespace}")
    candidates = [obj] if kind == POD else await target.client.select(Query(POD, namespace, _selector(obj)))
    # Running is enough: a Vault may be unready just because it is not set up yet.
    running = [pod for pod in candidates if pods.is_active(pod) and dig(pod, "status", "phase") == "Running"]
    if not running:
        raise PassingError(f"portForward: no pod of {objects.title(obj)} is running; put a wait step before this one")
    pod, port = max(running, key=pods.is_ready), forward.ports[local_port]
    return pod, _pod_port(pod, _target_port(obj, port) if kind == SERVICE else port)


def _selector(obj: Object) -> str:
    wanted = dig(obj, "spec", "selector", default={})
    if not (selector := objects.label_selector({"matchLabels": wanted} if objects.is_of(obj, SERVICE) else wanted)):
        raise RunError(f"portForward: {objects.title(obj)} selects no pods; name a pod")
    return selector


def _target_port(service: Object, port: str) -> str:
    for entry in dig(service, "spec", "ports", default=()):
        if port in (str(entry["port"]), entry.get("name")):
            return str(entry["targetPort"])
    raise RunError(f"portForward: {objects.title(service)} has no port {port}")


def _pod_port(pod: Object, port: str) -> int:
    if port.isdecimal():
        return int(port)
    for container in pod["spec"]["containers"]:
        for entry in container.get("ports", ()):
            if entry.get("name") == port:
                return int(entry["containerPort"])
    raise RunError(f"portForward: {objects.title(pod)} has no port named {port}")
