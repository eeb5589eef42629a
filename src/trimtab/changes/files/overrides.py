"""Overrides: the values that we keep in a file, whatever else its owner writes there. All of this is pure."""

import contextlib
from collections.abc import Iterable

import msgspec

from trimtab.changes import contents
from trimtab.changes.contents import Files
from trimtab.changes.errors import RefusedError
from trimtab.changes.files import differences
from trimtab.changes.programs import Program
from trimtab.changes.targets.base import Target
from trimtab.formats import EditError, FormatError, spelling


class Override(msgspec.Struct, frozen=True):
    """It is stored in revisions' Secrets, so fields may only be added."""

    mount: str
    file: str
    name: str  # empty for the whole content
    value: str | None  # None keeps the parameter out of the file


Overrides = frozenset[Override]


def merged(target: Target, earlier: Iterable[Override], later: Iterable[Override]) -> Overrides:
    """The later of two for one parameter wins, however each spells it."""
    mounts = {mount.name for mount in target.mounts}
    return frozenset({slot(target, o): o for o in (*earlier, *later) if o.mount in mounts}.values())


def slot(target: Target, override: Override) -> tuple[str, str]:
    """The key of the file, and the parameter's canonical name."""
    mount = target.mount(override.mount)
    program = mount.program_of(override.file)
    name = program.format.canonical(override.name) if program and override.name else override.name
    return mount.key(override.file), name


def applied(target: Target, files: Files, overrides: Iterable[Override]) -> Files:
    """Edit the files in place. Raises RefusedError with every problem."""
    result, problems = dict(files), []
    for override in sorted(overrides, key=lambda o: (o.mount, o.file, o.name)):
        try:
            key = target.mount(override.mount).key(override.file)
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
        program = target.place(key).program
        if name and program and isinstance(text := result.get(key), str) and isinstance(model := base.get(key), str):
            result[key] = _as_in(program, key, text, name, model)
        elif key in base:
            result[key] = base[key]
        else:
            result.pop(key, None)
    return result


def undone(target: Target, files: Files, before: Files, after: Files) -> Files:
    """Take our change from `before` to `after` out of the files, and leave what others have written since."""
    result = dict(files)
    for key in (key for key in before.keys() | after.keys() if before.get(key) != after.get(key)):
        program, text, old = target.place(key).program, files.get(key), before.get(key)
        if text == after.get(key) and old is not None:
            result[key] = old
        elif text == after.get(key):
            del result[key]
        elif program and isinstance(text, str) and isinstance(old, str) and key in after:
            with contextlib.suppress(RefusedError, EditError):  # what they wrote does not parse, so it is all theirs
                present = differences.read(program, key, text)
                for change in differences.between(target, {key: old}, {key: after[key]}):
                    if change.name and getattr(present.get(change.name), "value", None) == change.new:
                        result[key] = text = _as_in(program, key, text, change.name, old)
    return result


def parameter(target: Target, mount: str, file: str, name: str, value: str | None) -> Override:
    """In some formats a value's first word belongs to the name, as `pubsub` does in `buffer-limit` = `pubsub 0 0`."""
    if value and (program := target.mount(mount).program_of(file)):
        with contextlib.suppress(EditError, FormatError, ValueError):
            ((longer, setting),) = program.format.read(program.format.set("", name, value)).items()
            if longer.startswith(f"{program.format.canonical(name)} "):
                return Override(mount, file, setting.name, setting.value)
    return Override(mount, file, name, value)


def home_of(target: Target, files: Files, name: str, file: str | None = None) -> tuple[str, str]:
    """The mount and file for a parameter that comes with neither: the one that has it, else the one that knows it."""
    ranked: dict[tuple[bool, bool], list[tuple[str, str]]] = {}
    for key, text in contents.texts(files).items():
        place = target.place(key)
        if place.program and place.is_used and file in (None, place.file):
            canonical = place.program.format.canonical(name)
            is_known = canonical in place.program.catalog or place.program.rule([name]) is not None
            rank = canonical in differences.read(place.program, key, text), is_known
            ranked.setdefault(rank, []).append((place.mount, place.file))
    if not ranked:
        raise RefusedError(f"{target.title} has no file {f'{file} ' if file else ''}whose format is known")
    best = ranked[max(ranked)]
    if len(best) > 1:
        raise RefusedError(f"{name} could go in {' or '.join(file for _, file in best)}; say which, by its file's name")
    return best[0]


def _edited(target: Target, files: Files, key: str, override: Override) -> str:
    mount, text = target.mount(override.mount), files.get(key)
    program = mount.program_of(override.file)
    if text is None and (override.name or program):
        known = [other.partition("/")[2] for other in contents.within(mount.source, files)]
        raise RefusedError(f"configuration {mount.name} has no file {override.file}; it has {', '.join(known)}")
    if not target.place(key).is_used:
        raise RefusedError(f"no container mounts {override.file}; add it to the volume {mount.volume} and a mount")
    if not override.name:
        return override.value or ""
    if not program or not isinstance(text, str):
        raise RefusedError(f"{override.file} has no known format, so it has no parameters; replace it whole")
    if differences.is_opaque(program, differences.read(program, key, text).values()):
        raise RefusedError(f"{override.file} has blocks, which {program.format_name} files do not; replace it whole")

    if override.value is not None:
        rule = program.rule([override.name]) or {}
        is_open = spelling.UNIT in rule or (override.value == "null" and rule.get("nullable"))
        type_ = rule["type"] if isinstance(rule.get("type"), str) and not is_open else None
        return program.format.set(text, override.name, override.value, type_, file=override.file)
    text = program.format.unset(text, override.name)
    if program.format.unset(text, override.name) != text:  # overrides are applied again after an outside edit
        raise RefusedError(f"{override.name}: only a list's last item can be unset; set the whole list instead")
    return text


def _as_in(program: Program, key: str, text: str, name: str, model: str) -> str:
    wanted = differences.read(program, key, model)
    text = program.format.set(text, name, wanted[name].value) if name in wanted else program.format.unset(text, name)
    meanings = [{n: setting.value for n, setting in found.items()} for found in (wanted, program.format.read(text))]
    comments = [sorted(line for line in t.splitlines() if line.lstrip().startswith(("#", ";"))) for t in (model, text)]
    return model if meanings[0] == meanings[1] and comments[0] == comments[1] else text  # then byte for byte
