"""Rules that a schema cannot express, checked before anything is written."""

import re
from collections.abc import Iterator

from trimtab.kube import quantities
from trimtab.kube.kinds import STATEFUL_SET
from trimtab.runtime import failures, names
from trimtab.runtime.failures import InvalidError
from trimtab.workloads.api import Container, Probe, Quantity
from trimtab.workloads.kinds import WORKLOAD
from trimtab.workloads.workload import Workload, distinct_ports

_PORT_NAME = re.compile(r"(?=.*[a-z])(?=.{1,15}$)[a-z0-9]+(-[a-z0-9]+)*")
_SERVICE_TYPES = ("ClusterIP", "NodePort", "LoadBalancer")
_MAX_STATEFUL_SET_NAME = 52  # longer ones are accepted, and then fail to make pods


def check(workload: Workload) -> None:
    failures.raise_all(_problems(workload))


def _problems(workload: Workload) -> Iterator[InvalidError]:
    spec = workload.spec
    if not spec.containers:
        yield InvalidError("spec.containers", "is empty; add a container")
    if spec.service_type and spec.service_type not in _SERVICE_TYPES:
        yield InvalidError("spec.serviceType", f"{spec.service_type!r} is not one of {', '.join(_SERVICE_TYPES)}")
    if spec.point_to_gray_name == workload.name:
        yield InvalidError("spec.pointToGrayName", "names this workload; name the stable one, or remove the field")
    for index, dependency in enumerate(spec.dependency):
        if (dependency.kind, dependency.name) == (WORKLOAD.name, workload.name):
            yield InvalidError(f"spec.dependency[{index}]", "names this workload, which would never start; remove it")
    yield from _check_name(workload)

    seen: set[str] = set()
    for at, container in workload.containers():
        if not names.is_dns_label(container.name):
            yield InvalidError(
                f"{at}.name", f"{container.name!r} must be at most 63 lower-case letters, digits and '-'"
            )
        if container.name in seen:
            yield InvalidError(f"{at}.name", f"another container is named {container.name!r}; rename one")
        seen.add(container.name)
        if not container.image or container.image != container.image.strip():
            yield InvalidError(f"{at}.image", "must name an image, with no white space around it")
        yield from _check_quantities(at, container)
        yield from _check_config(at, container)
        yield from _check_secret_keys(at, container)
    for index, container in enumerate(spec.containers):
        yield from _check_ports(f"spec.containers[{index}]", container)
        yield from _check_probe(f"spec.containers[{index}].livenessProbe", container.liveness_probe, container)
        yield from _check_probe(f"spec.containers[{index}].readinessProbe", container.readiness_probe, container)


def not_acted_on(workload: Workload) -> Iterator[str]:
    """Name each field that is accepted and has no effect."""
    spec = workload.spec
    if spec.type.lower() not in ("", "deployment", "statefulset"):
        yield f"spec.type: {spec.type!r} is neither deployment nor statefulset, so a Deployment is used"
    for index, container in enumerate(spec.init_containers):
        given = {"ports": container.ports, "livenessProbe": container.liveness_probe}
        for field, value in (given | {"readinessProbe": container.readiness_probe}).items():
            if value:
                yield f"spec.initContainers[{index}].{field}: has no effect on an init container"
    for at, container in workload.containers():
        for index, variable in enumerate(container.env):
            if variable.value is None and variable.from_secret is None:
                yield f"{at}.env[{index}]: {variable.name} is not set, as it has neither value nor fromSecret"
        for index, port in enumerate(container.ports):
            if port not in distinct_ports(container.ports).values():
                yield f"{at}.ports[{index}]: an earlier entry has the same number and protocol, and stands"
            if port.node_port and spec.service_type in ("", "ClusterIP"):
                yield f"{at}.ports[{index}].nodePort: needs spec.serviceType NodePort or LoadBalancer"
    if not any(container.ports for container in spec.containers):
        if spec.service_type not in ("", "ClusterIP"):
            yield "spec.serviceType: there is no Service, as no container has a port"
        if spec.service_annotation:
            yield "spec.serviceAnnotation: there is no Service, as no container has a port"


def _check_name(workload: Workload) -> Iterator[InvalidError]:
    name = workload.name
    if workload.main_kind == STATEFUL_SET and (len(name) > _MAX_STATEFUL_SET_NAME or not names.is_dns_label(name)):
        problem = (
            f"a StatefulSet's name has at most {_MAX_STATEFUL_SET_NAME} characters and no dot; rename the workload"
        )
        yield InvalidError("metadata.name", problem)
    if any(c.ports for c in workload.spec.containers) and not (names.is_dns_label(name) and name[0].isalpha()):
        problem = "a Service's name starts with a letter, and has at most 63 characters and no dot; rename the workload"
        yield InvalidError("metadata.name", problem)


