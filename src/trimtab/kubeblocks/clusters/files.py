"""A component's ConfigMaps and its Configuration.

To the engine, a new rendering is an outside edit like Helm's: it goes to the pods in stages. Unlike Helm, we check
it first, and write it with the overrides already in place.
"""

import contextlib
import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass

from trimtab import waiting
from trimtab.changes import contents
from trimtab.changes.contents import Files
from trimtab.changes.errors import AbsentError, RefusedError
from trimtab.changes.files import differences, overrides
from trimtab.changes.history import observation, revisions
from trimtab.changes.history.observation import Observation
from trimtab.changes.planning import planner
from trimtab.changes.sources import configmap
from trimtab.changes.targets.base import Target
from trimtab.formats import spelling
from trimtab.kube import objects
from trimtab.kube.client import Client
from trimtab.kube.kinds import CONFIG_MAP, Kind
from trimtab.kube.objects import Object, dig
from trimtab.kubeblocks import envfrom, renderings
from trimtab.kubeblocks.api import CONFIGURATION
from trimtab.kubeblocks.api import cluster as api
from trimtab.kubeblocks.clusters import helpers, services, unapplied
from trimtab.kubeblocks.clusters.blueprint import Blueprint, Component
from trimtab.kubeblocks.clusters.templating import Recipe
from trimtab.kubeblocks.configuration import Configuration
from trimtab.kubeblocks.renderings import Rendering
from trimtab.runtime import names
from trimtab.runtime.controller.context import Context, ElsewhereError
from trimtab.runtime.crd import models
from trimtab.runtime.failures import InvalidError, StepError

_LABEL = "config.kubeblocks.io/"


@dataclass(frozen=True, slots=True)
class Write:
    kind: Kind
    manifest: Object
    live: Object | None
    change: Object | None = None


async def plan(
    context: Context, blueprint: Blueprint, component: Component, workload: Object, credential: Mapping[str, str]
) -> tuple[list[Write], Write]:
    """The ConfigMaps and the Configuration. Nothing is written yet. Raises RefusedError and NotYetError too."""
    configuration = await _configuration(context, blueprint, component)
    items = {item["name"]: item for item in configuration.manifest["spec"]["configItemDetails"]}
    data = helpers.data(
        blueprint, component, context.settings.cluster_domain, await services.resolved(context, component)
    )
    lives = {t.name: await _own(context, CONFIG_MAP, component.config_map(t)) for t in component.templates}
    drafts = [
        _config_map(blueprint, component, t) | {"data": dig(lives[t.name], "data", default={})}
        for t in component.templates
    ]
    draft = _Draft(context, {(o["kind"], objects.name(o)): o for o in (workload, *drafts)})
    target = await Configuration(configuration.manifest).target(draft)

    made: dict[str, Rendering] = {}
    fresh: dict[str, dict[str, str]] = {}  # by ConfigMap, for those whose files are replaced
    for template in component.templates:
        recipe = await _recipe(context, component, template, items.get(template.name, {}), data)
        source = target.mount(template.name) if template.name in items else None
        last = now = renderings.of(lives[template.name])
        if now is None or (now.inputs, now.version) != (recipe.digest, recipe.version):
            constraint_of = source.program_of if source else lambda file: None
            files = await waiting.in_thread(recipe.files, helpers.functions(blueprint, credential), constraint_of)
            now = Rendering(recipe.digest, recipe.version, files)
        made[template.name] = now
        # While the result is the same, edits by hand stay. A script has none that should.
        if last is None or (last.files, last.version) != (now.files, now.version) or source is None:
            fresh[component.config_map(template)] = now.files
    if fresh.keys() & target.sources.keys():
        fresh |= await _with_overrides(context, target, configuration, fresh)

    writes = []
    for template, manifest in zip(component.templates, drafts, strict=True):
        live, is_fresh = lives[template.name], objects.name(manifest) in fresh
        manifest["data"] = fresh.get(objects.name(manifest), manifest["data"])
        manifest["metadata"]["annotations"] |= renderings.annotation(made[template.name], component.field)
        if template.name in items and (source := target.mount(template.name)).as_env:
            keys = dig(items[template.name], "configSpec", "keys", default=())
            constraint = next(filter(None, map(source.program_of, keys or manifest["data"])), None)
            manifest["metadata"]["annotations"] |= envfrom.annotation(constraint, keys)
            writes.append(await _as_variables(context, blueprint, component, manifest, is_fresh=is_fresh))
        writes.append(Write(CONFIG_MAP, manifest, live, _data_patch(live, manifest["data"])))
    return writes, configuration


