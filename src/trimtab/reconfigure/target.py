"""From a Configuration to what it acts on: the workload, its ConfigMaps, and where each file lands in a pod."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

from trimtab.health import pods, rollout
from trimtab.kube import objects
from trimtab.kube.client import Client, Query
from trimtab.kube.kinds import CONFIG_MAP, DAEMON_SET, DEPLOYMENT, POD, REPLICA_SET, STATEFUL_SET, Kind
from trimtab.kube.objects import Object, dig
from trimtab.reconfigure import envfrom, renderings
from trimtab.reconfigure.api import CONFIGURATION, CONSTRAINT
from trimtab.reconfigure.api.configuration import ConfigurationSpec, Item
from trimtab.reconfigure.constraint import Constraint
from trimtab.reconfigure.errors import AbsentError, NotYetError, RefusedError
from trimtab.runtime import marks, models
from trimtab.runtime.failures import InvalidError

Files = dict[str, str]  # by "ConfigMap/file"

KINDS = {kind.name: kind for kind in (STATEFUL_SET, DEPLOYMENT)}

_RENDERED_FROM = ("ContainerizedWorkload", "SonataFlow", "ApplicationConfiguration")
_constraints: dict[str, Constraint] = {}  # by name; one can be hundreds of kilobytes, so it is read once a generation


class Reader(Protocol):
    """Reads in one namespace. A controller's Context is one."""

    @property
    def client(self) -> Client: ...

    async def read(self, kind: Kind, name: str, *, metadata_only: bool = False) -> Object | None: ...

    async def select(self, kind: Kind, selector: Object) -> list[Object]: ...


@dataclass(frozen=True, slots=True)
class Source:
    """An item of the Configuration."""

    name: str
    volume: str
    config_map: str
    projection: dict[str, str] | None  # each file's path in the volume, if only some files are in it
    keys: tuple[str, ...]
    constraint: Constraint | None
    as_env: bool = False  # containers take its parameters as variables

    def key(self, file: str) -> str:
        return f"{self.config_map}/{file}"

    def constraint_of(self, file: str) -> Constraint | None:
        applies = file in self.keys if self.keys else self.constraint and self.constraint.describes(file)
        return self.constraint if applies else None


@dataclass(frozen=True, slots=True)
class Place:
    """Where one file is."""

    item: str
    file: str
    constraint: Constraint | None
    container: Object
    is_used: bool  # by any container, an init container included
    path: str = ""  # in `container`; empty if only an init container sees it
    is_refreshed: bool = False  # false for a subPath mount
    is_env: bool = False


@dataclass(frozen=True, slots=True)
class Target:
    spec: ConfigurationSpec
    workload: Object
    sources: tuple[Source, ...]
    config_maps: dict[str, Object]

    @property
    def files(self) -> Files:
        return files_of(self.config_maps)

    @property
    def rendered(self) -> Files:
        """For a Cluster, the files as its templates gave them."""
        found = {name: renderings.of(config_map) for name, config_map in self.config_maps.items()}
        return files_of({name: {"data": rendering.files} for name, rendering in found.items() if rendering})

    def source(self, item: str) -> Source:
        for source in self.sources:
            if source.name == item:
                return source
        known = ", ".join(source.name for source in self.sources) or "none"
        raise RefusedError(f"component {self.spec.component_name} has no configuration {item}; it has {known}")

    def place(self, key: str) -> Place:
        config_map, _, file = key.partition("/")
        sources = [source for source in self.sources if source.config_map == config_map]
        source = next((s for s in sources if s.constraint_of(file)), sources[0])
        pod = self.workload["spec"]["template"]
        preferred = dig(pod, "metadata", "annotations", "kubectl.kubernetes.io/default-container")
        containers = sorted(pod["spec"]["containers"], key=lambda container: container["name"] != preferred)
        for container in containers:
            if mounted := _mounted(container, source, file):
                return Place(
                    source.name, file, source.constraint_of(file), container, True, *mounted, is_env=source.as_env
                )
        is_copied = any(_mounted(container, source, file) for container in pod["spec"].get("initContainers", ()))
        return Place(
            source.name,
            file,
            source.constraint_of(file),
            containers[0],
            is_copied or source.as_env,
            is_env=source.as_env,
        )

    async def pods(self, reader: Reader) -> list[Object]:
        """Those that run, or are meant to."""
        selector, namespace = self.workload["spec"]["selector"], objects.namespace(self.workload)
        selected, owners = await reader.select(POD, selector), []
        if self.workload["kind"] == DEPLOYMENT.name:
            query = Query(REPLICA_SET, namespace, objects.label_selector(selector), metadata_only=True)
            owners = await reader.client.select(query)
        return [pod for pod in rollout.pods_of(self.workload, selected, owners) if pods.is_active(pod)]


