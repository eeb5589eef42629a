"""Reading what a workflow depends on. Whatever is read here wakes the workflow when it changes."""

import asyncio
import contextlib
import posixpath
from collections.abc import Iterable
from dataclasses import dataclass, replace

from trimtab import formats
from trimtab.changes.specs import copies
from trimtab.changes.specs.trial import Trial
from trimtab.formats import FormatError
from trimtab.kube import objects
from trimtab.kube.kinds import AUTOSCALER, CONFIG_MAP, DEPLOYMENT, SECRET, SERVICE, Kind
from trimtab.kube.objects import Object, dig
from trimtab.runtime import marks, names
from trimtab.runtime.controller.context import Context
from trimtab.runtime.failures import InvalidError, StepError
from trimtab.workflows import discovery, files, kinds
from trimtab.workflows.files import Sources
from trimtab.workflows.kinds import KNATIVE_SERVICE
from trimtab.workflows.render import RESTARTED_AT, pod, properties
from trimtab.workflows.render.world import World
from trimtab.workflows.settings import WorkflowSettings
from trimtab.workflows.workflow import Platform, Workflow, active_platform


@dataclass(frozen=True, slots=True)
class Inputs:
    world: World
    user_properties: Object | None  # the ConfigMap
    resources: dict[str, Object | None]  # a dev workflow's ConfigMaps; None for a missing one
    unresolved: list[str]

    def files(self, workflow: Workflow) -> dict[str, str] | None:
        """What `resources` hold, by path; a binary file reads as empty. None unless all of them are known."""
        if not workflow.is_dev or None in self.resources.values():
            return None
        return {
            posixpath.join(folder, key): text if part == "data" else ""
            for folder, config_maps in workflow.resource_folders().items()
            for name in config_maps
            for part in ("data", "binaryData")
            for key, text in dig(self.resources[name], part, default={}).items()
        }


async def platform(context: Context, *, needs_persistence: bool) -> Platform:
    found = active_platform(await context.select(kinds.PLATFORM, {}))
    try:
        chosen = Platform.of(found)
        if needs_persistence:
            chosen.check_persistence()
        return chosen
    except InvalidError as error:
        raise _waiting_for_platform(f"{objects.title(found or {})}: {error}") from None


async def platform_services(context: Context, of: Platform) -> dict[str, str]:
    """The addresses of those that somebody runs. A workflow that is told of an absent one never gets ready."""
    found = {field: name for field, name in of.services() if await context.read(SERVICE, name, metadata_only=True)}
    return {field: f"http://{name}.{objects.namespace(context.obj)}" for field, name in found.items()}


async def gather(sources: Sources, workflow: Workflow, trial: Trial) -> Inputs:
    context = sources.context
    main = context.children.get(KNATIVE_SERVICE if workflow.is_knative else DEPLOYMENT, workflow.name)
    notes = dig(main, "spec", "template", "metadata", "annotations", default={})
    user = await sources.get(f"{workflow.name}-props")
    earlier = trial.running.files if trial.is_rolled_back else {}
    text = dig(earlier.get(f"{workflow.name}-props", user), "data", properties.USER_FILE, default="")
    discovered, unresolved = await _discover(context, workflow, text)
    world = World(
        settings=context.settings.of(WorkflowSettings),
        served=frozenset(filter(context.serves, kinds.OPTIONAL)),
        children=context.children.all(),
        user_properties=text,
        platform_values=await _platform_values(context, workflow.platform),
        platform_services={} if workflow.is_dev else await platform_services(context, workflow.platform),
        discovered=discovered,
        fewest_replicas=await _fewest_replicas(context, workflow),
        restarted_at=dig(context.obj, "status", "restartedAt") or notes.get(RESTARTED_AT, ""),
        touched_at=dig(context.obj, "status", "loading", "touchedAt", default=""),
    )
    world = await _as_it_runs(sources, workflow, world, trial, main) or await _with_files(
        sources, workflow, world, trial, main
    )
    mounted = [name for folder in workflow.resource_folders().values() for name in folder] if workflow.is_dev else []
    resources = {name: await sources.get(name) for name in mounted}
    contents = {name: [dig(found, "data"), dig(found, "binaryData")] for name, found in resources.items()}
    return Inputs(replace(world, resources=names.digest(contents) if contents else ""), user, resources, unresolved)


async def _as_it_runs(
    sources: Sources, workflow: Workflow, world: World, trial: Trial, main: Object | None
) -> World | None:
    """Pods of the first release get today's defaults with their next change: an upgrade must restart none."""
    if workflow.is_dev or main is None or not properties.has_first_defaults(_managed_text(sources.context, workflow)):
        return None
    earlier = await _with_files(sources, workflow, replace(world, keeps_first_defaults=True), trial, main)
    return earlier if files.runs_unchanged(workflow, earlier, main) else None


