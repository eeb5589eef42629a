"""Running a pod's own readiness and liveness probes now, where the kubelet would take half a minute to judge."""

import asyncio
import ipaddress
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from trimtab.kube import http, pods, shells
from trimtab.kube.client import Client
from trimtab.kube.errors import ApiError
from trimtab.kube.objects import Object, dig

_OUR_DELAY = 3  # seconds that the way through the API server may add to a probe's own timeout
_PAUSE = 1
_SOCKETS = ["cat", "/proc/net/tcp", "/proc/net/tcp6"]
_LISTENING = re.compile(r"^ *\d+: ([0-9A-F]+):([0-9A-F]{4}) \S+ 0A ", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Probe:
    container: Object
    kind: str  # readiness or liveness
    spec: Object

    @property
    def key(self) -> str:
        return f"{self.container['name']}/{self.kind}"

    @property
    def seconds_to_fail(self) -> int:
        """The longest that the kubelet takes to act on it."""
        period, timeout = self.spec.get("periodSeconds", 10), self.spec.get("timeoutSeconds", 1)
        return int(max(period, timeout) * self.spec.get("failureThreshold", 3) + timeout)

    @property
    def timeout(self) -> float:
        return float(self.spec.get("timeoutSeconds", 1) + _OUR_DELAY)

    @property
    def port(self) -> int | None:
        """None unless it connects to its own pod."""
        request = self.spec.get("httpGet") or self.spec.get("tcpSocket")
        if request is None or request.get("host"):
            return None
        named = {each.get("name"): each["containerPort"] for each in self.container.get("ports", ())}
        return int(request["port"] if isinstance(request["port"], int) else named.get(request["port"], 0))

    def get(self, pod: Object) -> http.Get | None:
        if self.port is None or (request := self.spec.get("httpGet")) is None:
            return None
        headers = {"Host": f"{dig(pod, 'status', 'podIP')}:{self.port}", "User-Agent": "kube-probe/trimtab"}
        headers |= {header["name"].title(): header["value"] for header in request.get("httpHeaders", ())}
        return http.Get(self.port, request.get("path", "/"), request.get("scheme", "HTTP"), headers, self.timeout)


def of(pod_spec: Object) -> Iterator[Probe]:
    sidecars = [each for each in pod_spec.get("initContainers", ()) if each.get("restartPolicy") == "Always"]
    for container in (*pod_spec["containers"], *sidecars):
        for kind in ("readiness", "liveness"):
            if spec := container.get(f"{kind}Probe"):
                yield Probe(container, kind, spec)


async def failing(
    client: Client, pod: Object, skipped: Collection[str] = (), from_outside: Collection[str] = ()
) -> list[tuple[Probe, str]]:
    chosen = [probe for probe in of(pod["spec"]) if probe.key not in skipped]
    results = await asyncio.gather(*(_failure(client, pod, probe, from_outside) for probe in chosen))
    return [(probe, why) for probe, why in zip(chosen, results, strict=True) if why]


async def listens(client: Client, pod: Object, container: str, port: int) -> bool | None:
    """Whether the port is open at the pod's address, and not only on loopback. None if the container cannot tell."""
    table = (await shells.run(client, pod, container, _SOCKETS)).out
    return is_listening(table, dig(pod, "status", "podIP", default=""), port) if "local_address" in table else None


def is_listening(table: str, address: str, port: int) -> bool:
    for own, own_port in _LISTENING.findall(table):
        words = b"".join(bytes.fromhex(word)[::-1] for word in re.findall(".{8}", own))  # each is little-endian
        bound = ipaddress.ip_address(words)
        bound = getattr(bound, "ipv4_mapped", None) or bound
        if int(own_port, 16) == port and (bound.is_unspecified or str(bound) == address):
            return True
    return False


async def _failure(client: Client, pod: Object, probe: Probe, from_outside: Collection[str]) -> str | None:
    """As for the kubelet, it has failed only once it has failed as often in a row as its threshold says."""
    why = None
    for attempt in range(probe.spec.get("failureThreshold", 3)):
        await asyncio.sleep(_PAUSE if attempt else 0)
        try:
            why = await _try(client, pod, probe, from_outside)
        except pods.ExecError as error:
            why = str(error)
        except ApiError as error:  # we may lack the right
            return str(error)
        if why is None:
            break
    return why


async def _try(client: Client, pod: Object, probe: Probe, from_outside: Collection[str]) -> str | None:
    name = probe.container["name"]
    if "exec" in probe.spec:
        command = [_expanded(word, probe.container) for word in probe.spec["exec"]["command"]]
        result = await shells.run(client, pod, name, command, timeout=probe.timeout)
        # Its output is left out: it may hold what the container has from a Secret.
        return (result.err if result.code == pods.TIMED_OUT else f"exit code {result.code}") if result.code else None
    if probe.port is None:
        return "Trimtab cannot run it"
    is_open, get = await listens(client, pod, name, probe.port), probe.get(pod)
    if is_open is False or get is None:
        return None if is_open else f"nothing listens at port {probe.port}"
    status = await http.status_of(client, pod, get, from_outside)
    return None if status.is_good else str(status)


def _expanded(word: str, container: Object) -> str:
    """The kubelet fills in the variables that the spec itself gives a value."""
    given = {variable["name"]: variable.get("value", "") for variable in container.get("env", ())}
    return re.sub(r"\$\$|\$\(([^)]*)\)", lambda found: given.get(found[1], found[0]) if found[1] else "$", word)
