"""Folding traits into the object that runs the pods, before that is written, so that the pods start once.

An application writes the specs of a workload's traits into an annotation of the workload. So a workload and its traits
change in one write, and its controller never sees one without the other.
"""

import copy
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import msgspec

from trimtab.kube import objects
from trimtab.kube.objects import Object, dig
from trimtab.runtime import fieldsets, marks, names
from trimtab.runtime.crd import models
from trimtab.runtime.failures import InvalidError
from trimtab.workloads import kinds
from trimtab.workloads.traits import api

ANNOTATION = marks.PREFIX + "traits"
KINDS = (kinds.SCALER_TRAIT, kinds.AUTOSCALER_TRAIT, kinds.VOLUME_TRAIT)
NO_HOST_PATHS = "reaches into the node; use a claim, or run the operator with --allow-host-paths"

_REPLICAS = {"SonataFlow": ("spec", "podTemplate", "replicas")}


@dataclass(frozen=True, slots=True)
class Mount:
    field: str  # with its trait
    entry: api.ContainerVolumes
    path: api.VolumePath

    def own_claim(self, workload: str) -> str | None:
        """The name of the claim that the trait makes, if it makes one."""
        name = f"{workload}-{self.entry.container_index}-{self.path.name}"
        return None if self.path.size is None else name if names.is_object_name(name) else names.dns_label(name)


@dataclass(frozen=True, slots=True)
class Traits:
    specs: dict[str, Object]  # by `Kind/name`

    @classmethod
    def of(cls, workload: Object, attached: Iterable[Object] = ()) -> "Traits":
        """Those of its annotation, and those of the `attached` objects that its application does not speak for."""
        text, app = objects.annotations(workload).get(ANNOTATION), objects.controller(workload)
        try:
            specs = msgspec.json.decode(text, type=dict[str, Object]) if text else {}
        except msgspec.DecodeError:
            raise InvalidError(
                f"metadata.annotations[{ANNOTATION}]", "is an application's to write; remove it"
            ) from None
        for trait in attached:
            is_spoken_for = text and app and objects.controller(trait) == app
            is_paused = marks.is_set(trait, marks.SUSPEND) and objects.is_of(trait, kinds.SCALER_TRAIT)
            if not (is_spoken_for or is_paused or objects.is_terminating(trait)):
                specs.setdefault(objects.title(trait), folded_part(trait))
        return cls(specs)

    @property
    def annotation(self) -> dict[str, str]:
        return {ANNOTATION: msgspec.json.encode(self.specs, order="sorted").decode()}

    @property
    def digests(self) -> dict[str, str]:
        return {title: names.digest(spec, 8) for title, spec in self.specs.items()}

    @property
    def has_own_claim(self) -> bool:
        """Such a claim is ReadWriteOnce, which ties the pods to one node."""
        return any(mount.path.size is not None for mount in self.mounts())

    def check(self, *, allow_host_paths: bool) -> None:
        for mount in self.mounts():
            if mount.path.host_path and not mount.path.persistent_volume_claim and not allow_host_paths:
                raise InvalidError(f"{mount.field}.hostPath", NO_HOST_PATHS)

    def mounts(self) -> Iterator[Mount]:
        for title in titles(self.specs, kinds.VOLUME_TRAIT.name):
            spec = models.decode(self.specs[title], api.VolumeSpec, f"{title} spec")
            for index, entry in enumerate(spec.volume_list):
                for number, path in enumerate(entry.paths):
                    yield Mount(f"{title} spec.volumeList[{index}].paths[{number}]", entry, path)

    def with_volumes(self, pod: Object, workload: str) -> Object:
        """The spec of a pod, with the traits' volumes and mounts."""
        mounts = list(self.mounts())
        pod = copy.deepcopy(pod) if mounts else pod
        for mount in mounts:
            name, source = _volume(mount, workload)
            volumes = pod.setdefault("volumes", [])
            # Mounting one claim through two volumes hangs the kubelet.
            volume = next((v for v in volumes if source.items() <= v.items()), {"name": name} | source)
            if volume not in volumes:
                if any(other.get("name") == name for other in volumes):
                    raise InvalidError(f"{mount.field}.name", f"another volume is named {name}; rename one")
                volumes.append(volume)
            places = _container(pod, mount).setdefault("volumeMounts", [])
            if any(str(place.get("mountPath")).rstrip("/") == mount.path.path.rstrip("/") for place in places):
                raise InvalidError(f"{mount.field}.path", f"something else is mounted at {mount.path.path}; move one")
            places.append({"name": volume["name"], "mountPath": mount.path.path})
        return pod

    def with_replicas(self, manifest: Object, live: Object | None) -> Object:
        """An autoscaler wins over a scaler, and a scaler over the manifest's own count."""
        path = replicas_path(manifest)
        count = dig(manifest, *path)
        if autoscalers := titles(self.specs, kinds.AUTOSCALER_TRAIT.name):
            spec = models.decode(self.specs[autoscalers[0]], api.AutoscalerSpec, f"{autoscalers[0]} spec")
            count = None if live else spec.min_replicas or 1
        elif scalers := titles(self.specs, kinds.SCALER_TRAIT.name):
            count = models.decode(self.specs[scalers[0]], api.ScalerSpec, f"{scalers[0]} spec").replica_count
        if count is None and live and fieldsets.is_ours(live, *path):
            count = dig(live, *path)  # left out, it would fall back to 1; so it is kept until somebody scales
        return manifest if count == dig(manifest, *path) else with_value(manifest, path, count)


