"""A user's ConfigMap."""

import base64
import functools
from dataclasses import dataclass

from trimtab.changes import contents
from trimtab.changes.contents import Files
from trimtab.kube import objects
from trimtab.kube.client import Client
from trimtab.kube.kinds import CONFIG_MAP
from trimtab.kube.objects import Object
from trimtab.runtime import marks, names
from trimtab.runtime.apply import patching


@dataclass(frozen=True)
class ConfigMap:
    obj: Object

    @functools.cached_property
    def files(self) -> Files:
        binary = {file: base64.b64decode(encoded) for file, encoded in self.obj.get("binaryData", {}).items()}
        return {f"{objects.name(self.obj)}/{file}": each for file, each in (self.obj.get("data", {}) | binary).items()}

    @property
    def rendered(self) -> Files:
        return {}

    @property
    def applied(self) -> str:
        return names.digest([objects.annotations(self.obj).get(marks.LAST_APPLIED), contents.digest(self.rendered)])

    async def write(self, client: Client, files: Files) -> None:
        change = patch_to(self.obj, files)
        if change and "creationTimestamp" not in self.obj["metadata"]:  # an optional one, whose deletion is undone
            await client.create(CONFIG_MAP, self.obj | change)
        elif change or patching.is_held(self.obj):
            await patching.patch(client, CONFIG_MAP, self.obj, change)


def empty(namespace: str, name: str) -> Object:
    """To a pod, an optional ConfigMap that is missing is one with no files."""
    head = {"apiVersion": CONFIG_MAP.api_version, "kind": CONFIG_MAP.name}
    return head | {"metadata": {"namespace": namespace, "name": name}}


def data_of(name: str, files: Files) -> dict[str, str]:
    """The `data` of the ConfigMap of that name."""
    return {key.partition("/")[2]: text for key, text in contents.texts(contents.within(name, files)).items()}


def patch_to(config_map: Object, files: Files) -> Object:
    """The merge patch that gives it its own of these files. Empty if it has them."""
    name = objects.name(config_map)
    binary = {
        key.partition("/")[2]: base64.b64encode(content).decode()
        for key, content in contents.within(name, files).items()
        if isinstance(content, bytes)
    }
    wanted = {"data": data_of(name, files), "binaryData": binary}
    differences = {field: objects.difference(config_map.get(field, {}), wanted[field]) for field in wanted}
    return {field: difference for field, difference in differences.items() if difference}
