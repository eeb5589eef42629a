"""A component's workload, Services and environment. All of this is pure."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from trimtab.kube import objects
from trimtab.kube.kinds import CONFIG_MAP, SERVICE, STATEFUL_SET, Kind
from trimtab.kube.objects import Object, dig
from trimtab.kubeblocks import envfrom
from trimtab.kubeblocks.api import cluster as api
from trimtab.kubeblocks.clusters import claims, environment, inventory
from trimtab.kubeblocks.clusters.blueprint import Blueprint, Component
from trimtab.kubeblocks.roles import brief, leadership
from trimtab.kubeblocks.roles.leadership import Leadership
from trimtab.runtime import marks, names
from trimtab.runtime.crd import models

_FROM_THE_POD = {
    "KB_POD_NAME": "metadata.name",
    "KB_POD_UID": "metadata.uid",
    "KB_NAMESPACE": "metadata.namespace",
    "KB_SA_NAME": "spec.serviceAccountName",
    "KB_NODENAME": "spec.nodeName",
    "KB_HOST_IP": "status.hostIP",
    "KB_POD_IP": "status.podIP",
}
_OLDER_NAMES = {"KB_PODIP": "status.podIP", "KB_HOSTIP": "status.hostIP"}
_REFERENCES = ("secretKeyRef", "secretRef", "secret", "configMapKeyRef", "configMapRef", "configMap")


@dataclass(frozen=True, slots=True)
class Rendered:
    others: list[Object]  # what the pods need to be there first
    workload: Object
    unsupported: list[str]


def render(blueprint: Blueprint, component: Component, live: Object | None = None) -> Rendered:
    """Of the `live` workload, it keeps what cannot change."""
    notes: list[str] = []
    labels = blueprint.labels(component) | {
        "app.kubernetes.io/component": component.definition.name,
        "apps.kubeblocks.io/workload-type": component.definition.workload_type,
    }
    if version := blueprint.spec.cluster_version_ref:
        labels["app.kubernetes.io/version"] = names.shortened(version)
    templates = _claims(blueprint, component, live, notes)
    pod = pod_spec(blueprint, component)
    notes += _add_missing_volumes(pod, component, templates)
    template = {"metadata": marks.marked({"labels": labels}, blueprint.cluster), "spec": pod}
    spec: Object = {
        "replicas": component.replicas,
        "selector": {"matchLabels": blueprint.labels(component)},
        "template": _with_custom_labels(template, "v1/Pod", blueprint, component),
    }
    about = {marks.RECONFIGURE: "true"} | (component.roles.annotation if component.roles else {})
    if component.kind == STATEFUL_SET:
        # In order, a follower would wait for a leader that is never started.
        is_serial = component.definition.stateful_spec.update_strategy == "Serial" and not component.has_roles
        order = "OrderedReady" if is_serial else "Parallel"
        spec |= {"serviceName": f"{component.name}-headless", "updateStrategy": {"type": "OnDelete"}}
        about[marks.REPLACED] = marks.BY_ROLE if component.has_roles else marks.IN_TURN
        spec["podManagementPolicy"] = dig(live, "spec", "podManagementPolicy", default=order)
        spec |= {"volumeClaimTemplates": templates} if templates else {}
    workload = _manifest(component.kind, blueprint.metadata(component.name, component), spec=spec)
    workload["metadata"]["annotations"] |= about
    roles = leadership.of(live)
    data = environment.variables(blueprint, component, roles)
    variables = _manifest(CONFIG_MAP, blueprint.metadata(f"{component.name}-env", component), data=data)
    *others, workload = (
        _with_custom_labels(each, f"{each['apiVersion']}/{each['kind']}", blueprint, component)
        for each in (variables, *_services(blueprint, component, roles), workload)
    )
    return Rendered(others, workload, notes)


def pod_spec(blueprint: Blueprint, component: Component) -> Object:
    named = _names(blueprint, component)
    pod: Object = _with_names(
        copy.deepcopy(component.pod), named | {"CONN_CREDENTIAL_SECRET_NAME": blueprint.credential}
    )
    mentioned = {name: path for name, path in _OLDER_NAMES.items() if name in str(pod)}
    named["KB_POD_FQDN"] = f"$(KB_POD_NAME).{component.name}-headless.$(KB_NAMESPACE).svc"
    ours: list[Object] = [
        {"name": n, "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": p}}}
        for n, p in (_FROM_THE_POD | mentioned).items()
    ]
    ours += [{"name": name, "value": value} for name, value in named.items()]
    for container in (*pod.get("initContainers", ()), *pod["containers"]):
        container["env"] = list(
            {variable["name"]: variable for variable in (*ours, *container.get("env", ()))}.values()
        )
        given = [c for c in component.configs if container["name"] in c.as_config_spec.as_env_from]
        sources = [f"{component.name}-env", *(envfrom.name_for(component.config_map(config)) for config in given)]
        container["envFrom"] = [*({"configMapRef": {"name": name}} for name in sources), *container.get("envFrom", ())]
        for port in container.get("ports", ()):
            port.setdefault("protocol", "TCP")

    volumes = {volume["name"]: volume for volume in pod.get("volumes", ())}
    for template in component.templates:
        usual = 0o444 if isinstance(template, api.ConfigTemplate) else 0o555
        source = {"name": component.config_map(template), "defaultMode": template.default_mode or usual}
        volumes[template.volume_name] = {"name": template.volume_name, "configMap": source}
    extra = {
        "volumes": list(volumes.values()),
        "serviceAccountName": component.spec.service_account_name,
        "tolerations": list(component.spec.tolerations or blueprint.spec.tolerations),
    }
    return pod | {key: value for key, value in extra.items() if value} | _placement(blueprint, component)


def _manifest(kind: Kind, metadata: Object, **fields: object) -> Object:
    return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata} | fields


def _with_names(value: Any, known: dict[str, str], *, is_reference: bool = False) -> Any:
    """Kubernetes expands variables in commands and values itself, but not in the names of Secrets and ConfigMaps."""
    if isinstance(value, dict):
        return {
            key: _with_names(item, known, is_reference=is_reference or key in _REFERENCES)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [_with_names(item, known, is_reference=is_reference) for item in value]
    for name, text in known.items() if is_reference and isinstance(value, str) else ():
        value = value.replace(f"$({name})", text)
    return value


def _placement(blueprint: Blueprint, component: Component) -> Object:
    affinity = component.spec.affinity or blueprint.spec.affinity or api.Affinity()
    found: Object = {"nodeSelector": affinity.node_labels} if affinity.node_labels else {}
    terms = [
        {"topologyKey": key, "labelSelector": {"matchLabels": blueprint.labels(component)}}
        for key in affinity.topology_keys
    ]
    if terms:
        spread: Object = {"requiredDuringSchedulingIgnoredDuringExecution": terms}
        if affinity.pod_anti_affinity == "Preferred":
            spread = {
                "preferredDuringSchedulingIgnoredDuringExecution": [
                    {"weight": 100, "podAffinityTerm": t} for t in terms
                ]
            }
        found["affinity"] = (component.pod.get("affinity") or {}) | {"podAntiAffinity": spread}
    return found


def _claims(blueprint: Blueprint, component: Component, live: Object | None, notes: list[str]) -> list[Object]:
    wanted = [
        {
            "metadata": {"name": each.name, "labels": blueprint.labels(component)},
            "spec": {"accessModes": ["ReadWriteOnce"]} | each.spec,
        }
        for each in component.spec.volume_claim_templates
    ]

    def essence(templates: list[Object]) -> object:
        return [(objects.name(each), dig(each, "spec", "storageClassName")) for each in templates]

    running: list[Object] = dig(live, "spec", "volumeClaimTemplates", default=[])
    at, sizes = (
        f"{component.field}.volumeClaimTemplates",
        [list(map(claims.requested, each)) for each in (running, wanted)],
    )
    if live is None or (essence(running) == essence(wanted) and sizes[0] == sizes[1]):
        return wanted
    if essence(running) != essence(wanted):
        notes.append(f"{at}: a StatefulSet's cannot change, except to a larger storage")
    elif any(new < old for old, new in zip(*sizes, strict=True)):
        notes.append(f"{at}: no volume can shrink, so the claims keep their size")
    return running  # and `claims` expands each one


def _add_missing_volumes(pod: Object, component: Component, templates: list[Object]) -> list[str]:
    """As upstream does."""
    known = {*(volume["name"] for volume in pod.get("volumes", ())), *map(objects.name, templates)}
    containers = (*pod.get("initContainers", ()), *pod["containers"])
    missing = sorted({mount["name"] for container in containers for mount in container.get("volumeMounts", ())} - known)
    if missing:
        pod["volumes"] = [*pod.get("volumes", ()), *({"name": name, "emptyDir": {}} for name in missing)]
    lost = missing if component.kind == STATEFUL_SET else []
    return [
        f"{component.field}.volumeClaimTemplates: has no {name}, so a restart loses what is in that volume"
        for name in lost
    ]


def _with_custom_labels(obj: Object, gvk: str, blueprint: Blueprint, component: Component) -> Object:
    labels = dict(objects.labels(obj))
    for label in component.definition.custom_label_specs:
        if any(each.gvk == gvk and each.selector.items() <= labels.items() for each in label.resources):
            key, value = (
                _with_names(t, _names(blueprint, component), is_reference=True) for t in (label.key, label.value)
            )
            labels = {key: value} | labels  # ours select its pods
    return obj | {"metadata": obj["metadata"] | {"labels": labels}}


def _names(blueprint: Blueprint, component: Component) -> dict[str, str]:
    return {
        "KB_CLUSTER_NAME": blueprint.name,
        "KB_COMP_NAME": component.spec.name,
        "KB_CLUSTER_COMP_NAME": component.name,
        "KB_CLUSTER_UID_POSTFIX_8": inventory.first_uid(blueprint.cluster)[-8:],
    }


def _services(blueprint: Blueprint, component: Component, roles: Leadership) -> Iterator[Object]:
    selector = {"selector": blueprint.labels(component)}
    if ports := component.definition.service and component.definition.service.ports:
        listed = [models.encode(port) | {"protocol": port.protocol} for port in ports]
        # Several pods of a plain database must not take writes either.
        has_leader = component.has_roles or (roles.is_confirmed and component.spec.replicas > 1)
        role = {brief.LABEL: component.roles.leader} if component.roles and has_leader else {}
        spec = {"selector": blueprint.labels(component) | role, "ports": listed}
        yield _manifest(SERVICE, blueprint.metadata(component.name, component), spec=spec)
    every = {
        (port["containerPort"], port.get("protocol", "TCP")): port.get("name")
        for container in component.pod["containers"]
        for port in container.get("ports", ())
    }
    taken = list(every.values())
    own = [
        {
            "name": name if name and taken.count(name) == 1 else f"{protocol.lower()}-{number}",
            "port": number,
            "protocol": protocol,
        }
        for (number, protocol), name in every.items()
    ]
    # Members find each other before they are ready.
    headless = selector | {"clusterIP": "None", "publishNotReadyAddresses": True} | ({"ports": own} if own else {})
    yield _manifest(SERVICE, blueprint.metadata(f"{component.name}-headless", component), spec=headless)
