"""An Environment's spec, checked, with the defaults merged into each cluster."""

import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from trimtab.environments import api
from trimtab.environments.spec import vaults
from trimtab.kube import objects
from trimtab.kube.objects import Object, dig
from trimtab.runtime import durations, names
from trimtab.runtime.crd import models
from trimtab.runtime.failures import InvalidError
from trimtab.windows import Window

# They would add arguments behind our back, or move the provider cache to where another namespace has its own.
_RESERVED = re.compile(r"TF_CLI_ARGS.*|TF_DATA_DIR|TF_PLUGIN_CACHE_DIR")
_OUR_SECRET = re.compile(r"-trimtab(-run|-plans|-killed|-unsaved-\d+)?$")
_NOT_A_REF = re.compile(r"[\s:*?\[\\^~\x00-\x1f\x7f]|^[-+]|\.\.|@\{")
_MERGED_BY_KEY = ("x", "pools")


@dataclass(frozen=True, slots=True)
class Environment:
    name: str
    destroy: bool
    infra: api.Infra
    clusters: tuple[api.Cluster, ...]
    window: Window
    addon_windows: dict[str, Window]
    timeout: float | None
    drift_interval: timedelta | None
    written: Object  # the spec as the user wrote it

    @classmethod
    def of(cls, obj: Object) -> "Environment":
        """Raises InvalidError."""
        written = dig(obj, "spec", default={})
        spec = models.decode(written, api.EnvironmentSpec, "spec")
        infra, defaults = spec.infra, models.encode(spec.defaults)
        clusters = tuple(
            models.decode(merged(defaults, models.encode(cluster)), api.Cluster, f"spec.clusters[{index}]")
            for index, cluster in enumerate(spec.clusters)
        )
        environment = cls(
            name=objects.name(obj),
            destroy=spec.destroy,
            infra=infra,
            clusters=clusters,
            window=Window.parse(infra.schedule, "spec.infra.schedule"),
            addon_windows={
                cluster.name: Window.parse(cluster.addons.schedule, _place(written, index, "addons.schedule"))
                for index, cluster in enumerate(clusters)
            },
            timeout=_seconds(infra.timeout, "spec.infra.timeout") if infra.timeout else None,
            drift_interval=timedelta(seconds=_seconds(infra.drift.interval, "spec.infra.drift.interval"))
            if infra.drift
            else None,
            written=written,
        )
        _check_infra(environment)
        _check_clusters(environment)
        for field, text in environment.references():
            vaults.parse(text, field)
        return environment

    @property
    def dependencies(self) -> list[str]:
        return dependencies_of(self.infra)

    def place(self, cluster: api.Cluster, field: str) -> str:
        """Where a merged cluster's field was written."""
        return _place(self.written, [each.name for each in self.clusters].index(cluster.name), field)

    def source_of(self, cluster: api.Cluster) -> str:
        return self.place(cluster, "addons.source")

    def secret_of(self, cluster: api.Cluster) -> str:
        return f"{self.infra.env_name}-{cluster.name}"

    def references(self) -> Iterator[tuple[str, str]]:
        """Each field that takes a vault reference, and its text."""
        yield "spec.infra.source.token", self.infra.source.token
        yield "spec.infra.state.access", self.infra.state.access
        yield from ((f"spec.infra.aad.{key}", text) for key, text in models.encode(self.infra.aad).items())
        yield from ((f"spec.infra.env[{index}].value", item.value) for index, item in enumerate(self.infra.env))
        yield from ((self.place(c, "addons.source.token"), c.addons.source.token) for c in self.clusters)


def merged(default: Object, own: Object) -> Object:
    """Overlay a cluster on the defaults. Neither holds an empty scalar or list, so those never clear a default."""

    def value(key: str) -> Any:
        if not isinstance(own[key], dict):
            return own[key]
        below = default.get(key, {})
        return below | own[key] if key in _MERGED_BY_KEY else merged(below, own[key])

    return default | {key: value(key) for key in own if own[key] not in ("", [])}


def dependencies_of(infra: api.Infra) -> list[str]:
    return [entry if isinstance(entry, str) else entry.name for entry in infra.depends_on]


def has_addons(cluster: api.Cluster) -> bool:
    return bool(cluster.addons.jobs or cluster.addons.source.url)


def why_no_preview(source: api.Source) -> str:
    """Empty if the source, with a preview's ref in it, can be planned."""
    if source.type == "local":
        return "spec.infra.source is a folder, which has no branches; a preview needs a git source"
    if not source.ref or _NOT_A_REF.search(source.ref):
        return f"{source.ref!r} is not the name of a branch, a tag or a commit"
    return ""


