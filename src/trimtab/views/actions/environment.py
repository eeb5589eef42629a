"""Approving an Environment's plan, and getting it going again."""

import asyncio
from datetime import UTC, datetime

from trimtab.environments import api
from trimtab.environments.scheduling import transitions
from trimtab.errors import TrimtabError
from trimtab.kube import objects, watch
from trimtab.kube.client import Client
from trimtab.kube.objects import Key, Object, dig
from trimtab.runtime import marks

_PATIENCE = 30


async def approve(client: Client, obj: Object, plan_id: str | None) -> api.Plan:
    record, name = transitions.opened(obj), objects.name(obj)
    if record.plan is None:
        raise TrimtabError(f"{objects.title(obj)} has no plan to approve. See `trimtab why env/{name}`")
    if plan_id not in (None, record.plan.id):
        raise TrimtabError(f"the plan is now {record.plan.id}, not {plan_id}. Read it with `trimtab env plan {name}`")
    if record.last_handled_approval == record.plan.id:
        await _withdraw_approval(client, obj)
    await _annotate(client, obj, {marks.APPROVE: record.plan.id})
    return record.plan


async def reset(client: Client, obj: Object, step: str | None) -> list[str]:
    """The names of the steps that will run again."""
    steps = transitions.opened(obj).steps
    if step is not None and step not in steps:
        raise TrimtabError(f"--step: {objects.title(obj)} has no step {step}. It has: {', '.join(steps) or '(none)'}")
    if step and steps[step].state == transitions.RUNNING:
        raise TrimtabError(f"{step} is running. Wait for it to end")
    chosen = [step] if step else [name for name, entry in steps.items() if entry.state == transitions.ERROR]
    patch: list[Object] = []
    for name in chosen:
        patch.append({"op": "test", "path": f"/status/steps/{name}/state", "value": steps[name].state})
        patch.append({"op": "remove", "path": f"/status/steps/{name}"})
    if patch:
        await client.patch(api.ENVIRONMENT, obj, patch, subresource="status")
    return chosen


async def unlock(client: Client, obj: Object) -> api.Lock:
    lock = transitions.opened(obj).lock
    if lock is None:
        raise TrimtabError(f"the last run of {objects.title(obj)} met no lock, so there is none to remove")
    await _annotate(client, obj, {api.UNLOCK: lock.id, marks.RECONCILE_AT: datetime.now(UTC).isoformat()})
    return lock


async def _withdraw_approval(client: Client, obj: Object) -> None:
    """The same plan has come up again. The operator must see its old approval go before a new one counts."""
    await _annotate(client, obj, {marks.APPROVE: None})
    try:
        async with asyncio.timeout(_PATIENCE):
            await watch.until(
                client, api.ENVIRONMENT, *Key.of(obj), lambda o: not dig(o, "status", "lastHandledApproval")
            )
    except TimeoutError:
        raise TrimtabError("the operator does not answer. Check that it runs, and that this is not suspended") from None


async def _annotate(client: Client, obj: Object, notes: dict[str, str | None]) -> None:
    await client.patch(api.ENVIRONMENT, obj, {"metadata": {"uid": objects.uid(obj), "annotations": notes}})
