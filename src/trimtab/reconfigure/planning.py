"""From what is asked to a plan: the new files, what they change, and whether that takes a reload or a restart.

The request's controller, the Configuration's and the command line all plan with this, so they cannot disagree.
"""

import asyncio
import contextlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from msgspec.structs import replace

from trimtab.health import pods, rollout
from trimtab.kube import objects
from trimtab.kube.objects import Object
from trimtab.kube.pods import ExecError
from trimtab.reconfigure import changes, fleet, inspection, judging, overrides, requests, snapshots, values
from trimtab.reconfigure import target as targets
from trimtab.reconfigure.api.configuration import Action, ConfigurationStatus
from trimtab.reconfigure.api.request import Policy
from trimtab.reconfigure.changes import Change
from trimtab.reconfigure.constraint import Constraint
from trimtab.reconfigure.engines.base import UnavailableError
from trimtab.reconfigure.engines.postgresql import STANDBY_LIMITS, Postgresql
from trimtab.reconfigure.errors import AbsentError, RefusedError
from trimtab.reconfigure.inspection import Findings
from trimtab.reconfigure.instance import Instance
from trimtab.reconfigure.overrides import Override, Overrides
from trimtab.reconfigure.requests import Request
from trimtab.reconfigure.snapshots import Snapshot
from trimtab.reconfigure.target import Files, Reader, Target
from trimtab.runtime import models

RELOAD_POLICIES = ("operatorSyncUpdate", "autoReload")
_RESTART_POLICIES: tuple[Policy, ...] = ("rolling", "dynamicReloadBeginRestart", "simple", "parallel")  # safest first


@dataclass(frozen=True, slots=True)
class Situation:
    """Where a Configuration stands."""

    reader: Reader
    configuration: Object
    status: ConfigurationStatus
    target: Target
    live: Snapshot  # what every pod was last confirmed to have
    written: Snapshot  # what we left in the ConfigMaps
    files: Files  # what they hold now, less a change that is under way
    is_known: bool  # false until a baseline is on record; then the snapshots are the files as they are

    @classmethod
    async def of(cls, reader: Reader, configuration: Object, *, opted_in: bool = False) -> "Situation":
        target = await targets.resolve(reader, configuration, opted_in=opted_in)
        status = models.decode(configuration.get("status", {}), ConfigurationStatus, "status")
        numbers = {status.live_revision, status.written_revision, status.revisions[0].number if status.run else 0}
        stored = {number: await snapshots.load(reader.client, configuration, number) for number in numbers}
        live, written, files = stored[status.live_revision], stored[status.written_revision], target.files
        if status.run and (running := stored[status.revisions[0].number]):
            files = overrides.undone(target, files, running.before, running.files)
        config_maps = tuple(sorted(target.config_maps))
        if live and written and written.config_maps == config_maps:
            return cls(reader, configuration, status, target, live, written, files, True)
        kept = (
            {key: text for key, text in written.base.items() if written.files.get(key) == files.get(key)}
            if written
            else {}
        )
        found = Snapshot(config_maps, files | {key: text for key, text in kept.items() if key in files}, files)
        return cls(reader, configuration, status, target, found, found, files, False)

    @property
    def is_edited(self) -> bool:
        return self.files != self.written.files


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


async def for_request(situation: Situation, request: Request) -> Plan:
    """Raises RefusedError."""
    target, component = situation.target, situation.target.spec.component_name
    if request.spec.type == requests.RESTART:
        if (bad := situation.status.rejected.get("OutsideEdit")) and bad.reason != "Contested":
            raise RefusedError(f"the pods would start with a bad file: {bad.message}")
        plan = await for_overrides(situation, None)
        plan.action, plan.policy, plan.why_restart = "Restart", "simple", "a restart is asked for"
        plan.unwell = [pod for pod in plan.pods if not pods.is_ready(pod) and fleet.trouble(pod, datetime.now(UTC))]
        return plan
    edits = await asyncio.to_thread(requests.edits, request, target, situation.files)
    wanted = overrides.merged(target, situation.written.overrides, edits)
    if (number := requests.revision(request, component)) is not None:
        wanted = await _overrides_of_revision(situation, number)
    plan = await for_overrides(situation, wanted, edits, requests.policies(request, component))
    if plan.action == "Reload" and plan.unasked:
        raise RefusedError(f"{plan.unasked}. Fix that, or restart the pods instead with the policy rolling")
    if plan.action != "Nothing" and plan.obstacle:
        raise RefusedError(f"no change can be confirmed while {plan.obstacle}. Fix that first")
    plan.snapshot = replace(plan.snapshot, edits=tuple(edits), replaces=number is not None)
    return plan