def target_of(trait: Object) -> str | None:
    """The ContainerizedWorkload that the trait points to."""
    ref = dig(trait, "spec", "workloadRef", default={})
    return f"{ref['kind']}/{ref.get('name')}" if ref.get("kind") == kinds.WORKLOAD.name else None


def folded_part(trait: Object) -> Object:
    return {key: value for key, value in dig(trait, "spec", default={}).items() if key != "workloadRef"}


def titles(known: Iterable[str], kind: str) -> list[str]:
    """Those of one kind. Where only one can hold, it is the first."""
    return sorted(title for title in known if title.startswith(f"{kind}/"))


def replicas_path(obj: Object) -> tuple[str, ...]:
    return _REPLICAS.get(obj["kind"], ("spec", "replicas"))


def _volume(mount: Mount, workload: str) -> tuple[str, Object]:
    path = mount.path
    if not path.path.startswith("/"):
        raise InvalidError(f"{mount.field}.path", f"{path.path!r} is not an absolute path; start it with /")
    if path.size is not None and (path.persistent_volume_claim or path.host_path):
        raise InvalidError(f"{mount.field}.size", "makes a claim of its own; remove it, or the other source")
    if claim := mount.own_claim(workload):
        return names.dns_label(claim), {"persistentVolumeClaim": {"claimName": claim}}
    if path.persistent_volume_claim:
        return names.dns_label(path.name), {"persistentVolumeClaim": {"claimName": path.persistent_volume_claim}}
    if path.host_path:
        return names.dns_label(path.name), {"hostPath": models.encode(path.host_path)}
    raise InvalidError(mount.field, "has nothing to mount; give size, persistentVolumeClaim or hostPath")


def _container(pod: Object, mount: Mount) -> Object:
    which = "initContainers" if mount.entry.is_init_container else "containers"
    containers: list[Object] = pod.get(which, [])
    if mount.entry.container_index >= len(containers):
        field = f"{mount.field.rpartition('.')[0]}.containerIndex"
        raise InvalidError(field, f"the workload has {len(containers)} {which}, which count from 0; lower it")
    return containers[mount.entry.container_index]


def with_value(obj: Object, path: tuple[str, ...], value: int | None) -> Object:
    others = {key: item for key, item in obj.items() if key != path[0]}
    if len(path) > 1:
        return others | {path[0]: with_value(obj.get(path[0]) or {}, path[1:], value)}
    return others if value is None else others | {path[0]: value}
