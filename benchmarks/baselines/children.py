"""What Trimtab writes for the benchmark's workloads, written out by hand. It imports nothing of Trimtab.

It handles no other shape of workload and checks nothing, which is the best case for the operator that uses it.
"""

import hashlib
import json
import uuid
from datetime import UTC, datetime

MANAGED = {"trimtab.dev/managed": "true"}

_PATHS = {
    "ConfigMap": "/api/v1/namespaces/{namespace}/configmaps/{name}",
    "Deployment": "/apis/apps/v1/namespaces/{namespace}/deployments/{name}",
    "Service": "/api/v1/namespaces/{namespace}/services/{name}",
}


def render(owner) -> list[dict]:
    name, uid = owner["metadata"]["name"], owner["metadata"]["uid"]
    (given,) = owner["spec"]["containers"]
    (port,), (file,) = given["ports"], given["config"]
    folder, _, key = file["path"].rpartition("/")
    volume = f"{name}-{given['name']}-{_digest(folder)[:10]}"
    by_uid, by_name = {"containerizedworkload.oam.crossplane.io": uid}, {"oam.runtime.component.id": name}
    labels = by_name | {"oam.runtime.app.id": name} | MANAGED
    marked = {"trimtab.dev/owner": f"{owner['kind']}/{name}"}

    def child(api_version, kind, name, labels, annotations, **fields):
        metadata = {
            "name": name,
            "namespace": owner["metadata"]["namespace"],
            "labels": labels,
            "annotations": annotations | marked | {"trimtab.dev/applied": _digest(fields)},
            "ownerReferences": [reference(owner) | {"controller": True, "blockOwnerDeletion": True}],
        }
        return {"apiVersion": api_version, "kind": kind, "metadata": metadata} | fields

    container = {field: given[field] for field in ("name", "image", "command", "readinessProbe")} | {
        "volumeMounts": [{"name": volume, "mountPath": f"{folder}/"}],
        "ports": [{"name": port["name"], "containerPort": port["containerPort"], "protocol": "TCP"}],
    }
    template = {
        "metadata": {
            "labels": {"app": name, "version": "v1"} | by_uid | labels,
            "annotations": {"trimtab.dev/config-hash": _digest(file)} | marked,
        },
        "spec": {"containers": [container], "volumes": [{"name": volume, "configMap": {"name": volume}}]},
    }
    strategy = {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "25%", "maxUnavailable": "25%"}}
    deployment = {"selector": {"matchLabels": by_uid}, "template": template, "strategy": strategy}
    number = port["containerPort"]
    ports = [{"name": port["name"], "port": number, "targetPort": number, "protocol": "TCP"}]
    port_names = {"trimtab.dev/port-names": f'{{"{number}/TCP/{port["name"]}":"{port["name"]}"}}'}
    service = {"type": "ClusterIP", "selector": by_name, "ports": ports}
    return [
        child("v1", "ConfigMap", volume, MANAGED, {}, data={key: file["value"]}),
        child("apps/v1", "Deployment", name, labels, {}, spec=deployment),
        child("v1", "Service", name, by_uid | labels, port_names, spec=service),
    ]


def status(owner, children: list[dict]) -> dict:
    generation = owner["metadata"]["generation"]
    common = {"lastTransitionTime": _now(), "observedGeneration": generation}
    waiting = common | {"reason": "Progressing", "message": "Kubernetes has yet to act on the Deployment"}
    return {
        "observedGeneration": generation,
        "resources": [reference(child) for child in children],
        "appliedRevision": _digest(dict(owner["spec"]))[:10],
        "replicas": 1,
        "readyReplicas": 0,
        "conditions": [
            waiting | {"type": "Ready", "status": "False"},
            waiting | {"type": "Reconciling", "status": "True"},
            common | {"type": "Synced", "status": "True", "reason": "ReconcileSuccess", "message": ""},
        ],
    }


def path(child: dict) -> str:
    return _PATHS[child["kind"]].format_map(child["metadata"])


def reference(obj) -> dict:
    identity = {"name": obj["metadata"]["name"], "uid": obj["metadata"].get("uid") or str(uuid.uuid4())}
    return {"apiVersion": obj["apiVersion"], "kind": obj["kind"]} | identity


def _digest(value) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def _now() -> str:
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
