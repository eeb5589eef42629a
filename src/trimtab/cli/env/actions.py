"""The `env` commands that write. Each does what a person could do with kubectl."""

import asyncio
import contextlib
from datetime import UTC, datetime

import typer

from trimtab.cli import lookup, waiting
from trimtab.environments import api, ledger, plans
from trimtab.errors import TrimtabError
from trimtab.kube import objects, watch
from trimtab.kube.client import Client
from trimtab.kube.objects import Key, Object, dig
from trimtab.runtime import marks

_PATIENCE = 30


async def find(client: Client, namespace: str | None, name: str) -> Object:
    if "/" in name:
        _, name = lookup.parse(name, [api.ENVIRONMENT])
    _, obj = await lookup.one(client, [api.ENVIRONMENT], namespace or client.credentials.namespace, name)
    return obj


async def approve(client: Client, obj: Object, plan_id: str | None) -> None:
    record, name = ledger.opened(obj), objects.name(obj)
    if record.plan is None:
        raise TrimtabError(f"{objects.title(obj)} has no plan to approve. See `trimtab why env/{name}`")
    if plan_id not in (None, record.plan.id):
        raise TrimtabError(f"the plan is now {record.plan.id}, not {plan_id}. Read it with `trimtab env plan {name}`")
    if record.last_handled_approval == record.plan.id:
        await _withdraw_approval(client, obj)
    await _annotate(client, obj, {api.APPROVE: record.plan.id})
    typer.echo(f"Approved plan {record.plan.id}: {plans.counts(record.plan)}.")
    typer.echo(f"Follow it with `trimtab logs env/{name} -f`.", err=True)


async def see_through(client: Client, obj: Object, timeout: float) -> bool:
    """Follow an approval to Ready. Until the operator takes it up, the status still says that the plan waits."""

    def is_taken_up(now: Object) -> bool:
        return objects.condition(now, "Ready") != objects.condition(obj, "Ready")

    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(min(_PATIENCE, timeout)):
            await watch.until(client, api.ENVIRONMENT, *objects.Key.of(obj), is_taken_up)
    return await waiting.until_ready(client, [waiting.Awaited(api.ENVIRONMENT, obj)], timeout)


async def reset(client: Client, obj: Object, step: str | None) -> None:
    steps = ledger.opened(obj).steps
    if step is not None and step not in steps:
        raise TrimtabError(f"--step: {objects.title(obj)} has no step {step}. It has: {', '.join(steps) or '(none)'}")
    if step and steps[step].state == ledger.RUNNING:
        raise TrimtabError(f"{step} is running. Wait for it to end")
    chosen = [step] if step else [name for name, entry in steps.items() if entry.state == ledger.ERROR]
    patch: list[Object] = []
    for name in chosen:
        patch.append({"op": "test", "path": f"/status/steps/{name}/state", "value": steps[name].state})
        patch.append({"op": "remove", "path": f"/status/steps/{name}"})
    if patch:
        await client.patch(api.ENVIRONMENT, obj, patch, subresource="status")
    typer.echo(f"Reset {', '.join(chosen)}." if chosen else f"No step of {objects.title(obj)} has failed.")


async def unlock(client: Client, obj: Object) -> None:
    lock = ledger.opened(obj).lock
    if lock is None:
        raise TrimtabError(f"the last run of {objects.title(obj)} met no lock, so there is none to remove")
    await _annotate(client, obj, {api.UNLOCK: lock.id, marks.RECONCILE_AT: datetime.now(UTC).isoformat()})
    typer.echo(f"The next run removes the lock {lock.id} of {lock.holder}, and no other.")


async def _withdraw_approval(client: Client, obj: Object) -> None:
    """The same plan has come up again. The operator must see its old approval go before a new one counts."""
    await _annotate(client, obj, {api.APPROVE: None})
    try:
        async with asyncio.timeout(_PATIENCE):
            await watch.until(
                client, api.ENVIRONMENT, *Key.of(obj), lambda o: not dig(o, "status", "lastHandledApproval")
            )
    except TimeoutError:
        raise TrimtabError("the operator does not answer. Check that it runs, and that this is not suspended") from None


async def _annotate(client: Client, obj: Object, notes: dict[str, str | None]) -> None:
    await client.patch(api.ENVIRONMENT, obj, {"metadata": {"uid": objects.uid(obj), "annotations": notes}})
