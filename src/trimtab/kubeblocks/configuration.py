"""A Configuration as the engine's guard of its workload."""

import functools
from collections.abc import Sequence
from typing import Any

import msgspec

from trimtab.changes.api import Isolation, Strategy
from trimtab.changes.contents import Files
from trimtab.changes.errors import AbsentError, NotYetError, RefusedError
from trimtab.changes.files.differences import Difference
from trimtab.changes.files.overrides import Override, Overrides
from trimtab.changes.guard import Guard, Rules
from trimtab.changes.reader import Reader
from trimtab.changes.requests import Policy, Request
from trimtab.changes.sources import configmap
from trimtab.changes.sources.base import Source
from trimtab.changes.targets import mounts
from trimtab.changes.targets.base import Target
from trimtab.changes.targets.mounts import Mount
from trimtab.kube import objects
from trimtab.kube.client import Client, Query
from trimtab.kube.objects import Object, dig
from trimtab.kubeblocks import envfrom, policies, renderings
from trimtab.kubeblocks.api import CONFIGURATION, CONSTRAINT
from trimtab.kubeblocks.api.configuration import ConfigurationSpec, Item
from trimtab.kubeblocks.api.request import UpdatedParameters
from trimtab.kubeblocks.constraint import Constraint
from trimtab.runtime import marks, names
from trimtab.runtime.crd import models
from trimtab.runtime.failures import InvalidError

# By name, with its UID and generation. One can be hundreds of kilobytes, so it is read once a generation.
_constraints: dict[str, tuple[str, Constraint]] = {}
_MAX_DETAIL_BYTES = 32 * 1024


class Configuration(Guard):
    opt_in = marks.RECONFIGURE

    @functools.cached_property
    def spec(self) -> ConfigurationSpec:
        try:
            return models.decode(self.obj.get("spec", {}), ConfigurationSpec, "spec")
        except InvalidError as error:
            raise RefusedError(str(error)) from None

    @property
    def rules(self) -> Rules:
        if self.spec.workload_ref is None:
            raise RefusedError("spec.workloadRef: is required; name the StatefulSet or Deployment")
        return Rules(self.spec.workload_ref, self.spec.trial_seconds, self.spec.progress_deadline_seconds)

    @property
    def is_changing(self) -> bool:
        return dig(self.obj, "status", "run") is not None

    @property
    def cluster(self) -> str | None:
        """The Cluster that has made it."""
        kind, _, name = objects.annotations(self.obj).get(marks.OWNER, "").partition("/")
        return name if kind == "Cluster" else None

    async def mounts(self, reader: Reader, workload: Object) -> list[Mount]:
        found: list[Mount] = []
        for index, item in enumerate(self.spec.config_item_details):
            if item.name in (mount.name for mount in found):
                raise RefusedError(f"spec.configItemDetails[{index}].name: another item has that name; rename one")
            found.append(await _mount(reader, workload, item, f"spec.configItemDetails[{index}]"))
        return found

    def overrides(self, target: Target) -> Overrides:
        found = set()
        for item in self.spec.config_item_details:
            for file, given in item.config_file_params.items():
                found |= {Override(item.name, file, name, value) for name, value in given.parameters.items()}
                found |= {Override(item.name, file, "", given.content)} if given.content else set()
        return frozenset(found)

    def patch_for(self, target: Target, overrides: Overrides) -> list[Object]:
        present = self.obj["spec"]["configItemDetails"]
        items = {item["name"]: {k: v for k, v in item.items() if k != "configFileParams"} for item in present}
        for override in (each for each in overrides if each.mount in items):
            file = items[override.mount].setdefault("configFileParams", {}).setdefault(override.file, {})
            if override.name:
                file.setdefault("parameters", {})[override.name] = override.value
            else:
                file["content"] = override.value
        return [{"op": "replace", "path": "/spec/configItemDetails", "value": list(items.values())}]

    def isolates(self, target: Target) -> Isolation | None:
        """Variables come from a second ConfigMap that is made from the file, of which there can be no copy."""
        has_variables = any(mount.as_env for mount in target.mounts)
        return Isolation(only=tuple(sorted(target.sources))) if target.sources and not has_variables else None

    def source(self, config_map: Object) -> Source:
        return _ConfigMap(config_map)

    def details(
        self, target: Target, found: Sequence[Difference], action: Strategy | None, policy: Policy | None
    ) -> Object:
        used = [program for each in found if isinstance(program := target.place(each.home).program, Constraint)]
        usual = action and policies.usual(action, is_synchronous=all(each.is_synchronous for each in used))
        updated = {item: models.encode(each) for item, each in _by_item(target, found).items()}
        fits = len(msgspec.json.encode(updated)) < _MAX_DETAIL_BYTES
        return {
            "policy": policy.name if policy else usual,
            "updated": updated if fits else {item: {} for item in updated},
        }

    def stamp(self, details: Object, restart: Request | None, token: str) -> dict[str, str]:
        if restart:
            return {"kubeblocks.io/restart": dig(restart.obj, "status", "startTimestamp") or token}
        item = next(iter(details["updated"]), "config")
        return {f"config.kubeblocks.io/{names.dns_label(f'restart-{item}')}": token}

    async def check_exclusive(self, client: Client, target: Target, *, may_share: bool) -> None:
        await super().check_exclusive(client, target, may_share=may_share)
        for other in await client.select(Query(CONFIGURATION, objects.namespace(target.workload))):
            ours, theirs = self.obj["spec"], other.get("spec", {})
            same_names = all(theirs.get(field) == ours[field] for field in ("clusterRef", "componentName"))
            is_older = objects.age(other) < objects.age(self.obj) and objects.name(other) != objects.name(self.obj)
            if (same_names or theirs.get("workloadRef") == ours["workloadRef"]) and is_older:
                what = "cluster and component" if same_names else "workload"
                raise RefusedError(f"{objects.title(other)} is for the same {what}; merge the two")


