"""From the API server's question about a pod to our answer. No answer ever refuses a new one."""

import base64
from collections.abc import Callable, Iterator
from typing import Any, Protocol

import msgspec
import structlog

from trimtab.kube import objects
from trimtab.kube.objects import Object
from trimtab.runtime import marks
from trimtab.runtime.telemetry import metrics

log = structlog.get_logger()


class Admitter(Protocol):
    def mutated(self, pod: Object) -> Object | None: ...

    async def why_kept(self, pod: Object) -> str | None: ...


AdmitterFor = Callable[[str], Admitter | None]
"""From a namespace to what has a say in its pods. None while no live leader serves it."""


class _Pod(msgspec.Struct):
    metadata: Object
    spec: Object
    status: Object = {}


class _Request(msgspec.Struct, rename="camel"):
    uid: str
    namespace: str
    operation: str
    object: _Pod | None
    old_object: _Pod | None = None


class _Review(msgspec.Struct):
    request: _Request


_RESULTS = ("mutated", "kept", "unchanged", "unserved", "malformed", "error")
_COUNTS = {each: metrics.ADMISSIONS.labels(each) for each in _RESULTS}


async def answer(body: bytes, admitter_for: AdmitterFor) -> bytes | None:
    """None if the body is no review of a pod."""
    try:
        request = msgspec.json.decode(body, type=_Review).request
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        _COUNTS["malformed"].inc()
        return None
    response: Object = {"uid": request.uid, "allowed": True}
    try:
        result, fields = await _decide(request, admitter_for)
        response |= fields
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


async def _decide(request: _Request, admitter_for: AdmitterFor) -> tuple[str, Object]:
    """The result to count, and the fields of the response."""
    admitter, given = admitter_for(request.namespace), request.object or request.old_object
    if admitter is None and given and request.operation == "DELETE" and marks.HELD in given.metadata.get("labels", ()):
        return _kept("it holds data that a new pod template would lose, and no operator is leading")
    if admitter is None or given is None:
        return "unserved", {}
    metadata = given.metadata | {"namespace": request.namespace}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": given.spec, "status": given.status}
    if request.operation == "DELETE" and (why := await admitter.why_kept(pod)):
        return _kept(why)
    if request.operation == "CREATE" and (wanted := admitter.mutated(pod)) and (operations := patch(pod, wanted)):
        return "mutated", {
            "patchType": "JSONPatch",
            "patch": base64.b64encode(msgspec.json.encode(operations)).decode(),
        }
    return "unchanged", {}


def _kept(why: str) -> tuple[str, Object]:
    return "kept", {"allowed": False, "status": {"code": 403, "message": why}}


def _operations(part: str, pod: Object, wanted: Object, fields: list[str]) -> Iterator[Object]:
    for field in fields:
        new: Any = objects.dig(wanted, part, field)
        if new != objects.dig(pod, part, field):
            path = f"/{part}/{field}"
            yield {"op": "remove", "path": path} if new is None else {"op": "add", "path": path, "value": new}