@dataclass(frozen=True, slots=True)
class _Draft:
    """Reads the cluster as it will be once these objects are written."""

    context: Context
    pending: Mapping[tuple[str, str], Object]

    @property
    def client(self) -> Client:
        return self.context.client

    async def read(self, kind: Kind, name: str, *, metadata_only: bool = False) -> Object | None:
        return self.pending.get((kind.name, name)) or await self.context.read(kind, name, metadata_only=metadata_only)

    async def select(self, kind: Kind, selector: Object, *, metadata_only: bool = False) -> list[Object]:
        return await self.context.select(kind, selector, metadata_only=metadata_only)


async def _own(context: Context, kind: Kind, name: str) -> Object | None:
    live = await unapplied.find(context, kind, name)
    if live and not unapplied.is_ours(context, live):
        raise unapplied.conflict(live)
    return live


async def _configuration(context: Context, blueprint: Blueprint, component: Component) -> Write:
    """A user may have made it first, with overrides. What users write in its items stays."""
    live = await unapplied.find(context, CONFIGURATION, component.name)
    whose = {"clusterRef": blueprint.name, "componentName": component.spec.name}
    if live and not unapplied.is_ours(context, live):
        is_for_us = whose.items() <= live.get("spec", {}).items() and not dig(live, "spec", "workloadRef")
        if objects.controller(live) or not is_for_us:
            raise unapplied.conflict(live)
    theirs = {item["name"]: item for item in dig(live, "spec", "configItemDetails", default=())}
    known = [config.name for config in component.configs]
    for name, item in theirs.items():
        if name not in known and (item.get("configFileParams") or item.get("importTemplateRef")):
            problem = f"the definition has no configuration {name}; it has {', '.join(known) or 'none'}"
            raise InvalidError(
                f"Configuration/{component.name} spec.configItemDetails", f"{problem}. Rename that item, or remove it"
            )
    items = [
        theirs.get(c.name, {}) | {"name": c.name, "configSpec": models.encode(c.as_config_spec)}
        for c in component.configs
    ]
    spec = whose | {"workloadRef": {"kind": component.kind.name, "name": component.name}, "configItemDetails": items}
    head = {"apiVersion": CONFIGURATION.api_version, "kind": CONFIGURATION.name}
    manifest = head | {"metadata": blueprint.metadata(component.name, component, is_data=True), "spec": spec}
    if live is None or spec.items() <= live["spec"].items():
        return Write(CONFIGURATION, manifest, live)
    return Write(CONFIGURATION, manifest, live, {"spec": spec})


def _config_map(blueprint: Blueprint, component: Component, template: api.TemplateSpec) -> Object:
    is_config = isinstance(template, api.ConfigTemplate)
    metadata = blueprint.metadata(component.config_map(template), component, is_data=is_config)
    about = {"config-type": "instance", "config-spec": template.name, "config-template-name": template.template_ref}
    metadata["labels"] |= {_LABEL + key: names.shortened(value) for key, value in about.items()}
    return {"apiVersion": CONFIG_MAP.api_version, "kind": CONFIG_MAP.name, "metadata": metadata}


