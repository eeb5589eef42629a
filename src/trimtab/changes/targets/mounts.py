"""Where a source's files land in a pod. All of this is pure."""

import posixpath
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from trimtab.changes.programs import Program
from trimtab.kube import references
from trimtab.kube.kinds import CONFIG_MAP, SECRET
from trimtab.kube.objects import Object


@dataclass(frozen=True, slots=True)
class Mount:
    """One ConfigMap behind one volume, or behind variables."""

    name: str  # by which overrides refer to it
    volume: str  # empty for variables
    reference: Object  # the volume's `configMap`
    program_of: Callable[[str], Program | None]  # by a file's name; None for an opaque file
    as_env: bool = False  # containers take its parameters as variables

    @property
    def source(self) -> str:
        return str(self.reference["name"])

    @property
    def projection(self) -> dict[str, str] | None:
        """Each file's path in the volume, if only some files are in it."""
        return {entry["key"]: entry["path"] for entry in self.reference.get("items", ())} or None

    def key(self, file: str) -> str:
        return f"{self.source}/{file}"

    def is_variable(self, file: str) -> bool:
        return self.as_env or (not self.volume and file in (self.projection or (file,)))

    def path_in(self, container: Object, file: str) -> tuple[str, bool] | None:
        """The file's path in the container, and whether the kubelet keeps it up to date."""
        inside = projection.get(file) if (projection := self.projection) else file
        for mount in container.get("volumeMounts", ()):
            part = mount.get("subPath", "").rstrip("/")
            if inside and mount["name"] == self.volume and (not part or f"{inside}/".startswith(f"{part}/")):
                path = posixpath.normpath(f"{mount['mountPath']}/{inside.removeprefix(part)}")
                return ("", False) if mount.get("subPathExpr") else (path, not part)
        return None


@dataclass(frozen=True, slots=True)
class Place:
    """Where one file is."""

    mount: str
    file: str
    program: Program | None
    container: Object
    is_used: bool  # by any container, an init container included
    path: str = ""  # in `container`; empty if only an init container sees it
    is_refreshed: bool = False  # false for a subPath mount
    is_env: bool = False


def config_map_volumes(workload: Object) -> Iterator[tuple[str, Object]]:
    """Each volume's name, with each reference to a ConfigMap that it has."""
    return references.in_volumes(CONFIG_MAP, workload["spec"]["template"]["spec"])


def secret_mounts(workload: Object) -> list[Mount]:
    """Those of its Secrets' volumes."""
    found = references.in_volumes(SECRET, workload["spec"]["template"]["spec"])
    named = ((volume, each | {"name": each.get("secretName") or each.get("name", "")}) for volume, each in found)
    return [Mount(each["name"], volume, each, lambda file: None) for volume, each in named]


def config_map_variables(workload: Object) -> Iterator[Object]:
    """Each reference from `env` or `envFrom`, in the form of a volume's."""
    for reference in references.in_variables(CONFIG_MAP, workload["spec"]["template"]["spec"]):
        key = reference.get("key")
        yield reference | {"items": [{"key": key, "path": key}]} if key else reference


def config_maps_used(workload: Object) -> Iterator[str]:
    return (each.get("name", "") for each in references.to(CONFIG_MAP, workload["spec"]["template"]["spec"]))
