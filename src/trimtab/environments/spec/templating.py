"""Rendering the *.tmplt files of Terraform code, with the spec as a Go program would show it."""

import difflib
import functools
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec import inspect as types

from trimtab.environments import api
from trimtab.environments.code import paths
from trimtab.environments.errors import RunError
from trimtab.environments.spec import hcl
from trimtab.errors import TrimtabError, UsageError
from trimtab.runtime.crd import models, schema

SUFFIX = ".tmplt"

_SKIPPED = (".terraform", ".git")
_GO_NAMES = {name.lower(): name for name in ("URL", "ID", "AAD", "AZ", "VNetCIDR", "DNS", "VMSize", "SKU", "MKV")}
_TO_JSON = ("toJson", "toPrettyJson", "toRawJson", "mustToJson", "mustToPrettyJson", "mustToRawJson")
_NO_FIELDS = re.compile(r"attribute '(\w+)' is not allowed")  # gotpl's words for a field of nil, or of a string

_Functions = Mapping[str, Callable[..., object]]


def render_all(
    main: Path, tree: Path, infra: api.Infra, clusters: Sequence[api.Cluster], env: Mapping[str, str]
) -> None:
    """Render each template under `main` beside itself. `env` is all that templates see as the environment. Blocks."""
    tree = tree.resolve()
    found = [path.relative_to(tree) for path in _templates(paths.within(tree, main, "spec.infra.main"))]
    functions = _functions(env) if found else {}
    for path in found:
        # New data for each, since Sprig's `set` and `merge` change a map in place.
        data = _Struct({"Infra": _struct(infra), "Clusters": list(map(_struct, clusters))})
        _write(tree, path.with_name(path.name.removesuffix(SUFFIX)), _render(path, _read(tree, path), data, functions))


def _templates(main: Path) -> Iterator[Path]:
    for folder, folders, files in os.walk(main):
        folders[:] = sorted(name for name in folders if name not in _SKIPPED)
        yield from (Path(folder, name) for name in sorted(files) if Path(name).suffix == SUFFIX)


def _read(tree: Path, path: Path) -> str:
    from trimtab.kube import manifests  # imported late: it brings two YAML libraries, and most code has no template

    try:
        content = paths.within(tree, path, "a template").read_bytes()
    except OSError as error:
        raise RunError(f"cannot read the template {path}: {error.strerror}; repair or remove it") from None
    try:
        return manifests.decode(content, f"the template {path}")
    except UsageError as error:
        raise RunError(str(error)) from None


def _write(tree: Path, path: Path, text: str) -> None:
    paths.within(tree, path, "a template's output")
    try:
        # A new file, since one that exists may be readable by all, or a link to another, and the text may hold secrets.
        (tree / path).unlink(missing_ok=True)
        (tree / path).touch(0o600, exist_ok=False)
        (tree / path).write_bytes(text.encode(errors="replace"))
    except OSError as error:
        raise RunError(f"cannot write {path}: {error.strerror}; rename it or its template") from None


def _render(path: Path, source: str, data: "_Struct", functions: _Functions) -> str:
    from trimtab import templates  # imported late, like gotpl itself: it is slow, and most code has no template

    try:
        return templates.render(str(path), source, data, functions)
    except TrimtabError as error:
        raise RunError(_NO_FIELDS.sub(r"\1 is read from a value that is unset or has no fields", str(error))) from None


# Go's values. Both are dictionaries, which is all that gotpl's sandbox and Sprig's functions take.


class _Struct(dict[str, Any]):
    def __init__(self, fields: Mapping[str, Any], model: models.Model | None = None) -> None:
        super().__init__(fields)
        self.model = model

    def __gotemplate_lookup__(self, field: str) -> object:
        if field in self:
            return self[field]
        from gotpl import TemplateExecutionError  # to which gotpl adds the line

        by_lower = {name.lower(): name for name in self}
        near = difflib.get_close_matches(field.lower(), by_lower, n=1)
        fix = f"did you mean {by_lower[near[0]]}?" if near else f"use one of {', '.join(self)}"
        raise TemplateExecutionError(f"there is no field {field}; {fix}")


