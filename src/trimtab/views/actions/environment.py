"""Approving an Environment's plan, previewing a commit, and getting it going again."""

import asyncio
import contextlib
import uuid

from msgspec.structs import replace

from trimtab.environments import api
from trimtab.environments.scheduling import history, transitions
from trimtab.environments.spec import environment
from trimtab.errors import TrimtabError, UsageError
from trimtab.kube import objects, watch
from trimtab.kube.client import Client
from trimtab.kube.objects import Key, Object, dig
from trimtab.runtime import marks, status
from trimtab.runtime.crd import models
from trimtab.views import plans
from trimtab.views.actions import identity
from trimtab.views.plans import Reading

_PATIENCE = 30
_NO_RUN_STARTS = (
    "AwaitingRestore",
    "DependencyCycle",
    "DependencyNotReady",
    "InvalidSpec",
    "RunnerNotAllowed",
    "SourceUnavailable",
    "StepNotAllowed",
    "UnresolvedReference",
)


async def approve(client: Client, obj: Object, plan_id: str | None) -> api.Plan:
    record, name = transitions.opened(obj), objects.name(obj)
    if record.plan is None:
        raise TrimtabError(f"{objects.title(obj)} has no plan to approve. See `trimtab why env/{name}`")
    if plan_id not in (None, record.plan.id):
        raise TrimtabError(f"the plan is now {record.plan.id}, not {plan_id}. Read it with `trimtab env plan {name}`")
    if record.last_handled_approval == record.plan.id:
        await _withdraw_approval(client, obj)
    approver = f"{record.plan.id} {await identity.user(client)}".strip()
    await _annotate(client, obj, {marks.APPROVE: record.plan.id, api.APPROVER: approver})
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


async def unlock(client: Client, obj: Object, lock_id: str | None) -> api.Lock:
    lock, name = transitions.opened(obj).lock, objects.name(obj)
    if lock_id and (lock is None or lock.id != lock_id):
        lock = api.Lock(lock_id)
    if lock is None:
        fix = f"If OpenTofu has shown you one, give its id: `trimtab env unlock {name} ID`"
        raise TrimtabError(f"{objects.title(obj)} knows of no lock on its state. {fix}")
    await _annotate(client, obj, {api.UNLOCK: lock.id})
    return lock


async def preview(client: Client, obj: Object, ref: str, timeout: float) -> Reading:
    """Asking is an edit of the Environment, and takes that right, since the run executes the commit's code."""
    source = models.decode(dig(obj, "spec", "infra", "source", default={}), api.Source, "spec.infra.source")
    if problem := environment.why_no_preview(replace(source, ref=ref)):
        raise UsageError(f"--ref: {problem}")
    if marks.is_set(obj, marks.SUSPEND):
        raise TrimtabError(f"{objects.title(obj)} is suspended, so nothing is planned. Resume it first")
    asked = uuid.uuid4().hex[:12]

    def ended(now: Object) -> api.PastRun | None:
        return next((run for run in transitions.opened(now).history if run.preview == asked), None)

    def cannot_run(now: Object) -> bool:
        return status.is_current(now) and objects.condition(now, "Ready").get("reason") in _NO_RUN_STARTS

    await _annotate(client, obj, {api.PREVIEW + asked: ref})
    try:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                obj = await watch.until(
                    client, api.ENVIRONMENT, *Key.of(obj), lambda o: bool(ended(o) or cannot_run(o))
                )
    finally:
        await _annotate(client, obj, {api.PREVIEW + asked: None})
    if (run := ended(obj)) is None:
        late = f"there is no plan after {timeout:.0f} s. See `trimtab why env/{objects.name(obj)}`, or raise --timeout"
        raise TrimtabError(
            f"cannot plan {ref}: {objects.condition(obj, 'Ready')['message'] if cannot_run(obj) else late}"
        )
    if run.result != history.PREVIEWED:
        raise TrimtabError(f"cannot plan {ref}: {run.message.removeprefix('spec.infra.source.ref: ')}")
    return await plans.of_run(client, obj, run.number)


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
    change = {"metadata": {"uid": objects.uid(obj), "annotations": notes}}
    await client.patch(api.ENVIRONMENT, obj, change, manager="trimtab-cli")
