"""What a day-2 request sets in its Cluster's spec. All of this is pure."""

import copy
from collections.abc import Iterator, Sequence

import msgspec
from msgspec import Struct

from trimtab.kube import objects, quantities
from trimtab.kube.objects import Object, dig
from trimtab.kubeblocks import requests
from trimtab.kubeblocks.api import request as api
from trimtab.kubeblocks.clusters import claims, support
from trimtab.kubeblocks.requests import OpsRequest
from trimtab.runtime import failures
from trimtab.runtime.failures import InvalidError

_MOST_REPLICAS = 1000


class Values(Struct, frozen=True, omit_defaults=True):
    """Of one component. None stands for what the request leaves alone. A stored format, as Edit is."""

    resources: Object | None = None
    replicas: int | None = None
    storage: dict[str, str] | None = None
    stop: bool | None = None


class Edit(Struct, frozen=True, omit_defaults=True):
    """A stored format: fields may only be added, with defaults."""

    components: dict[str, Values]
    version: str | None = None


def check(request: OpsRequest) -> None:
    """Raise InvalidError for what is wrong with a request of any type, whatever it is aimed at."""
    requests.check(request)
    if request.edits_cluster:
        failures.raise_all(_problems(request.spec, request.obj["spec"]))


def _problems(spec: api.RequestSpec, given: Object) -> Iterator[InvalidError]:
    at = api.field_of(spec.type)
    if spec.type not in ("Stop", "Start") and not given.get(at.removeprefix("spec.")):
        yield InvalidError(at, "is required; add it")
    for note in support.not_acted_on(given, api.RequestSpec):
        yield InvalidError(note.partition(": ")[0], "is not supported; remove it")
    named = [part.component_name for part in api.parts_of(spec)]
    if twice := next((name for name in named if named.count(name) > 1), None):
        yield InvalidError(at, f"names the component {twice} twice; merge the two")
    for index, part in enumerate(api.parts_of(spec)):
        yield from _problems_of(part, f"{at}[{index}]")
    if spec.type == "Upgrade" and spec.upgrade:
        versions = {each.service_version for each in spec.upgrade.components} | {spec.upgrade.cluster_version_ref}
        if len(versions - {""}) != 1:
            yield InvalidError(at, "needs one version: a clusterVersionRef, or one serviceVersion for all components")


def _problems_of(part: api.OfComponent, at: str) -> Iterator[InvalidError]:
    sizes: dict[str, object] = {}
    if isinstance(part, api.VerticalScaling):
        sizes = {
            f"{side}.{key}": value for side in ("requests", "limits") for key, value in getattr(part, side).items()
        }
        if not sizes:
            yield InvalidError(at, "needs requests or limits")
    elif isinstance(part, api.VolumeExpansion):
        sizes = {
            f"volumeClaimTemplates[{n}].storage": each.storage for n, each in enumerate(part.volume_claim_templates)
        }
        if not sizes:
            yield InvalidError(f"{at}.volumeClaimTemplates", "is empty; name a volume")
    elif isinstance(part, api.HorizontalScaling) and (part.replicas is None) != bool(part.scale_out or part.scale_in):
        yield InvalidError(at, "needs either replicas, or else scaleOut or scaleIn")
    for field, size in sizes.items():
        if quantities.parse(str(size)) is None:
            yield InvalidError(f"{at}.{field}", f"{size!r} is no quantity; write one such as 500m or 2Gi")
        elif field.endswith((".memory", ".storage")) and 0 < claims.amount(size) < 2**20:
            yield InvalidError(f"{at}.{field}", f"{size} is less than a megabyte; give it a unit such as Mi or Gi")


def wanted(spec: api.RequestSpec, cluster: Object, versions: Sequence[Object]) -> Edit:
    """`versions` are the ClusterVersions that there are. Raises InvalidError."""
    present, at = _components(cluster["spec"]), api.field_of(spec.type)
    given = api.parts_of(spec) or [api.OfComponent(name) for name in present]
    if unknown := [part.component_name for part in given if part.component_name not in present]:
        raise InvalidError(at, f"{objects.title(cluster)} has no component {unknown[0]}; it has {', '.join(present)}")
    idle = [part.component_name for part in given if _is_idle(present[part.component_name])]
    if idle and spec.type in ("VerticalScaling", "Upgrade"):
        raise InvalidError(at, f"{idle[0]} runs no pod that could try it; start it first")
    if spec.type == "Upgrade" and spec.upgrade:
        if len(given) < len(present):
            raise InvalidError(
                f"{at}.components", f"a ClusterVersion is for all of {', '.join(present)}; name them all"
            )
        return Edit(dict.fromkeys(present, Values()), _version(spec.upgrade, cluster, versions))
    return Edit(
        {
            part.component_name: _values(spec.type, part, present[part.component_name], f"{at}[{index}]")
            for index, part in enumerate(given)
        }
    )


