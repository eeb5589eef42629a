"""What Trimtab refuses in a Cluster and its definitions, and what it accepts without acting on it."""

import difflib
from collections.abc import Iterator
from typing import Any

from trimtab.kube.objects import Object, dig
from trimtab.runtime.crd import models, schema
from trimtab.runtime.failures import InvalidError

_ROLES = "roles, replication or failover"
_OF_A_DEFINITION = {
    ("consensusSpec",): _ROLES,
    ("replicationSpec",): _ROLES,
    ("switchoverSpec",): _ROLES,
    ("probes", "roleProbe"): _ROLES,
    ("rsmSpec", "roles"): _ROLES,
    ("rsmSpec", "roleProbe"): _ROLES,
    ("componentDefRef",): "references between components",
    ("serviceRefDeclarations",): "references to other services",
}
_OF_A_CLUSTER = {("backup", "enabled"): "backups", ("shardingSpecs",): "sharding", ("topology",): "topologies"}
_OF_A_COMPONENT: dict[tuple[str, ...], str] = {
    ("tls",): "TLS certificates",
    ("componentDef",): "the ComponentDefinition kind",
    ("serviceRefs",): "references to other services",
}
_HARMLESS = (
    {"tenancy": "SharedNode"},
    {"switchPolicy": {"type": "Noop"}},
    {"disableExporter": True},
    {"noCreatePDB": True},
)


class UnsupportedError(InvalidError):
    """Running it anyway would give something that only looks like what was asked for."""

    def __init__(self, field: str, need: str, fix: str = "remove it") -> None:
        super().__init__(field, f"needs {need}, which Trimtab does not do; {fix}")


def check_definition(spec: Object, at: str = "spec") -> None:
    for index, component in enumerate(spec.get("componentDefs", ())):
        here, fix = f"{at}.componentDefs[{index}]", "use a single-role definition, or KubeBlocks itself"
        if (type_ := component["workloadType"]) in ("Consensus", "Replication"):
            raise UnsupportedError(
                f"{here}.workloadType", f"{_ROLES} for the {type_} component {component['name']}", fix
            )
        if type_ not in ("Stateful", "Stateless"):
            raise InvalidError(f"{here}.workloadType", f"{type_!r} is neither Stateful nor Stateless")
        _refuse(component, _OF_A_DEFINITION, here, fix)


def check_cluster(spec: Object) -> None:
    _refuse(spec, _OF_A_CLUSTER, "spec")
    for index, component in enumerate(spec.get("componentSpecs", ())):
        _refuse(component, _OF_A_COMPONENT, f"spec.componentSpecs[{index}]")
        if dig(component, "switchPolicy", "type", default="Noop") != "Noop":
            raise UnsupportedError(f"spec.componentSpecs[{index}].switchPolicy", _ROLES)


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
                yield f"{at}.{key}: has no effect" + (f"; did you mean {near[0]}?" if near else "")


def _refuse(obj: Object, needs: dict[tuple[str, ...], str], at: str, fix: str = "remove it") -> None:
    for path, need in needs.items():
        if dig(obj, *path):
            raise UnsupportedError(".".join((at, *path)), need, fix)
