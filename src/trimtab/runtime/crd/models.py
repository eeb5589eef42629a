"""The base of the typed API models, and reading objects into them."""

import re
from collections.abc import Iterator
from types import UnionType
from typing import Annotated, Any, ClassVar, TypeVar, Union, get_args, get_origin

import msgspec

from trimtab.kube.objects import Object
from trimtab.runtime import failures
from trimtab.runtime.crd import schema
from trimtab.runtime.failures import InvalidError

FIXED = msgspec.Meta(
    extra_json_schema={
        "x-kubernetes-validations": [{"rule": "self == oldSelf", "message": "cannot change; make a new object"}]
    }
)


class Model(msgspec.Struct, rename="camel", omit_defaults=True):
    """The docstring under each field becomes its description in the CRD."""


class OpenModel(Model):
    """The API server keeps the fields that it does not declare. Code that needs them reads the object itself."""

    keeps_unknown_fields: ClassVar[bool] = True


M = TypeVar("M", bound=Model)

_TYPE_WORDS = {"str": "a string", "int": "an integer", "float": "a number", "bool": "true or false"}
_TYPE_WORDS |= {"array": "a list", "object": "a map"}


def decode(value: Any, model: type[M], at: str) -> M:
    """Read the value found at path `at` of an object, or raise InvalidError."""
    try:
        return msgspec.convert(value, model)
    except msgspec.ValidationError:
        failures.raise_all(_explained(problem, model, at, path) for problem, path in _problems(value, model, ""))
        raise


def encode(model: Model) -> Object:
    plain: Object = msgspec.json.decode(msgspec.json.encode(model))
    return plain


def as_text(value: Any) -> str:
    """A string as it is, nothing for null, and anything else as JSON."""
    return value if isinstance(value, str) else "" if value is None else msgspec.json.encode(value).decode()


def _problems(value: Any, type_: Any, path: str) -> Iterator[tuple[str, str]]:
    """msgspec stops at the first mistake, so each part of a faulty value is tried on its own."""
    try:
        msgspec.convert(value, type_)
    except msgspec.ValidationError as error:
        problem, found, where = str(error).rpartition(" - at `")
        own = (problem, path + where.rpartition("$")[2].rstrip("`")) if found else (where, path)
        yield from list(_problems_within(value, type_, path)) or [own]


def _problems_within(value: Any, type_: Any, path: str) -> Iterator[tuple[str, str]]:
    origin, parts = get_origin(type_), get_args(type_)
    if origin in (Annotated, Union, UnionType):
        for part in parts[:1] if origin is Annotated else parts:
            yield from _problems_within(value, part, path)
    elif origin in (tuple, list) and isinstance(value, list):
        for index, item in enumerate(value):
            yield from _problems(item, parts[0], f"{path}[{index}]")
    elif isinstance(type_, type) and issubclass(type_, Model) and isinstance(value, dict):
        for field in msgspec.structs.fields(type_):
            if field.encode_name in value:
                yield from _problems(value[field.encode_name], field.type, f"{path}.{field.encode_name}")
            elif field.required:
                yield f"Object missing required field `{field.encode_name}`", path


def _explained(problem: str, model: type[Model], at: str, path: str) -> InvalidError:
    at, path = (at, path) if at else ("", path.lstrip("."))
    if missing := re.fullmatch(r"Object missing required field `(.+)`", problem):
        return InvalidError(f"{at}{path}.{missing[1]}", "is required; add it")
    if problem.startswith("Invalid enum value"):
        allowed = ", ".join(repr(value) for value in schema.at(schema.of(model), path)["enum"] if value)
        return InvalidError(at + path, f"{problem.removeprefix('Invalid enum value ')} is not one of {allowed}")
    if problem == "Expected `array` of length >= 1":
        return InvalidError(at + path, "is empty; add at least one")
    hint = "; put it in quotes" if re.fullmatch(r"Expected `str( \| null)?`, got `(int|float|bool)`", problem) else ""
    words = re.sub(r"`([a-z |]+)`", lambda types: _in_words(types[1]), problem)
    return InvalidError(at + path, words[0].lower() + words[1:] + hint)


def _in_words(types: str) -> str:
    return " or ".join(_TYPE_WORDS.get(name, name) for name in types.split(" | ") if name != "null") or "null"
