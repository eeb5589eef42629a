"""What a Cluster's template gave, before any override. It is kept on the ConfigMap, so the two change in one write."""

import msgspec

from trimtab.kube import objects
from trimtab.kube.objects import Object
from trimtab.runtime import marks, packing
from trimtab.runtime.failures import InvalidError

_ANNOTATION = marks.PREFIX + "rendering"
_MAX_BYTES = 250_000  # an object's annotations hold 256 KiB


class Rendering(msgspec.Struct, frozen=True):
    """A stored format: fields may only be added, with defaults."""

    inputs: str
    version: str
    files: dict[str, str]


def of(config_map: Object | None) -> Rendering | None:
    text = objects.annotations(config_map).get(_ANNOTATION) if config_map else None
    try:
        return packing.unpack(text, Rendering) if text else None
    except packing.DamagedError:
        return None


def annotation(rendering: Rendering, field: str) -> dict[str, str]:
    if len(text := packing.pack(rendering)) > _MAX_BYTES:
        raise InvalidError(field, "a template's files are too large, even compressed; split them over several")
    return {_ANNOTATION: text}
