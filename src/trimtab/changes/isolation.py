"""A pod that reads ConfigMaps of its own: how it is marked, and what its marks say. All of this is pure.

The webhook points its references at names that do not exist yet, and keeps it from being scheduled. The controller
makes those copies, and then releases it. So it never starts without them, not even on an optional one.
"""

import copy
from collections.abc import Collection

import msgspec

from trimtab.changes.api import Isolation
from trimtab.kube import objects, references
from trimtab.kube.kinds import CONFIG_MAP
from trimtab.kube.objects import Object
from trimtab.runtime import marks, names

ISOLATED = marks.PREFIX + "isolated"  # label: the kind of its guard
GUARDED_BY = marks.PREFIX + "guarded-by"  # annotation: that guard's name
COPIES = marks.PREFIX + "copies"  # annotation: JSON, from the name of each ConfigMap to that of its copy
STARTED_WITH = marks.PREFIX + "started-with"  # annotation: the revision that it was released with; 0 for none
CLEARED_FOR = marks.PREFIX + "cleared-for"  # annotation: the digest of the template for which it may be replaced
FILES_GATE = marks.PREFIX + "files"  # scheduling gate: its copies are yet to be made
PROVEN_GATE = marks.PREFIX + "proven"  # readiness gate: its pod template is on trial
CLUSTER_CA = "kube-root-ca.crt"  # Kubernetes keeps it, for every pod


def redirected(pod: Object, guard: Object, rules: Isolation, token: str, *, is_gated: bool) -> Object | None:
    """The pod with references of its own, which `token` tells from any other pod's. None if it needs no change."""
    spec, copies = copy.deepcopy(pod["spec"]), {}
    for reference in references.to(CONFIG_MAP, spec):
        name = reference.get("name", "")
        is_guarded = name in rules.only if rules.only else name not in ("", CLUSTER_CA, *rules.leaves)
        if is_guarded and not rules.obstacle:
            reference["name"] = copies[name] = f"{names.shortened(name, names.MAX_NAME - len(token) - 1)}-{token}"
    if not copies and not is_gated:
        return None
    if not spec.get("nodeName"):  # such a pod may have no scheduling gate, and the kubelet waits for the copies
        spec["schedulingGates"] = [*spec.get("schedulingGates", ()), {"name": FILES_GATE}]
    if is_gated:
        spec["readinessGates"] = [*spec.get("readinessGates", ()), {"conditionType": PROVEN_GATE}]
    notes = {COPIES: msgspec.json.encode(copies).decode(), GUARDED_BY: objects.name(guard)}
    metadata = {
        "labels": objects.labels(pod) | {ISOLATED: guard["kind"]},
        "annotations": objects.annotations(pod) | notes,
    }
    return pod | {"metadata": pod["metadata"] | metadata, "spec": spec}


def is_marked(pod: Object) -> bool:
    return ISOLATED in objects.labels(pod)


def copies(pod: Object) -> dict[str, str]:
    return objects.json_annotation(pod, COPIES, dict[str, str]) or {}


def shares(pod: Object, sources: Collection[str]) -> bool:
    """Whether it reads one of these ConfigMaps itself, as a pod does that the webhook has not seen."""
    return any(reference.get("name") in sources for reference in references.to(CONFIG_MAP, pod["spec"]))


def is_waiting(pod: Object) -> bool:
    """For its release."""
    return is_marked(pod) and STARTED_WITH not in objects.annotations(pod)


def started_with(pod: Object, revision: int) -> bool:
    return objects.annotations(pod).get(STARTED_WITH) == str(revision)


def is_shut(pod: Object) -> bool:
    """Whether our readiness gate keeps it out of its Services, and so holds its workload's rollout."""
    has_gate = {"conditionType": PROVEN_GATE} in pod["spec"].get("readinessGates", ())
    return has_gate and objects.condition(pod, PROVEN_GATE).get("status") != "True"


def as_if_open(pod: Object) -> Object:
    """The pod, Ready if nothing but our own gate keeps it from that."""
    gates = {gate["conditionType"] for gate in pod["spec"].get("readinessGates", ())} - {PROVEN_GATE}
    if not is_shut(pod) or any(objects.condition(pod, t).get("status") != "True" for t in ("ContainersReady", *gates)):
        return pod
    others = [condition for condition in pod["status"]["conditions"] if condition["type"] != "Ready"]
    ready = objects.condition(pod, "ContainersReady") | {"type": "Ready"}
    return pod | {"status": pod["status"] | {"conditions": [*others, ready]}}
