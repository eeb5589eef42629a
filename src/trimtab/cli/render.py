"""`trimtab render`."""

import uuid

import typer

from trimtab import features
from trimtab.cli import manifests
from trimtab.cli.options import Format
from trimtab.errors import UsageError
from trimtab.kube.objects import Object, dig
from trimtab.runtime import converge, models, names, schema
from trimtab.runtime.failures import InvalidError
from trimtab.runtime.feature import Resource


class _Metadata(models.Model):
    name: str
    namespace: str = ""
    uid: str = ""
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None


def show(filenames: list[str], namespace: str, output: Format) -> int:
    """Print the children of every valid object, and return the exit code."""
    documents = manifests.read(filenames)
    if not documents:
        raise UsageError(f"{', '.join(filenames)}: holds no object")
    children: list[Object] = []
    failed = False
    for document in documents:
        obj = document.obj
        where = f"{document.source}: {obj['kind']}/{dig(obj, 'metadata', 'name', default='(unnamed)')}"
        resource = max(
            (resource for resource in features.RESOURCES if resource.kind.name == obj["kind"]),
            key=lambda resource: resource.serves(obj["apiVersion"]),
            default=None,
        )
        if resource is None:
            typer.echo(f"skipped {where}: Trimtab does not render this kind", err=True)
            continue
        problems = list(schema.unknown_fields(obj.get("spec"), schema.of(resource.spec), "spec"))
        try:
            rendered, unsupported = _children(resource, obj, namespace)
        except InvalidError as error:
            problems.append(str(error))
        if problems:
            failed = True
            typer.echo("\n".join(f"error: {where}: {problem}" for problem in problems), err=True)
            continue
        for note in unsupported:
            typer.echo(f"warning: {where}: {note}", err=True)
        children += rendered

    if output is Format.JSON:
        typer.echo(manifests.as_json({"apiVersion": "v1", "kind": "List", "items": children}), nl=False)
    elif children:
        typer.echo(manifests.as_yaml(children), nl=False)
    return 1 if failed else 0


def _children(resource: Resource, obj: Object, namespace: str) -> tuple[list[Object], tuple[str, ...]]:
    if not resource.serves(obj["apiVersion"]):
        raise InvalidError("apiVersion", f"{obj['apiVersion']} is not served; use {resource.kind.api_version}")
    metadata = models.decode(obj.get("metadata", {}), _Metadata, "metadata")
    if not names.is_object_name(metadata.name):
        raise InvalidError("metadata.name", "must be at most 253 lower-case letters, digits, '-' and '.'")
    namespace = metadata.namespace or namespace
    # Selectors hold the owner's UID, which only the API server can give. A stand-in keeps the output stable.
    uid = metadata.uid or str(uuid.uuid5(uuid.NAMESPACE_URL, resource.kind.path(namespace, metadata.name)))
    owner = obj | {"metadata": obj["metadata"] | {"namespace": namespace, "uid": uid}}
    if resource.preview is None:
        models.decode(obj.get("spec", {}), resource.spec, "spec")
        return [], ()
    preview = resource.preview(owner)
    children = [converge.as_child(manifest, owner) for manifest in preview.manifests]
    if not metadata.uid:
        for child in children:
            child["metadata"].pop("ownerReferences", None)  # applied with a stand-in, the child would be collected
    return children, preview.unsupported
