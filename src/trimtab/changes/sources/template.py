"""Pod templates: which are the same, and from which one a pod was made. All of this is pure."""

from collections.abc import Iterator
from typing import Any

from trimtab.health import rollout
from trimtab.kube import objects
from trimtab.kube.kinds import CONTROLLER_REVISION, DAEMON_SET, DEPLOYMENT, REPLICA_SET, STATEFUL_SET, Kind
from trimtab.kube.objects import Object, dig
from trimtab.runtime import marks, names

ANY = "any"  # in the place of a digest

_DEPLOYMENT_HASH = "pod-template-hash"
_REVISION_HASH = "controller-revision-hash"
_NAMED = 3  # of the fields that differ


def digest(template: Object) -> str:
    """Templates that differ only by a restart stamp, ours or another tool's, are the same."""
    return names.digest(_essence(template))


def wanted_by(workload: Object) -> str:
    """The digest of its template. Where we replace the pods, no rollout has to be held, so all count as one."""
    return ANY if rollout.is_left_to_us(workload) else digest(workload["spec"]["template"])


def of(obj: Object) -> Object:
    """The template of a workload, a ReplicaSet or a ControllerRevision, as a workload would have it."""
    found = dig(obj.get("data", obj), "spec", "template")
    labels = {key: value for key, value in objects.labels(found).items() if key != _DEPLOYMENT_HASH}
    return {"metadata": objects.without_nulls(found["metadata"]) | {"labels": labels}, "spec": found["spec"]}


def applied(workload: Object) -> str:
    """It changes when kubectl applies another version, even one with the template that is there now."""
    return names.digest(objects.annotations(workload).get(marks.LAST_APPLIED))


def workload_of(pod: Object) -> str | None:
    """As `Kind/name`, from the pod alone."""
    owner = objects.controller(pod) or {}
    if owner.get("kind") == REPLICA_SET.name and (hashed := objects.labels(pod).get(_DEPLOYMENT_HASH)):
        return f"{DEPLOYMENT.name}/{owner['name'].removesuffix(f'-{hashed}')}"
    is_known = owner.get("apiVersion") == "apps/v1" and owner.get("kind") in (STATEFUL_SET.name, DAEMON_SET.name)
    return f"{owner['kind']}/{owner['name']}" if is_known else None


def holder(pod: Object) -> str:
    """The name of the ReplicaSet or ControllerRevision that has the pod's template. Empty if there is none."""
    owner, hashed = objects.controller(pod) or {}, objects.labels(pod).get(_REVISION_HASH, "")
    if owner.get("kind") == REPLICA_SET.name:
        return str(owner["name"])
    return f"{owner['name']}-{hashed}" if owner.get("kind") == DAEMON_SET.name else hashed


def index_of(pod: Object) -> int | None:
    """Its ordinal in a StatefulSet."""
    index = objects.labels(pod).get("apps.kubernetes.io/pod-index", "")
    return int(index) if index.isdecimal() else None


def holder_kind(workload: Object) -> Kind:
    return REPLICA_SET if workload["kind"] == DEPLOYMENT.name else CONTROLLER_REVISION


def revision_of(holder: Object) -> str:
    """Its number for `kubectl rollout`."""
    return str(holder.get("revision") or objects.annotations(holder).get("deployment.kubernetes.io/revision", 0))


def summary(old: Object | None, new: Object) -> str:
    """The images or fields that differ. No other value, since any could be a secret."""
    if old is None:
        return "pod template changed"
    images = [{c["image"] for c in each["spec"]["containers"]} for each in (old, new)]
    fields = [path for path in paths(_essence(old), _essence(new), "template") if not path.endswith(".image")]
    found = [*(f"image {image}" for image in sorted(images[1] - images[0])), *fields]
    more = f" and {len(found) - _NAMED} more" if len(found) > _NAMED else ""
    return ", ".join(found[:_NAMED]) + more or "pod template changed"


def paths(old: Any, new: Any, path: str) -> Iterator[str]:
    """Those of the fields that differ."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in sorted(old.keys() | new.keys()):
            yield from paths(old.get(key), new.get(key), f"{path}.{key}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from paths(*pair, f"{path}[{index}]")
    elif old != new:
        yield path


def _essence(template: Object) -> Object:
    notes = {k: v for k, v in objects.annotations(template).items() if not k.partition("/")[2].startswith("restart")}
    return {"metadata": {"labels": objects.labels(template), "annotations": notes}, "spec": template["spec"]}