def _check_quantities(at: str, container: Container) -> Iterator[InvalidError]:
    resources = container.resources
    amounts: dict[str, Quantity | None] = {"gpu.required": resources.gpu.required if resources.gpu else None}
    for name, amount in (("cpu", resources.cpu), ("memory", resources.memory)):
        if amount:
            amounts |= {f"{name}.required": amount.required, f"{name}.limits": amount.limits}
    amounts |= {f"extended[{i}].required": extended.required for i, extended in enumerate(resources.extended)}
    amounts |= {f"volumes[{i}].disk.required": v.disk.required for i, v in enumerate(resources.volumes) if v.disk}
    for field, value in amounts.items():
        if value is not None and quantities.parse(str(value)) is None:
            yield InvalidError(
                f"{at}.resources.{field}", f"{value!r} is not a quantity; write one like 500m, 2 or 64Mi"
            )
    for name in ("cpu", "memory"):
        required, limit = (quantities.parse(str(amounts.get(f"{name}.{side}"))) for side in ("required", "limits"))
        if required and limit and required > limit:
            yield InvalidError(f"{at}.resources.{name}.required", "is above the limit; lower it, or raise limits")


def _check_secret_keys(at: str, container: Container) -> Iterator[InvalidError]:
    wanted = {f"env[{index}]": variable.from_secret for index, variable in enumerate(container.env)}
    wanted |= {f"config[{index}]": file.from_secret for index, file in enumerate(container.config)}
    for field, secret in wanted.items():
        if secret and secret.name and not names.is_object_name(secret.name):
            problem = f"{secret.name!r} cannot be a Secret's name; use lower-case letters, digits, '-' and '.'"
            yield InvalidError(f"{at}.{field}.fromSecret.name", problem)


def _check_config(at: str, container: Container) -> Iterator[InvalidError]:
    for index, file in enumerate(container.config):
        if file.value is None and file.from_secret is None:
            yield InvalidError(f"{at}.config[{index}]", "has neither value nor fromSecret; set one of them")
        directory, _, base = file.path.strip().rpartition("/")
        if file.value is not None and not names.is_key(base):
            problem = f"{file.path!r} must end in a file name of letters, digits, '-', '_' and '.'"
            yield InvalidError(f"{at}.config[{index}].path", problem)
        elif file.value is not None and not directory and not file.sub_path:
            problem = f"{file.path!r} would hide the whole image; name a directory in it, or set subPath: true"
            yield InvalidError(f"{at}.config[{index}].path", problem)


def _check_ports(at: str, container: Container) -> Iterator[InvalidError]:
    numbers_by_name: dict[str, tuple[int, str]] = {}
    for index, port in enumerate(container.ports):
        numbers = {
            "containerPort": port.container_port,
            "hostPort": port.host_port or 1,
            "nodePort": port.node_port or 1,
        }
        for field, number in numbers.items():
            if not 1 <= number <= 65535:
                yield InvalidError(f"{at}.ports[{index}].{field}", f"{number} is not a port; use 1 to 65535")
        if port.name and not _PORT_NAME.fullmatch(port.name):
            problem = f"{port.name!r} must be at most 15 lower-case letters, digits and single dashes, with a letter"
            yield InvalidError(f"{at}.ports[{index}].name", problem)
        identity = port.container_port, port.protocol or "TCP"
        if port.name and numbers_by_name.setdefault(port.name, identity) != identity:
            yield InvalidError(f"{at}.ports[{index}].name", f"another port is named {port.name!r}; rename one")


def _check_probe(at: str, probe: Probe | None, container: Container) -> Iterator[InvalidError]:
    if probe is None:
        return
    if sum(check is not None for check in (probe.exec, probe.http_get, probe.tcp_socket, probe.grpc)) != 1:
        yield InvalidError(at, "needs exactly one of exec, httpGet, tcpSocket and grpc")
    if probe is container.liveness_probe and probe.success_threshold not in (None, 0, 1):
        yield InvalidError(f"{at}.successThreshold", "must be 1 for a liveness probe; remove it")
    port_names = [port.name for port in distinct_ports(container.ports).values()]
    for field, check in (("httpGet", probe.http_get), ("tcpSocket", probe.tcp_socket)):
        if check and isinstance(check.port, str) and check.port not in port_names:
            problem = f"the container has no port named {check.port!r}; use a port's name, or a number with no quotes"
            yield InvalidError(f"{at}.{field}.port", problem)
