"""The parts of a pod's spec that name a ConfigMap or a Secret. They are yielded as they are, and so can be edited.

The spec may be one that no schema has looked at.
"""

from collections.abc import Iterator

from trimtab.kube.kinds import CONFIG_MAP, Kind
from trimtab.kube.objects import Object, dig


def to(kind: Kind, spec: Object) -> Iterator[Object]:
    yield from in_variables(kind, spec)
    yield from (reference for _, reference in in_volumes(kind, spec))


def in_variables(kind: Kind, spec: Object) -> Iterator[Object]:
    """One with a `key` takes that alone."""
    for container in (*spec.get("containers", ()), *spec.get("initContainers", ())):
        found = [dig(variable, "valueFrom", f"{_field(kind)}KeyRef") for variable in container.get("env", ())]
        found += [dig(source, f"{_field(kind)}Ref") for source in container.get("envFrom", ())]
        yield from (reference for reference in found if isinstance(reference, dict))


def in_volumes(kind: Kind, spec: Object) -> Iterator[tuple[str, Object]]:
    """Each with its volume's name."""
    for volume in spec.get("volumes", ()):
        sources = dig(volume, "projected", "sources")
        found = (dig(source, _field(kind)) for source in (sources if isinstance(sources, list) else [volume]))
        yield from ((volume.get("name", ""), reference) for reference in found if isinstance(reference, dict))


def _field(kind: Kind) -> str:
    return "configMap" if kind == CONFIG_MAP else "secret"