async def _recipe(
    context: Context, component: Component, template: api.TemplateSpec, item: Object, data: Object
) -> Recipe:
    field = f"{component.field}: {template.name}"

    async def read(name: str, namespace: str, *, is_the_definitions: bool) -> Object:
        try:  # a definition is cluster-scoped, so an administrator has named the namespace
            found = await context.read(CONFIG_MAP, name, namespace=namespace, is_vouched_for=is_the_definitions)
        except ElsewhereError as error:
            raise InvalidError(f"Configuration/{component.name} importTemplateRef", str(error)) from error
        if found is None:
            problem = (
                f"there is no template ConfigMap/{name} in the namespace {namespace or 'of the Cluster'}; create it"
            )
            raise StepError(
                "cannot render the cluster", f"{field}: {problem}", reason="NotFound", stalled=False, retry=False
            )
        if found.get("binaryData") or not found.get("data"):  # the pods would lose those files
            raise InvalidError(field, f"the template ConfigMap/{name} must have its files in data, and no binaryData")
        return found

    recipe = Recipe(field, await read(template.template_ref, template.namespace, is_the_definitions=True), data)
    recipe, own = dataclasses.replace(recipe, version=item.get("version", "")), item.get("importTemplateRef")
    if given := own or getattr(template, "legacy_rendered_config_spec", None):
        wanted = models.decode(given, api.Import, f"{field} importTemplateRef")
        imported = await read(wanted.template_ref, wanted.namespace, is_the_definitions=not own)
        return dataclasses.replace(recipe, imported=imported, policy=wanted.policy)
    return recipe


async def _with_overrides(
    context: Context, target: Target, configuration: Write, fresh: Mapping[str, dict[str, str]]
) -> dict[str, dict[str, str]]:
    """The new renderings with the overrides in them, checked by the running engine if there is one."""
    replaced = fresh.keys() & target.sources.keys()
    files = {key: text for key, text in target.files.items() if key.partition("/")[0] not in replaced}
    files |= {f"{name}/{file}": text for name in replaced for file, text in fresh[name].items()}
    observed = await observed_now(context, configuration.live)
    # Overrides that were refused or rolled back are in the spec, and must not get in by this way.
    written = observed.written if observed else await _last_written(context, configuration)
    in_force = overrides.merged(
        target, written.overrides if written else Configuration(configuration.manifest).overrides(target), ()
    )
    files = await waiting.in_thread(overrides.applied, target, files, in_force)
    await waiting.in_thread(_check, target, files)
    if observed and observed.target.sources.keys() == target.sources.keys():
        with contextlib.suppress(AbsentError):  # it is scaled to zero
            await planner.for_overrides(dataclasses.replace(observed, files=files), in_force)
    return {name: configmap.data_of(name, files) for name in replaced}


async def observed_now(context: Context, configuration: Object | None) -> Observation | None:
    """None unless the engine has been at work."""
    if configuration is None or not dig(configuration, "status", "liveRevision"):
        return None
    try:
        return await Observation.of(context, Configuration(configuration))
    except AbsentError:
        return None


async def _last_written(context: Context, configuration: Write) -> revisions.Revision | None:
    """It is on record even while the workload or a ConfigMap is gone."""
    if not configuration.live or not dig(configuration.live, "spec", "workloadRef"):
        return None
    record = await observation.record_of(context, Configuration(configuration.live))
    return await revisions.load(record.store, record.history.numbered(record.history.written))


def _check(target: Target, files: Files) -> None:
    """By the constraints' own schemas. An engine's catalog is of one version, so only the running one may object."""
    for key, text in contents.texts(files).items():
        if constraint := target.place(key).program:
            for name, setting in differences.read(constraint, key, text).items():
                change = differences.of(constraint, key, name, None, setting)
                if problem := spelling.problem(
                    setting.value, constraint.rule(change.path) or {}, constraint.format_name
                ):
                    raise RefusedError(f"{key}: {name}: {change.shown(setting.value)!r} {problem}")


async def _as_variables(
    context: Context, blueprint: Blueprint, component: Component, source: Object, *, is_fresh: bool
) -> Write:
    name = envfrom.name_for(objects.name(source))
    live = await _own(context, CONFIG_MAP, name)
    # Between renderings it is the engine's to write, just before it restarts the pods.
    data = envfrom.variables(source, source["data"]) if is_fresh or live is None else live.get("data", {})
    head = {"apiVersion": CONFIG_MAP.api_version, "kind": CONFIG_MAP.name}
    manifest = head | {"metadata": blueprint.metadata(name, component, is_data=True), "data": data}
    return Write(CONFIG_MAP, manifest, live, _data_patch(live, data))


def _data_patch(live: Object | None, wanted: Mapping[str, str]) -> Object | None:
    change = objects.difference(dig(live, "data", default={}), wanted)
    return {"data": change} if live and change else None
