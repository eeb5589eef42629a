"""The objects that manifests produce, with no cluster."""

from collections.abc import Iterator
from dataclasses import dataclass

from trimtab.kube.objects import Object, dig
from trimtab.views import validate
from trimtab.views.inputs import reading
from trimtab.views.inputs.problems import Input
from trimtab.views.preview.dry_run import Operation


@dataclass(frozen=True, slots=True)
class Rendered:
    source: Input
    manifests: list[Object]  # none if the source is invalid
    lacks_input: bool  # it makes nothing, for want of something that is not among the manifests


def of(filenames: list[str], namespace: str, dev_image: str | None) -> list[Rendered]:
    inputs = reading.read(filenames)
    roots = validate.check(inputs, namespace, dev_image)
    return [_rendered(given, roots.get(given)) for given in inputs]


def _rendered(given: Input, root: Operation | None) -> Rendered:
    if root is None or not given.is_valid:
        return Rendered(given, [], lacks_input=False)
    manifests = [given.obj] if given.document.is_definition else list(_descendants(given, root))
    return Rendered(given, manifests, lacks_input=any(map(_lacks_input, root.walk())))


def _descendants(given: Input, root: Operation) -> Iterator[Object]:
    for operation in root.walk():
        for child in (child.manifest for child in operation.children if child.manifest):
            if operation is root and dig(given.obj, "metadata", "uid"):
                yield child
            else:  # the reference would name a stand-in for the owner's UID
                yield child | {"metadata": {k: v for k, v in child["metadata"].items() if k != "ownerReferences"}}


def _lacks_input(operation: Operation) -> bool:
    return not operation.is_refused if operation.error else bool(operation.preview.remarks) and not operation.children
