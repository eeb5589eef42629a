"""The guard of what a user names, be it stored or yet to be made."""

from dataclasses import dataclass

from trimtab import formats
from trimtab.changes import targets
from trimtab.changes.api import GUARD, FileRule, GuardSpec, WorkloadRef
from trimtab.changes.guard import Guard
from trimtab.changes.programs import Program
from trimtab.changes.targets import mounts
from trimtab.errors import TrimtabError, UsageError
from trimtab.guards import defaults, recognition
from trimtab.guards.guard import WorkloadGuard
from trimtab.kube import objects
from trimtab.kube.kinds import CONFIG_MAP
from trimtab.kube.objects import Object, dig
from trimtab.kubeblocks.api import CLUSTER, CONFIGURATION, CONSTRAINT
from trimtab.kubeblocks.configuration import Configuration
from trimtab.kubeblocks.constraint import Constraint
from trimtab.profiles import PROFILES
from trimtab.runtime import marks, names
from trimtab.runtime.crd import models
from trimtab.views import guarded, lookup


@dataclass(frozen=True, slots=True)
class Hints:
    """What a user can say of a workload that has no guard yet."""

    engine: str | None = None  # a profile, or a ConfigConstraint
    file: str | None = None
    format: str | None = None


async def stored(reader: lookup.Reader, subject: str, component: str | None = None) -> Guard:
    found = await _find(reader, subject, component)
    if not isinstance(found, Guard):
        raise TrimtabError(f"{objects.title(found)} has no Guard yet. `trimtab guard {subject}` makes one")
    return found


async def stored_or_drafted(reader: lookup.Reader, subject: str, component: str | None, hints: Hints) -> Guard:
    """Nothing is written."""
    if hints.format and hints.format not in formats.NAMES:
        raise UsageError(f"--format: {hints.format!r} is not one of {', '.join(formats.NAMES)}")
    if hints.format and hints.engine:
        raise UsageError("--format: an engine has its own; leave one of the two out")
    found = await _find(reader, subject, component)
    if not isinstance(found, Guard):
        return await _drafted(reader, found, hints)
    is_readable = dig(found.obj, "status", "recognised", "profiles") or dig(found.obj, "spec", "files")
    if defaults.is_default(found.obj) and (hints != Hints() or not is_readable):  # drafting says which hint it needs
        workload = await guarded.workload_of(reader.client, found.obj)
        return await _drafted(reader, workload, hints, found.obj) if workload else found
    return found


async def again(reader: lookup.Reader, guard: Guard) -> Guard:
    """As it is stored now, if it is."""
    obj = await reader.read(guarded.kind_of(guard.obj), objects.name(guard.obj))
    return type(guard)(obj) if obj else guard


def of(obj: Object) -> Guard:
    return WorkloadGuard(obj) if objects.is_of(obj, GUARD) else Configuration(obj)


async def _find(reader: lookup.Reader, subject: str, component: str | None) -> Guard | Object:
    """The workload, if it has no guard."""
    kinds = (*targets.KINDS.values(), CONFIGURATION, CLUSTER, GUARD)
    kind, obj = await lookup.named(reader.client, subject, kinds, reader.namespace)
    if kind == CLUSTER:
        return Configuration(
            _of_component(obj, await lookup.visible(reader.client, CONFIGURATION, reader.namespace), component)
        )
    if component:
        raise UsageError(f"--component: goes only with cluster/NAME, not with {objects.title(obj)}")
    found = obj if guarded.is_guard(obj) else await guarded.guard_of(reader.client, obj)
    return of(found) if found else obj


def _of_component(cluster: Object, configurations: list[Object], component: str | None) -> Object:
    title, known = objects.title(cluster), [each["name"] for each in dig(cluster, "spec", "componentSpecs", default=())]
    if (component is None and len(known) != 1) or component not in (None, *known):
        raise UsageError(f"{title} has the components {', '.join(known) or '(none)'}. Choose one with --component")
    wanted = {"clusterRef": objects.name(cluster), "componentName": component or known[0]}
    if found := next((c for c in configurations if wanted.items() <= c.get("spec", {}).items()), None):
        return found
    raise TrimtabError(f"{title} has no Configuration yet. See `trimtab why {title.lower()}`")


