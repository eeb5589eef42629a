"""The variables that tell a component's scripts about its pods and its neighbours. All of this is pure.

They are in a ConfigMap, so that neither scaling nor a failover restarts a pod.
"""

import re
from collections.abc import Iterator

import msgspec

from trimtab.kube import jsonpath, objects
from trimtab.kube.kinds import STATEFUL_SET
from trimtab.kubeblocks.api import cluster as api
from trimtab.kubeblocks.clusters import inventory
from trimtab.kubeblocks.clusters.blueprint import Blueprint, Component
from trimtab.kubeblocks.roles.leadership import Leadership
from trimtab.runtime import names
from trimtab.runtime.crd import models
from trimtab.runtime.failures import InvalidError

_EXTRA = "kubeblocks.io/extra-env"


def variables(blueprint: Blueprint, component: Component, roles: Leadership) -> dict[str, str]:
    """Raises InvalidError."""
    own = {f"{n}_HOSTNAME": f"{pod}.{component.name}-headless" for n, pod in enumerate(_pods(component))}
    own["CLUSTER_UID"] = inventory.first_uid(blueprint.cluster)
    if component.has_roles and roles.is_confirmed:
        own |= {"LEADER": roles.leader, "FOLLOWERS": ",".join(roles.followers)}
    count = str(component.spec.replicas)
    found = {"KB_REPLICA_COUNT": count} | {f"KB_{name}": value for name, value in own.items()}
    for word in (component.definition.name, component.spec.name):
        prefix = f"KB_{word.upper().replace('-', '_')}"
        found |= {f"{prefix}_{name}": value for name, value in (own | {"N": count}).items()}
    return found | dict(_referred(blueprint, component)) | _extra(blueprint)


def _pods(component: Component) -> list[str]:
    return [f"{component.name}-{n}" for n in range(component.spec.replicas if component.kind == STATEFUL_SET else 0)]


def _referred(blueprint: Blueprint, component: Component) -> Iterator[tuple[str, str]]:
    for reference in component.definition.component_def_ref:
        others = [each for each in blueprint.components if each.definition.name == reference.component_def_name]
        if not others and reference.failure_policy == "Fail":
            problem = f"{component.spec.name} needs a component of the componentDef {reference.component_def_name}"
            raise InvalidError("spec.componentSpecs", f"{problem}; add one")
        for variable in reference.component_ref_env if others else ():
            at = f"{component.field}.componentDefRef: the variable {variable.name}"
            yield variable.name, variable.value or _value(blueprint, others, variable.value_from, at)


def _value(blueprint: Blueprint, others: list[Component], source: api.RefSource | None, at: str) -> str:
    if source is None:
        return ""
    if source.type == "ServiceRef":
        if len(others) > 1:
            raise InvalidError(at, f"names one Service, and {len(others)} components have that componentDef; keep one")
        return others[0].name
    if source.type == "HeadlessServiceRef":
        namespace = objects.namespace(blueprint.cluster)
        pods = [
            {"ORDINAL": str(ordinal), "NAME": pod, "FQDN": f"{pod}.{other.name}-headless.{namespace}.svc"}
            for other in others
            for ordinal, pod in enumerate(_pods(other))
        ]
        return source.join_with.join(_filled(source.format, pod) for pod in pods)
    data = {"componentDef": models.encode(others[0].definition), "components": [models.encode(o.spec) for o in others]}
    try:
        found = jsonpath.Path.of(source.field_path).texts(data)
    except ValueError as error:
        raise InvalidError(at, str(error)) from None
    if not found:
        raise InvalidError(at, f"its fieldPath {source.field_path} leads to nothing; correct the definition")
    return " ".join(found)


def _filled(text: str, pod: dict[str, str]) -> str:
    return re.sub(
        r"\$\(POD_(ORDINAL|NAME|FQDN)\)|\$POD_(ORDINAL|NAME|FQDN)", lambda found: pod[found[1] or found[2]], text
    )


def _extra(blueprint: Blueprint) -> dict[str, str]:
    at = f"metadata.annotations[{_EXTRA}]"
    try:
        given = msgspec.json.decode(objects.annotations(blueprint.cluster).get(_EXTRA) or "{}", type=dict[str, str])
    except msgspec.DecodeError:
        raise InvalidError(at, 'is no JSON map of strings; write one such as {"NAME": "value"}') from None
    if odd := [name for name in given if not names.is_key(name)]:
        raise InvalidError(at, f"{odd[0]!r} is no name of a variable; use letters, digits and '_'")
    return given
