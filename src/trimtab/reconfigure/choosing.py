"""Filling in a plan from what was found: validate it, and choose how the pods get it. All of this is pure."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from msgspec.structs import replace

from trimtab.health import pods
from trimtab.kube import objects
from trimtab.kube.objects import Object
from trimtab.reconfigure import changes, fleet, judging, values
from trimtab.reconfigure.api.configuration import Action
from trimtab.reconfigure.api.request import Policy
from trimtab.reconfigure.changes import Change
from trimtab.reconfigure.constraint import Constraint
from trimtab.reconfigure.engines.postgresql import STANDBY_LIMITS, Postgresql
from trimtab.reconfigure.errors import RefusedError
from trimtab.reconfigure.inspection import Findings
from trimtab.reconfigure.situation import Situation
from trimtab.reconfigure.snapshots import Snapshot
from trimtab.reconfigure.target import Files, Target

RELOAD_POLICIES = ("operatorSyncUpdate", "autoReload")
_RESTART_POLICIES: tuple[Policy, ...] = ("rolling", "dynamicReloadBeginRestart", "simple", "parallel")  # safest first


@dataclass(slots=True)
class Plan:
    snapshot: Snapshot
    pods: list[Object]
    action: Action = "Nothing"
    then_restart: bool = False
    policy: Policy | None = None
    why_restart: str = ""
    # These two can pass. They refuse a request, whose author can try again, but only delay any other change.
    unasked: str = ""  # why an engine cannot be asked
    obstacle: str = ""  # a failure that has nothing to do with the files
    tries_first: bool = False
    primaries: tuple[str, ...] = ()
    primary_first: bool = False
    moves_standby_limit: bool = False
    unwell: list[Object] = field(default_factory=list)  # pods that are failing already, and are replaced first
    warnings: list[str] = field(default_factory=list)

    @property
    def restarts(self) -> bool:
        return self.action == "Restart" or self.then_restart


def validate(target: Target, plan: Plan, files: Files, found: list[Change], findings: dict[str, Findings]) -> None:
    problems: list[str] = []
    for key, learnt in findings.items():
        place, earlier = target.place(key), len(problems)
        if place.constraint is None or key not in files:
            continue
        settings = place.constraint.format.read(files[key])
        for change in (change for change in found if change.key == key and change.name):
            is_loose = change.name in settings and settings[change.name].name.lower().startswith("loose")
            for remark in judging.remarks(change, place.constraint, learnt, is_loose=is_loose):
                (problems if remark.refuses else plan.warnings).append(remark.text)
            problems += filter(None, [judging.shadow(change, place, learnt)])
        if learnt.rejection and len(problems) == earlier:  # otherwise it would mostly say the same again
            problems.append(learnt.rejection)
    if problems:
        raise RefusedError(changes.scrubbed(found, "; ".join(problems)))


def decide(
    target: Target, plan: Plan, found: list[Change], findings: dict[str, Findings], policies: Mapping[str, Policy]
) -> tuple[Change, ...]:
    decided = []
    constraints: list[Constraint] = []
    for change in found:
        place, learnt = target.place(change.key), findings[change.key]
        constraint, obstacle = place.constraint, judging.obstacle(change, place, learnt)
        is_dynamic = constraint is not None and judging.is_dynamic(change, constraint, learnt)
        why = obstacle or (None if is_dynamic else f"{change.name} is read only at start")
        if why and policies.get(place.item) in RELOAD_POLICIES:
            raise RefusedError(f"the policy {policies[place.item]} only reloads, but {why}; remove the policy")
        plan.why_restart = plan.why_restart or why or ""
        can_ask = constraint is not None and bool(constraint.engine or constraint.spec.read_back_command)
        is_known = learnt.facts is None or change.name in learnt.facts
        reloads_anyway = bool(
            constraint and constraint.has_trigger and constraint.spec.reload_static_params_before_restart
        )
        decided.append(
            replace(
                change,
                reloads=not obstacle and (is_dynamic or reloads_anyway),
                is_static=bool(why),
                is_readable=can_ask and is_known and bool(change.name),
                was_live=learnt.live.get(change.name),
            )
        )
        constraints += filter(None, [constraint])
    if not decided:
        return ()

    chosen = next((policy for policy in _RESTART_POLICIES if policy in policies.values()), None)
    if chosen or plan.why_restart:
        plan.why_restart = plan.why_restart or f"the policy is {chosen}"
        wants_both = not chosen and all(constraint.reloads_before_restart for constraint in constraints)
        plan.then_restart = (wants_both or chosen == "dynamicReloadBeginRestart") and any(c.reloads for c in decided)
        plan.action = "Reload" if plan.then_restart else "Restart"
        plan.policy = chosen or ("dynamicReloadBeginRestart" if plan.then_restart else "simple")
    else:
        usual: Policy = "operatorSyncUpdate" if all(c.is_synchronous for c in constraints) else "autoReload"
        plan.action, plan.policy = "Reload", next(iter(policies.values()), usual)
        plan.tries_first = all(constraint.needs_no_file for constraint in constraints)

    for why in dict.fromkeys(changes.scrubbed(found, f.unavailable) for f in findings.values() if f.unavailable):
        plan.unasked = why
        if plan.action == "Restart":
            plan.warnings.append(f"{why}, so values are not read back")
    if plan.action == "Reload":
        return tuple(decided)
    for change in decided:
        constraint = target.place(change.key).constraint
        live = change.old if change.was_live is None else change.was_live
        if (
            constraint
            and constraint.engine
            and (danger := constraint.engine.danger_of_restart(change.name, live, change.new))
        ):
            raise RefusedError(f"this needs a restart, since {plan.why_restart}; but {danger}")
    return tuple(
        replace(c, reloads=False, is_readable=c.is_readable and not findings[c.key].unavailable) for c in decided
    )


def find_the_unwell(situation: Situation, plan: Plan, now: datetime) -> None:
    target = situation.target
    readers = {target.place(key).container["name"] for key in plan.snapshot.files}
    for pod in plan.pods:
        if (cause := fleet.trouble(pod, now)) is None:
            continue
        if fleet.is_only_a_sidecar_failing(pod, readers, now):  # between two of its crashes, the pod is even ready
            plan.obstacle = cause.summary
        elif not pods.is_ready(pod) and (plan.restarts or fleet.is_failing(pod, now)):
            is_behind = objects.uid(pod) in situation.status.pods_behind
            if plan.action != "Nothing" or is_behind or not fleet.has_empty_dir(pod["spec"]):
                plan.unwell.append(pod)


def order_for_standbys(target: Target, plan: Plan, findings: dict[str, Findings]) -> None:
    plan.primaries = tuple(sorted({pod for learnt in findings.values() for pod in learnt.primaries}))
    directions: dict[bool, str] = {}
    for change in (change for change in plan.snapshot.changes if change.name in STANDBY_LIMITS):
        constraint = target.place(change.key).constraint
        if constraint and (constraint.engine is Postgresql or constraint.format_name in ("postgresql", "properties")):
            default = constraint.catalog[change.name].rule["default"] if constraint.catalog else None
            old, new = (_number(v) for v in ([change.was_live, change.old, default], [change.new, default]))
            if old is not None and new is not None and old != new:
                directions[new < old] = change.name
    if len(directions) > 1 and plan.primaries:
        raise RefusedError(
            f"{directions[False]} must rise on standbys first, and {directions[True]} must fall on the primary first. "
            "Change them in two requests"
        )
    plan.primary_first, plan.moves_standby_limit = True in directions, bool(directions)


def _number(candidates: Iterable[str | None]) -> int | None:
    numbers = (values.number(text, "postgresql") for text in candidates if text is not None)
    return next((int(number) for number in numbers if number is not None), None)