async def _drafted(reader: lookup.Reader, workload: Object, hints: Hints, default: Object | None = None) -> Guard:
    """A Guard. Only a program that a ConfigConstraint describes needs a Configuration."""
    program = await _program(reader, workload, hints)
    volume, config_map, file = await _file(reader, workload, program, hints.file)
    name, kind = objects.name(workload), workload["kind"]
    metadata = {"name": names.shortened(f"{name}-{kind.lower()}", names.MAX_NAME), "namespace": reader.namespace}
    if isinstance(program, Constraint):
        if default:
            raise TrimtabError(
                f"--engine: a ConfigConstraint needs a Configuration, which cannot take the place of "
                f"{objects.title(default)}. First run `trimtab unguard {objects.title(workload).lower()}`"
            )
        config_spec = {"name": "main", "volumeName": volume, "constraintRef": program.name, "keys": [file]}
        spec: Object = {"clusterRef": name, "componentName": kind.lower(), "workloadRef": {"kind": kind, "name": name}}
        spec["configItemDetails"] = [{"name": "main", "configSpec": config_spec}]
        head = {"apiVersion": CONFIGURATION.api_version, "kind": CONFIGURATION.name}
        return Configuration(head | {"metadata": metadata, "spec": spec})
    await lookup.every(reader.client, GUARD, reader.namespace, limit_to=metadata["name"])  # is the CRD installed?
    profile = program.profile
    rules = () if profile and file == profile.main_file else (FileRule(file, "" if profile else program.format_name),)
    # A workload that has opted in by itself has all its ConfigMaps guarded, and must keep that.
    chosen = () if default or marks.is_set(workload, marks.GUARD) else (config_map,)
    own = models.encode(GuardSpec(WorkloadRef(kind, name), profile.name if profile else "", chosen, rules))
    head = {"apiVersion": GUARD.api_version, "kind": GUARD.name}
    return WorkloadGuard(head | {"metadata": metadata, "spec": dig(default, "spec", default={}) | own})


async def _program(reader: lookup.Reader, workload: Object, hints: Hints) -> Program:
    if hints.format:
        return Program(hints.format)
    found = (hints.engine,) if hints.engine else (await recognition.recognise(reader, workload, (), None)).profiles
    if len(found) != 1:
        titles = [profile.title for profile in PROFILES.values() if not found or profile.name in found]
        seen = (
            f"runs {' and '.join(titles)}" if found else f"is not seen to run {', '.join(titles[:-1])} or {titles[-1]}"
        )
        raise UsageError(
            f"{objects.title(workload)} {seen}. Name its file's format, as in --format yaml, "
            "or a program or ConfigConstraint, as in --engine postgresql"
        )
    if found[0] in PROFILES:
        return Program.of(PROFILES[found[0]])
    if constraint := await reader.read(CONSTRAINT, found[0]):
        return Constraint(constraint)
    constraints = await lookup.visible(reader.client, CONSTRAINT, reader.namespace)
    known = dict.fromkeys((*PROFILES, *map(objects.name, constraints)))
    raise TrimtabError(f"--engine: there is no ConfigConstraint {found[0]}; use one of {', '.join(known)}")


async def _file(reader: lookup.Reader, workload: Object, program: Program, file: str | None) -> tuple[str, str, str]:
    """Its volume, its ConfigMap and its name."""
    title, candidates = objects.title(workload), []
    for volume, reference in mounts.config_map_volumes(workload):
        files = dig(await reader.read(CONFIG_MAP, reference["name"]), "data", default={})
        mounted = [entry["key"] for entry in reference.get("items", ())] or files
        fitting = (each for each in files if each in mounted and (each == file if file else program.describes(each)))
        candidates += [(volume, reference["name"], each) for each in fitting]
    if not candidates:
        wanted = f"the file {file}" if file else f"a file for {program.name}"
        raise TrimtabError(f"{title} mounts no ConfigMap with {wanted}. Put the file in a ConfigMap, and mount that")
    main = program.profile.main_file if program.profile else None
    candidates = [each for each in candidates if each[2] == main] or candidates  # it includes the others
    if len(found := dict.fromkeys(each[2] for each in candidates)) > 1:
        raise UsageError(f"{title} has several files: {', '.join(found)}. Choose one with --file")
    return candidates[0]
