"""What a namespace holds, in a form that can be compared with another's."""

import base64
import difflib
import gzip
import json
import re
import zlib

import msgspec

from tests.faults.exposure import is_copy
from trimtab.changes import isolation
from trimtab.changes.history import record, store
from trimtab.changes.specs import copies
from trimtab.kube import objects
from trimtab.kube.kinds import CONFIG_MAP, CONTROLLER_REVISION, DEPLOYMENT, POD, REPLICA_SET, SECRET, STATEFUL_SET
from trimtab.kubeblocks.api import CLUSTER
from trimtab.kubeblocks.clusters.phases import OPERATION
from trimtab.runtime import marks, packing
from trimtab.runtime.apply import patching
from trimtab.workflows.render.properties import FILES_HASH

SPARE_COPIES = "copies without a pod"

_UID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_TIME = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+Z")
_POD_OF_A_DEPLOYMENT = re.compile(r"\b(app)-[0-9a-f]{8}-\d+\b")
_HOLDER = re.compile(r"\b(app)-[0-9a-f]{8}\b")  # of a pod template, which may have a salted stamp
_COPY = re.compile(r"\b(conf)-[0-9a-f]{10}\b")
_FILES_HASH = re.compile(rf"({re.escape(FILES_HASH)})=[0-9a-f]+")  # of properties with the namespace in them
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
_SALTED = {
    "trimtab.dev/restart",
    "sonataflow.org/checksum-config",
    "config.kubeblocks.io/restart-main",
    "trimtab.dev/rendering",
    "hash",
}
_UNORDERED = {"pods", "progressDetails"}  # they are in the order of the pods' names
_BORROWED = ("ConfigMap", "Deployment", "HealthScope")
_MAINS = (DEPLOYMENT.name, STATEFUL_SET.name)
_RANDOM = {"key", "password", "url", "lineage"}


def of(world, keep=lambda obj: True):
    """By `Kind/name`. A UID is replaced by the name of its object, so a reference to an earlier one shows."""
    everything = world.mirror.all()
    titles = {objects.uid(obj): _UID.sub("UID", objects.title(obj)) for obj in everything}
    in_use = {name for pod in world.mirror.all(POD) for name in isolation.copies(pod).values()}
    found = {}
    for obj in filter(keep, everything):
        if obj["kind"] == POD.name:
            found.setdefault(f"pods of {workload_of(obj)}", []).append(_pod(world, obj))
        elif is_copy(obj):
            if objects.name(obj) not in in_use:
                found.setdefault(SPARE_COPIES, []).append(obj.get("data"))
        elif not _is_holder(obj):
            found[objects.title(obj)] = _essence(obj)
    for alike in (each for each in found.values() if isinstance(each, list)):  # whose names are chance
        alike.sort(key=json.dumps)
    found = json.loads(_UID.sub(lambda uid: titles.get(uid[0], "GONE"), json.dumps(found)))
    if CLUSTER.name in world.mirror.kinds:
        found = _whichever_pod_was_asked(everything, found)
    text = json.dumps(_without_true_copies(everything, found)).replace(world.space.name, "NAMESPACE")
    return json.loads(without_chance(_TIME.sub("TIME", text)))


def without_chance(text):
    """With the same names in every play."""
    text = _FILES_HASH.sub(r"\1=HASH", text)
    return _COPY.sub(r"\1-COPY", _HOLDER.sub(r"\1-HOLDER", _POD_OF_A_DEPLOYMENT.sub(r"\1-POD", text)))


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


def said(world):
    """What the objects say of themselves."""
    found = ((objects.title(obj), objects.condition(obj, "Ready")) for obj in world.mirror.all())
    return " | ".join(f"{title}: {c['reason']}: {c.get('message')}" for title, c in found if c.get("reason"))


def workload_of(pod):
    if (owner := objects.controller(pod)) is None:
        return f"Pod/{objects.name(pod)}"  # an extra one, for a trial
    if owner["kind"] == REPLICA_SET.name:
        return f"{DEPLOYMENT.name}/{owner['name'].rpartition('-')[0]}"
    return f"{owner['kind']}/{owner['name']}"


def _without_true_copies(everything, found):
    """Mounting a copy that equals its original is as good as mounting that. Any other copy shows."""
    mounted = {name for obj in everything if obj["kind"] in _MAINS for name in copies.read_by(obj)}
    files = {objects.name(obj): obj for obj in everything if obj["kind"] == CONFIG_MAP.name}
    for name in mounted & files.keys():
        original = files.get(copies.original_of(files[name]))
        if original and original.get("data") == files[name].get("data"):
            found.pop(objects.title(files[name]), None)
            found = json.loads(json.dumps(found).replace(name, objects.name(original)))
    return found


