"""A Guard, as the engine uses it."""

import functools
from collections.abc import Iterator, Sequence

from trimtab import formats
from trimtab.changes.api import Check, GuardSpec, GuardStatus, Isolation, Setting
from trimtab.changes.checks import prometheus
from trimtab.changes.contents import Files
from trimtab.changes.errors import RefusedError
from trimtab.changes.files import overrides
from trimtab.changes.files.overrides import Override, Overrides
from trimtab.changes.guard import Guard, Rules
from trimtab.changes.planning import pace
from trimtab.changes.programs import Program
from trimtab.changes.reader import Reader
from trimtab.changes.sources import secret
from trimtab.changes.sources.secret import Watched
from trimtab.changes.targets import mounts
from trimtab.changes.targets.base import Target
from trimtab.changes.targets.mounts import Mount
from trimtab.guards import profiles, recognition, reloader
from trimtab.guards.settings import GuardSettings
from trimtab.guards.sources import Coverage
from trimtab.kube import objects
from trimtab.kube.kinds import CONFIG_MAP
from trimtab.kube.objects import Object
from trimtab.profiles import PROFILES
from trimtab.profiles.plain.server import Plain
from trimtab.runtime import durations, failures, marks, status
from trimtab.runtime.crd import models
from trimtab.runtime.failures import InvalidError
from trimtab.windows import Window

FOR_RELOADER = marks.PREFIX + "reloader"  # annotation of a Guard: Reloader's annotations say what it covers


class WorkloadGuard(Guard):
    opt_in = marks.GUARD

    def __init__(self, obj: Object, settings: GuardSettings | None = None) -> None:
        super().__init__(obj)
        self._settings = settings or GuardSettings()
        self._known: dict[str, Plain] = {}
        self.recognised = status.stored(obj, GuardStatus).recognised
        self.unsupported: tuple[str, ...] | None = None  # known once it has seen its workload

    @functools.cached_property
    def spec(self) -> GuardSpec:
        try:
            return checked(self.obj)
        except InvalidError as error:
            raise RefusedError(str(error)) from None

    @functools.cached_property
    def rules(self) -> Rules:
        spec = self.spec
        deadline = durations.seconds(spec.progress_deadline) or 1
        return Rules(
            workload=spec.workload_ref,
            trial_seconds=durations.seconds(spec.trial) if spec.trial else None,
            deadline_seconds=deadline,
            approval=spec.approval,
            checks=spec.checks,
            steps=spec.steps,
            window=Window.parse(spec.window, "spec.window") if spec.window.strip() else None,
            secret_changes=self._settings.max_secret_changes,
            prometheus=self._settings.prometheus_url,
        )

    @property
    def is_changing(self) -> bool:
        return bool(status.stored(self.obj, GuardStatus).change)

    @property
    def profiles(self) -> tuple[str, ...]:
        return (
            (self.spec.profile,)
            if self.spec.profile in PROFILES
            else self.recognised.profiles
            if self.recognised
            else ()
        )

    @property
    def plain(self) -> dict[str, Plain]:
        found = self.recognised.containers if self.recognised else {}
        return {container: self._known[name] for container, name in found.items() if name in self._known}

    def has_opted_in(self, workload: Object) -> bool:
        return super().has_opted_in(workload) or (is_for_reloader(self.obj, workload) and reloader.opts_in(workload))

    async def mounts(self, reader: Reader, workload: Object) -> list[Mount]:
        spec, title, used = self.spec, objects.title(workload), dict.fromkeys(mounts.config_maps_used(workload))
        for name in set(spec.config_maps) - used.keys():
            raise RefusedError(f"spec.configMaps: {title} does not mount {name}; remove it, or correct the name")
        coverage = self._coverage(reader, workload)
        chosen = {name for name in used if await coverage.has_config_map(name)}
        self.unsupported = tuple(self._not_acted_on(workload))
        _check_against(spec, workload)
        await self._recognise(reader, workload)
        programs = _programs(spec, self.profiles)
        found = (*mounts.config_map_volumes(workload), *(("", each) for each in mounts.config_map_variables(workload)))
        return [Mount(each["name"], volume, each, programs.get) for volume, each in found if each.get("name") in chosen]

    async def watched(self, reader: Reader, workload: Object) -> list[Watched]:
        return await self._coverage(reader, workload).watched()

    def isolates(self, target: Target) -> Isolation:
        left = set(mounts.config_maps_used(target.workload)) - target.sources.keys()
        left |= {title.partition("/")[2] for title in self.spec.ignore if title.startswith(f"{CONFIG_MAP.name}/")}
        only = tuple(name for name in self.spec.config_maps if name not in left)
        return Isolation(only, () if only else tuple(sorted(left)))

    def overrides(self, target: Target) -> Overrides:
        return frozenset(edits(self.spec.overrides, target, target.files))

    def patch_for(self, target: Target, overrides: Overrides) -> list[Object]:
        settings = [
            Setting(each.file, each.name, each.value, each.mount if len(_holders(target, each.file)) > 1 else "")
            for each in sorted(overrides, key=lambda each: (each.mount, each.file, each.name))
        ]
        return [{"op": "add", "path": "/spec/overrides", "value": list(map(models.encode, settings))}]

    async def _recognise(self, reader: Reader, workload: Object) -> None:
        if (name := self.spec.profile) in PROFILES:
            self.recognised = None
            return
        self._known = await profiles.known(reader)
        try:
            profiles.check_name(name, self._known)
        except InvalidError as error:
            raise RefusedError(str(error)) from None
        wanted = [self._known[name]] if name else list(self._known.values())
        self.recognised = await recognition.recognise(reader, workload, wanted, self.recognised, is_named=bool(name))

    def _coverage(self, reader: Reader, workload: Object) -> Coverage:
        return Coverage(reader, self.spec, workload, is_for_reloader(self.obj, workload))

    def _not_acted_on(self, workload: Object) -> Iterator[str]:
        used = {f"{CONFIG_MAP.name}/{name}" for name in mounts.config_maps_used(workload)}
        used |= {f"{kind.name}/{use.name}" for kind, use in secret.used_by(workload)}
        for index, title in enumerate(self.spec.ignore):
            if title not in used:
                yield f"spec.ignore[{index}]: {objects.title(workload)} does not read {title}"
        if is_for_reloader(self.obj, workload):
            yield from reloader.not_acted_on(workload)


