"""The pod template."""

from trimtab.kube import objects
from trimtab.kube.objects import Object
from trimtab.runtime import marks, names
from trimtab.runtime.crd import models
from trimtab.workloads.api import Container, EnvVar, Resources, WorkloadSpec
from trimtab.workloads.render.storage import Storage
from trimtab.workloads.workload import APP, COMPONENT, REVISION, UID, Workload, distinct_ports

_EDGE_TOLERATION = {"key": "node-role.kubernetes.io/edge", "effect": "NoExecute"}


def labels(workload: Workload) -> dict[str, str]:
    """The union of what each upstream dialect sets, so that selectors written for any of them match."""
    found = {"app": workload.app, "version": "v1"} | objects.labels(workload.obj)
    found |= {UID: objects.uid(workload.obj), APP: workload.app, COMPONENT: workload.serves_as}
    if found.get(REVISION) != workload.name:  # it would replace the pods at every edit, and at a rollback
        found.pop(REVISION, None)
    if workload.spec.point_to_gray_name:
        found["version"] = "v2"
    if workload.spec.service_mesh:
        found["istio-injection"] = "enabled"
    return found


def template(workload: Workload, storage: Storage, selected_by: dict[str, str]) -> Object:
    spec = workload.spec
    annotations = _present(
        {
            "forceUpdateTimestamp": spec.force_update_timestamp,
            marks.CONFIG_HASH: names.digest(storage.files) if storage.files else "",
        }
    )
    pull_secrets = dict.fromkeys(c.image_pull_secret for _, c in workload.containers() if c.image_pull_secret)
    pod = {
        "initContainers": [_container(c, storage) for c in spec.init_containers],
        "containers": [_container(c, storage) | _serving(c) for c in spec.containers],
        "volumes": storage.volumes,
        "imagePullSecrets": [{"name": name} for name in pull_secrets],
        "nodeSelector": _node_selector(spec),
        "tolerations": [_EDGE_TOLERATION] if spec.node_selector else [],
    }
    metadata = {"labels": labels(workload) | selected_by, "annotations": annotations}
    return {"metadata": marks.marked(metadata, workload.obj), "spec": _present(pod)}


def _container(container: Container, storage: Storage) -> Object:
    variables = {variable.name: source for variable in container.env if (source := _source(variable))}
    return _present(
        {
            "name": container.name,
            "image": container.image,
            "command": list(container.command),
            "args": list(container.args),
            "env": [{"name": name} | source for name, source in variables.items()],
            "resources": _resources(container.resources),
            "volumeMounts": storage.mounts(container),
        }
    )


def _serving(container: Container) -> Object:
    """The fields that an init container cannot have."""
    ports = [
        _present({"name": port.name, "containerPort": number, "protocol": protocol, "hostPort": port.host_port})
        for (number, protocol), port in distinct_ports(container.ports).items()
    ]
    probes = {"livenessProbe": container.liveness_probe, "readinessProbe": container.readiness_probe}
    return _present({"ports": ports}) | {field: models.encode(probe) for field, probe in probes.items() if probe}


def _source(variable: EnvVar) -> Object | None:
    match variable.value:
        case None:
            secret = variable.from_secret
            return {"valueFrom": {"secretKeyRef": models.encode(secret)}} if secret else None
        case bool(flag):
            return {"value": str(flag).lower()}
        case float(number) if number.is_integer():
            return {"value": str(int(number))}  # the API server stores 1.0 as 1, and a preview must agree with it
        case value:
            return {"value": str(value)}


def _resources(resources: Resources) -> Object:
    amounts = {name: amount for name, amount in (("cpu", resources.cpu), ("memory", resources.memory)) if amount}
    devices = {extended.name: str(extended.required) for extended in resources.extended}
    if resources.gpu and str(resources.gpu.required) != "0":
        devices["nvidia.com/gpu"] = str(resources.gpu.required)
    requests = {name: str(amount.required) for name, amount in amounts.items() if amount.required is not None}
    # The fork writes a limit that was left out as 0, into the workloads that it makes too.
    limits = {name: str(amount.limits) for name, amount in amounts.items() if amount.limits not in (None, 0, "0")}
    return _present({"requests": requests | devices, "limits": limits | devices})


def _node_selector(spec: WorkloadSpec) -> Object:
    arch = "386" if spec.arch == "i386" else spec.arch
    return _present({"kubernetes.io/os": spec.os_type, "kubernetes.io/arch": arch}) | spec.node_selector


def _present(fields: Object) -> Object:
    return {key: value for key, value in fields.items() if value}
