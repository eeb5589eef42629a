"""A program's parameters, for when no server can be asked. `tools/catalog.py` makes the lists from real servers."""

import functools
from importlib import resources

import msgspec

from trimtab.kube.objects import Object


class Parameter(msgspec.Struct, omit_defaults=True):
    rule: Object
    dynamic: bool = False
    immutable: bool = False
    file_only: bool = False  # the server takes it from the file, and cannot be asked about it
    # What MySQL cannot be asked without setting it:
    choices: list[str] = []  # in the order that gives each its number
    ignores_case: bool = False


class Catalog(msgspec.Struct):
    versions: list[str]
    parameters: dict[str, Parameter]


@functools.cache
def of(profile: str) -> Catalog:
    listed = resources.files(__package__) / profile / "parameters.json"
    return msgspec.json.decode(listed.read_bytes(), type=Catalog)
