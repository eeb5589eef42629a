"""The objects that an application is made of, on their way from its spec to a manifest."""

import contextlib
import copy
import dataclasses
import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import msgspec

from trimtab.kube import objects
from trimtab.kube.kinds import CLAIM, Kind
from trimtab.kube.objects import Object
from trimtab.runtime import failures, marks, names
from trimtab.runtime.crd import models
from trimtab.runtime.failures import InvalidError
from trimtab.workloads import claims
from trimtab.workloads.api import Reference
from trimtab.workloads.apps import api, fieldpaths
from trimtab.workloads.workload import APP, GENERATION

NAME = "app.oam.dev/name"
COMPONENT = "app.oam.dev/component"
ROLE = "app.oam.dev/resourceType"

_FOR_THE_MEMBERS = (marks.ROLLBACK, marks.KEEP)  # our other annotations speak of the application alone


@dataclass(eq=False, slots=True)
class Member:
    field: str  # in the application's spec
    manifest: Object
    kind: Kind | None  # None if the cluster does not serve it
    inputs: tuple[api.DataInput, ...] = ()
    outputs: tuple[api.DataOutput, ...] = ()
    set_paths: dict[fieldpaths.Path, str] = dataclasses.field(
        default_factory=dict
    )  # by a parameter or an input, with its place
    lacks_definition: str = ""  # the name of a trait's TraitDefinition, if there is none

    @property
    def title(self) -> str:
        return objects.title(self.manifest)

    @property
    def reference(self) -> Object:
        return {
            "apiVersion": self.manifest["apiVersion"],
            "kind": self.manifest["kind"],
            "name": objects.name(self.manifest),
        }


@dataclass(frozen=True, slots=True)
class Part:
    """What one entry of spec.components becomes."""

    component: str
    revision: str
    workload: Member
    traits: list[Member]
    scopes: tuple[api.ScopeEntry, ...]
    keeps_history: bool


class _Metadata(models.Model):
    name: str = ""
    labels: dict[str, str] = msgspec.field(default_factory=dict)
    annotations: dict[str, str] = msgspec.field(default_factory=dict)
    finalizers: tuple[str, ...] = ()


def as_member(embedded: Object, app: Object, labels: dict[str, str], at: str) -> Object:
    """Of its own metadata only what a person would write is kept, so it cannot choose a namespace or an owner."""
    manifest: Object = {
        key: value for key, value in objects.without_nulls(embedded).items() if value or key != "status"
    }
    own = models.decode(manifest.get("metadata", {}), _Metadata, f"{at}.metadata")
    if own.name and not names.is_object_name(own.name):
        raise InvalidError(f"{at}.metadata.name", f"{own.name!r} must be lower-case letters, digits, '-' and '.'")
    passed_on = {
        key: value
        for key, value in objects.annotations(app).items()
        if "last-applied" not in key and (key in _FOR_THE_MEMBERS or not key.startswith(marks.PREFIX))
    }
    notes = passed_on | own.annotations | {GENERATION: str(app["metadata"].get("generation", 1))}
    ours = {key: names.shortened(value) for key, value in ({NAME: objects.name(app)} | labels).items()}
    metadata: Object = {
        "name": own.name,
        "labels": objects.labels(app) | {APP: ours[NAME]} | own.labels | ours,
        "annotations": notes,
    }
    if own.finalizers:
        metadata["finalizers"] = list(own.finalizers)
    manifest["metadata"] = metadata
    if objects.is_of(manifest, CLAIM):
        notes |= claims.keeping(manifest)
    elif marks.KEEP not in own.annotations and notes.get(marks.KEEP) != "false":
        notes.pop(marks.KEEP, None)  # on the application it speaks of claims, and they are kept anyway
    return manifest


def with_values(
    workload: Object, spec: api.ComponentSpec, entry: api.ComponentEntry, at: str, source: str
) -> tuple[Object, dict[fieldpaths.Path, str]]:
    """The workload with the entry's parameters, and the paths that they set. `source` names the Component."""
    declared = {parameter.name: index for index, parameter in enumerate(spec.parameters)}
    given = {value.name: value.value for value in entry.parameter_values}
    for index, value in enumerate(entry.parameter_values):
        if value.name not in declared:
            problem = f"{source} declares no parameter {value.name}; it has {', '.join(declared) or 'none'}"
            raise InvalidError(f"{at}.parameterValues[{index}].name", problem)
    workload, paths = copy.deepcopy(workload), {}
    for index, parameter in enumerate(spec.parameters):
        if parameter.required and parameter.name not in given:
            raise InvalidError(f"{at}.parameterValues", f"{source} requires the parameter {parameter.name}; add it")
        for number, text in enumerate(parameter.field_paths if parameter.name in given else ()):
            place = f"{at}: {source} spec.parameters[{index}].fieldPaths[{number}]"
            path = fieldpaths.parse(text, place)
            fieldpaths.put(workload, path, given[parameter.name], place)
            paths[path] = place
    return workload, paths


def is_same(reference: Reference | None, member: Member) -> bool:
    return reference is not None and (reference.kind, reference.name) == (
        member.manifest["kind"],
        objects.name(member.manifest),
    )


@contextlib.contextmanager
def within(place: str) -> Iterator[None]:
    """Say of an error in an embedded object where that is."""
    try:
        yield
    except InvalidError as error:
        failures.raise_all(
            InvalidError(f"{place} {each.field}", each.problem) for each in itertools.chain([error], error.further)
        )
