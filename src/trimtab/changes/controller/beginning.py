"""Putting a plan on record as a change that is under way. The next pass acts on the record."""

import dataclasses
from datetime import datetime, timedelta

from msgspec.structs import replace

from trimtab.changes import contents
from trimtab.changes.api import Strategy
from trimtab.changes.controller import clearance, holds, origins
from trimtab.changes.files import differences
from trimtab.changes.history import events
from trimtab.changes.history.change import NO_CHANGE, Change, Method, Rollout
from trimtab.changes.history.observation import Observation
from trimtab.changes.history.writer import Writer
from trimtab.changes.planning import baselines, pace
from trimtab.changes.planning.plan import Plan
from trimtab.changes.requests import Request
from trimtab.changes.rollout import holding
from trimtab.changes.sources import template
from trimtab.health import rollout
from trimtab.kube import objects
from trimtab.runtime import names

SETTLE = timedelta(seconds=3)  # Helm and Argo CD write a ConfigMap or a Secret first, and its workload just after
_MAX_NAMES = 200


@dataclasses.dataclass(frozen=True, slots=True)
class InPlace:
    """What is particular to an edit that is in its source already."""

    not_before: datetime | None = None
    lacks_overrides_since: datetime | None = None
    pods_before: tuple[str, ...] | None = None


async def begin(
    writer: Writer,
    observed: Observation,
    change: Change,
    plan: Plan,
    restart: Request | None = None,
    edit: InPlace | None = None,
) -> None:
    """Raises NotYetError if a pod stops answering."""
    guard, target, history, found = observed.guard, observed.target, writer.history, plan.revision.differences
    change = replace(await origins.noted(change, observed, plan.pods), follows=history.live)
    baseline, values = await baselines.take(observed, plan)
    if edit:
        baseline = replace(baseline, edited_at=edit.lacks_overrides_since, before_edit=edit.pods_before)
    # One that has waited goes after those that went past it.
    number = change.number if history.changes[0].name == change.name else history.next_number
    stored = () if plan.keeps_files else await writer.keep(dataclasses.replace(plan.revision, earlier=values), number)
    usual: Strategy | None = (
        "ReloadThenRestart" if plan.then_restart else None if plan.action == "Nothing" else plan.action
    )
    details = guard.details(target, found, usual, plan.policy)
    total = 0 if plan.action == "Nothing" else rollout.desired(target.workload)
    token = names.digest([objects.uid(guard.obj), number], 10)
    strategy = plan.policy and plan.policy.strategy
    method = Method(
        action=plan.action,
        then_restart=plan.then_restart,
        tries_first=plan.tries_first and not (edit or plan.unwell or history.pods_behind),
        watches_each=strategy == "RestartWatchingEach",
        then_reload=plan.then_reload,
        services=plan.services,
        secrets=plan.secrets,
        steps=pace.steps(guard.rules, total) if total and not plan.unwell else (),
        in_parallel=strategy == "RestartInParallel",
        replacement=plan.replacement,
        stamp=guard.stamp(details, restart, token) if plan.replacement != "Evict" else {},
        not_before=edit.not_before if edit and plan.action != "Nothing" else None,
        names=tuple(each.label for each in found)[:_MAX_NAMES],
        readers=plan.readers,
        primaries=plan.primaries,
        primary_first=plan.primary_first,
        moves_standby_limit=plan.moves_standby_limit,
        files=contents.digest(target.files if plan.keeps_files else plan.revision.files),
        revision=number,
        template=names.digest(target.template) if rollout.is_left_to_us(target.workload) else "",
    )
    run = Rollout(method, baseline, writer.context.now, behind=history.pods_behind)
    rotated = observed.rotated if (plan.restarts or plan.secrets) and change.origin in ("Edit", "Secret") else ()
    parts = ["restart" if restart else differences.summary(found), *(f"{title} edited" for title in rotated)]
    if plan.restarts and rollout.outdated(target.workload, plan.pods):
        earlier = await holding.before(observed, plan.pods)
        parts = [*(part for part in parts if part != NO_CHANGE), template.summary(earlier, target.template)]
    summary = ", ".join(filter(None, parts)) or NO_CHANGE
    for name in baseline.failing:
        writer.context.report("CheckFails", f"{name} fails already, so it cannot judge revision {number}", warning=True)
    holds.note(observed, plan, change.origin, writer.second)
    if await clearance.is_needed_for(observed, plan):  # so its restarts were checked, and agreed to
        clearance.clear(observed)
    writer.advance(change, events.Checking(), events.Begun(number, run, stored, summary, details, total))
