"""From the API server's question about a new pod to our answer. No answer ever refuses a pod."""

import base64
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
import structlog

from trimtab.kube import objects
from trimtab.kube.objects import Object
from trimtab.runtime.telemetry import metrics

log = structlog.get_logger()

Mutator = Callable[[Object], Object | None]
MutatorFor = Callable[[str], Mutator | None]
"""From a namespace to what alters its pods. None while no live leader serves it."""


class _Pod(msgspec.Struct):
    metadata: Object
    spec: Object


class _Request(msgspec.Struct):
    uid: str
    namespace: str
    operation: str
    object: _Pod


class _Review(msgspec.Struct):
    request: _Request


_COUNTS = {each: metrics.ADMISSIONS.labels(each) for each in ("mutated", "unchanged", "unserved", "malformed", "error")}


def answer(body: bytes, mutator_for: MutatorFor) -> bytes | None:
    """None if the body is no review of a pod."""
    try:
        request = msgspec.json.decode(body, type=_Review).request
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        _COUNTS["malformed"].inc()
        return None
    response: Object = {"uid": request.uid, "allowed": True}
    try:
        result, operations = _decide(request, mutator_for)
        if operations:
            response |= {"patchType": "JSONPatch", "patch": base64.b64encode(msgspec.json.encode(operations)).decode()}
    except Exception:
        log.exception("admission crashed, so the pod is left as it is", namespace=request.namespace)
        result = "error"
    _COUNTS[result].inc()
    return msgspec.json.encode({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})


def patch(pod: Object, wanted: Object) -> list[Object]:
    """The JSON patch for the labels, the annotations and the fields of the spec that differ."""
    return [
        *_operations("metadata", pod, wanted, ["labels", "annotations"]),
        *_operations("spec", pod, wanted, list(pod["spec"] | wanted["spec"])),
    ]


def _decide(request: _Request, mutator_for: MutatorFor) -> tuple[str, list[Object]]:
    mutator = mutator_for(request.namespace)
    if mutator is None or request.operation != "CREATE":
        return "unserved", []
    metadata = request.object.metadata | {"namespace": request.namespace}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": request.object.spec}
    operations = patch(pod, wanted) if (wanted := mutator(pod)) else []
    return "mutated" if operations else "unchanged", operations


def _operations(part: str, pod: Object, wanted: Object, fields: list[str]) -> Iterator[Object]:
    for field in fields:
        new: Any = objects.dig(wanted, part, field)
        if new != objects.dig(pod, part, field):
            path = f"/{part}/{field}"
            yield {"op": "remove", "path": path} if new is None else {"op": "add", "path": path, "value": new}
