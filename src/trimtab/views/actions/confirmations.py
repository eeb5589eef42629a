"""An action with its cost worked out, for a person to confirm. Nothing is written until `carry_out` is called."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

import msgspec

from trimtab.changes.api import CHANGE
from trimtab.changes.errors import NotYetError, RefusedError
from trimtab.changes.history.observation import Observation
from trimtab.changes.planning import consequences, planner
from trimtab.environments.api import ENVIRONMENT
from trimtab.environments.execution.plans import counts
from trimtab.errors import TrimtabError
from trimtab.kube import objects
from trimtab.kube.client import Client
from trimtab.kube.objects import Object, dig
from trimtab.runtime import marks, names
from trimtab.views import guarded, lookup, plans
from trimtab.views.actions import annotations, approvals, config, environment
from trimtab.views.config import preview, subjects
from trimtab.views.history import undoing
from trimtab.views.history.diffs import Diff


@dataclass(frozen=True, slots=True)
class Confirmation:
    question: str
    cost: str
    command: str  # that does the same
    carry_out: Callable[[], Awaitable[object]]
    risks: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    diffs: list[Diff] = field(default_factory=list)
    scope: str = ""  # what else the consent is bound to

    @property
    def fingerprint(self) -> str:
        """A consent counts only while this stays the same."""
        return names.digest([self.question, self.cost, self.risks, msgspec.to_builtins(self.diffs), self.scope])


async def approve(client: Client, namespace: str, target: str, plan_id: str | None) -> Confirmation:
    kind, obj = await lookup.named(client, target, approvals.KINDS, namespace)
    if kind == ENVIRONMENT:
        return await _approve_plan(client, obj, plan_id)
    asked = await approvals.of(client, kind, obj)
    subject, summary = "/".join(guarded.reference(asked.obj) or ()), dig(asked.obj, "status", "summary")
    return Confirmation(
        question=f"Approve {objects.title(asked.obj)}{f' of {subject}' * bool(subject)}?",
        cost=asked.stakes,
        command=f"trimtab approve {objects.title(asked.obj).lower()} -n {namespace}",
        carry_out=lambda: approvals.give(client, asked),
        notes=[f"The change: {summary}"] * bool(summary),
        scope=f"{objects.uid(asked.obj)} {asked.token}",
    )


async def undo(client: Client, namespace: str, target: str, number: int | None) -> Confirmation:
    reader = lookup.Reader(client, namespace)
    observed = await Observation.of(reader, await subjects.stored(reader, target))
    asked, title, running = await config.going_back(observed, number), observed.target.title, observed.history.running
    request = config.drafted(observed, asked)
    try:
        plan = await planner.for_request(observed, request)
    except (NotYetError, RefusedError) as error:
        raise TrimtabError(
            f"{title} cannot go back now: {RefusedError(error).followed_by('Nothing was changed')}"
        ) from None
    back = f"take {title} back to revision {asked.revision}?"
    return Confirmation(
        question=f"Call off revision {running.number}, and {back}" if running and asked.force else f"T{back[1:]}",
        cost=consequences.of(observed, plan) + " The pods that have the change go back first." * asked.force,
        command=f"trimtab undo {title.lower()} -n {namespace}" + f" --to {number}" * (number is not None),
        carry_out=lambda: config.submit(client, observed, request, plan.risks),
        risks=consequences.risks(observed, plan),
        notes=[*plan.warnings, undoing.LASTS],
        diffs=[Diff(*pair) for pair in preview.diff(observed, plan)],
    )


async def suspend(client: Client, namespace: str, target: str) -> Confirmation:
    _, obj = await lookup.named(client, target, [k for k in lookup.OUR_KINDS if k != CHANGE], namespace)
    title, risks = objects.title(obj), []
    if marks.is_set(obj, marks.SUSPEND):
        raise TrimtabError(f"{title} is suspended already")
    if guarded.is_guard(obj):
        risks.append("Until it is resumed, Trimtab neither tries nor undoes an edit of this workload.")
    if change := dig(obj, "status", "change"):
        risks.append(f"Change/{change} stops where it is, so the pods may differ from one another.")
    return Confirmation(
        question=f"Suspend {title}?",
        cost="What runs goes on running, and is neither changed nor repaired.",
        command=f"trimtab suspend {title.lower()} -n {namespace}",
        carry_out=lambda: annotations.suspend(client, target, namespace),
        risks=risks,
    )


async def resume(client: Client, namespace: str, target: str) -> Confirmation:
    _, obj = await lookup.named(client, target, lookup.OUR_KINDS, namespace)
    return Confirmation(
        question=f"Resume {objects.title(obj)}?",
        cost="Trimtab acts on whatever was edited meanwhile, which can reload or restart pods, or apply a plan.",
        command=f"trimtab resume {objects.title(obj).lower()} -n {namespace}",
        carry_out=lambda: annotations.resume(client, target, namespace),
    )


async def _approve_plan(client: Client, obj: Object, plan_id: str | None) -> Confirmation:
    if (reading := await plans.waiting(client, obj)) is None:
        raise TrimtabError(f"{objects.title(obj)} has no plan to approve")
    plan = reading.plan
    if plan_id not in (None, plan.id):
        raise TrimtabError(f"the plan is now {plan.id}, not {plan_id}, so nothing was approved. Read the new one first")
    lost = [f"It will {each.action} {each.address}." for each in plan.changes if each.action in ("delete", "replace")]
    return Confirmation(
        question=f"Approve plan {plan.id} of {objects.title(obj)}?",
        cost=f"This applies {counts(plan)}. If the plan comes out differently then, it waits again.",
        command=f"trimtab env approve {reading.environment} {plan.id} -n {objects.namespace(obj)}",
        carry_out=lambda: environment.approve(client, obj, plan.id),
        risks=[*lost, *[f"It has {plan.omitted} more changes than are listed."] * bool(plan.omitted)],
        notes=[*reading.holds, *reading.gaps],
        scope=plan.id,
    )