async def _with_files(sources: Sources, workflow: Workflow, world: World, trial: Trial, main: Object | None) -> World:
    """With what the pods read, and a hash of whatever is not copied."""
    user, managed = (f"{workflow.name}-{suffix}" for suffix in ("props", "managed-props"))
    # In dev, mounted files are reloaded as they change. Elsewhere, the properties have a checksum of their own.
    read = list(pod.references(pod.spec(workflow, replace(world, children=())), with_volumes=not workflow.is_dev))
    last_hash = dig(main, "spec", "template", "metadata", "annotations", marks.CONFIG_HASH, default="")

    async def digest(*but: str) -> str | None:
        return await _digest(sources, (r for r in read if r.kind != CONFIG_MAP or r.name not in (user, managed, *but)))

    present = {} if workflow.is_dev else await files.read_by(sources, trial.running.spec)
    wanted = {**present, **trial.running.files} if trial.is_rolled_back else present
    if workflow.is_dev or (user in copies.read_by(main) and wanted == present):
        referenced = await digest()
        direct = replace(world, referenced=last_hash if referenced is None else referenced)
        # Pods from before there were copies get them with their next change: an upgrade must restart none.
        if workflow.is_dev or (main and files.runs_unchanged(workflow, direct, main)):
            return direct

    referenced = await digest(*wanted)
    if (referenced is None or None in wanted.values()) and not trial.is_rolled_back:
        mounted = files.as_mounted(world, main)  # something is missing, so the pods that run had better stay
        wanted = {name: content if name == user else mounted.get(name, content) for name, content in wanted.items()}
    contents = {name: content for name, content in wanted.items() if content is not None}
    return replace(world, copies=contents, referenced=last_hash if referenced is None else referenced)


async def _platform_values(context: Context, of: Platform) -> dict[str, str]:
    """Those that come from ConfigMaps. One from a Secret is only checked for, and never read into a value."""
    values = {}
    for given in (given for given in of.spec.properties.flow if not given.value):
        source = given.value_from
        kind, reference = (
            (SECRET, source.secret_key_ref) if source.secret_key_ref else (CONFIG_MAP, source.config_map_key_ref)
        )
        if reference is None:
            continue
        data = dig(await context.read(kind, reference.name), "data", default={})
        if reference.key not in data and not reference.optional:
            needs = f"the property {given.name} of SonataFlowPlatform/{of.name} needs the key {reference.key}"
            raise _waiting_for_platform(f"{needs} of the {kind.name} {reference.name}. Create it, or mark it optional")
        if kind == CONFIG_MAP:
            values[given.name] = data.get(reference.key, "")
    return values


async def _discover(context: Context, workflow: Workflow, text: str) -> tuple[dict[str, str], list[str]]:
    try:
        wanted = (
            await asyncio.to_thread(properties.wanted_addresses, workflow, text)
            if "${" in text
            else properties.wanted_addresses(workflow, "")
        )
    except FormatError as error:
        return {}, [f"{properties.USER_FILE} in the ConfigMap {workflow.name}-props: {error}"]
    discovered, unresolved = {}, []
    for uri in wanted:
        try:
            discovered[uri] = await discovery.resolve(context, uri)
        except discovery.UnresolvedError as error:
            unresolved.append(f"{uri}: {error}")
            if earlier := _earlier_address(context, workflow, uri):  # without it, the pods would roll to no good
                discovered[uri] = earlier
    return discovered, unresolved


def _earlier_address(context: Context, workflow: Workflow, uri: str) -> str | None:
    with contextlib.suppress(FormatError, KeyError):
        return formats.named("props-plus").read(_managed_text(context, workflow))[properties.DISCOVERED + uri].value
    return None


def _managed_text(context: Context, workflow: Workflow) -> str:
    managed = context.children.get(CONFIG_MAP, f"{workflow.name}-managed-props")
    return str(dig(managed, "data", properties.managed_file(workflow), default=""))


async def _fewest_replicas(context: Context, workflow: Workflow) -> int | None:
    if workflow.spec.pod_template.pod_disruption_budget is None or workflow.is_dev:
        return None
    for autoscaler in await context.select(AUTOSCALER, {}):
        scaled = autoscaler["spec"]["scaleTargetRef"]
        if (scaled["kind"], scaled["name"]) == (kinds.WORKFLOW.name, workflow.name):
            return int(autoscaler["spec"].get("minReplicas", 1))
    return None


async def _digest(sources: Sources, references: Iterable[pod.Reference]) -> str | None:
    """None while one that is required is missing: new pods could not start, so the old ones had better stay."""
    found: dict[tuple[Kind, str], Object | None] = {}
    parts, is_whole = [], True
    for kind, name, key, is_optional in references:
        if (kind, name) not in found:
            found[kind, name] = await (sources.get(name) if kind == CONFIG_MAP else sources.context.read(kind, name))
        obj = found[kind, name]
        is_whole = is_whole and (obj is not None or is_optional)
        data = dig(obj, "data", default={}) | dig(obj, "binaryData", default={})
        # The UID salts a Secret's values: whoever can read the pod must not be able to guess them from the hash.
        salt = dig(obj, "metadata", "uid") if kind == SECRET else None
        parts.append([kind.name, name, salt, data.get(key) if key else data])
    if not is_whole:
        return None
    return names.digest(parts) if parts else ""


def _waiting_for_platform(cause: str) -> StepError:
    return StepError(
        "cannot use the platform", cause, reason="WaitingForPlatform", stalled=True, retry=False, is_own_fault=False
    )
