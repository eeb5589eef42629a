"""Ending a change at once, when there is no target left to see it through on."""

from trimtab.kube import objects
from trimtab.kube.kinds import CONFIG_MAP, DEPLOYMENT
from trimtab.kube.objects import Object, dig
from trimtab.reconfigure import (
    deployments,
    snapshots,
)
from trimtab.reconfigure import target as targets
from trimtab.reconfigure.api.configuration import ConfigurationStatus
from trimtab.reconfigure.controllers import files
from trimtab.runtime import borrowed, models
from trimtab.runtime.context import Context


async def abandon(context: Context, why: str) -> Object:
    """End a change whose target is lost or let go, and return the status fields. Its files go back; pods stay."""
    state = models.decode(context.obj.get("status", {}), ConfigurationStatus, "status")
    if state.run is None:
        return {}
    run, revision, namespace = state.run, state.revisions[0], objects.namespace(context.obj)
    snapshot = await snapshots.load(context.client, context.obj, revision.number)
    if snapshot and revision.origin != "OutsideEdit" and run.ending != "Succeed":
        found = {name: await context.client.get(CONFIG_MAP, namespace, name) for name in snapshot.config_maps}
        config_maps = {name: config_map for name, config_map in found.items() if config_map}
        present = targets.files_of(config_maps)
        ours = {key for key, text in present.items() if snapshot.files.get(key) == text}
        kept = {key: text for key, text in present.items() if key not in ours}
        await files.write(
            context, config_maps, kept | {key: snapshot.before[key] for key in ours & snapshot.before.keys()}
        )
    if run.own_settings and (name := dig(context.obj, "spec", "workloadRef", "name")):
        deployment = await context.client.get(DEPLOYMENT, namespace, name)
        if deployment and (change := deployments.released(deployment, run, unstamp=not run.trial_passed)):
            await borrowed.patch(context.client, DEPLOYMENT, deployment, change)
    revision.result, revision.ended_at = "Failed", context.now.replace(microsecond=0)
    revision.message = f"{why}. The change was given up: its files are taken back, but not what pods have read of them"
    behind = sorted({*run.behind, *run.reloaded, *run.confirmed})
    return {"run": None, "revisions": models.encode(state)["revisions"], "podsBehind": behind or None}
