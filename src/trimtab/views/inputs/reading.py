"""Reading manifests, and checking each on its own."""

import difflib
from collections.abc import Iterator
from typing import Any

from trimtab import features
from trimtab.errors import UsageError
from trimtab.kube import objects
from trimtab.kube.objects import Object
from trimtab.runtime import names
from trimtab.runtime.crd import models, schema
from trimtab.runtime.failures import InvalidError
from trimtab.runtime.feature import Resource
from trimtab.views.inputs import files, locations, nulls
from trimtab.views.inputs.problems import ERROR, NOTE, WARNING, Input
from trimtab.workflows.flow import definition

_TOP: Object = {"properties": {key: {} for key in ("apiVersion", "kind", "metadata", "spec", "status")}}


class _Owner(models.Model):
    api_version: str
    kind: str
    name: str
    uid: str


class _Metadata(models.Model):
    name: str
    namespace: str = ""
    uid: str = ""
    generation: int = 0
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None
    owner_references: tuple[_Owner, ...] | None = None


class _Files(models.Model):
    data: dict[str, str] | None = None
    string_data: dict[str, str] | None = None


def read(filenames: list[str]) -> list[Input]:
    """Each object on its own: its kind, its metadata and the names of its fields."""
    documents = files.read(filenames)
    if not documents:
        raise UsageError(f"{', '.join(filenames)}: holds no object")
    found = [Input(document, document.obj) for document in documents]
    for given in found:
        try:
            _check_outline(given)
        except InvalidError as error:
            given.is_whole = False
            for each in (error, *error.further) if given.is_ours else ():
                given.add(ERROR, str(each))
    return found


def _check_outline(given: Input) -> None:
    if given.document.is_definition:
        spelled = {key: locations.spelling(given.document, key) for key in ("id", "version", "specVersion")}
        plain = given.obj | {key: text for key, text in spelled.items() if text}
        given.obj = definition.as_sonata_flow(plain)
        if plain.get("id", name := objects.name(given.obj)) != name:
            given.add(NOTE, f"id: becomes {name}, to be a Kubernetes name; so does the path that it answers at")
    obj = given.obj = nulls.pruned(given.obj)
    resource = _resource_meant(obj)
    given.is_ours = resource is not None
    if resource:
        unknown = schema.unknown_fields(obj.get("spec"), schema.of(resource.spec), "spec")
        for text in (*schema.unknown_fields(obj, _TOP, ""), *unknown):
            given.add(ERROR, text.removeprefix("."))
        for text in _unknown_in_embedded(obj.get("spec"), "spec"):  # an application leaves them out, and goes on
            given.add(WARNING, text)
        if obj["kind"] != resource.kind.name:
            raise InvalidError("kind", f"there is no {obj['kind']}; did you mean {resource.kind.name}?")
        if not resource.serves(obj["apiVersion"]):
            raise InvalidError("apiVersion", f"{obj['apiVersion']} is not served; use {resource.kind.api_version}")
    elif obj["apiVersion"] == "v1" and obj["kind"] in ("ConfigMap", "Secret"):
        models.decode(obj, _Files, "")
    metadata = obj.get("metadata", {})
    if isinstance(metadata, dict) and isinstance(prefix := metadata.get("generateName"), str):
        metadata = {"name": f"{prefix}x"} | metadata
    if not names.is_object_name(models.decode(metadata, _Metadata, "metadata").name) and resource:
        raise InvalidError("metadata.name", "must be at most 253 lower-case letters, digits, '-' and '.'")
    if resource and not isinstance(obj.get("spec", {}), dict):
        raise InvalidError("spec", "expected a map")


def _resource_meant(obj: Object) -> Resource | None:
    """Kinds such as Configuration exist in other groups too, and upstream has kinds that we lack."""
    akin = [r for r in features.RESOURCES if "/" not in obj["apiVersion"] or _is_akin(obj["apiVersion"], r)]
    spelt = [r.kind.name.lower() for r in akin if r.kind.name == obj["kind"] or "/" in obj["apiVersion"]]
    near = difflib.get_close_matches(obj["kind"].lower(), spelt, n=1, cutoff=0.92)
    named = (resource for resource in akin if resource.kind.name.lower() in near)
    return max(named, key=lambda resource: resource.serves(obj["apiVersion"]), default=None)


def _is_akin(api_version: str, resource: Resource) -> bool:
    return api_version.partition("/")[0].split(".")[-2:] == resource.kind.group.split(".")[-2:]


def _unknown_in_embedded(value: Any, path: str) -> Iterator[str]:
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _unknown_in_embedded(item, f"{path}[{index}]")
    elif isinstance(value, dict):
        is_object = "spec" in value and all(isinstance(value.get(key), str) for key in ("apiVersion", "kind"))
        if is_object and (resource := _resource_meant(value)):
            yield from schema.unknown_fields(value["spec"], schema.of(resource.spec), f"{path}.spec")
        for key, item in value.items():
            yield from _unknown_in_embedded(item, f"{path}.{key}")