def _values(type_: str, part: api.OfComponent, component: Object, at: str) -> Values:
    replicas = dig(component, "replicas", default=1)
    if isinstance(part, api.VerticalScaling):
        own = component.get("resources") or {}
        sides = {side: (own.get(side) or {}) | getattr(part, side) for side in ("requests", "limits")}
        for key, limit in sides["limits"].items():
            if claims.amount(sides["requests"].get(key, 0)) > claims.amount(limit):
                raise InvalidError(
                    at, f"the request for {key}, {sides['requests'][key]}, is above its limit; give both"
                )
        return Values(resources=own | {side: values for side, values in sides.items() if values})
    if isinstance(part, api.HorizontalScaling):
        more, fewer = (each.replica_changes if each else 0 for each in (part.scale_out, part.scale_in))
        total = replicas + more - fewer if part.replicas is None else part.replicas
        if not 0 <= total <= _MOST_REPLICAS:
            raise InvalidError(at, f"gives {total} replicas, from {replicas}; use from 0 to {_MOST_REPLICAS}")
        return Values(replicas=total)
    if isinstance(part, api.VolumeExpansion):
        sizes = _storage(component)
        for each in part.volume_claim_templates:
            if each.name not in sizes:
                raise InvalidError(at, f"the component has no volume {each.name}; it has {', '.join(sizes) or 'none'}")
            if claims.amount(each.storage) < claims.amount(sizes[each.name]):
                raise InvalidError(at, f"{each.name} has {sizes[each.name]}, and no volume can shrink")
        return Values(storage={each.name: str(each.storage) for each in part.volume_claim_templates})
    if type_ == "Start" and not replicas:
        raise InvalidError(at, f"{part.component_name} has replicas: 0; use a HorizontalScaling request")
    return Values(stop=type_ == "Stop")


def _version(upgrade: api.Upgrade, cluster: Object, versions: Sequence[Object]) -> str:
    """A serviceVersion names the ClusterVersion whose name ends with it."""
    definition = cluster["spec"].get("clusterDefinitionRef")
    own = [objects.name(each) for each in versions if dig(each, "spec", "clusterDefinitionRef") == definition]
    name = upgrade.cluster_version_ref or next(
        each.service_version for each in upgrade.components if each.service_version
    )
    endings = () if upgrade.cluster_version_ref else (f"-{name}", f"-v{name}")
    if len(found := [name] if name in own else [each for each in own if each.endswith(endings)]) != 1:
        known = ", ".join(found or own) or "none"
        raise InvalidError("spec.upgrade", f"{name} is not one ClusterVersion of {definition}; there are {known}")
    return found[0]


def present(cluster: Object, like: Edit) -> Edit:
    """What the Cluster has in the fields that `like` sets."""

    def of(component: Object, asked: Values) -> Values:
        own = {
            "resources": component.get("resources") or {},
            "replicas": dig(component, "replicas", default=1),
            "storage": {name: size for name, size in _storage(component).items() if name in (asked.storage or ())},
            "stop": bool(component.get("stop")),
        }
        return Values(**{field: value for field, value in own.items() if getattr(asked, field) is not None})

    found = _components(cluster["spec"])
    version = None if like.version is None else dig(cluster, "spec", "clusterVersionRef", default="")
    return Edit({name: of(found[name], asked) for name, asked in like.components.items() if name in found}, version)


def first_step(before: Edit, goal: Edit) -> Edit:
    """One pod more, or one fewer. For anything else, the engine or the Cluster lets one pod go first."""

    def toward(old: Values, new: Values) -> Values:
        if not (old.replicas and new.replicas):  # from none or to none, the leader may be any of them
            return new
        return Values(replicas=old.replicas + (new.replicas > old.replicas) - (new.replicas < old.replicas))

    return msgspec.structs.replace(
        goal, components={n: toward(before.components[n], v) for n, v in goal.components.items()}
    )


def patch(cluster: Object, edit: Edit) -> Object:
    """The merge patch of its spec."""
    listed = copy.deepcopy(dig(cluster, "spec", "componentSpecs", default=[]))
    for component in listed:
        values = edit.components.get(component["name"], Values())
        for field in ("resources", "replicas", "stop"):
            if (value := getattr(values, field)) is not None:
                component[field] = value
                if value is False or value == {}:
                    del component[field]
        for template in component.get("volumeClaimTemplates") or ():
            if size := (values.storage or {}).get(template["name"]):
                template.setdefault("spec", {}).setdefault("resources", {}).setdefault("requests", {})["storage"] = size
    return {"componentSpecs": listed} | ({} if edit.version is None else {"clusterVersionRef": edit.version or None})


def _is_idle(component: Object) -> bool:
    return bool(component.get("stop")) or component.get("replicas") == 0


def _components(spec: Object) -> dict[str, Object]:
    return {component["name"]: component for component in spec.get("componentSpecs") or ()}


def _storage(component: Object) -> dict[str, str]:
    templates = component.get("volumeClaimTemplates") or ()
    return {each["name"]: str(dig(each, "spec", "resources", "requests", "storage", default=0)) for each in templates}
