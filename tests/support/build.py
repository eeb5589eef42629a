"""Small manifests for tests."""

from trimtab.local.images import BUSYBOX
from trimtab.workloads.kinds import WORKLOAD

ROLLBACK = {"trimtab.dev/rollback": "true"}
SERVE = "trap exit TERM; httpd -f -p 8080 -h /www & wait $!"
IDLE = "trap exit TERM; sleep 3600 & wait"


def container(script=IDLE, **fields):
    return {"name": "main", "image": BUSYBOX, "command": ["sh", "-c", script]} | fields


def web(page="one", script=SERVE, **fields):
    """A container that serves `page`."""
    serving = {
        "ports": [{"name": "http", "containerPort": 8080}],
        "config": [{"path": "/www/index.html", "value": page}],
        "readinessProbe": {"httpGet": {"path": "/", "port": 8080}, "periodSeconds": 1},
    }
    return container(script, **serving | fields)


def workload(*containers, name="app", labels=None, annotations=None, **spec):
    return {
        "apiVersion": WORKLOAD.api_version,
        "kind": WORKLOAD.name,
        "metadata": {"name": name, "labels": labels or {}, "annotations": annotations or {}},
        "spec": {"containers": list(containers) or [web()]} | spec,
    }


def manifest(kind, name, metadata=None, **fields):
    return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": {"name": name} | (metadata or {})} | fields


def rollout(kind, name, pod_spec, labels=None, metadata=None, **spec):
    """A plain Deployment, StatefulSet or DaemonSet."""
    labels = labels or {"run": name}
    template = {"metadata": {"labels": labels}, "spec": pod_spec}
    return manifest(kind, name, metadata, spec={"selector": {"matchLabels": labels}, "template": template} | spec)


def owned_by(owner):
    ref = {key: owner[key] for key in ("apiVersion", "kind")} | {key: owner["metadata"][key] for key in ("name", "uid")}
    return {"ownerReferences": [ref | {"controller": True, "blockOwnerDeletion": True}]}
