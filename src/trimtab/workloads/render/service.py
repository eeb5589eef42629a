"""The Service."""

from collections import Counter

import msgspec

from trimtab.health import rollout
from trimtab.kube import objects
from trimtab.kube.kinds import SERVICE
from trimtab.kube.objects import Object, dig
from trimtab.runtime import marks, names
from trimtab.runtime.apply import converge
from trimtab.workloads.api import Port
from trimtab.workloads.workload import APP, COMPONENT, UID, Workload, distinct_ports

# Ingresses and monitors refer to ports by name, so a name stays until the port is renamed in the spec.
# This record tells a name that must stay from one that was edited by hand.
PORT_NAMES = marks.PREFIX + "port-names"


def service(workload: Workload, pod_labels: dict[str, str], live: Object | None, main: Object | None) -> Object | None:
    """None if there is no port. `live` is the running Service, and `main` the running Deployment or StatefulSet."""
    exposed: dict[tuple[int, str], tuple[int, Port]] = {}
    for index, container in enumerate(workload.spec.containers):
        for identity, port in distinct_ports(container.ports).items():
            exposed.setdefault(identity, (index, port))
    if not exposed:
        return None

    type_ = workload.spec.service_type or "ClusterIP"
    port_names = _port_names(exposed, live)
    ports = [
        {"name": name, "port": number, "targetPort": number, "protocol": protocol}
        | ({"nodePort": port.node_port} if port.node_port and type_ != "ClusterIP" else {})
        for ((number, protocol), (_, port)), name in zip(exposed.items(), port_names.values(), strict=True)
    ]
    labels = {UID: objects.uid(workload.obj), APP: workload.app, COMPONENT: workload.component}
    annotations = workload.spec.service_annotation | {PORT_NAMES: msgspec.json.encode(port_names).decode()}
    return {
        "apiVersion": SERVICE.api_version,
        "kind": SERVICE.name,
        "metadata": workload.child_metadata(workload.name, labels, annotations),
        "spec": {"type": type_, "selector": _selector(workload, pod_labels, live, main), "ports": ports},
    }


def _selector(workload: Workload, pod_labels: dict[str, str], live: Object | None, main: Object | None) -> Object:
    """Never switches to a label that the running pods lack."""
    by_uid, by_component = {UID: pod_labels[UID]}, {COMPONENT: workload.component}
    wanted, other = (by_component, by_uid) if by_component.items() <= pod_labels.items() else (by_uid, by_component)
    if dig(live, "spec", "selector") != other:
        return wanted
    carried = dig(main, "spec", "template", "metadata", "labels", default={})
    return wanted if main and wanted.items() <= carried.items() and rollout.is_complete(main) else other


def _port_names(exposed: dict[tuple[int, str], tuple[int, Port]], live: Object | None) -> dict[str, str]:
    """In the order of `exposed`, by `number/protocol/declared name`."""
    keys = {identity: f"{identity[0]}/{identity[1]}/{port.name}" for identity, (_, port) in exposed.items()}
    recorded = _recorded_names(keys, live)
    kept = {key: recorded[key] for key in keys.values() if recorded.get(key)}
    declared = Counter(port.name for _, port in exposed.values())

    found: dict[str, str] = {}
    for (number, protocol), (index, port) in exposed.items():
        choices = [port.name] if port.name and declared[port.name] == 1 else []
        choices += [f"cont-{index}-{port.name or number}", f"cont-{index}-{number}-{protocol.lower()}"]
        taken = {*kept.values(), *found.values()}
        key = keys[number, protocol]
        found[key] = kept.get(key) or next((name for name in choices if name not in taken), choices[-1])
    return found


def _recorded_names(keys: dict[tuple[int, str], str], live: Object | None) -> dict[str, str]:
    if live is None:
        return {}
    if converge.is_inherited(live):
        named = {(port["port"], port["protocol"]): port.get("name", "") for port in live["spec"].get("ports", ())}
        return {key: named.get(identity, "") for identity, key in keys.items()}
    try:
        recorded = msgspec.json.decode(objects.annotations(live).get(PORT_NAMES, ""), type=dict[str, str])
    except msgspec.DecodeError:
        return {}
    return {key: name for key, name in recorded.items() if names.is_dns_label(name)}