def is_for_reloader(guard: Object, workload: Object) -> bool:
    """Our own annotation wins, whatever its value."""
    return marks.is_set(guard, FOR_RELOADER) and marks.GUARD not in objects.annotations(workload)


def checked(obj: Object) -> GuardSpec:
    """Raises InvalidError."""
    spec = models.decode(obj.get("spec", {}), GuardSpec, "spec")
    failures.raise_all(_problems(spec))
    return spec


def edits(settings: Sequence[Setting], target: Target, files: Files) -> list[Override]:
    """Raises RefusedError."""
    found = []
    for each in settings:
        if not target.mounts:
            raise RefusedError(
                f"{target.title} reads no ConfigMap that can be edited. Put {each.file} in one, and mount that"
            )
        holders = [each.config_map] if each.config_map else _holders(target, each.file) or [target.mounts[0].name]
        if len(holders) > 1:
            raise RefusedError(f"{' and '.join(holders)} both have a file {each.file}; say which, in configMap")
        found.append(overrides.parameter(target, holders[0], each.file, each.name, each.value))
    return found


def _holders(target: Target, file: str) -> list[str]:
    return [name for name in target.sources if f"{name}/{file}" in target.files]


def _programs(spec: GuardSpec, databases: Sequence[str]) -> dict[str, Program]:
    """By file. A profile has its main file, which includes the others, and any that the spec lists with no format."""
    known = [Program.of(PROFILES[name]) for name in databases]
    found = {program.profile.main_file: program for program in known if program.profile}
    for rule in spec.files:
        if rule.format:
            found[rule.name] = Program(rule.format, rule.section)
        elif own := next((program for program in known if program.describes(rule.name)), known[0] if known else None):
            found[rule.name] = own
    return found


def _check_against(spec: GuardSpec, workload: Object) -> None:
    names = [container["name"] for container in workload["spec"]["template"]["spec"]["containers"]]
    for index, check in enumerate(spec.checks):
        if check.exec and check.exec.container not in ("", *names):
            has = f"{objects.title(workload)} has no container {check.exec.container}"
            raise RefusedError(f"spec.checks[{index}].exec.container: {has}; use one of {', '.join(names)}")


def _problems_of(check: Check, at: str) -> Iterator[InvalidError]:
    if sum(each is not None for each in (check.http, check.exec, check.prometheus)) != 1:
        yield InvalidError(at, "give exactly one of http, exec and prometheus")
    if (query := check.prometheus) is None:
        return
    if (query.max is None and query.min is None) == (query.max_ratio is None):
        yield InvalidError(f"{at}.prometheus", "give max or min, or else maxRatio")
    if query.max is not None and query.min is not None and query.min > query.max:
        yield InvalidError(f"{at}.prometheus.min", "is above max, so no value passes; lower it")
    if stray := prometheus.stray_variable(query.query):
        yield InvalidError(
            f"{at}.prometheus.query", f'{stray} stands outside quotes; write a matcher such as pod="$pod"'
        )
    if query.max_ratio is not None and "$pod" not in query.query:
        yield InvalidError(f"{at}.prometheus.query", 'a ratio compares pods; add a matcher such as pod="$pod"')


def _problems(spec: GuardSpec) -> Iterator[InvalidError]:
    for index, check in enumerate(spec.checks):
        yield from _problems_of(check, f"spec.checks[{index}]")
    for index, step in enumerate(spec.steps):
        if pace.count(step, 1) is None:
            yield InvalidError(f"spec.steps[{index}]", f"{step!r} is no step; write a number such as 3, or 25%")
    try:
        Window.parse(spec.window, "spec.window")
    except InvalidError as error:
        yield error
    for index, rule in enumerate(spec.files):
        if rule.format and rule.format not in formats.NAMES:
            yield InvalidError(
                f"spec.files[{index}].format", f"{rule.format!r} is not one of {', '.join(formats.NAMES)}"
            )
    for index, setting in enumerate(spec.overrides):
        if not setting.name.strip():
            yield InvalidError(f"spec.overrides[{index}].name", "is empty; name the parameter")
