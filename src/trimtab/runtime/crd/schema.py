"""Structural OpenAPI schemas, as CRDs need them, from typed models."""

import ast
import difflib
import functools
import inspect
import itertools
import re
import sys
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import inspect as types

from trimtab.kube.objects import Object

_ANYTHING = "x-kubernetes-preserve-unknown-fields"


@functools.cache
def of(model: type[msgspec.Struct]) -> Object:
    return _schema(types.type_info(model))


def at(schema: Object, path: str) -> Object:
    """The part of a schema for a path such as `.containers[0].name`."""
    for field in re.findall(r"\.(\w+)|\[[^]]*\]", path):
        schema = schema["properties"][field] if field else schema.get("items") or schema["additionalProperties"]
    return schema


def unknown_fields(value: Any, schema: Object, path: str) -> Iterator[str]:
    """Describe each field that the API server would drop."""
    if isinstance(value, list) and "items" in schema:
        for index, item in enumerate(value):
            yield from unknown_fields(item, schema["items"], f"{path}[{index}]")
    elif isinstance(value, dict) and "properties" in schema:
        for key, item in value.items():
            if key in schema["properties"]:
                yield from unknown_fields(item, schema["properties"][key], f"{path}.{key}")
            elif _ANYTHING not in schema:
                near = difflib.get_close_matches(key, schema["properties"], n=1)
                yield f"{path}.{key}: unknown field; " + (f"did you mean {near[0]}?" if near else "remove it")


def _schema(type_: types.Type) -> Object:
    match type_:
        case types.Metadata():
            return _schema(type_.type) | (type_.extra_json_schema or {})
        case types.StructType():
            return _struct(type_)
        case types.UnionType():
            return _union([member for member in type_.types if not isinstance(member, types.NoneType)])
        case types.ListType() | types.VarTupleType():
            return _given(type="array", items=_schema(type_.item_type), minItems=type_.min_length)
        case types.DictType(value_type=types.AnyType()):
            return {"type": "object", _ANYTHING: True}
        case types.DictType(value_type=types.UnionType(includes_none=True)):
            return {"type": "object", "additionalProperties": _schema(type_.value_type) | {"nullable": True}}
        case types.DictType():
            return {"type": "object", "additionalProperties": _schema(type_.value_type)}
        case types.LiteralType():
            return {"type": "string", "enum": list(type_.values)}
        case types.StrType():
            return _given(type="string", pattern=type_.pattern, maxLength=type_.max_length)
        case types.IntType():
            return _given(type="integer", minimum=type_.ge, maximum=type_.le)
        case types.FloatType():
            return _given(type="number", minimum=type_.ge)
        case types.AnyType():
            return {_ANYTHING: True}
        case types.BoolType():
            return {"type": "boolean"}
        case types.DateTimeType():
            return {"type": "string", "format": "date-time"}
    raise TypeError(f"{type_} has no structural schema")


def _union(members: list[types.Type]) -> Object:
    if len(members) == 1:
        return _schema(members[0])
    if {type(member) for member in members} == {types.IntType, types.StrType}:
        return {"x-kubernetes-int-or-string": True}
    return {_ANYTHING: True}  # a structural schema has no other unions, so the controller checks the type


def _struct(struct: types.StructType) -> Object:
    descriptions = _field_docstrings(struct.cls)
    nullable = {"nullable": True} if getattr(struct.cls, "takes_nulls", False) else {}
    own = {f.name: {"description": descriptions[f.name]} | ({} if f.required else nullable) for f in struct.fields}
    return _given(
        type="object",
        description=_one_line(struct.cls.__doc__ or "") or None,
        properties={f.encode_name: _schema(f.type) | own[f.name] for f in struct.fields},
        required=[field.encode_name for field in struct.fields if field.required] or None,
        **{_ANYTHING: getattr(struct.cls, "keeps_unknown_fields", None)},
    )


@functools.cache
def _field_docstrings(model: type) -> dict[str, str]:
    """Python discards the string under a field, so it is read from the source."""
    found: dict[str, str] = {}
    for cls in reversed(model.__mro__):
        if issubclass(cls, msgspec.Struct) and cls is not msgspec.Struct:
            definition = _classes(cls.__module__)[cls.__name__]
            for pair in itertools.pairwise(ast.iter_child_nodes(definition)):
                match pair:
                    case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                        found[name] = _one_line(text)
    return found


@functools.cache
def _classes(module: str) -> dict[str, ast.ClassDef]:
    tree = ast.parse(inspect.getsource(sys.modules[module]))
    return {node.name: node for node in ast.walk(tree) if isinstance(node, ast.ClassDef)}


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _given(**keywords: Any) -> Object:
    return {key: value for key, value in keywords.items() if value is not None}