async def for_overrides(
    situation: Situation,
    wanted: Overrides | None,
    asked: Sequence[Override] = (),
    policies: Mapping[str, Policy] | None = None,
) -> Plan:
    """Plan for the files to have the `wanted` overrides; None leaves them alone. Raises RefusedError."""
    reader, target = situation.reader, situation.target
    if rollout.desired(target.workload) == 0:
        raise AbsentError(
            f"{objects.title(target.workload)} is scaled to zero, so no pod can try a change; scale it up"
        )
    plan = Plan(situation.written, await target.pods(reader))
    if wanted is None:
        return plan
    await targets.check_exclusive(reader.client, situation.configuration, target)
    files, found = await asyncio.to_thread(_edited, situation, wanted)
    found += await _not_live(situation, plan, files, found, asked)

    findings: dict[str, Findings] = {}
    for key in dict.fromkeys(change.key for change in found):
        own = [change for change in found if change.key == key]
        findings[key] = await inspection.inspect(_instances(situation, plan, key), own, files.get(key, ""))
    await asyncio.to_thread(_validate, target, plan, files, found, findings)

    base = situation.files if situation.is_edited else situation.written.base
    ordered = tuple(sorted(wanted, key=lambda o: (o.item, o.file, o.name)))
    decided = _decide(target, plan, found, findings, policies or {})
    plan.snapshot = Snapshot(situation.written.config_maps, base, files, ordered, situation.files, decided)
    _order_for_standbys(target, plan, findings)
    _find_the_unwell(situation, plan)
    return plan


def _edited(situation: Situation, wanted: Overrides) -> tuple[Files, list[Change]]:
    target, written = situation.target, situation.written
    files = situation.files
    if not situation.is_edited:
        files = overrides.released(target, files, written.base, frozenset(written.overrides), wanted)
    files = overrides.applied(target, files, wanted)
    found = changes.between(target, situation.live.files, files)
    # An outside edit that stopped half way was not taken back, so some pods may have its values.
    for tried in written.changes if written is not situation.live else ():
        constraint = target.place(tried.key).constraint
        if tried.reloads and constraint and not any((c.key, c.name) == (tried.key, tried.name) for c in found):
            back = tried.old if tried.old is not None or constraint.rereads_file else tried.was_live
            found += [replace(tried, old=tried.new, new=back)] * (back is not None or constraint.rereads_file)
    return files, found


async def _not_live(
    situation: Situation, plan: Plan, files: Files, found: list[Change], asked: Sequence[Override]
) -> list[Change]:
    """Values that the file has already, but a pod does not: somebody edited it, and never reloaded."""
    missing = []
    for key, name in {overrides.slot(situation.target, edit) for edit in asked} - {(c.key, c.name) for c in found}:
        constraint = situation.target.place(key).constraint
        if constraint and (setting := constraint.format.read(files[key]).get(name)):
            with contextlib.suppress(UnavailableError, ExecError):
                answers = [await one.differing({name: setting.value}) for one in _instances(situation, plan, key)]
                missing += [changes.of(constraint, key, name, setting, setting)] * any(answers)
    return missing


def _instances(situation: Situation, plan: Plan, key: str) -> list[Instance]:
    texts = [files[key] for files in (situation.live.files, situation.target.files) if key in files]
    place = situation.target.place(key)
    return [Instance(situation.reader.client, pod, place, texts) for pod in plan.pods if pods.is_ready(pod)]


def _validate(target: Target, plan: Plan, files: Files, found: list[Change], findings: dict[str, Findings]) -> None:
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


def _decide(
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
        plan.warnings += [f"{why}, so values are not read back"] * (plan.action == "Restart")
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


def _find_the_unwell(situation: Situation, plan: Plan) -> None:
    now, target = datetime.now(UTC), situation.target
    readers = {target.place(key).container["name"] for key in plan.snapshot.files}
    for pod in (pod for pod in plan.pods if not pods.is_ready(pod)):
        cause = fleet.trouble(pod, now)
        if cause is None or not (plan.restarts or fleet.is_failing(pod, now)):
            continue
        is_behind = objects.uid(pod) in situation.status.pods_behind
        if fleet.is_only_a_sidecar_failing(pod, readers):
            plan.obstacle = cause.summary
        elif plan.action != "Nothing" or is_behind or not fleet.has_empty_dir(pod["spec"]):
            plan.unwell.append(pod)


def _order_for_standbys(target: Target, plan: Plan, findings: dict[str, Findings]) -> None:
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


async def _overrides_of_revision(situation: Situation, number: int) -> Overrides:
    """Its own overrides, and whatever more it takes to get its content from today's base."""
    usable = [r.number for r in situation.status.revisions if r.result == "Succeed" and r.has_content]
    goal = await snapshots.load(situation.reader.client, situation.configuration, number) if number in usable else None
    if goal is None or goal.config_maps != situation.written.config_maps:
        known = ", ".join(map(str, sorted(usable)))
        raise RefusedError(f"revision {number} was never live with these ConfigMaps, or is not kept; kept are {known}")
    own = overrides.merged(situation.target, goal.overrides, ())
    files, _ = await asyncio.to_thread(_edited, situation, own)
    return overrides.merged(situation.target, own, overrides.reaching(situation.target, files, goal.files))
