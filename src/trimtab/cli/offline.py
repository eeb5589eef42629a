"""What can be said about manifests with no cluster. Every command that takes -f starts from this."""

import asyncio
import difflib
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec

from trimtab import features
from trimtab.cli import locations, manifests
from trimtab.cli.forecast import Change, Forecast
from trimtab.errors import UsageError
from trimtab.kube import objects
from trimtab.kube.manifests import Document
from trimtab.kube.objects import Object, dig
from trimtab.runtime import models, names, schema
from trimtab.runtime.failures import InvalidError, StepError
from trimtab.runtime.feature import Resource
from trimtab.workflows.flow import definition
from trimtab.workloads.apps import members
from trimtab.workloads.kinds import COMPONENT

ERROR = "error"  # the object cannot be applied
WARNING = "warning"  # it can, and is probably wrong
NOTE = "note"  # a field has no effect, or something that the object needs is not in the input

_OF_A_MEMBER = re.compile(
    r"(?P<entry>spec\.components\[(?P<index>\d+)])(?P<trait>\.traits\[\d+])?: (?!Component/)\w+/\S+ (?P<rest>spec\..*)"
)
_TOP: Object = {"properties": {key: {} for key in ("apiVersion", "kind", "metadata", "spec", "status")}}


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
        return f"{self.field}: {self.message}" if self.field else self.message

    def __str__(self) -> str:
        return f"{self.file}{f':{self.line}' if self.line else ''}: {self.severity}: {self.object}: {self.text}"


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


@dataclass(slots=True)
class Examined:
    document: Document
    obj: Object  # a plain definition has become a SonataFlow
    is_ours: bool = True
    is_whole: bool = True  # it has a kind and metadata that can be worked with
    children: list[Object] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)

    @property
    def title(self) -> str:
        name = dig(self.obj, "metadata", "name") or dig(self.obj, "metadata", "generateName") or "(unnamed)"
        return f"{self.obj.get('kind', 'workflow')}/{name}"

    @property
    def is_valid(self) -> bool:
        return all(problem.severity != ERROR for problem in self.problems)

    def add(self, severity: str, text: str) -> None:
        """`text` begins with the path of its field, if it has one."""
        path, found, message = text.partition(": ")
        if not found or " " in path or "/" in path.partition("[")[0]:
            path, message = "", text
        if self.document.is_definition:
            path = "id" if path == "metadata.name" else path.removeprefix("spec.flow.")
        if all((known.field, known.message) != (path, message) for known in self.problems):
            line = locations.line(self.document, path)
            self.problems.append(Problem(self.document.source, line, severity, self.title, path, message))


def read(filenames: list[str]) -> list[Examined]:
    """Each object on its own: its kind, its metadata and the names of its fields."""
    documents = manifests.read(filenames)
    if not documents:
        raise UsageError(f"{', '.join(filenames)}: holds no object")
    found = [Examined(document, document.obj) for document in documents]
    for examined in found:
        try:
            _check_outline(examined)
        except InvalidError as error:
            examined.is_whole = False
            for each in (error, *error.further) if examined.is_ours else ():
                examined.add(ERROR, str(each))
    return found


def examine(filenames: list[str], namespace: str = "default", dev_image: str | None = None) -> list[Examined]:
    """All the objects together, as their controllers would see them."""
    found = read(filenames)
    asyncio.run(_rehearse([examined for examined in found if examined.is_whole], namespace, dev_image))
    return found


def in_order(found: list[Examined]) -> list[Examined]:
    """Namespaces come before what is in them."""
    return sorted(found, key=lambda examined: examined.obj.get("kind") != "Namespace")


def is_refusal(error: Exception) -> bool:
    """As opposed to a wait for something that may come."""
    return not isinstance(error, StepError) or (error.stalled and error.is_own_fault)


