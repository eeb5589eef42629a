"""What a namespace holds, in a form that can be compared with another's."""

import base64
import difflib
import gzip
import json
import re

from trimtab.kube import objects
from trimtab.kube.kinds import DEPLOYMENT, POD, REPLICA_SET, SECRET, STATEFUL_SET
from trimtab.reconfigure.api import CLUSTER
from trimtab.reconfigure.clusters.phases import OPERATION
from trimtab.runtime import borrowed, marks

_UID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_TIME = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+Z")
_POD_OF_A_DEPLOYMENT = re.compile(r"\b(app)-[0-9a-f]{8}-\d+\b")
_CHANCE = {
    "resourceVersion",
    "generation",
    "observedGeneration",
    "managedFields",
    "clusterIP",
    "clusterIPs",
    "nodePort",
}
_HASHES_OF_CHANCE = {marks.APPLIED, marks.REFRESH, "sequence"}
# Hashes of something with the namespace, a UID or a random key in it.
_SALTED = {"sonataflow.org/checksum-config", "config.kubeblocks.io/restart-main", "trimtab.dev/rendering", "hash"}
_UNORDERED = {"pods", "progressDetails"}  # they are in the order of the pods' names
_BORROWED = ("ConfigMap", "Deployment", "HealthScope")
_RANDOM = {"key", "password", "url"}


def of(world, keep=lambda obj: True):
    """By `Kind/name`. A UID is replaced by the name of its object, so a reference to an earlier one shows."""
    everything = world.mirror.all()
    titles = {objects.uid(obj): objects.title(obj) for obj in everything}
    found = {}
    for obj in filter(keep, everything):
        if obj["kind"] == POD.name:
            found.setdefault(f"pods of {workload_of(obj)}", []).append(_pod(world, obj))
        elif obj["kind"] != REPLICA_SET.name:
            found[objects.title(obj)] = _essence(obj)
    text = json.dumps(found).replace(world.space.name, "NAMESPACE")
    text = _UID.sub(lambda uid: titles.get(uid[0], "GONE"), text)
    return json.loads(_POD_OF_A_DEPLOYMENT.sub(r"\1-POD", _TIME.sub("TIME", text)))


def differences(expected, found):
    lines = []
    for title in sorted(expected.keys() | found.keys()):
        if title not in found or title not in expected:
            lines.append(f"{'lost' if title in expected else 'leaked'}: {title}")
        elif expected[title] != found[title]:
            texts = (json.dumps(each[title], indent=1, sort_keys=True).splitlines() for each in (expected, found))
            changed = list(difflib.unified_diff(*texts, n=0))[2:]
            lines.append(f"differs: {title}: " + " ".join(" ".join(line.split()) for line in changed if line[0] != "@"))
    return lines


def workload_of(pod):
    owner = objects.controller(pod)
    if owner["kind"] == REPLICA_SET.name:
        return f"{DEPLOYMENT.name}/{owner['name'].rpartition('-')[0]}"
    return f"{owner['kind']}/{owner['name']}"


def _pod(world, pod):
    images = [container["image"] for container in pod["spec"]["containers"]]
    return {"images": images, "ready": objects.condition(pod, "Ready").get("status"), "live": world.kubelet.live(pod)}


def _essence(obj):
    essence = _without(obj, _CHANCE | _HASHES_OF_CHANCE)
    if marks.MANAGED not in objects.labels(obj) and obj["kind"] in _BORROWED:
        essence["held by Trimtab"] = borrowed.is_held(obj)  # which would make its owner's next apply fail
    if obj["kind"] in (DEPLOYMENT.name, STATEFUL_SET.name):
        del essence["status"]  # the stand-in's
    if obj["kind"] == SECRET.name:
        essence["data"] = {key: _secret_value(key, value) for key, value in obj.get("data", {}).items()}
    if obj["kind"] == CLUSTER.name and objects.condition(obj, OPERATION).get("status") == "True":
        # It is absent until a pass has seen a change under way, and a quick one can slip by.
        essence["status"]["conditions"] = [c for c in essence["status"]["conditions"] if c["type"] != OPERATION]
    if objects.name(obj).endswith("-trimtab-log"):
        del essence["data"]  # it has timings, and a page for each try
    return essence


def _secret_value(key, value):
    if key == "tfstate":
        resources = json.loads(gzip.decompress(base64.b64decode(value)))["resources"]
        return [(each["name"], one["index_key"], one.get("status")) for each in resources for one in each["instances"]]
    return "RANDOM" if key in _RANDOM else base64.b64decode(value).decode(errors="replace")


def _without(value, keys):
    if isinstance(value, dict):
        kept = {key: _without(item, keys) for key, item in value.items() if key not in keys}
        for key in kept.keys() & _SALTED | ({"value"} if kept.get("name") == "KB_CLUSTER_UID_POSTFIX_8" else set()):
            kept[key] = "HASH"
        for key in kept.keys() & _UNORDERED:
            kept[key].sort(key=lambda item: item.get("status", ""))
        return kept
    return [_without(item, keys) for item in value] if isinstance(value, list) else value
