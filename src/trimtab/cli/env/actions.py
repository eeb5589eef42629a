"""The `env` commands that write."""

import typer

from trimtab.environments.execution import plans
from trimtab.kube import objects
from trimtab.kube.client import Client
from trimtab.kube.objects import Object
from trimtab.views.actions import environment
from trimtab.views.plans import Reading


async def approve(client: Client, obj: Object, plan_id: str | None) -> None:
    plan = await environment.approve(client, obj, plan_id)
    typer.echo(f"Approved plan {plan.id}: {plans.counts(plan)}.")
    typer.echo(f"Follow it with `trimtab logs env/{objects.name(obj)} -f`.", err=True)


async def reset(client: Client, obj: Object, step: str | None) -> None:
    steps = await environment.reset(client, obj, step)
    typer.echo(f"Reset {', '.join(steps)}." if steps else f"No step of {objects.title(obj)} has failed.")


async def unlock(client: Client, obj: Object, lock_id: str | None) -> None:
    lock = await environment.unlock(client, obj, lock_id)
    typer.echo(f"The next run removes the lock {lock.id}{f' of {lock.holder}' * bool(lock.holder)}, and no other.")


async def preview(client: Client, obj: Object, ref: str, timeout: float) -> Reading:
    typer.echo(f"Planning {ref}. Nothing is applied.", err=True)
    return await environment.preview(client, obj, ref, timeout)
