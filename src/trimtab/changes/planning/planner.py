"""From what is asked to a plan: the new files, what they change, and whether that takes a reload or a restart.

Controllers, previews and the command line all plan with this, so they cannot disagree.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

from msgspec.structs import replace

from trimtab import waiting
from trimtab.changes import isolation, lifecycle
from trimtab.changes.checks.instance import Instance, texts_of
from trimtab.changes.contents import Files
from trimtab.changes.errors import LOOK_AGAIN, UNANSWERED, AbsentError, NotYetError, RefusedError, UnansweredError
from trimtab.changes.files import differences, overrides
from trimtab.changes.files.differences import Difference
from trimtab.changes.files.overrides import Override, Overrides
from trimtab.changes.history import holders, rebasing, revisions
from trimtab.changes.history.observation import Observation
from trimtab.changes.history.revisions import Revision
from trimtab.changes.planning import approval, databases, inspection, readers, reloads, strategy
from trimtab.changes.planning.approval import Risk
from trimtab.changes.planning.inspection import Findings
from trimtab.changes.planning.plan import Plan
from trimtab.changes.programs import Program
from trimtab.changes.requests import Policy, Request
from trimtab.changes.targets import sharing
from trimtab.changes.targets.mounts import Place
from trimtab.health import pods, rollout
from trimtab.kube import objects
from trimtab.kube.objects import Object
from trimtab.kube.pods import ExecError
from trimtab.profiles.errors import UnavailableError

_NO_FAULT_OF_THE_FILES = (UNANSWERED, "Reverted")  # of an outside edit


async def for_request(observed: Observation, request: Request) -> Plan:
    """Raises RefusedError or NotYetError."""
    if request.is_restart:
        return await for_restart(observed, "a restart is asked for")
    target, number = observed.target, request.revision
    edits = await waiting.in_thread(request.edits, target, observed.files)
    goal = None if number is None else await _revision(observed, number)
    wanted = overrides.merged(target, (goal or observed.written).overrides, edits)
    plan = await for_overrides(observed, wanted, edits, request.policies, goal)
    if plan.action != "Nothing" and plan.obstacle:
        raise RefusedError(f"no change can be confirmed while {plan.obstacle}. Fix that first")
    if number is not None and plan.restarts and _has_a_template_in_the_way(observed):
        command = await holders.undo_command(observed, observed.history.template)
        raise RefusedError(
            "new pods would get a pod template that is held or has failed. "
            f"First revert that, as with `{command}`, and then undo again"
        )
    if number is None and observed.is_edited and (pending := _pending(observed)):
        plan.warnings.append(
            f"the ConfigMap holds an outside edit that is not live, and it goes along with this change: {pending}. "
            f"To drop it, first run `{observed.rollback_command}`"
        )
    if number is not None and (held := observed.history.rejected.get("Edit")):
        warning = f"this drops the edit in Change/{held.change}, which is not live"
        if number == observed.history.live:
            warning += ". The pods keep the files that they have; undo again to take those back"
        plan.warnings.append(warning)
    plan.revision = dataclasses.replace(plan.revision, edits=tuple(edits), replaces=number is not None)
    return plan


async def for_overrides(
    observed: Observation,
    wanted: Overrides,
    asked: Sequence[Override] = (),
    policies: Mapping[str, Policy] | None = None,
    goal: Revision | None = None,
    why_restart: str = "",
) -> Plan:
    """Plan for the files to have the `wanted` overrides. Raises RefusedError or NotYetError.

    With a `goal` they are that revision's files. That makes no override of them, so their owner's next edit wins.
    """
    target, plan = observed.target, await _empty(observed)
    await observed.guard.check_exclusive(observed.reader.client, target, may_share=bool(observed.history.template))
    files, found = await waiting.in_thread(_edited, observed, wanted, goal)
    found += await _not_live(observed, plan, files, found, asked)

    plan.why_restart = (why_restart or await _why_no_reload(observed, plan)) if found else ""
    if found or observed.history.pods_behind:
        await _find_databases(observed, plan)
    found, findings = await _inspected(observed, plan, files, found)
    await waiting.in_thread(strategy.validate, target, plan, files, found, findings)
    await _find_services(observed, plan, files, findings)

    known = goal or next((r for r in (observed.written, observed.live) if r.files == observed.files), None)
    base = (known.base if known else observed.files) | target.rendered
    ordered = tuple(sorted(wanted, key=lambda o: (o.mount, o.file, o.name)))
    decided = strategy.decide(target, plan, found, findings, policies or {})
    plan.revision = Revision(observed.written.sources, base, files, ordered, observed.files, decided)
    for key, learnt in findings.items():
        if learnt.unavailable and (plan.action == "Reload" or _has_checks(target.place(key).program)):
            raise _unanswered(plan, learnt.unavailable)
    await _consult(observed, plan, files)
    strategy.order_for_replicas(target, plan)
    strategy.find_the_unwell(observed, plan, datetime.now(UTC))
    return plan


async def for_restart(observed: Observation, why: str) -> Plan:
    """Raises RefusedError or NotYetError."""
    bad = observed.history.rejected.get("Edit")
    if bad and observed.is_edited and bad.reason not in _NO_FAULT_OF_THE_FILES and not observed.history.isolates:
        raise RefusedError(f"the pods would start with a bad file: {bad.message}")
    plan = await _empty(observed)
    plan.action, plan.why_restart, plan.keeps_files = "Restart", why, True
    plan.unwell = [pod for pod in plan.pods if not pods.is_ready(pod) and lifecycle.trouble(pod, datetime.now(UTC))]
    await _find_databases(observed, plan)
    await _consult(
        observed, plan, observed.live.files if observed.history.isolates else observed.files, is_a_repair=True
    )
    strategy.order_for_replicas(observed.target, plan)
    return plan


async def for_secrets(observed: Observation, why: str) -> Plan:
    """A reload if every program that reads the edited Secrets can, and otherwise a restart."""
    plan = await for_restart(observed, why)
    verdict = await reloads.of_secrets(observed, _witness(plan), observed.rotated)
    if verdict.services and not (verdict.obstacle or plan.unwell or observed.history.pods_behind):
        names = tuple(title.partition("/")[2] for title in observed.rotated)
        return Plan(plan.revision, plan.pods, "Reload", services=verdict.services, secrets=names, keeps_files=True)
    return plan


async def for_template(observed: Observation) -> Plan:
    """Raises NotYetError. Its author may know better, so what would refuse a restart of ours only needs approval."""
    try:
        return await for_restart(observed, "its pod template has changed")
    except RefusedError as error:
        plan = await _empty(observed)
        plan.risks.append(Risk("refused", f"In {error}.", is_blind=True))
        return plan


def _has_a_template_in_the_way(observed: Observation) -> bool:
    rejected = observed.history.rejected.get("Template")
    return observed.is_held or (observed.has_new_template and rejected is not None and rejected.has_failed)


async def _why_no_reload(observed: Observation, plan: Plan) -> str:
    """A ConfigMap that other workloads use is never written, so a pod that reads it can only be replaced."""
    target = observed.target
    if observed.has_other_sources and not all(map(isolation.copies, plan.pods)):
        return "its pod template has other ConfigMaps than its pods"
    read = [name for name in target.sources if any(isolation.shares(pod, [name]) for pod in plan.pods)]
    for other, shared in (
        await sharing.others(observed.reader.client, target.workload, read) if observed.history.template else ()
    ):
        return f"its pods still share the ConfigMap {min(shared)} with {objects.title(other)}"
    return ""


async def _empty(observed: Observation) -> Plan:
    target = observed.target
    if rollout.desired(target.workload) == 0:
        raise AbsentError(f"{target.title} is scaled to zero, so no pod can try a change; scale it up")
    return Plan(dataclasses.replace(observed.written, differences=()), await target.pods(observed.reader))


async def _find_databases(observed: Observation, plan: Plan) -> None:
    plan.databases = await databases.of(observed.reader.client, observed.target, _witness(plan))
    plan.readers = {each.key: tuple(place.container["name"] for place in each.places) for each in plan.databases}


async def _inspected(
    observed: Observation, plan: Plan, files: Files, found: list[Difference]
) -> tuple[list[Difference], dict[str, Findings]]:
    """The changes, with those that a database draws from them, and what the pods say of each file."""
    client, target = observed.reader.client, observed.target
    findings: dict[str, Findings] = {}
    for database in plan.databases:
        if own := [change for change in found if change.key not in findings and database.concerns(change.key)]:
            following = await database.examine(_running(plan), observed.live.files, files, own)
            findings |= {change.key: database.findings(change.key, [*own, *following]) for change in own}
            is_its = {c.key for c in own if findings[c.key].is_read and not target.place(c.key).program}
            found = [*(replace(c, via=database.key) if c.key in is_its else c for c in found), *following]
    for key in dict.fromkeys(change.key for change in found):
        if key not in findings:
            findings[key] = Findings(await readers.of(client, target, key, _witness(plan)))
        plan.readers[key] = tuple(place.container["name"] for place in findings[key].places)
        if running := _instances(observed, _running(plan), key, findings[key].places[0]):
            await inspection.inspect(findings[key], running[0], [c for c in found if c.key == key], files.get(key, ""))
    return found, findings


async def _find_services(observed: Observation, plan: Plan, files: Files, findings: dict[str, Findings]) -> None:
    """For the files that no database reads and no trigger reloads."""
    target = observed.target

    def is_plain(key: str) -> bool:
        program = target.place(key).program
        return not any(each.concerns(key) for each in plan.databases) and not (program and program.has_trigger)

    keys = list(filter(is_plain, findings)) if target.plain else []
    verdict = await reloads.of_files(observed, _witness(plan), files, keys)
    for key in keys:
        findings[key].is_served = any(p.path and p.container["name"] in verdict.services for p in target.places(key))
    plan.why_restart = plan.why_restart or verdict.obstacle
    plan.services, plan.then_reload = verdict.services, verdict.starts_first


async def _consult(observed: Observation, plan: Plan, files: Files, *, is_a_repair: bool = False) -> None:
    """Hear what the databases have against the plan. A restart may be what mends one that does not answer."""
    restarts, now = plan.restarts or bool(observed.history.pods_behind), datetime.now(UTC)
    for database in plan.databases:
        if restarts and not database.is_examined:
            await database.examine(_running(plan), observed.live.files, files, ())
        is_due = database.is_examined and not database.servers and not database.unavailable
        if is_due and (starting := [pod for pod in plan.pods if not lifecycle.trouble(pod, now)]):
            raise NotYetError(f"waiting for pod {objects.name(starting[0])} to start", now + LOOK_AGAIN)
        # Only for servers that fail again and again is a change taken to be the repair.
        if is_due and not any(lifecycle.is_failing(pod, now) for pod in plan.pods):
            plan.risks.append(approval.UNASKED)
        try:
            strategy.weigh(plan, await database.objections(plan.pods, restarts=restarts))
        except (UnavailableError, ExecError) as error:
            database.servers, database.unavailable = [], str(error)
        if database.unavailable and not is_a_repair:
            raise _unanswered(plan, database.unavailable)
        if database.unavailable:
            text = f"Trimtab {database.unavailable}, so it cannot tell what a restart loses."
            plan.risks.append(Risk("unasked", text, is_blind=True))
        for server in database.servers if not restarts else ():
            warnings = (f"pod {server.pod} may not start again, as before: {error}" for error in server.old_errors)
            plan.warnings += [differences.scrubbed(plan.revision.differences, warning) for warning in warnings]
    if plan.restarts:
        plan.replacement = await observed.target.replacement(observed.reader, holds_data=bool(plan.databases))


def _pending(observed: Observation) -> str:
    target = observed.target
    files = overrides.applied(target, observed.files, observed.in_force)
    return differences.summary(differences.between(target, observed.live.files, files))


def _unanswered(plan: Plan, why: str) -> UnansweredError:
    return UnansweredError(
        differences.scrubbed(plan.revision.differences, f"{why}. The change cannot be checked; fix that first")
    )


def _has_checks(program: Program | None) -> bool:
    return program is not None and bool(program.profile or program.check_command)


def _running(plan: Plan) -> list[Object]:
    """Ready ones first. One that is not may still hold data."""
    return sorted(filter(lifecycle.is_running, plan.pods), key=lambda pod: not pods.is_ready(pod))


def _witness(plan: Plan) -> Object | None:
    return next(iter(_running(plan)), None)


def _edited(observed: Observation, wanted: Overrides, goal: Revision | None) -> tuple[Files, list[Difference]]:
    target, written = observed.target, observed.written
    files = observed.files
    if goal:  # a newer file stays if a pod could not start without it
        files = {key: text for key, text in files.items() if target.is_required(key)} | goal.files
    elif not observed.is_edited:
        files = overrides.released(target, files, written.base, frozenset(written.overrides), wanted)
    files = overrides.applied(target, files, wanted)
    found = differences.between(target, observed.live.files, files)
    # An outside edit that stopped half way was not taken back, so some pods may have its values.
    for tried in written.differences if written is not observed.live else ():
        program = target.place(tried.key).program
        if (
            tried.reloads
            and not tried.via
            and program
            and not any((c.key, c.name) == (tried.key, tried.name) for c in found)
        ):
            back = tried.old if tried.old is not None or program.rereads_file else tried.was_live
            if back is not None or program.rereads_file:
                found.append(replace(tried, old=tried.new, new=back))
    return files, found


async def _not_live(
    observed: Observation, plan: Plan, files: Files, found: list[Difference], asked: Sequence[Override]
) -> list[Difference]:
    """Values that the file has already, but a pod does not: somebody edited it, and never reloaded."""
    missing = []
    for key, name in {overrides.slot(observed.target, edit) for edit in asked} - {(c.key, c.name) for c in found}:
        program = observed.target.place(key).program
        if program and isinstance(text := files[key], str) and (setting := program.format.read(text).get(name)):
            places = await readers.of(observed.reader.client, observed.target, key, _witness(plan))
            ready = list(filter(pods.is_ready, plan.pods))
            instances = [instance for place in places for instance in _instances(observed, ready, key, place)]
            try:
                is_missing = any([await one.differing({name: setting.value}) for one in instances])
            except (UnavailableError, ExecError):  # so it is not known to be live
                is_missing = program.profile is not None
            missing += [differences.of(program, key, name, setting, setting)] if is_missing else []
    return missing


def _instances(observed: Observation, among: list[Object], key: str, place: Place) -> list[Instance]:
    texts = texts_of(observed.target, key, observed.live.files, observed.target.files)
    return [Instance(observed.reader.client, pod, place, texts) for pod in among]


async def _revision(observed: Observation, number: int) -> Revision:
    usable = {c.number: c for c in observed.history.changes if c.phase == "Succeeded" and c.contents}
    goal = await revisions.load(observed.record.store, usable.get(number))
    if goal is None:
        known = ", ".join(map(str, sorted(usable)))
        raise RefusedError(f"revision {number} was never live, or is not kept; kept are {known}")
    return goal if goal.sources == observed.written.sources else rebasing.onto_sources(goal, observed.target)
