"""A copy of status.killedApply that outlives the Environment, since deleting that leaves what the apply made."""

import contextlib

from msgspec.structs import replace

from trimtab.environments import api
from trimtab.environments.results import store
from trimtab.environments.settings import EnvironmentSettings
from trimtab.kube import objects
from trimtab.kube.kinds import SECRET
from trimtab.kube.objects import Object, dig
from trimtab.runtime import marks, packing
from trimtab.runtime.controller.context import Context


def secret_name(environment: str) -> str:
    return store.secret_name(environment) + "-killed"


def recalled(context: Context, record: api.EnvironmentStatus) -> api.EnvironmentStatus:
    """A new or a restored Environment takes it over."""
    if not record.steps and not record.killed_apply and (secret := _secret(context)):
        with contextlib.suppress(packing.DamagedError):
            return replace(
                record, killed_apply=packing.unpack(dig(secret, "data", "apply", default=""), api.KilledApply)
            )
    return record


async def save(context: Context, record: api.EnvironmentStatus) -> None:
    if record.killed_apply:
        metadata = {
            "name": secret_name(objects.name(context.obj)),
            "labels": dict(context.settings.of(EnvironmentSettings).labels),
            "annotations": {marks.KEEP: "true"},
        }
        data = {"apply": packing.pack(record.killed_apply)}
        await context.children.apply([{"apiVersion": "v1", "kind": SECRET.name, "metadata": metadata, "data": data}])
    elif secret := _secret(context):
        await context.children.delete(secret)


def _secret(context: Context) -> Object | None:
    return context.children.get(SECRET, secret_name(objects.name(context.obj)))
