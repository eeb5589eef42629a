"""What AKS needs before and after Terraform changes it."""

import contextlib
import re
from collections.abc import AsyncIterator, Iterator

from trimtab.environments.azure import autoscalers, cli
from trimtab.environments.azure.autoscalers import Bounds, Pause, Pool
from trimtab.environments.azure.logins import Login
from trimtab.environments.errors import RunError
from trimtab.environments.transcript import Transcript
from trimtab.kube.objects import Object, dig

_CLUSTER = "azurerm_kubernetes_cluster"
_POOL = "azurerm_kubernetes_cluster_node_pool"
_CLUSTER_ID = re.compile(
    r"/subscriptions/([^/]+)/resourceGroups/([^/]+)/providers/Microsoft\.ContainerService/managedClusters/([^/]+)",
    re.IGNORECASE,
)


@contextlib.asynccontextmanager
async def around_apply(login: Login | None, plan: Object, transcript: Transcript) -> AsyncIterator[None]:
    """Pause the autoscalers of pools that change, and empty the clusters that go. `plan` is from `show -json`."""
    going, pools = _changed(plan, _CLUSTER, "delete"), dict(_pauses(plan))
    if not going and not pools:
        yield
        return

    from trimtab.environments.azure import emptying  # imported late, for it brings in the API client

    # Whatever can be refused comes before the first thing that cannot be undone.
    kubeconfigs = [
        (change["address"], emptying.checked(_before(change).get("kube_admin_config_raw"), change["address"]))
        for change in going
    ]
    async with contextlib.AsyncExitStack() as stack:
        if pools and login:
            az = await stack.enter_async_context(cli.logged_in(login))
            await stack.enter_async_context(autoscalers.paused(az, pools, transcript))
        elif pools:
            transcript.note("leaving the AKS autoscalers on, since the operator has no --credentials-file")
        for address, kubeconfig in kubeconfigs:
            await emptying.empty(kubeconfig, address, transcript)
        yield


def _changed(plan: Object, type_: str, *actions: str) -> list[Object]:
    changes = dig(plan, "resource_changes", default=())
    return [c for c in changes if c.get("type") == type_ and set(actions).intersection(c["change"]["actions"])]


def _before(change: Object) -> Object:
    return change["change"].get("before") or {}


def _pauses(plan: Object) -> Iterator[tuple[Pool, Pause]]:
    for change in _changed(plan, _POOL, "update", "delete"):
        before = _before(change)
        if bounds := _bounds(before):
            stays = change["change"]["actions"] == ["update"]
            after = _bounds(before | dig(change, "change", "after", default={})) if stays else None
            # azurerm sends only what differs, and refuses new bounds for a pool whose autoscaler it finds off.
            if not (stays and _sets_bounds(change)):
                yield _pool(change, before["name"]), Pause(bounds, after)
    for change in _changed(plan, _CLUSTER, "delete"):
        for before in _before(change).get("default_node_pool") or ():
            if bounds := _bounds(before):
                yield _pool(change, before["name"]), Pause(bounds, None)


def _sets_bounds(change: Object) -> bool:
    after, unknown = (dig(change, "change", part, default={}) for part in ("after", "after_unknown"))
    before = _before(change)
    return any(unknown.get(key) or after.get(key) not in (None, before.get(key)) for key in ("min_count", "max_count"))


def _bounds(pool: Object) -> Bounds | None:
    """None unless the pool scales."""
    is_off = pool.get("auto_scaling_enabled", pool.get("enable_auto_scaling")) is False  # renamed in azurerm 4
    bounds = Bounds(pool.get("min_count") or 0, pool.get("max_count") or 0)
    return None if is_off or bounds.min_count == bounds.max_count else bounds


def _pool(change: Object, name: str) -> Pool:
    """By the id in the state, which is right whatever the code calls the cluster."""
    found = _CLUSTER_ID.match(_before(change).get("kubernetes_cluster_id") or _before(change).get("id") or "")
    if not found:
        raise RunError(f"{change['address']} has no AKS id in the state; import it again")
    return Pool(found[1], found[2], found[3], name)
