"""Filling in a plan from what was found: validate it, and choose how the pods get it. All of this is pure."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from msgspec.structs import replace

from trimtab.changes import contents, lifecycle
from trimtab.changes.api import Strategy
from trimtab.changes.contents import Files
from trimtab.changes.errors import HarmfulError, RefusedError
from trimtab.changes.files import differences
from trimtab.changes.files.differences import Difference
from trimtab.changes.history.observation import Observation
from trimtab.changes.planning import validation
from trimtab.changes.planning.approval import Risk
from trimtab.changes.planning.databases import Server
from trimtab.changes.planning.inspection import Findings
from trimtab.changes.planning.plan import Plan
from trimtab.changes.programs import Program
from trimtab.changes.requests import Policy
from trimtab.changes.targets.base import Target
from trimtab.health import pods
from trimtab.kube import objects
from trimtab.profiles import PROFILES
from trimtab.profiles.base import Move, Objection

_RESTARTS: tuple[Strategy, ...] = (
    "RestartWatchingEach",
    "ReloadThenRestart",
    "Restart",
    "RestartInParallel",
)  # safest first


def validate(target: Target, plan: Plan, files: Files, found: list[Difference], findings: dict[str, Findings]) -> None:
    problems: list[str] = []
    keys = {change.key for change in found if change.name and not change.via} & files.keys()
    texts = contents.texts(files)
    settings = {key: own.format.read(texts[key]) for key in keys if (own := target.place(key).program)}
    for change in found:
        program, learnt = target.place(change.home).program, findings[change.key]
        if program and change.name:
            spelled = getattr(settings.get(change.key, {}).get(change.name), "name", "")
            is_loose = bool(change.via) or spelled.lower().startswith("loose")
            for remark in validation.remarks(change, program, learnt, is_loose=is_loose):
                is_said_better = change.via and learnt.rejection  # the server's own complaint has the line
                (problems if remark.refuses and not is_said_better else plan.warnings).append(remark.text)
            problems += filter(None, [validation.shadow(change, program, learnt)])
    # After a problem of our own, a program would mostly say the same again.
    problems = problems or [learnt.rejection for learnt in findings.values() if learnt.rejection]
    if problems:
        raise RefusedError(differences.scrubbed(found, "; ".join(dict.fromkeys(problems))))


def decide(
    target: Target, plan: Plan, found: list[Difference], findings: dict[str, Findings], policies: Mapping[str, Policy]
) -> tuple[Difference, ...]:
    decided = []
    programs: list[Program] = []
    for change in found:
        place, learnt = target.place(change.key), findings[change.key]
        if learnt.is_served:
            decided.append(replace(change, reloads=True))
            continue
        program = target.place(change.home).program
        obstacle = validation.obstacle(change, program, learnt)
        is_dynamic = program is not None and validation.is_dynamic(change, program, learnt)
        why = obstacle or (None if is_dynamic else f"{change.name} is read only at start")
        if why and (policy := policies.get(place.mount) or policies.get("")) and policy.strategy == "Reload":
            raise RefusedError(f"the policy {policy.name} only reloads, but {why}; remove the policy")
        plan.why_restart = plan.why_restart or why or ""
        can_ask = program is not None and bool(program.profile or program.read_back_command)
        is_known = (learnt.facts is None or change.name in learnt.facts) and not learnt.is_uneven
        is_a_value = change.is_parameter if program and program.profile else bool(change.name)
        reloads_anyway = bool(program and program.has_trigger and program.reloads_static_parameters)
        decided.append(
            replace(
                change,
                reloads=not obstacle and (is_dynamic or reloads_anyway),
                is_static=bool(why),
                is_readable=can_ask and is_known and is_a_value,
                was_live=learnt.live.get(change.name),
            )
        )
        programs += filter(None, [program])
    if not decided:
        return ()

    if plan.why_restart and plan.services and (only := policies.get("")) and only.strategy == "Reload":
        raise RefusedError(f"the policy {only.name} only reloads, but {plan.why_restart}; remove the policy")
    chosen = next((policy for each in _RESTARTS for policy in policies.values() if policy.strategy == each), None)
    if chosen or plan.why_restart:
        plan.why_restart = plan.why_restart or f"the policy is {chosen and chosen.name}"
        wants_both = (
            chosen.strategy == "ReloadThenRestart" if chosen else all(p.reloads_before_restart for p in programs)
        ) and not plan.services
        plan.services, plan.then_reload = {}, False
        plan.then_restart = wants_both and any(change.reloads for change in decided)
        plan.action, plan.policy = "Reload" if plan.then_restart else "Restart", chosen
    elif plan.then_reload:
        plan.action, plan.why_restart = "Restart", "its program has no check but a start"
        return tuple(decided)
    else:
        plan.action, plan.policy = "Reload", next(iter(policies.values()), None)
        plan.tries_first = not plan.services and all(program.needs_no_file for program in programs)

    return tuple(decided) if plan.action == "Reload" else tuple(replace(c, reloads=False) for c in decided)


def weigh(plan: Plan, objections: Sequence[tuple[Server, Objection]]) -> None:
    """Raises RefusedError for one that nobody can agree to."""

    def said(server: Server, objection: Objection) -> str:
        return differences.scrubbed(plan.revision.differences, f"pod {server.pod}: {objection.text}")

    # Servers that object alike are named by the first.
    distinct = {objection.risk or objection.text: (server, objection) for server, objection in reversed(objections)}
    if refusals := [pair for pair in distinct.values() if not pair[1].risk]:
        message = "; ".join(said(*pair) for pair in refusals[:3])
        raise HarmfulError(message) if any(o.is_harmful for _, o in refusals) else RefusedError(message)
    for kind, (server, objection) in distinct.items():
        others = len({other.pod for other, theirs in objections if theirs.risk == kind}) - 1
        more = f" The like goes for {others} more pod{'s' * (others > 1)}." if others else ""
        text = f"In {said(server, objection)}.{more}"
        if objection.is_meant:
            plan.cautions.append(text)
        else:
            plan.risks.append(Risk(kind, text, objection.is_blind))
    plan.waived |= {label for _, objection in objections for label in objection.waives}


def find_the_unwell(observed: Observation, plan: Plan, now: datetime) -> None:
    target = observed.target
    readers = {target.place(key).container["name"] for key in plan.revision.files}.union(*plan.readers.values())
    for pod in plan.pods:
        if (cause := lifecycle.trouble(pod, now)) is None:
            continue
        if lifecycle.is_only_a_sidecar_failing(pod, readers, now):  # between two of its crashes, the pod is even ready
            plan.obstacle = cause.summary
        elif not pods.is_ready(pod) and (plan.restarts or lifecycle.is_failing(pod, now) or _is_unchecked(plan)):
            is_behind = objects.uid(pod) in observed.history.pods_behind
            if plan.action != "Nothing" or is_behind or not lifecycle.has_empty_dir(pod["spec"]):
                plan.unwell.append(pod)


def order_for_replicas(target: Target, plan: Plan) -> None:
    if any(server.member.is_replica for server in plan.servers):
        plan.primaries = tuple(sorted({server.pod for server in plan.servers if not server.member.is_replica}))
    directions: dict[bool, str] = {}
    for change in plan.revision.differences:
        program = target.place(change.home).program
        move = Move(change.old if change.was_live is None else change.was_live, change.new)
        for profile in PROFILES.values():
            if program and program.format_name in (profile.format, *profile.other_formats):
                directions |= {first: name for name, first in profile.primary_first({change.name: move}).items()}
    if len(directions) > 1 and plan.primaries:
        raise RefusedError(
            f"{directions[False]} must rise on standbys first, and {directions[True]} must fall on the primary first. "
            "Change them in two requests"
        )
    plan.primary_first, plan.moves_standby_limit = True in directions, bool(directions)


def _is_unchecked(plan: Plan) -> bool:
    """With no server to ask, only a start shows that the files are good."""
    return plan.action == "Reload" and bool(plan.databases) and not plan.servers
