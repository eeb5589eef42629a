"""What a configuration template can read and call, beside Sprig. All of this is pure."""

import functools
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from trimtab.kube import objects, quantities
from trimtab.kube.objects import Object, dig
from trimtab.kubeblocks.clusters import inventory, render
from trimtab.kubeblocks.clusters.blueprint import Blueprint, Component
from trimtab.runtime.crd import models

_TLS = "/etc/pki/tls"
_OF_A_RESTORE = "velero.io/"
_MIB = 2**20


def data(blueprint: Blueprint, component: Component, cluster_domain: str, services: Object) -> Object:
    """Without what changes by itself, such as a status, since new data means a new rendering."""

    def steady(obj: Object, first_uid: Callable[[Object], str]) -> Object:
        kept = {key: obj["metadata"][key] for key in ("name", "namespace", "uid") if key in obj["metadata"]}
        if "uid" in kept:
            kept["uid"] = first_uid(obj)
        if labels := {key: value for key, value in objects.labels(obj).items() if not key.startswith(_OF_A_RESTORE)}:
            kept["labels"] = labels
        spec = objects.without_nulls(obj["spec"])
        if "componentSpecs" in spec:
            spec["componentSpecs"] = list(map(_running, spec["componentSpecs"]))
        return {"metadata": kept, "spec": spec}

    pod, definition = render.pod_spec(blueprint, component), component.definition
    about = {
        "name": component.spec.name,
        "clusterName": blueprint.name,
        "clusterDefName": blueprint.spec.cluster_definition_ref,
        "compDefName": definition.name,
        "type": definition.name,
        "characterType": definition.character_type,
        "workloadType": definition.workload_type,
        "replicas": component.spec.replicas,
        "podSpec": pod,
        "volumeClaimTemplates": [
            {"metadata": {"name": c.name}, "spec": c.spec} for c in component.spec.volume_claim_templates
        ],
    }
    first, uid_of_version = pod["containers"][0], functools.partial(inventory.first_uid_of_version, blueprint.cluster)
    return {
        "cluster": steady(blueprint.cluster, inventory.first_uid),
        "version": steady(blueprint.version, uid_of_version) if blueprint.version else None,
        "component": _running(models.encode(component.spec))
        | about
        | ({"serviceReferences": services} if services else {}),
        "podSpec": pod,
        "componentResource": {"memorySize": _memory(first), "coreNum": _cores(first)},
        "clusterDomain": cluster_domain,
    }


def functions(blueprint: Blueprint, credential: Mapping[str, str]) -> dict[str, Callable[..., object]]:
    def variable(container: Object, name: str) -> str:
        from trimtab.templates import TemplateError  # only here, since loading it would hold up the event loop

        found = _named(container.get("env", ()), name) or {}
        secret = dig(found, "valueFrom", "secretKeyRef", default={})
        if secret.get("name") == blueprint.credential:
            return credential.get(secret.get("key"), "")
        if dig(found, "valueFrom", "fieldRef", "fieldPath") == "metadata.namespace":
            return objects.namespace(blueprint.cluster)
        if "valueFrom" in found:
            raise TemplateError(f"getEnvByName: {name} is known only in the pod; read it in a script instead")
        return str(found.get("value", ""))

    return {
        "getContainerMemory": _memory,
        "getContainerRequestMemory": lambda container: _amount(container, "resources", "requests", "memory"),
        "getContainerCPU": _cores,
        "getContainerByName": _named,
        "getVolumePathByName": lambda container, name: dig(
            _named(container.get("volumeMounts", ()), name), "mountPath", default=""
        ),
        "getPortByName": lambda container, name: _named(container.get("ports", ()), name),
        "getEnvByName": variable,
        "getArgByName": _argument,
        "getPVCByName": _named,
        "getPVCSize": _size,
        "getComponentPVCSizeByName": _size_by_name,
        "getCAFile": lambda: f"{_TLS}/ca.crt",
        "getCertFile": lambda: f"{_TLS}/tls.crt",
        "getKeyFile": lambda: f"{_TLS}/tls.key",
        "callBufferSizeByResource": lambda container: buffer_size(_memory(container) // _MIB, _cores(container)),
    }


def buffer_size(memory: int, cores: int) -> str:
    """MySQL's buffer pool for that many MiB, by upstream's formula."""
    free = (
        memory
        - min(memory // 2, 2048)
        - max(64 * cores, memory // 64)
        - memory // 64
        - 285
        - (128 if cores <= 2 else 0)
    )
    if memory <= 1024 or cores == 0 or free <= 128:
        return "128M"
    share = free * 3 // 4
    unit = 1024 if share > 1024 else 128
    return f"{max(share // unit * unit, 128)}M"


def _running(component: Object) -> Object:
    """Stopping it changes no file."""
    return {key: value for key, value in component.items() if key != "stop"}


def _amount(obj: Any, *path: str) -> int:
    return math.ceil(quantities.parse(str(dig(obj, *path, default=0))) or 0)


def _memory(container: Object) -> int:
    return _amount(container, "resources", "limits", "memory")


def _cores(container: Object) -> int:
    return _amount(container, "resources", "limits", "cpu")


def _named(items: Sequence[Object], name: str) -> Object | None:
    return next((item for item in items if item.get("name") == name), None)


def _size(claim: Object) -> int:
    return _amount(claim, "spec", "resources", "requests", "storage")


def _size_by_name(component: Object, name: str) -> int:
    return next((_size(claim) for claim in component["volumeClaimTemplates"] if objects.name(claim) == name), -1)


def _argument(container: Object, name: str) -> str:
    words = [*container.get("command", ()), *container.get("args", ()), ""]
    for word, following in itertools.pairwise(words):
        option, has_value, value = word.partition("=")
        if option.lstrip("-") == name.lstrip("-"):
            return str(value if has_value else following)
    return ""