def files_of(config_maps: dict[str, Object]) -> Files:
    return {f"{name}/{file}": text for name, cm in config_maps.items() for file, text in cm.get("data", {}).items()}


def data_of(config_map: str, files: Files) -> dict[str, str]:
    return {key.partition("/")[2]: text for key, text in files.items() if key.startswith(f"{config_map}/")}


def cluster_of(obj: Object) -> str | None:
    """The Cluster that has made the object."""
    kind, _, name = objects.annotations(obj).get(marks.OWNER, "").partition("/")
    return name if kind == "Cluster" else None


async def resolve(reader: Reader, configuration: Object, *, opted_in: bool = False) -> Target:
    """Raises RefusedError or NotYetError. With `opted_in`, the workload is taken to have the annotation."""
    try:
        spec = models.decode(configuration.get("spec", {}), ConfigurationSpec, "spec")
    except InvalidError as error:
        raise RefusedError(str(error)) from None
    if spec.workload_ref is None:
        raise RefusedError("spec.workloadRef: is required; name the StatefulSet or Deployment")
    title = f"{spec.workload_ref.kind}/{spec.workload_ref.name}"
    workload = await reader.read(KINDS[spec.workload_ref.kind], spec.workload_ref.name)
    if workload is None or objects.is_terminating(workload):
        raise AbsentError(f"spec.workloadRef: there is no {title}; create it, or correct the name")
    _check_not_rendered(workload)
    if not opted_in and not marks.is_set(workload, marks.RECONFIGURE):
        raise RefusedError(f"{title} has not opted in; run `kubectl annotate {title.lower()} {marks.RECONFIGURE}=true`")

    sources, config_maps = [], {}
    for index, item in enumerate(spec.config_item_details):
        sources.append(source := await _source(reader, workload, item, f"spec.configItemDetails[{index}]"))
        if source.name in (other.name for other in sources[:-1]):
            raise RefusedError(f"spec.configItemDetails[{index}].name: another item has that name; rename one")
        config_map = await reader.read(CONFIG_MAP, source.config_map)
        if config_map is None:
            raise AbsentError(f"{title} mounts the ConfigMap {source.config_map}, which does not exist; create it")
        _check_not_rendered(config_map)
        if config_map.get("immutable"):
            raise RefusedError(f"the ConfigMap {source.config_map} is immutable; mount one that is not")
        config_maps[source.config_map] = config_map
    return Target(spec, workload, tuple(sources), config_maps)


async def check_exclusive(client: Client, configuration: Object, target: Target) -> None:
    """Refuse a target that others have a say in. It lists the namespace, so it is done only before a change."""
    namespace = objects.namespace(target.workload)
    for kind in (STATEFUL_SET, DEPLOYMENT, DAEMON_SET):
        for other in await client.select(Query(kind, namespace)):
            shared = target.config_maps.keys() & set(_config_maps_used(other))
            if shared and objects.uid(other) != objects.uid(target.workload):
                raise RefusedError(
                    f"{objects.title(other)} uses the ConfigMap {min(shared)} too, and would get the change untried. "
                    "Give each workload a ConfigMap of its own"
                )
    for other in await client.select(Query(CONFIGURATION, namespace)):
        ours, theirs = configuration["spec"], other.get("spec", {})
        same_names = all(theirs.get(field) == ours[field] for field in ("clusterRef", "componentName"))
        if (same_names or theirs.get("workloadRef") == ours["workloadRef"]) and age(other) < age(configuration):
            what = "cluster and component" if same_names else "workload"
            raise RefusedError(f"{objects.title(other)} is for the same {what}; merge the two")


def age(obj: Object) -> tuple[str, str]:
    """Sorts older objects first, and one that is not stored yet last."""
    return obj["metadata"].get("creationTimestamp", "9999"), objects.name(obj)