async def _rehearse(found: list[Examined], namespace: str, dev_image: str | None) -> None:
    forecast = Forecast(None, dev_image)
    # A saved status describes a cluster that is not here.
    given = [await forecast.give({k: v for k, v in each.obj.items() if k != "status"}, namespace) for each in found]
    await forecast.unfold()
    components = {objects.name(c.obj): e for e, c in zip(found, given, strict=True) if objects.is_of(c.obj, COMPONENT)}
    for examined, root in zip(found, given, strict=True):
        for change in root.walk():
            for severity, text in _problems(change):
                source, traced = _traced(examined, change, text, components)
                source.add(severity, traced)
            for child in (child.manifest for child in change.children if child.manifest):
                if change is not root or not dig(examined.obj, "metadata", "uid"):  # it would name a stand-in
                    child = child | {"metadata": {k: v for k, v in child["metadata"].items() if k != "ownerReferences"}}
                examined.children.append(child)


def _problems(change: Change) -> Iterator[tuple[str, str]]:
    if isinstance(error := change.error, InvalidError):
        yield from ((ERROR, str(each)) for each in (error, *error.further))
    elif isinstance(error, StepError):
        yield ERROR if is_refusal(error) else NOTE, error.cause
    yield from ((WARNING, f"{path}: {problem}") for path, problem in change.preview.findings)
    yield from ((NOTE, note) for note in (*change.preview.unsupported, *change.preview.remarks))


def _traced(root: Examined, change: Change, text: str, components: dict[str, Examined]) -> tuple[Examined, str]:
    """Move what is said of an application's member to where that was written."""
    if not change.is_given:
        labels = objects.labels(change.obj)
        source = components.get(labels.get(members.COMPONENT, "")) if labels.get(members.ROLE) == "WORKLOAD" else None
        is_there = source and text.startswith("spec")
        return (
            (source, f"spec.workload.{text}") if source and is_there else (root, f"{objects.title(change.obj)}: {text}")
        )
    if (found := _OF_A_MEMBER.fullmatch(text)) is None:
        return root, text
    if found["trait"]:
        return root, f"{found['entry']}{found['trait']}.trait.{found['rest']}"
    source = components.get(root.obj["spec"]["components"][int(found["index"])].get("componentName"))
    return (source, f"spec.workload.{found['rest']}") if source else (root, text)


def _check_outline(examined: Examined) -> None:
    if examined.document.is_definition:
        spelled = {key: locations.spelling(examined.document, key) for key in ("id", "version", "specVersion")}
        plain = examined.obj | {key: text for key, text in spelled.items() if text}
        examined.obj = definition.as_sonata_flow(plain)
        if plain.get("id", name := objects.name(examined.obj)) != name:
            examined.add(NOTE, f"id: becomes {name}, to be a Kubernetes name; so does the path that it answers at")
    obj = examined.obj
    resource = _resource_meant(obj)
    examined.is_ours = resource is not None
    if resource:
        unknown = schema.unknown_fields(obj.get("spec"), schema.of(resource.spec), "spec")
        for text in (*schema.unknown_fields(obj, _TOP, ""), *unknown):
            examined.add(ERROR, text.removeprefix("."))
        for text in _unknown_in_embedded(obj.get("spec"), "spec"):  # an application leaves them out, and goes on
            examined.add(WARNING, text)
        if obj["kind"] != resource.kind.name:
            raise InvalidError("kind", f"there is no {obj['kind']}; did you mean {resource.kind.name}?")
        if not resource.serves(obj["apiVersion"]):
            raise InvalidError("apiVersion", f"{obj['apiVersion']} is not served; use {resource.kind.api_version}")
    elif obj["apiVersion"] == "v1" and obj["kind"] in ("ConfigMap", "Secret"):
        models.decode(obj, _Files, "")
    given = obj.get("metadata", {})
    if isinstance(given, dict) and isinstance(prefix := given.get("generateName"), str):
        given = {"name": f"{prefix}x"} | given
    if not names.is_object_name(models.decode(given, _Metadata, "metadata").name) and resource:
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
