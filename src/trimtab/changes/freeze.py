"""A namespace in which no new change begins. A ConfigMap says so, since a tenant may not edit the namespace itself."""

from trimtab.kube import objects
from trimtab.kube.kinds import CONFIG_MAP
from trimtab.kube.objects import Object, dig
from trimtab.runtime import marks, names

NAME = "trimtab-freeze"

_OURS = {marks.PREFIX + "freeze": "true"}  # so that no pattern of Reloader's takes it for a source


def manifest(namespace: str, reason: str) -> Object:
    head = {"apiVersion": CONFIG_MAP.api_version, "kind": CONFIG_MAP.name}
    return head | {"metadata": {"namespace": namespace, "name": NAME, "labels": _OURS}, "data": {"reason": reason}}


def why(config_map: Object | None) -> str:
    """Empty if there is none."""
    if config_map is None:
        return ""
    reason = names.clipped(" ".join(dig(config_map, "data", "reason", default="").split()), 200)
    command = f"trimtab unfreeze -n {objects.namespace(config_map)}"
    return f"the namespace is frozen{f' ({reason})' * bool(reason)}, until `{command}`"