class _ConfigMap(configmap.ConfigMap):
    """One that a Cluster may have rendered, and that containers may take as variables."""

    @property
    def rendered(self) -> Files:
        rendering = renderings.of(self.obj)
        return {f"{objects.name(self.obj)}/{file}": text for file, text in rendering.files.items()} if rendering else {}

    async def write(self, client: Client, files: Files) -> None:
        await super().write(client, files)
        await envfrom.keep_in_step(client, self.obj, configmap.data_of(objects.name(self.obj), files))


def sole_volumes(workload: Object) -> dict[str, Object]:
    """By name, the ConfigMap of each volume that has exactly one."""
    found = list(mounts.config_map_volumes(workload))
    return {volume: reference for volume, reference in found if sum(other == volume for other, _ in found) == 1}


async def constraint_named(reader: Reader, name: str, at: str) -> Constraint:
    def version(obj: Object) -> str:
        return f"{objects.uid(obj)}/{obj['metadata'].get('generation')}"

    head, known = await reader.read(CONSTRAINT, name, metadata_only=True), _constraints.get(name)
    if head and known and known[0] == version(head):
        return known[1]
    _constraints.pop(name, None)
    obj = await reader.read(CONSTRAINT, name)
    if obj is None:
        raise AbsentError(f"{at}: there is no ConfigConstraint {name}; create it, or run `trimtab install`")
    try:
        constraint = Constraint(obj)
    except InvalidError as error:
        raise RefusedError(f"ConfigConstraint/{name}: {error}") from None
    if dig(obj, "status", "observedGeneration") == obj["metadata"]["generation"] and obj["status"].get("message"):
        raise RefusedError(f"ConfigConstraint/{name}: {obj['status']['message']}")
    if constraint.awaits_conversion:
        raise NotYetError(f"waiting for the operator to convert the CUE of ConfigConstraint/{name}")
    _constraints[name] = version(obj), constraint
    return constraint


async def _mount(reader: Reader, workload: Object, item: Item, at: str) -> Mount:
    if (given := item.config_spec) is None:
        raise RefusedError(f"{at}.configSpec: is required; add it, with a volumeName")
    volumes, wanted = sole_volumes(workload), given.volume_name
    if wanted not in volumes:
        fix = f"use {' or '.join(volumes)}" if volumes else "put the file in a ConfigMap, and mount that"
        problem = f"{objects.title(workload)} has no ConfigMap behind a volume {wanted}; {fix}"
        raise RefusedError(f"{at}.configSpec.volumeName: {problem}")
    name = given.constraint_ref
    constraint = await constraint_named(reader, name, f"{at}.configSpec.constraintRef") if name else None

    def constraint_of(file: str) -> Constraint | None:
        applies = file in given.keys if given.keys else constraint and constraint.describes(file)
        return constraint if applies else None

    as_env = bool(given.as_env_from) and envfrom.name_for(volumes[wanted]["name"]) in mounts.config_maps_used(workload)
    return Mount(item.name, wanted, volumes[wanted], constraint_of, as_env)


def _by_item(target: Target, found: Sequence[Difference]) -> dict[str, UpdatedParameters]:
    """In upstream's shape: files that come and go, and for the others a JSON merge patch."""
    items: dict[str, UpdatedParameters] = {}
    patches: dict[str, dict[str, Any]] = {}
    for change in found:
        place = target.place(change.key)
        updated = items.setdefault(place.mount, UpdatedParameters())
        if not change.name and None in (change.old, change.new):
            (updated.added_keys if change.old is None else updated.deleted_keys)[place.file] = ""
            continue
        node = patch = patches.setdefault(change.key, {})
        if place.program and change.name:
            *parents, leaf = (*filter(None, [place.program.section]), *change.path)
            for parent in parents:
                node = node[parent] = node[parent] if isinstance(node.get(parent), dict) else {}
            node[leaf] = None if change.new is None else change.shown(change.new)
        updated.updated_keys[place.file] = names.clipped(msgspec.json.encode(patch).decode(), 8192)
    return items