def config_map_volumes(workload: Object) -> dict[str, Object]:
    """By volume name, the ConfigMap source of each volume that has exactly one."""
    found = {volume["name"]: _config_map_sources(volume) for volume in _pod_spec(workload).get("volumes", ())}
    return {name: sources[0] for name, sources in found.items() if len(sources) == 1}


async def _source(reader: Reader, workload: Object, item: Item, at: str) -> Source:
    if item.config_spec is None:
        raise RefusedError(f"{at}.configSpec: is required; add it, with a volumeName")
    volumes, wanted = config_map_volumes(workload), item.config_spec.volume_name
    if wanted not in volumes:
        fix = f"use {' or '.join(volumes)}" if volumes else "put the file in a ConfigMap, and mount that"
        problem = f"{objects.title(workload)} has no ConfigMap behind a volume {wanted}; {fix}"
        raise RefusedError(f"{at}.configSpec.volumeName: {problem}")
    projection = {entry["key"]: entry["path"] for entry in volumes[wanted].get("items", ())} or None
    name = item.config_spec.constraint_ref
    constraint = await _constraint(reader, name, f"{at}.configSpec.constraintRef") if name else None
    as_env = bool(item.config_spec.as_env_from) and envfrom.name_for(volumes[wanted]["name"]) in _config_maps_used(
        workload
    )
    return Source(item.name, wanted, volumes[wanted]["name"], projection, item.config_spec.keys, constraint, as_env)


async def _constraint(reader: Reader, name: str, at: str) -> Constraint:
    head, known = await reader.read(CONSTRAINT, name, metadata_only=True), _constraints.get(name)
    if head and known and known.version == f"{objects.uid(head)}/{head['metadata']['generation']}":
        return known
    _constraints.pop(name, None)
    obj = await reader.read(CONSTRAINT, name)
    if obj is None:
        raise AbsentError(f"{at}: there is no ConfigConstraint {name}; create it, or run `trimtab install`")
    try:
        constraint = Constraint(obj)
    except InvalidError as error:
        raise RefusedError(f"ConfigConstraint/{name}: {error}") from None
    if dig(obj, "status", "observedGeneration") == obj["metadata"]["generation"] and obj["status"].get("message"):
        raise RefusedError(f"ConfigConstraint/{name}: {obj['status']['message']}")
    if constraint.awaits_conversion:
        raise NotYetError(f"waiting for the operator to convert the CUE of ConfigConstraint/{name}")
    _constraints[name] = constraint
    return constraint


def _check_not_rendered(obj: Object) -> None:
    if (owner := objects.controller(obj)) and owner["kind"] in _RENDERED_FROM:
        raise RefusedError(
            f"{objects.title(obj)} is rendered from {owner['kind']}/{owner['name']}, which would undo the change. "
            f"Edit that instead; with the annotation {marks.ROLLBACK} a bad edit is rolled back"
        )


def _mounted(container: Object, source: Source, file: str) -> tuple[str, bool] | None:
    """The file's path in the container, and whether the kubelet keeps it up to date."""
    inside = source.projection.get(file) if source.projection else file
    for mount in container.get("volumeMounts", ()):
        part = mount.get("subPath", "").rstrip("/")
        if inside and mount["name"] == source.volume and (not part or f"{inside}/".startswith(f"{part}/")):
            path = posixpath.normpath(f"{mount['mountPath']}/{inside.removeprefix(part)}")
            return ("", False) if mount.get("subPathExpr") else (path, not part)
    return None


def _pod_spec(workload: Object) -> Object:
    spec: Object = workload["spec"]["template"]["spec"]
    return spec


def _config_map_sources(volume: Object) -> list[Object]:
    return [s["configMap"] for s in dig(volume, "projected", "sources", default=[volume]) if "configMap" in s]


def _config_maps_used(workload: Object) -> Iterator[str]:
    spec = _pod_spec(workload)
    for volume in spec.get("volumes", ()):
        yield from (source["name"] for source in _config_map_sources(volume))
    for container in (*spec["containers"], *spec.get("initContainers", ())):
        yield from (dig(source, "configMapRef", "name") for source in container.get("envFrom", ()))
        yield from (dig(variable, "valueFrom", "configMapKeyRef", "name") for variable in container.get("env", ()))
