"""What can be said about a manifest with no cluster. `validate`, `render` and `graph` all start from this."""

import uuid
from dataclasses import dataclass, field

import msgspec

from trimtab import features
from trimtab.cli import locations, manifests
from trimtab.errors import UsageError
from trimtab.kube import objects
from trimtab.kube.manifests import Document
from trimtab.kube.objects import Object, dig
from trimtab.runtime import converge, models, names, schema
from trimtab.runtime.failures import InvalidError
from trimtab.runtime.feature import Preview, Resource
from trimtab.workflows.flow import definition

ERROR = "error"  # the object cannot be applied
WARNING = "warning"  # it can, and is probably wrong
NOTE = "note"  # a field has no effect


class Problem(msgspec.Struct):
    """Also the format of `validate -o json`."""

    file: str
    line: int | None
    severity: str
    object: str
    field: str
    message: str

    @property
    def text(self) -> str:
        return f"{self.field}: {self.message}"


class _Metadata(models.Model):
    name: str
    namespace: str = ""
    uid: str = ""
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None


@dataclass(slots=True)
class Examined:
    document: Document
    obj: Object  # a plain definition has become a SonataFlow
    is_ours: bool = True
    children: list[Object] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)

    @property
    def title(self) -> str:
        return f"{self.obj.get('kind', 'workflow')}/{dig(self.obj, 'metadata', 'name', default='(unnamed)')}"

    @property
    def is_valid(self) -> bool:
        return all(problem.severity != ERROR for problem in self.problems)

    def add(self, severity: str, text: str) -> None:
        """`text` begins with the path of its field."""
        path, _, message = text.partition(": ")
        if self.document.is_definition:
            path = "id" if path == "metadata.name" else path.removeprefix("spec.flow.")
        line = locations.line(self.document, path)
        self.problems.append(Problem(self.document.source, line, severity, self.title, path, message))


def examine(filenames: list[str], namespace: str = "default") -> list[Examined]:
    documents = manifests.read(filenames)
    if not documents:
        raise UsageError(f"{', '.join(filenames)}: holds no object")
    found = [Examined(document, document.obj) for document in documents]
    for examined in found:
        try:
            _examine(examined, namespace)
        except InvalidError as error:
            examined.add(ERROR, str(error))
    return found


def _examine(examined: Examined, namespace: str) -> None:
    if examined.document.is_definition:
        spelled = {key: locations.spelling(examined.document, key) for key in ("id", "version", "specVersion")}
        plain = examined.obj | {key: text for key, text in spelled.items() if text}
        examined.obj = definition.as_sonata_flow(plain)
        if plain.get("id", name := objects.name(examined.obj)) != name:
            examined.add(NOTE, f"id: becomes {name}, to be a Kubernetes name; so does the path that it answers at")
    obj = examined.obj
    named = (resource for resource in features.RESOURCES if resource.kind.name == obj["kind"])
    resource = max(named, key=lambda resource: resource.serves(obj["apiVersion"]), default=None)
    # Kinds such as Configuration exist in other groups too.
    if resource is None or ("/" in obj["apiVersion"] and not _is_akin(obj["apiVersion"], resource)):
        examined.is_ours = False
        return
    for text in schema.unknown_fields(obj.get("spec"), schema.of(resource.spec), "spec"):
        examined.add(ERROR, text)
    examined.children, preview = _previewed(resource, obj, namespace)
    for path, problem in preview.findings:
        examined.add(WARNING, f"{path}: {problem}")
    for note in preview.unsupported:
        examined.add(NOTE, note)


def _is_akin(api_version: str, resource: Resource) -> bool:
    return api_version.partition("/")[0].split(".")[-2:] == resource.kind.group.split(".")[-2:]


def _previewed(resource: Resource, obj: Object, namespace: str) -> tuple[list[Object], Preview]:
    if not resource.serves(obj["apiVersion"]):
        raise InvalidError("apiVersion", f"{obj['apiVersion']} is not served; use {resource.kind.api_version}")
    given = obj.get("metadata", {})
    if isinstance(given, dict) and isinstance(prefix := given.get("generateName"), str):
        given = {"name": f"{prefix}x"} | given
    metadata = models.decode(given, _Metadata, "metadata")
    if not names.is_object_name(metadata.name):
        raise InvalidError("metadata.name", "must be at most 253 lower-case letters, digits, '-' and '.'")
    if resource.preview is None:
        models.decode(obj.get("spec", {}), resource.spec, "spec")
        return [], Preview([], ())

    namespace = metadata.namespace or namespace
    # Selectors hold the owner's UID, which only the API server can give. A stand-in keeps the output stable.
    uid = metadata.uid or str(uuid.uuid5(uuid.NAMESPACE_URL, resource.kind.path(namespace, metadata.name)))
    owner = obj | {"metadata": given | {"namespace": namespace, "uid": uid}}
    preview, children = resource.preview(owner), []
    for manifest in preview.manifests:
        is_here = manifest["metadata"].get("namespace", namespace) == namespace
        children.append(converge.as_child(manifest, owner) if is_here else converge.fingerprinted(manifest))
        if not metadata.uid:
            children[-1]["metadata"].pop("ownerReferences", None)  # applied with a stand-in, it would be collected
    return children, preview