def _whichever_pod_was_asked(everything, found):
    """A Cluster writes its files and its pod template together, so the engine asks the old pod, the new one or none.

    The answer is stored in the revision, whose hash is in the name of its Secret. The rest of the revision counts.
    """
    histories = (found.get(objects.title(obj)) for obj in everything if obj.get("type") == record.TYPE)
    changes = [change for each in filter(None, histories) for change in each["data"]["history"]["changes"]]
    numbers = {change["contents"][0]: change["number"] for change in changes if change.get("contents")}
    for obj in everything:
        if store.content_in(obj) in numbers and objects.title(obj) in found:
            packed = zlib.decompress(base64.b64decode(obj["data"]["content"]))
            found[objects.title(obj)]["data"]["content"] = repr(_without(msgspec.msgpack.decode(packed), {"was_live"}))
    text = json.dumps(found)
    for content, number in numbers.items():
        text = text.replace(content, f"REVISION-{number}")
    return json.loads(text)


def _is_holder(obj):
    """Those are the stand-ins'."""
    return obj["kind"] == REPLICA_SET.name or (
        obj["kind"] == CONTROLLER_REVISION.name and _HOLDER.fullmatch(objects.name(obj))
    )


def _pod(world, pod):
    images = [container["image"] for container in pod["spec"]["containers"]]
    found = {"images": images, "ready": objects.condition(pod, "Ready").get("status"), "live": world.kubelet.live(pod)}
    if isolation.is_marked(pod):
        copies = [world.mirror.get(CONFIG_MAP, name) for name in isolation.copies(pod).values()]
        found |= {"copies": [copy and copy.get("data") for copy in copies], "is held": isolation.is_shut(pod)}
    return found


def _essence(obj):
    essence = _without(obj, _CHANCE | _HASHES_OF_CHANCE)
    if marks.MANAGED not in objects.labels(obj) and obj["kind"] in _BORROWED:
        essence["held by Trimtab"] = patching.is_held(obj)  # which would make its owner's next apply fail
    if obj["kind"] in _MAINS:
        del essence["status"]  # the stand-in's
    if obj["kind"] == SECRET.name:
        essence["data"] = {key: _secret_value(key, value) for key, value in obj.get("data", {}).items()}
    if obj["kind"] == CLUSTER.name and objects.condition(obj, OPERATION).get("status") == "True":
        # It is absent until a pass has seen a change under way, and a quick one can slip by.
        essence["status"]["conditions"] = [c for c in essence["status"]["conditions"] if c["type"] != OPERATION]
    if obj["kind"] == "Environment":
        for run in essence["status"].get("history", ()):
            run.pop("plan", None)  # its id has a random key in it
    if objects.name(obj).endswith(("-trimtab-log", "-trimtab-plans")):
        del essence["data"]  # it has timings or random ids, and a page for each try
    return essence


def _secret_value(key, value):
    if key == "history":
        return _without(packing.unpack(value, dict), {"versions", "last_seen"})  # the latter only if a pod came first
    if key == "tfstate":
        resources = json.loads(gzip.decompress(base64.b64decode(value)))["resources"]
        return [(each["name"], one["index_key"], one.get("status")) for each in resources for one in each["instances"]]
    return "RANDOM" if key in _RANDOM else base64.b64decode(value).decode(errors="replace")


def _without(value, keys):
    if isinstance(value, dict):
        kept = {key: _without(item, keys) for key, item in value.items() if key not in keys}
        for key in kept.keys() & _SALTED | ({"value"} if kept.get("name") == "KB_CLUSTER_UID_POSTFIX_8" else set()):
            kept[key] = "HASH"
        if "loading" in kept:  # the rest is hashes and times
            kept["loading"] = kept["loading"].get("verdict")
        for key in (key for key in kept if key.endswith("_CLUSTER_UID")):  # a restored Cluster keeps its first
            kept[key] = "FIRST"
        for key in (key for key in _UNORDERED if isinstance(kept.get(key), list)):
            kept[key].sort(key=lambda item: item.get("status", item.get("state", "")) if isinstance(item, dict) else "")
        return kept
    return [_without(item, keys) for item in value] if isinstance(value, list) else value
