"""Writing to the user's ConfigMaps."""

import secrets
from collections.abc import Mapping

from trimtab.kube import objects
from trimtab.kube.kinds import CONFIG_MAP
from trimtab.kube.objects import Object
from trimtab.reconfigure import envfrom
from trimtab.reconfigure import target as targets
from trimtab.reconfigure.choosing import Plan
from trimtab.reconfigure.target import Files, Target
from trimtab.runtime import borrowed, volumes
from trimtab.runtime.context import Context


async def write(context: Context, config_maps: Mapping[str, Object], files: Files) -> None:
    """Fails with 409 if one has changed since it was read, so that nobody's edit is ever overwritten."""
    for name, config_map in config_maps.items():
        wanted = targets.data_of(name, files)
        change = objects.difference(config_map.get("data", {}), wanted)
        if change or borrowed.is_held(config_map):
            await borrowed.patch(context.client, CONFIG_MAP, config_map, {"data": change})
        await envfrom.keep_in_step(context, config_map, wanted)


async def deliver(context: Context, pods: list[Object]) -> None:
    """So that a container that restarts does not read what was there before."""
    for pod in pods:
        await volumes.refresh(context.client, pod, secrets.token_hex(4))


async def put_back(context: Context, target: Target, plan: Plan, after: str) -> None:
    await write(context, target.config_maps, plan.snapshot.files)
    await deliver(context, plan.pods)
    names = ", ".join(objects.title(config_map) for config_map in target.config_maps.values())
    context.report("OverridesReapplied", f"put the overrides back in {names}, after {after}")
