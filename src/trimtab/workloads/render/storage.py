"""Config files and volumes: the pod's volumes, each container's mounts, and the ConfigMaps and claims behind them."""

import posixpath
from collections import defaultdict

from trimtab.kube.kinds import CLAIM, CONFIG_MAP
from trimtab.kube.objects import Object
from trimtab.runtime import names
from trimtab.runtime.failures import InvalidError
from trimtab.workloads import claims
from trimtab.workloads.api import ConfigFile, Container, SecretKey, Volume
from trimtab.workloads.workload import Workload


def fnv1a(text: str) -> int:
    """The 32-bit hash in upstream's names, which must not change under a running workload."""
    value = 0x811C9DC5
    for byte in text.encode():
        value = (value ^ byte) * 0x01000193 % 2**32
    return value


class Storage:
    """Raises InvalidError if two entries want one place."""

    def __init__(self, workload: Workload) -> None:
        self._workload = workload
        self._volumes: dict[str, Object] = {}
        self._mounts: dict[str, dict[str, Object]] = defaultdict(dict)
        self._claims: dict[str, Volume] = {}
        self.files: dict[str, dict[str, str]] = defaultdict(dict)  # by ConfigMap, then by key

        declared = [(at, c, i, v) for at, c in workload.containers() for i, v in enumerate(c.resources.volumes)]
        # Those with a disk go first: another container may mount the same volume by its name alone.
        for at, container, index, volume in sorted(declared, key=lambda entry: entry[3].disk is None):
            self._add_volume(f"{at}.resources.volumes[{index}]", container, volume)
        for at, container in workload.containers():
            for index, file in enumerate(container.config):
                if file.value is not None:
                    self._add_inline_file(f"{at}.config[{index}].path", container, file, file.value)
                elif file.from_secret:
                    self._add_secret_file(f"{at}.config[{index}].path", container, file, file.from_secret)

    @property
    def volumes(self) -> list[Object]:
        return [{"name": name} | source for name, source in self._volumes.items()]

    @property
    def is_tied_to_a_node(self) -> bool:
        return any(volume.sharing_policy == "Exclusive" for volume in self._claims.values())

    def mounts(self, container: Container) -> list[Object]:
        return list(self._mounts[container.name].values())

    def config_maps(self) -> list[Object]:
        head = {"apiVersion": CONFIG_MAP.api_version, "kind": CONFIG_MAP.name}
        return [
            head | {"metadata": self._workload.child_metadata(name), "data": data}
            for name, data in sorted(self.files.items())
        ]

    def claims(self) -> list[Object]:
        return [
            {
                "apiVersion": CLAIM.api_version,
                "kind": CLAIM.name,
                "metadata": self._workload.child_metadata(name, annotations=claims.keeping(self._workload.obj)),
                "spec": {
                    "accessModes": ["ReadWriteMany" if volume.sharing_policy == "Shared" else "ReadWriteOnce"],
                    "resources": {"requests": {"storage": str(volume.disk.required)}},
                },
            }
            for name, volume in sorted(self._claims.items())
            if volume.disk
        ]

    def _add_volume(self, at: str, container: Container, volume: Volume) -> None:
        name = names.dns_label(volume.name)
        source: Object
        if volume.disk is None:
            source = self._volumes.get(name, {"emptyDir": {}})
        elif volume.disk.ephemeral:
            source = {"emptyDir": {"sizeLimit": str(volume.disk.required)}}
        else:
            claim = names.shortened(f"{self._workload.name}-{name}", names.MAX_NAME)
            source = {"persistentVolumeClaim": {"claimName": claim}}
            self._claims.setdefault(claim, volume)
        earlier = self._claims.get(source.get("persistentVolumeClaim", {}).get("claimName"), volume)
        if self._volumes.setdefault(name, source) != source or volume.disk not in (None, earlier.disk):
            raise InvalidError(f"{at}.disk", f"differs from another disk of the volume {volume.name!r}; give it once")
        read_only = {"readOnly": True} if volume.access_mode == "RO" else {}
        self._mount(f"{at}.mountPath", container, {"name": name, "mountPath": volume.mount_path} | read_only)

    def _add_inline_file(self, at: str, container: Container, file: ConfigFile, content: str) -> None:
        path = file.path.strip()
        base = posixpath.basename(path)
        directory = path.removesuffix(base)
        stem = f"{self._workload.name}-{container.name}"
        config_map = names.shortened(f"{stem}-{fnv1a(directory)}", names.MAX_NAME)
        if self.files[config_map].setdefault(base, content) != content:
            raise InvalidError(at, f"another entry writes {path} too; remove one")

        name = self._volume(
            f"{stem}-{fnv1a(path if file.sub_path else directory)}", {"configMap": {"name": config_map}}
        )
        place = {"mountPath": path, "subPath": base} if file.sub_path else {"mountPath": directory}
        self._mount(at, container, {"name": name} | place)

    def _add_secret_file(self, at: str, container: Container, file: ConfigFile, secret: SecretKey) -> None:
        # A volume for each key, so that no mount shows a key that its entry did not ask for.
        source = {"secret": {"secretName": secret.name, "items": [{"key": secret.key, "path": secret.key}]}}
        mount = {"name": self._volume(secret.name, source), "mountPath": file.path.strip()}
        self._mount(at, container, mount | ({"subPath": secret.key} if file.sub_path else {}))

    def _volume(self, preferred_name: str, source: Object) -> str:
        name = names.dns_label(preferred_name)
        if self._volumes.setdefault(name, source) != source:
            name = names.dns_label(f"{preferred_name}-{names.digest(source, 8)}")
            self._volumes[name] = source
        return name

    def _mount(self, at: str, container: Container, mount: Object) -> None:
        if not mount["mountPath"]:
            raise InvalidError(at, "is empty; give an absolute path")
        place = posixpath.normpath(mount["mountPath"])
        if self._mounts[container.name].setdefault(place, mount) != mount:
            raise InvalidError(at, f"something else is mounted at {place}; use another path, or subPath: true")
