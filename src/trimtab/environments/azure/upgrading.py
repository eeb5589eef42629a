"""The AKSPool step: bringing a cluster's node pools to its Kubernetes version."""

from __future__ import annotations

from typing import TYPE_CHECKING

import msgspec

from trimtab.environments.azure import autoscalers, cli
from trimtab.environments.azure.autoscalers import Bounds, Pause, Pool
from trimtab.environments.azure.logins import Login
from trimtab.environments.errors import PassingError, RunError
from trimtab.environments.transcript import Transcript

if TYPE_CHECKING:
    from trimtab.environments import api

_SOUND = "Succeeded"
_BROKEN = ("Failed", "Canceled")


class _Found(msgspec.Struct, rename="camel"):
    name: str
    provisioning_state: str
    orchestrator_version: str | None = None
    enable_auto_scaling: bool | None = None
    min_count: int | None = None
    max_count: int | None = None


async def upgrade_pools(login: Login, infra: api.Infra, cluster: api.Cluster, transcript: Transcript) -> str:
    """Upgrade one pool at a time, in name order, and return the step's message."""
    version = _required(cluster.infra.version, f"infra.version of the cluster {cluster.name}")
    env_name = _required(infra.env_name, "spec.infra.envName")
    subscription = infra.az.subscription[0].name if infra.az.subscription else ""
    place = {
        "subscription": _required(subscription, "spec.infra.az.subscription[0].name"),
        "resource_group": _required(infra.az.resource_group, "spec.infra.az.resourceGroup"),
        "cluster_name": f"{env_name[-1]}aks001{env_name}-{cluster.name}",  # upstream's convention
    }
    async with cli.logged_in(login) as az:
        pools = sorted(await az.ask("aks nodepool list", list[_Found], **place), key=lambda pool: pool.name)
        behind = [p for p in pools if p.provisioning_state == _SOUND and p.orchestrator_version != version]
        for found in behind:
            await _upgrade(az, Pool(**place, name=found.name), found, version, transcript)
    _check(pools, place["cluster_name"])
    return f"pools upgraded={len(behind)}, alreadyAtRightVersion={len(pools) - len(behind)}"


async def _upgrade(az: cli.Az, pool: Pool, found: _Found, version: str, transcript: Transcript) -> None:
    bounds = Bounds(found.min_count or 0, found.max_count or 0)
    async with autoscalers.paused(az, {pool: Pause(bounds, bounds)} if found.enable_auto_scaling else {}, transcript):
        transcript.say(f"upgrading {pool} from {found.orchestrator_version} to {version}")
        try:
            result = await az.ask("aks nodepool upgrade --yes", _Found, **pool._asdict(), kubernetes_version=version)
        except PassingError as error:  # each try drains nodes, so a person decides on the next
            raise RunError(f"cannot upgrade {pool} to {version}: {error}") from None
        _check([result], pool.cluster_name)


def _check(pools: list[_Found], cluster: str) -> None:
    """A failed pool shows the version that it was asked for, so its version proves nothing."""
    states = ", ".join(f"{p.name} is {p.provisioning_state}" for p in pools if p.provisioning_state != _SOUND)
    if any(pool.provisioning_state in _BROKEN for pool in pools):
        raise RunError(f"of the pools of {cluster}, {states}; repair that in Azure, then reset the step")
    if states:
        raise PassingError(f"of the pools of {cluster}, {states}; waiting for Azure to finish")


def _required(value: str, field: str) -> str:
    if not value:
        raise RunError(f"{field} is empty; set it, so that the AKS pools can be upgraded")
    return value
