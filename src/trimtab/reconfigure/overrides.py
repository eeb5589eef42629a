"""Overrides: the values that we keep in a file, whatever else its owner writes there. All of this is pure."""

import contextlib
from collections.abc import Iterable

import msgspec

from trimtab.formats import EditError
from trimtab.kube.objects import Object
from trimtab.reconfigure import changes, values
from trimtab.reconfigure.api.configuration import ConfigurationSpec
from trimtab.reconfigure.constraint import Constraint
from trimtab.reconfigure.errors import RefusedError
from trimtab.reconfigure.target import Files, Target


class Override(msgspec.Struct, frozen=True):
    """It is stored in revisions' Secrets, so fields may only be added."""

    item: str
    file: str
    name: str  # empty for the whole content
    value: str | None  # None keeps the parameter out of the file


Overrides = frozenset[Override]


def of(spec: ConfigurationSpec) -> Overrides:
    found = set()
    for item in spec.config_item_details:
        for file, given in item.config_file_params.items():
            found |= {Override(item.name, file, name, value) for name, value in given.parameters.items()}
            if given.content:
                found.add(Override(item.name, file, "", given.content))
    return frozenset(found)


def as_items(items: list[Object], overrides: Overrides) -> list[Object]:
    """A Configuration's `configItemDetails`, with these overrides in place of its own."""
    updated = {item["name"]: {k: v for k, v in item.items() if k != "configFileParams"} for item in items}
    for override in (o for o in overrides if o.item in updated):
        file = updated[override.item].setdefault("configFileParams", {}).setdefault(override.file, {})
        if override.name:
            file.setdefault("parameters", {})[override.name] = override.value
        else:
            file["content"] = override.value
    return list(updated.values())


def merged(target: Target, earlier: Iterable[Override], later: Iterable[Override]) -> Overrides:
    """The later of two for one parameter wins, however each spells it."""
    items = {source.name for source in target.sources}
    return frozenset({slot(target, o): o for o in (*earlier, *later) if o.item in items}.values())


def slot(target: Target, override: Override) -> tuple[str, str]:
    """The key of the file, and the parameter's canonical name."""
    source = target.source(override.item)
    constraint = source.constraint_of(override.file)
    name = constraint.format.canonical(override.name) if constraint and override.name else override.name
    return source.key(override.file), name


def applied(target: Target, files: Files, overrides: Iterable[Override]) -> Files:
    """Edit the files in place. Raises RefusedError with every problem."""
    result, problems = dict(files), []
    for override in sorted(overrides, key=lambda o: (o.item, o.file, o.name)):
        try:
            key = target.source(override.item).key(override.file)
            result[key] = _edited(target, result, key, override)
        except (RefusedError, EditError) as error:
            problems.append(str(error))
    if problems:
        raise RefusedError("; ".join(dict.fromkeys(problems)))
    return result


def released(target: Target, files: Files, base: Files, old: Overrides, new: Overrides) -> Files:
    """The files with each override that is in `old` alone given back to its value in `base`."""
    kept = {slot(target, override) for override in new}
    result = dict(files)
    for key, name in sorted({slot(target, override) for override in merged(target, old, ())} - kept):
        constraint = target.place(key).constraint
        if name and constraint and key in result and key in base:
            result[key] = _as_in(constraint, key, result[key], name, base[key])
        elif key in base:
            result[key] = base[key]
        else:
            result.pop(key, None)
    return result


def undone(target: Target, files: Files, before: Files, after: Files) -> Files:
    """Take our change from `before` to `after` out of the files, and leave what others have written since."""
    result = dict(files)
    for key in (key for key in after if before.get(key) != after[key] and key in files):
        constraint = target.place(key).constraint
        if files[key] == after[key] and key in before:
            result[key] = before[key]
        elif files[key] == after[key]:
            del result[key]
        elif constraint and key in before:
            with contextlib.suppress(RefusedError, EditError):  # what they wrote does not parse, so it is all theirs
                present = changes.read(constraint, key, files[key])
                for change in changes.between(target, {key: before[key]}, {key: after[key]}):
                    if change.name and getattr(present.get(change.name), "value", None) == change.new:
                        result[key] = _as_in(constraint, key, result[key], change.name, before[key])
    return result


def reaching(target: Target, files: Files, goal: Files) -> list[Override]:
    """The overrides that give the files the meaning of `goal`."""
    found = []
    for change in changes.between(target, files, goal):
        place = target.place(change.key)
        if change.name:
            found.append(Override(place.item, place.file, change.name, change.new))
        elif change.key in goal and not place.constraint:
            found.append(Override(place.item, place.file, "", goal[change.key]))
    return found


def _edited(target: Target, files: Files, key: str, override: Override) -> str:
    source, place = target.source(override.item), target.place(key)
    constraint = source.constraint_of(override.file)
    if key not in files and (override.name or constraint):
        known = [other.partition("/")[2] for other in files if other.startswith(source.key(""))]
        raise RefusedError(f"configuration {source.name} has no file {override.file}; it has {', '.join(known)}")
    if not place.is_used:
        raise RefusedError(f"no container mounts {override.file}; add it to the volume {source.volume} and a mount")
    if not override.name:
        if constraint:
            raise RefusedError(f"{override.file} has a constraint, so it takes parameters and not fileContent")
        return override.value or ""
    if not constraint:
        raise RefusedError(f"{override.file} has no constraint, so it takes fileContent and not parameters")

    changes.read(constraint, key, files[key])
    if override.value is not None:
        rule = constraint.rule([override.name]) or {}
        type_ = None if values.UNIT in rule else rule.get("type")
        return constraint.format.set(files[key], override.name, override.value, type_)
    text = constraint.format.unset(files[key], override.name)
    if constraint.format.unset(text, override.name) != text:  # overrides are applied again after an outside edit
        raise RefusedError(f"{override.name}: only a list's last item can be unset; set the whole list instead")
    return text


def _as_in(constraint: Constraint, key: str, text: str, name: str, model: str) -> str:
    wanted = changes.read(constraint, key, model)
    text = (
        constraint.format.set(text, name, wanted[name].value) if name in wanted else constraint.format.unset(text, name)
    )
    meanings = [{n: setting.value for n, setting in found.items()} for found in (wanted, constraint.format.read(text))]
    comments = [sorted(line for line in t.splitlines() if line.lstrip().startswith(("#", ";"))) for t in (model, text)]
    return model if meanings[0] == meanings[1] and comments[0] == comments[1] else text  # then byte for byte
