"""What Trimtab refuses in a Cluster and its definitions, and what it accepts without acting on it."""

import difflib
from collections.abc import Iterator
from typing import Any

from trimtab.kube.objects import Object, dig
from trimtab.runtime.crd import models, schema
from trimtab.runtime.failures import InvalidError

_OF_A_CLUSTER = {("backup", "enabled"): "backups", ("shardingSpecs",): "sharding", ("topology",): "topologies"}
_OF_A_COMPONENT: dict[tuple[str, ...], str] = {
    ("tls",): "TLS certificates",
    ("componentDef",): "the ComponentDefinition kind",
}
_HARMLESS = (
    {"tenancy": "SharedNode"},
    {"switchPolicy": {"type": "Noop"}},
    {"disableExporter": True},
    {"noCreatePDB": True},
    {"roleUpdateMechanism": "DirectAPIServerEventUpdate"},
)
_WHY = {
    "switchoverSpec": ", since Trimtab elects nobody",
    "membershipReconfiguration": ", since members must join and leave by their own scripts",
    "horizontalScalePolicy": ", since Trimtab makes no backup for a new pod to start from",
    "systemAccounts": ", since Trimtab makes no accounts",
    "image": ", since there is no sidecar and the command runs in the first container",
    **dict.fromkeys(
        ("memberUpdateStrategy", "llUpdateStrategy"), ", since pods are updated one by one, the leader last"
    ),
}


class UnsupportedError(InvalidError):
    """Running it anyway would give something that only looks like what was asked for."""

    def __init__(self, field: str, need: str, fix: str = "remove it") -> None:
        super().__init__(field, f"needs {need}, which Trimtab does not do; {fix}")


def check_definition(spec: Object, at: str = "spec") -> None:
    for index, component in enumerate(spec["componentDefs"]):
        if (type_ := component["workloadType"]) not in ("Stateless", "Stateful", "Replication", "Consensus"):
            problem = f"{type_!r} is not one of Stateless, Stateful, Replication and Consensus"
            raise InvalidError(f"{at}.componentDefs[{index}].workloadType", problem)


def check_cluster(spec: Object) -> None:
    _refuse(spec, _OF_A_CLUSTER, "spec")
    for index, component in enumerate(spec.get("componentSpecs") or ()):
        _refuse(component, _OF_A_COMPONENT, f"spec.componentSpecs[{index}]")
        if dig(component, "switchPolicy", "type", default="Noop") != "Noop":
            raise UnsupportedError(
                f"spec.componentSpecs[{index}].switchPolicy", "a failover by the operator", "use Noop"
            )


def not_acted_on(spec: Object, model: type[models.Model], at: str = "spec") -> Iterator[str]:
    """Each field that is set, and that the model does not declare."""
    return _undeclared(spec, schema.of(model), at)


def _undeclared(value: Any, node: Object, at: str) -> Iterator[str]:
    if isinstance(value, list) and "items" in node:
        for index, item in enumerate(value):
            yield from _undeclared(item, node["items"], f"{at}[{index}]")
    elif isinstance(value, dict) and "properties" in node:
        for key, item in value.items():
            if key in node["properties"]:
                yield from _undeclared(item, node["properties"][key], f"{at}.{key}")
            elif item and {key: item} not in _HARMLESS:
                near = difflib.get_close_matches(key, node["properties"], n=1, cutoff=0.85)
                yield f"{at}.{key}: has no effect" + (f"; did you mean {near[0]}?" if near else _WHY.get(key, ""))


def _refuse(obj: Object, needs: dict[tuple[str, ...], str], at: str) -> None:
    for path, need in needs.items():
        if dig(obj, *path):
            raise UnsupportedError(".".join((at, *path)), need)
