"""From what is asked to a plan: the new files, what they change, and whether that takes a reload or a restart.

The request's controller, the Configuration's and the command line all plan with this, so they cannot disagree.
"""

import asyncio
import contextlib
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

from msgspec.structs import replace

from trimtab.health import pods, rollout
from trimtab.kube import objects
from trimtab.kube.pods import ExecError
from trimtab.reconfigure import changes, choosing, fleet, inspection, overrides, requests, snapshots
from trimtab.reconfigure import target as targets
from trimtab.reconfigure.api.request import Policy
from trimtab.reconfigure.changes import Change
from trimtab.reconfigure.choosing import Plan
from trimtab.reconfigure.engines.base import UnavailableError
from trimtab.reconfigure.errors import AbsentError, RefusedError
from trimtab.reconfigure.inspection import Findings
from trimtab.reconfigure.instance import Instance
from trimtab.reconfigure.overrides import Override, Overrides
from trimtab.reconfigure.requests import Request
from trimtab.reconfigure.situation import Situation
from trimtab.reconfigure.snapshots import Snapshot
from trimtab.reconfigure.target import Files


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
    await asyncio.to_thread(choosing.validate, target, plan, files, found, findings)

    base = (situation.files if situation.is_edited else situation.written.base) | target.rendered
    ordered = tuple(sorted(wanted, key=lambda o: (o.item, o.file, o.name)))
    decided = choosing.decide(target, plan, found, findings, policies or {})
    plan.snapshot = Snapshot(situation.written.config_maps, base, files, ordered, situation.files, decided)
    choosing.order_for_standbys(target, plan, findings)
    choosing.find_the_unwell(situation, plan, datetime.now(UTC))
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
            if back is not None or constraint.rereads_file:
                found.append(replace(tried, old=tried.new, new=back))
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
                if any(answers):
                    missing.append(changes.of(constraint, key, name, setting, setting))
    return missing


def _instances(situation: Situation, plan: Plan, key: str) -> list[Instance]:
    texts = [files[key] for files in (situation.live.files, situation.target.files) if key in files]
    place = situation.target.place(key)
    return [Instance(situation.reader.client, pod, place, texts) for pod in plan.pods if pods.is_ready(pod)]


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
