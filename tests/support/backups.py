"""Backing a namespace up and restoring it, as Velero does."""

import copy
import json
import random

import msgspec

from trimtab import features
from trimtab.kube import kinds as core
from trimtab.kube import objects
from trimtab.kube.discovery import Discovery
from trimtab.kube.errors import ApiError

# In Velero's order: what pods need, then the rest of Kubernetes' kinds. Custom kinds come last.
CORE = (
    core.CLAIM,
    core.SERVICE_ACCOUNT,
    core.SECRET,
    core.CONFIG_MAP,
    core.SERVICE,
    core.CONTROLLER_REVISION,
    core.DAEMON_SET,
    core.DEPLOYMENT,
    core.STATEFUL_SET,
    core.AUTOSCALER,
    core.INGRESS,
    core.DISRUPTION_BUDGET,
)


def every_kind():
    ours = (resource.kind for feature in features.ALL for resource in (*feature.resources, *feature.uses))
    return [*CORE, *dict.fromkeys(kind for kind in ours if kind.namespaced)]


async def backup(space, kinds=None):
    """The namespace's objects as a backup keeps them. By default there are no pods, ReplicaSets or Events."""
    found = [obj for kind in kinds or every_kind() for obj in await space.all(kind)]
    return [_as_saved(obj) for obj in found if not objects.is_terminating(obj)]


async def take_away(space, kind, name):
    """Delete a cluster-scoped object, and return it as a backup keeps it."""
    obj = await space.client.get(kind, None, name)
    await space.client.request("DELETE", kind.path(None, name))
    return _as_saved(obj)


def in_order(saved, order):
    """The order is "given", "reversed", or the seed of a random one."""
    if order in ("given", "reversed"):
        return saved[:: 1 if order == "given" else -1]
    return random.Random(order).sample(saved, len(saved))


async def restore(space, saved, order="given"):
    """Create each object that is not there yet."""
    discovery = Discovery(space.client)
    for obj in in_order(saved, order):
        try:
            await space.create(
                _as_go_writes(obj), await discovery.kind(obj["apiVersion"], obj["kind"]), manager="velero"
            )
        except ApiError as error:
            if error.code != 409:
                raise


def _as_go_writes(obj):
    """The API server keeps a ControllerRevision's data byte for byte."""
    text = json.dumps(obj, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return msgspec.Raw(text.translate({ord(each): f"\\u{ord(each):04x}" for each in "<>&"}))


def _as_saved(obj):
    saved = copy.deepcopy({key: value for key, value in obj.items() if key != "status"})
    kept = ("name", "labels", "annotations", "finalizers")
    saved["metadata"] = {key: value for key, value in saved["metadata"].items() if key in kept}
    spec = saved.get("spec")
    if objects.is_of(obj, core.SERVICE):
        if spec.get("clusterIP") != "None":
            spec.pop("clusterIP", None)
            spec.pop("clusterIPs", None)
        spec.pop("healthCheckNodePort", None)
        for port in spec.get("ports", ()):
            port.pop("nodePort", None)
    if objects.is_of(obj, core.CLAIM):  # it gets a new volume
        spec.pop("volumeName", None)
        annotations = objects.annotations(saved)
        saved["metadata"]["annotations"] = {k: v for k, v in annotations.items() if ".kubernetes.io/" not in k}
    return saved
