"""A request's result, kept in its metadata, so that one that is restored without its status does not run again."""

import contextlib

import msgspec

from trimtab.kube import objects
from trimtab.kube.objects import Object, dig
from trimtab.kubeblocks import requests
from trimtab.kubeblocks.api.request import field_of
from trimtab.runtime import marks, names, status

_ANNOTATION = marks.PREFIX + "result"


class Result(msgspec.Struct, frozen=True):
    """A stored format: fields may only be added, with defaults."""

    of: str  # a copy with another name or other changes is a new request
    phase: str
    message: str


def annotation(ended: Object) -> dict[str, str]:
    phase = ended["status"]["phase"]
    message = objects.condition(ended, phase).get("message", "").partition(f"\n{status.EXCERPT_HEADING}")[0]
    return {_ANNOTATION: msgspec.json.encode(Result(_identity(ended), phase, names.clipped(message, 1000))).decode()}


def restored(request: Object) -> Result | None:
    """Of one that has no phase."""
    if requests.ENDED_LABEL not in objects.labels(request) or dig(request, "status", "phase"):
        return None
    if _ANNOTATION not in objects.annotations(request):
        unknown = f"it is not known how it ended. To run it again, create it without the label {requests.ENDED_LABEL}"
        return Result("", "Aborted", unknown)
    with contextlib.suppress(msgspec.DecodeError):
        result = msgspec.json.decode(objects.annotations(request)[_ANNOTATION], type=Result)
        return result if result.of == _identity(request) else None
    return None


def _identity(request: Object) -> str:
    asked = [dig(request, "spec", field) for field in ("type", "reconfigure", "reconfigures", "restart")]
    if asked[0] in requests.DAY_2 and (own := dig(request, *field_of(asked[0]).split("."))):
        asked.append(own)
    return names.digest([objects.name(request), asked])
