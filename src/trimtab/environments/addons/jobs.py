"""A job: as its file spells it, and as it is run."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from msgspec import field

from trimtab.environments.addons.actions import GetSecret, SetVault
from trimtab.environments.addons.forwarding import Forward
from trimtab.environments.addons.waits import Wait
from trimtab.environments.errors import RunError
from trimtab.kube import manifests, objects
from trimtab.kube.objects import Object
from trimtab.runtime.crd import models
from trimtab.runtime.crd.models import Model
from trimtab.runtime.failures import InvalidError

M = TypeVar("M", bound=Model)

_FREE_FORM = ("defaults", "values", "data")


class Entry(Model, forbid_unknown_fields=True):
    tmplt: str = ""
    wait: str = ""
    action: str = ""
    values: dict[str, Any] = field(default_factory=dict)
    port_forward: str = ""


class StoreSpec(Model, forbid_unknown_fields=True):
    namespace: str = ""
    name: str = ""
    x: dict[str, str | int] = field(default_factory=dict)


class Prune(Model, forbid_unknown_fields=True):
    labels: dict[str, str | int] = field(default_factory=dict)
    store: StoreSpec = field(default_factory=StoreSpec)


class JobFile(Model):
    """Other keys are allowed here, since they may hold YAML anchors."""

    steps: tuple[Entry, ...]  # required: a job that has lost the key by accident would prune everything
    defaults: dict[str, Any] = field(default_factory=dict)
    prune: Prune = field(default_factory=Prune)


@dataclass(frozen=True, slots=True)
class Apply:
    manifests: list[Object]


Work = Apply | Wait | GetSecret | SetVault


@dataclass(frozen=True, slots=True)
class Step:
    title: str
    entry: Entry
    forward: Forward | None = None
    work: Work | None = None  # None if it can be rendered only once an earlier step has fetched its Secret


@dataclass(frozen=True, slots=True)
class Job:
    name: str
    folder: Path
    file: JobFile
    steps: tuple[Step, ...] = ()


def one_map(text: str, source: str) -> Object:
    """The content of a job file or an action."""
    match [document for document in manifests.values(text, source) if document is not None]:
        case [dict() as content]:
            return content
        case []:
            raise RunError(f"{source}: is empty")
        case [_]:
            raise RunError(f"{source}: is not a YAML map of keys and values")
        case _:
            raise RunError(f"{source}: holds several YAML documents; remove the --- lines between them")


def decode(content: Object, model: type[M], source: str) -> M:
    try:
        return models.decode(objects.without_nulls(content, _FREE_FORM), model, "")
    except InvalidError as error:
        raise RunError(f"{source}: {str(error).lstrip('.: ')}") from None