def check_variable(name: str, field: str) -> None:
    if not name or "=" in name or "\0" in name:
        raise InvalidError(field, f"{name!r} cannot be the name of an environment variable")
    if _RESERVED.fullmatch(name):
        raise InvalidError(field, f"{name} is Trimtab's to set; remove it")


def _place(spec: Object, index: int, field: str) -> str:
    is_inherited = dig(spec, "defaults", *field.split(".")) and not dig(spec["clusters"][index], *field.split("."))
    return f"spec.defaults.{field}" if is_inherited else f"spec.clusters[{index}].{field}"


def _seconds(text: str, field: str) -> float:
    seconds = durations.seconds(text)
    if seconds is None or seconds < 1:
        raise InvalidError(field, f"{text!r} is not a duration of a second or more; write one such as 30m or 1h30m")
    return seconds


def _check_infra(environment: Environment) -> None:
    infra = environment.infra
    _check_source(infra.source, lambda field: f"spec.infra.source.{field}")
    _check_path(infra.main, "spec.infra.main")
    for index, variable in enumerate(infra.env):
        field = f"spec.infra.env[{index}]"
        check_variable(variable.name, f"{field}.name")
        if variable.value_from:
            given = [variable.value, variable.value_from.secret_key_ref, variable.value_from.config_map_key_ref]
            if len(list(filter(None, given))) != 1 or variable.value:
                raise InvalidError(field, "give one of value, valueFrom.secretKeyRef and valueFrom.configMapKeyRef")
    for index, variable in enumerate(infra.job.env if infra.job else ()):
        if vaults.parse(variable.value, field := f"spec.infra.job.env[{index}].value"):
            raise InvalidError(field, "anybody who can read the Job would see a vault's value; use valueFrom")
    for field, entries in (("varsFrom", infra.vars_from), ("envFrom", infra.env_from)):
        for index, entry in enumerate(entries):
            if bool(entry.secret_ref) == bool(entry.config_map_ref):
                raise InvalidError(f"spec.infra.{field}[{index}]", "give one of secretRef and configMapRef")
            if entry.secret_ref and entry.secret_ref.name == infra.outputs_secret:
                raise InvalidError(f"spec.infra.{field}[{index}]", "is this Environment's own outputsSecret; remove it")
    if name := infra.outputs_secret:
        if not names.is_object_name(name):
            raise InvalidError("spec.infra.outputsSecret", "must be lower-case letters, digits, '-' and '.'")
        if _OUR_SECRET.search(name) or name in map(environment.secret_of, environment.clusters):
            raise InvalidError("spec.infra.outputsSecret", f"Trimtab needs the name {name} itself; choose another")


def _check_clusters(environment: Environment) -> None:
    if environment.clusters and not environment.infra.env_name:
        raise InvalidError("spec.infra.envName", "is required with clusters, whose Secrets it names; add it")
    seen = set()
    for index, cluster in enumerate(environment.clusters):
        field = f"spec.clusters[{index}].name"
        if not cluster.name:
            raise InvalidError(field, "is required; add it")
        if cluster.name in seen:
            raise InvalidError(field, f"{cluster.name} is there twice; rename one")
        seen.add(cluster.name)
        if not names.is_object_name(secret := environment.secret_of(cluster)):
            problem = f"with envName it gives the Secret name {secret!r}; use lower-case letters, digits and '-'"
            raise InvalidError(field, problem)
        if has_addons(cluster):
            _check_addons(environment, cluster)


def _check_addons(environment: Environment, cluster: api.Cluster) -> None:
    _check_source(cluster.addons.source, lambda field: environment.place(cluster, f"addons.source.{field}"))
    jobs = environment.place(cluster, "addons.jobs")
    if not cluster.addons.jobs:
        raise InvalidError(jobs, "is empty, so there would be nothing applied; name a job, or remove the source")
    for index, job in enumerate(cluster.addons.jobs):
        _check_path(job, f"{jobs}[{index}]")
    _check_path(cluster.addons.mkv, environment.place(cluster, "addons.mkv"))


def _check_source(source: api.Source, place: Callable[[str], str]) -> None:
    if not source.url:
        raise InvalidError(place("url"), "is required; add it")
    for field, text in (("url", source.url), ("ref", source.ref)):
        if text.startswith("-") or not text.isprintable():
            raise InvalidError(place(field), "starts with '-' or holds a control character; correct it")
    if _NOT_A_REF.search(source.ref):
        raise InvalidError(place("ref"), f"{source.ref!r} is not the name of a branch, a tag or a commit")
    _check_path(source.area, place("area"))


def _check_path(path: str, field: str) -> None:
    """Links are looked at once the source is there."""
    if "\0" in path or posixpath.normpath(path.lstrip("/")).split("/")[0] == "..":
        raise InvalidError(field, f"{path!r} leads out of the source; give a path from its top")