class _Map(dict[str, Any]):
    def __init__(self, entries: Mapping[str, Any], zero: object) -> None:
        super().__init__(entries)
        self.zero = zero


def _struct(model: models.Model) -> _Struct:
    fields = {}
    for field in _upstream_fields(type(model)):
        value = getattr(model, field.name)
        is_pointer = isinstance(model, api.Budget)  # so that no limit differs from 0
        fields[_go_name(field.encode_name)] = value if is_pointer else _go_value(value, field.type)
    return _Struct(fields, model)


@functools.cache
def _upstream_fields(model: type[models.Model]) -> list[types.Field]:
    info, described = types.type_info(model), schema.of(model)["properties"]
    assert isinstance(info, types.StructType)
    return [field for field in info.fields if not described[field.encode_name]["description"].startswith("(Trimtab)")]


def _go_name(name: str) -> str:
    return _GO_NAMES.get(name.lower(), name[0].upper() + name[1:])


def _go_value(value: Any, type_: types.Type) -> object:
    match type_:
        case types.UnionType():
            return _go_value(value, next(member for member in type_.types if not isinstance(member, types.NoneType)))
        case types.StructType():
            return None if value is None else _struct(value)
        case types.VarTupleType():
            return [_go_value(item, type_.item_type) for item in value]
        case types.DictType(value_type=held):
            zero = _go_value(held.cls() if isinstance(held, types.StructType) else None, held)
            return _Map({key: _go_value(value[key], held) for key in sorted(value)}, zero)
        case types.IntType():
            return value or 0
    return value or ""


def _functions(env: Mapping[str, str]) -> _Functions:
    from gotpl.funcs import sprig

    def with_manifest_names(to_json: Callable[[object], object]) -> Callable[[object], object]:
        return lambda value: to_json(_plain(value, _json_fields))

    library = sprig.text_func_map(environ=env)
    return {
        "env": library["env"],
        "expandenv": library["expandenv"],
        "index": _index,
        "toHCL": lambda value: hcl.dumps(_plain(value, _hcl_fields)),
        **{name: with_manifest_names(library[name]) for name in _TO_JSON},
    }


def _index(value: object, *keys: Any) -> object:
    """As gotpl's, but a key that a typed map lacks gives the zero value of what the map holds."""
    for key in keys:
        match value:
            case _Struct():
                value = value.__gotemplate_lookup__(str(key))
            case dict():
                value = value.get(key, value.zero if isinstance(value, _Map) else None)
            case list() | tuple() | str():
                items = value.encode() if isinstance(value, str) else value
                if type(key) is not int or not 0 <= key < len(items):
                    raise ValueError(f"there is no item {key!r} among {len(items)}")
                value = items[key]
            case _:
                raise ValueError("the value is not a map or a list")
    return value


def _plain(value: object, fields_of: Callable[[_Struct], Mapping[str, object]]) -> object:
    """With maps in key order, and each struct as the fields that an encoder in Go would find."""
    match value:
        case _Struct():
            return {name: _plain(item, fields_of) for name, item in fields_of(value).items()}
        case dict():
            return {key: _plain(value[key], fields_of) for key in sorted(value)}
        case list() if value:  # an empty one may be Sprig's nil list, which it knows by its type
            return [_plain(item, fields_of) for item in value]
    return value


def _json_fields(struct: _Struct) -> Mapping[str, object]:
    if struct.model is None:
        return struct
    named = {f.encode_name: struct[_go_name(f.encode_name)] for f in _upstream_fields(type(struct.model))}
    is_pointer = isinstance(struct.model, api.Budget)
    return {name: value for name, value in named.items() if value or (is_pointer and value == 0)}


def _hcl_fields(struct: _Struct) -> Mapping[str, object]:
    if not isinstance(route := struct.model, api.Route):
        return struct
    fields = {"name": route.name, "address_prefix": route.address_prefix, "next_hop_type": route.next_hop_type}
    return fields | ({"next_hop_in_ip_address": route.next_hop_in_ip_address} if route.next_hop_in_ip_address else {})
