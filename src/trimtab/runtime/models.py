"""The base of the typed API models, and reading objects into them."""

import re
from typing import Any, ClassVar, TypeVar

import msgspec

from trimtab.kube.objects import Object
from trimtab.runtime import schema
from trimtab.runtime.failures import InvalidError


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
    except msgspec.ValidationError as error:
        problem, found, where = str(error).rpartition(" - at `")
        path = where.rpartition("$")[2].rstrip("`") if found else ""
        raise _explained(problem if found else where, model, at, path) from None


def encode(model: Model) -> Object:
    plain: Object = msgspec.json.decode(msgspec.json.encode(model))
    return plain


def as_text(value: Any) -> str:
    """A string as it is, nothing for null, and anything else as JSON."""
    return value if isinstance(value, str) else "" if value is None else msgspec.json.encode(value).decode()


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
