"""A Cluster put together with its definition and its version. All of this is pure."""

import copy
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from trimtab.kube import objects
from trimtab.kube.kinds import DEPLOYMENT, STATEFUL_SET, Kind
from trimtab.kube.objects import Object, dig
from trimtab.kubeblocks import envfrom
from trimtab.kubeblocks.api import cluster as api
from trimtab.kubeblocks.clusters import pruning, support
from trimtab.kubeblocks.roles import brief
from trimtab.kubeblocks.roles.brief import Brief
from trimtab.runtime import marks, names
from trimtab.runtime.crd import models, shapes
from trimtab.runtime.failures import InvalidError

MANAGED_BY = {"app.kubernetes.io/managed-by": "kubeblocks"}
COMPONENT = "apps.kubeblocks.io/component-name"
DEFINITION = "app.kubernetes.io/name"

_MAX_NAME = 52  # of a StatefulSet
_MERGED_BY = {"env": "name", "volumeMounts": "mountPath", "ports": "containerPort"}


@dataclass(frozen=True, slots=True)
class Component:
    cluster: str
    field: str
    spec: api.ComponentSpec
    definition: api.ComponentDef
    pod: Object  # the definition's, with the version's containers and the Cluster's resources
    configs: tuple[api.ConfigTemplate, ...]
    roles: Brief | None

    @property
    def has_roles(self) -> bool:
        return self.roles is not None and self.roles.is_declared

    @property
    def replicas(self) -> int:
        """Those that are to run now."""
        return 0 if self.spec.stop else self.spec.replicas

    @property
    def storage(self) -> dict[str, str]:
        return {c.name: str(dig(c.spec, "resources", "requests", "storage")) for c in self.spec.volume_claim_templates}

    @property
    def name(self) -> str:
        return f"{self.cluster}-{self.spec.name}"

    @property
    def kind(self) -> Kind:
        return DEPLOYMENT if self.definition.workload_type == "Stateless" else STATEFUL_SET

    @property
    def templates(self) -> tuple[api.TemplateSpec, ...]:
        return (*self.configs, *self.definition.script_specs)

    @property
    def config_maps(self) -> list[str]:
        as_variables = [envfrom.name_for(self.config_map(c)) for c in self.configs if c.as_config_spec.as_env_from]
        return [f"{self.name}-env", *map(self.config_map, self.templates), *as_variables]

    def config_map(self, template: api.TemplateSpec) -> str:
        return f"{self.name}-{template.name}"


@dataclass(frozen=True, slots=True)
class Blueprint:
    cluster: Object
    spec: api.ClusterSpec
    definition: api.DefinitionSpec
    version: Object | None
    components: tuple[Component, ...]
    unsupported: tuple[str, ...]

    @classmethod
    def of(cls, cluster: Object, definition: Object, version: Object | None) -> "Blueprint":
        """Raises InvalidError."""
        spec, notes = checked_cluster(cluster), [*support.not_acted_on(cluster["spec"], api.ClusterSpec)]
        defined = checked_definition(definition, notes, f"{objects.title(definition)} spec")
        versions = {}
        if version:
            versioned = checked_version(version, notes, f"{objects.title(version)} spec")
            if versioned.cluster_definition_ref != spec.cluster_definition_ref:
                problem = (
                    f"is a version of {versioned.cluster_definition_ref}; name one of {spec.cluster_definition_ref}"
                )
                raise InvalidError("spec.clusterVersionRef", problem)
            versions = {each.component_def_ref: each for each in versioned.component_versions}
        components = tuple(
            _component(objects.name(cluster), f"spec.componentSpecs[{index}]", each, defined, versions, notes)
            for index, each in enumerate(spec.component_specs)
        )
        _check_unique((c.field, name) for c in components for name in c.config_maps)
        _check_unique((c.field, name) for c in components for name in (c.name, f"{c.name}-headless"))
        return cls(cluster, spec, defined, version, components, tuple(notes))

    @property
    def name(self) -> str:
        return objects.name(self.cluster)

    @property
    def credential(self) -> str:
        return f"{self.name}-conn-credential"

    def labels(self, component: Component | None = None) -> dict[str, str]:
        """With a component, they select its pods."""
        own = {DEFINITION: self.spec.cluster_definition_ref, marks.INSTANCE: self.name}
        return MANAGED_BY | own | ({COMPONENT: component.spec.name} if component else {})

    def metadata(self, name: str, component: Component | None = None, *, is_data: bool = False) -> Object:
        """What the policy spares has no owner reference. A foreground deletion would not wait for our finalizer."""
        policy = self.spec.termination_policy
        is_spared = policy == "DoNotTerminate" or (is_data and policy == "Halt")
        return {"name": name, "labels": self.labels(component), "annotations": {marks.KEEP: str(is_spared).lower()}}


def checked_cluster(cluster: Object) -> api.ClusterSpec:
    spec, name = _decoded(cluster, api.ClusterSpec, "spec"), objects.name(cluster)
    support.check_cluster(cluster["spec"])
    if not spec.cluster_definition_ref:
        raise InvalidError("spec.clusterDefinitionRef", "is required; name a ClusterDefinition")
    if not spec.component_specs:
        raise InvalidError("spec.componentSpecs", "is empty; add a component")
    for index, component in enumerate(spec.component_specs):
        whole = f"{name}-{component.name}"
        if not (names.is_dns_label(whole) and whole[0].isalpha() and len(whole) <= _MAX_NAME):
            problem = f"gives the name {whole}, which must be at most {_MAX_NAME} lower-case letters, digits and '-'"
            raise InvalidError(f"spec.componentSpecs[{index}].name", f"{problem}, and start with a letter")
    _check_unique((f"spec.componentSpecs[{n}].name", each.name) for n, each in enumerate(spec.component_specs))
    return spec


def checked_definition(definition: Object, notes: list[str], at: str = "spec") -> api.DefinitionSpec:
    """What has no effect is added to `notes`."""
    spec = _decoded(definition, api.DefinitionSpec, at)
    notes += support.not_acted_on(definition["spec"], api.DefinitionSpec, at)
    support.check_definition(definition["spec"], at)
    for index, component in enumerate(spec.component_defs):
        here = f"{at}.componentDefs[{index}]"
        if not models.decode(component.pod_spec, shapes.Pod, f"{here}.podSpec").containers:
            raise InvalidError(f"{here}.podSpec.containers", "is empty; add a container")
        component.pod_spec = pruning.pruned(component.pod_spec, "PodSpec", f"{here}.podSpec", notes)
        roles = brief.of(component, 1, here)
        if roles and roles.handler == "mysql" and component.workload_type == "Replication":
            sidecar = (
                "upstream's sidecar would set up replication, and Trimtab has none; a second pod must join by itself"
            )
            notes.append(f"{here}.workloadType: {sidecar}")
        templates = (*component.config_specs, *component.script_specs)
        _check_unique((here, template.name) for template in templates)
        _check_unique((here, template.volume_name) for template in templates)
    return spec


def checked_version(version: Object, notes: list[str], at: str = "spec") -> api.VersionSpec:
    spec = _decoded(version, api.VersionSpec, at)
    notes += support.not_acted_on(version["spec"], api.VersionSpec, at)
    for index, each in enumerate(spec.component_versions):
        here = f"{at}.componentVersions[{index}].versionsContext"
        given = pruning.pruned(models.encode(each.versions_context), "PodSpec", here, notes)
        each.versions_context = models.decode(given, api.Containers, here)
    return spec


def _decoded(obj: Object, model: type[models.M], at: str) -> models.M:
    """A chart often leaves `env:` or the like empty, and in a free-form field the API server keeps that null."""
    return models.decode(objects.without_nulls(obj.get("spec", {})), model, at)


def _component(
    cluster: str,
    at: str,
    spec: api.ComponentSpec,
    defined: api.DefinitionSpec,
    versions: dict[str, api.ComponentVersion],
    notes: list[str],
) -> Component:
    known = {each.name: each for each in defined.component_defs}
    if spec.component_def_ref not in known:
        problem = f"the definition has no component {spec.component_def_ref!r}; it has {', '.join(known)}"
        raise InvalidError(f"{at}.componentDefRef", problem)
    definition = known[spec.component_def_ref]
    version = versions.get(definition.name, api.ComponentVersion(definition.name))
    if spec.volume_claim_templates and definition.workload_type == "Stateless":
        raise InvalidError(f"{at}.volumeClaimTemplates", "a Stateless component has no claims; remove them")

    pod, overlays = copy.deepcopy(definition.pod_spec), models.encode(version.versions_context)
    models.decode(overlays, shapes.Pod, "spec.clusterVersionRef: versionsContext")
    for key, containers in overlays.items():
        pod[key] = list(_overlaid(pod.get(key, []), containers))
    if spec.resources:
        models.decode({"name": "", "resources": spec.resources}, shapes.Container, at)
        pod["containers"][0]["resources"] = pruning.pruned(
            spec.resources, "ResourceRequirements", f"{at}.resources", notes
        )
    containers = [*pod.get("initContainers", ()), *pod["containers"]]
    if bare := [container["name"] for container in containers if not container.get("image")]:
        raise InvalidError(
            "spec.clusterVersionRef", f"gives the container {bare[0]} no image; name a ClusterVersion that does"
        )

    configs = tuple({each.name: each for each in (*definition.config_specs, *version.config_specs)}.values())
    for config in configs:
        if unknown := set(config.as_config_spec.as_env_from) - {container["name"] for container in containers}:
            notes.append(f"{at}.componentDefRef: asEnvFrom of {config.name} names no container: {min(unknown)}")
    return Component(cluster, at, spec, definition, pod, configs, brief.of(definition, spec.replicas, at))


def _overlaid(containers: list[Object], overlays: list[Object]) -> Iterator[Object]:
    rest = {overlay["name"]: overlay for overlay in overlays}
    for container in containers:
        overlay = rest.pop(container["name"], {})
        lists = {
            key: list({item[by]: item for item in (*container[key], *overlay[key])}.values())
            for key, by in _MERGED_BY.items()
            if key in container and key in overlay
        }
        yield container | overlay | lists
    yield from rest.values()


def _check_unique(named: Iterable[tuple[str, str]]) -> None:
    seen = set()
    for field, name in named:
        if name in seen:
            raise InvalidError(field, f"the name {name} comes up twice; rename one")
        seen.add(name)
