"""Reconciling an ApplicationConfiguration."""

import copy
import dataclasses
from collections.abc import Sequence
from datetime import datetime, timedelta

from trimtab.changes.controller import recovery
from trimtab.changes.specs import restores
from trimtab.health import members as health
from trimtab.health.verdict import Health
from trimtab.kube import objects
from trimtab.kube.objects import Object, dig
from trimtab.runtime import marks, status
from trimtab.runtime.controller.context import Context
from trimtab.runtime.crd import models
from trimtab.runtime.failures import StepError, step
from trimtab.runtime.status import PROGRESSING, Outcome, State
from trimtab.workloads import allowance, kinds
from trimtab.workloads.apps import api, dataflow, finishing, members, records, scopes, writing
from trimtab.workloads.apps.assembly import Assembly, assemble
from trimtab.workloads.apps.catalog import RENDERING, Catalog
from trimtab.workloads.apps.members import Member
from trimtab.workloads.apps.records import Finding
from trimtab.workloads.settings import WorkloadSettings
from trimtab.workloads.traits import folding, target

UPSTREAM_FINALIZER = "scope.finalizer.core.oam.dev"

_MEMBER_KINDS = marks.PREFIX + "member-kinds"  # annotation: where to prune, since a backup keeps no status
_FIRST_PAUSE, _LONGEST_PAUSE = timedelta(seconds=1), timedelta(minutes=1)


async def reconcile(context: Context) -> Outcome:
    try:
        with step(RENDERING):
            this = await prepared(context)
    except StepError as error:
        if error.retry:
            raise
        is_waiting = error.reason == PROGRESSING
        return dataclasses.replace(
            status.of_failure(error), failed_step=None if is_waiting else "CannotRenderComponents"
        )
    if this.has_unrecorded_kinds:
        new = _recorded(context.obj)
        new.member_kinds = this.member_kinds(including_recorded=True)
        listed = ",".join(f"{each.api_version}/{each.kind}" for each in new.member_kinds)
        await context.patch({"metadata": {"annotations": {_MEMBER_KINDS: listed}}})
        return Outcome(State.RECONCILING, PROGRESSING, "applying the components", status=new, recheck_at=context.now)
    return await this.run()


async def prepared(context: Context) -> "Pass":
    """Raises InvalidError and StepError."""
    recorded = _recorded(context.obj)
    earlier = recorded.workloads or records.from_labels(context.children.all())
    this = Pass(context, recorded, await assemble(context.obj, earlier, Catalog(context)))
    await this.prepare()
    _await_restored_definitions(context, this.assembly)
    return this


def _await_restored_definitions(context: Context, assembly: Assembly) -> None:
    """Without the TraitDefinition that keeps them, the restored workloads of its revisions would be deleted."""
    restored = [c for c in context.children.all() if restores.is_restored(c) and context.now < recovery.restored_by(c)]
    for part in assembly.parts:
        lacking = next((trait.lacks_definition for trait in part.traits if trait.lacks_definition), "")
        if lacking and not part.keeps_history and any(records.is_revision_of(child, part) for child in restored):
            cause = f"it was restored, and waits up to five minutes for TraitDefinition/{lacking}"
            raise StepError(RENDERING, cause, reason="AwaitingRestore", stalled=False, retry=True)


async def finalize(context: Context) -> None:
    await scopes.settle(context, scopes.memberships(_recorded(context.obj).workloads), {})


def has_scopes(app: Object) -> bool:
    entries = (*dig(app, "spec", "components", default=()), *dig(app, "status", "workloads", default=()))
    return any(entry.get("scopes") for entry in entries)


def _recorded(app: Object) -> api.ApplicationStatus:
    recorded = models.decode(dig(app, "status", default={}), api.ApplicationStatus, "status")
    if not recorded.workloads and not recorded.member_kinds:  # it may have been restored
        listed = (each.rpartition("/") for each in objects.annotations(app).get(_MEMBER_KINDS, "").split(","))
        recorded.member_kinds = tuple(api.MemberKind(version, kind) for version, _, kind in listed if version)
    return recorded


class Pass:
    def __init__(self, context: Context, recorded: api.ApplicationStatus, assembly: Assembly) -> None:
        """Raises InvalidError."""
        self._context = context
        self._recorded = recorded
        self.assembly = assembly
        self._flow = dataflow.Flow.of(context.obj, assembly.members)
        groups = [[claim] for claim in assembly.claims]
        for part in assembly.parts:
            folded = finishing.folded_traits(part)
            groups += [[part.workload, *folded], *([trait] for trait in part.traits if trait not in folded)]
        self._groups = self._flow.in_order(groups)
        self._live: dict[Member, Object] = {}
        self._finished: dict[Member, list[Object]] = {}
        self._findings: dict[Member, Finding] = {}
        self._unsatisfied: list[api.Unsatisfied] = []
        self.unsupported = list(dataflow.not_acted_on(assembly.members))
        self._should_retry = False

    async def prepare(self) -> None:
        """Find the live members, and check all that can be checked before the first write."""
        context = self._context
        for member in self.assembly.members:
            if member.kind and not await context.own(member.kind):
                member.kind = None
            if member.kind and (live := await self._find(member)):
                self._live[member] = live
        for group in self._groups:
            if not any(member.inputs for member in group):
                self._finished[group[0]] = self._finish(group, [member.manifest for member in group])

    @property
    def has_unrecorded_kinds(self) -> bool:
        return any(kind not in self._recorded.member_kinds for kind in self.member_kinds())

    def member_kinds(self, *, including_recorded: bool = False) -> tuple[api.MemberKind, ...]:
        found = {
            (m.kind.api_version, m.kind.name) for m in self.assembly.members if m.kind and m.kind not in kinds.MEMBERS
        }
        if including_recorded:
            found |= {(each.api_version, each.kind) for each in self._recorded.member_kinds}
        return tuple(api.MemberKind(api_version, name) for api_version, name in sorted(found))

    def foreseen(self) -> tuple[list[Object], list[str]]:
        """What `run` would apply if no member's output changed, and what it would wait for."""
        manifests, awaited = [], []
        for group in self._groups:
            if group[0].kind is None:
                awaited.append(allowance.not_installed(group[0].manifest["apiVersion"], group[0].manifest["kind"]))
            elif self._fill(group):
                manifests += self._finished[group[0]]
            else:
                awaited.append(f"{group[0].title}: {self._findings[group[0]].health.summary}")
        return manifests, awaited

    async def own_recorded_kinds(self) -> None:
        for each in self._recorded.member_kinds:
            if kind := await allowance.find(self._context, each.api_version, each.kind):
                await self._context.own(kind)

    async def run(self) -> Outcome:
        context, parts = self._context, self.assembly.parts
        await restores.take_fields(context.children, self._live.values())
        workload_of = {trait: part.workload for part in parts for trait in part.traits}
        for group in self._groups:
            if self._is_anothers(workload_of.get(group[0])):
                continue
            try:
                with step("cannot apply the components"):
                    await self._apply(group)
            except StepError as error:
                self._fail(group[0], error)
        # What a member that could not be written was meant to replace has to stay.
        is_whole = not any(finding.is_unwritten for finding in self._findings.values())
        is_all_there = all(member in self._live for member in self.assembly.members)
        history = await self._prune() if is_whole and is_all_there else None

        notes = {member: finding.health.summary for member, finding in self._findings.items() if finding.is_unwritten}
        workloads = records.workloads(
            [p for p in parts if not self._is_anothers(p.workload)], self._recorded.workloads, notes
        )
        joined, wanted = scopes.memberships(self._recorded.workloads), scopes.memberships(workloads)
        with step("cannot update the scopes"):
            obstacles = await scopes.settle(context, joined, wanted)
        self._should_retry |= any(error.retry for error in obstacles)

        with step("cannot examine the components"):
            findings = [await self._examined(member) for member in self.assembly.members]
        findings += [Finding(error.step, _as_health(error), is_unwritten=True) for error in obstacles]
        if wanted != joined and wanted:
            findings.append(
                Finding("its scopes", Health(State.RECONCILING, PROGRESSING, "joining", recheck_at=context.now))
            )
        outcome = records.rolled_up(findings, len(parts))
        if is_whole and (tuple(workloads) != self._recorded.workloads or not status.is_current(context.obj)):
            context.report("AppliedComponents", f"applied generation {context.obj['metadata']['generation']}")

        new = copy.copy(self._recorded)
        new.workloads = tuple(workloads)
        new.dependency = api.DependencyStatus(tuple(self._unsatisfied))
        new.resources = tuple(map(records.reference, self.assembly.claims))
        if history is not None:
            new.history_workloads = records.history(history)
            if not history:
                new.member_kinds = self.member_kinds()
        recheck_at = min(filter(None, (outcome.recheck_at, self._retry_at())), default=None)
        return dataclasses.replace(outcome, status=new, unsupported=tuple(self.unsupported), recheck_at=recheck_at)

    async def _find(self, member: Member) -> Object | None:
        """Also one that upstream made, which the cache cannot see until it is taken over."""
        assert member.kind
        children, name = self._context.children, objects.name(member.manifest)
        was_made = any(members.is_same(ref, member) for ref in records.references(self._recorded))
        if was_made and children.get(member.kind, name) is None:
            await children.adopt(member.kind, name)
        return children.get(member.kind, name)

    def _is_anothers(self, workload: Member | None) -> bool:
        """Then its traits and scopes would act on what is not ours."""
        return workload in self._findings and self._findings[workload].health.reason == "Conflict"

    def _finish(self, group: Sequence[Member], manifests: list[Object]) -> list[Object]:
        return finishing.finish(
            list(zip(group, manifests, strict=True)),
            self._live.get(group[0]),
            self.assembly.spec.volume_claims,
            allow_host_paths=self._context.settings.of(WorkloadSettings).host_paths,
            note=self.unsupported.append,
        )

    def _fill(self, group: Sequence[Member]) -> bool:
        """Finish the group with its data inputs. False if it has to wait for one."""
        first = group[0]
        if first in self._finished:
            return True
        filled = [self._flow.filled(member, self._live) for member in group]
        if unsatisfied := [entry for _, entries in filled for entry in entries]:
            self._unsatisfied += unsatisfied
            origin, why = unsatisfied[0].from_, unsatisfied[0].reason
            waiting = Health(State.RECONCILING, "AwaitingData", f"waiting for {origin.kind}/{origin.name}: {why}")
            self._findings[first] = Finding(first.title, waiting)
            return False
        self._finished[first] = self._finish(group, [manifest for manifest, _ in filled])
        return True

    async def _apply(self, group: Sequence[Member]) -> None:
        first = group[0]
        if first.kind is None:
            await allowance.await_crds(self._context)
            problem = allowance.not_installed(first.manifest["apiVersion"], first.manifest["kind"])
            raise StepError("cannot apply it", problem, reason="KindNotInstalled", stalled=False, retry=True)
        if not self._fill(group):
            return
        for member, manifest in zip(group, self._finished[first], strict=True):
            self._live[member], unknown = await writing.apply(self._context, member, manifest, self._live.get(member))
            self.unsupported += [f"{member.field}: {member.title} {path}: unknown field; remove it" for path in unknown]

    def _fail(self, member: Member, error: StepError) -> None:
        self._should_retry |= error.retry
        self._findings[member] = Finding(member.title, _as_health(error), is_unwritten=True)

    async def _prune(self) -> list[Object]:
        """Returns the workloads of earlier revisions that stay."""
        context, recorded, wanted = (
            self._context,
            self._recorded,
            [member.manifest for member in self.assembly.members],
        )
        identities = set(map(objects.identity, wanted))
        with step("cannot garbage collect components"):
            await self.own_recorded_kinds()
            for ref in records.references(recorded):
                if (ref.api_version.rpartition("/")[0], f"{ref.kind}/{ref.name}") in identities:
                    continue
                kind = await allowance.find(context, ref.api_version, ref.kind)
                is_allowed = not allowance.refusal(
                    ref.api_version, ref.kind, kind, context.settings.of(WorkloadSettings).other_kinds
                )
                if kind and is_allowed and await context.own(kind) and not context.children.get(kind, ref.name):
                    await context.children.adopt(kind, ref.name)
        parts = self.assembly.parts
        volumes = [live for member, live in self._live.items() if member.kind == kinds.VOLUME_TRAIT]
        # A renamed trait has first to take over its claims, or they would go with the old one.
        is_handing_over = any(health.by_its_status(trait).state is not State.READY for trait in volumes)

        def stays(child: Object) -> bool:
            return records.is_history(child, parts) or (is_handing_over and objects.is_of(child, kinds.VOLUME_TRAIT))

        await restores.prune(context.children, wanted, stays)
        others = {objects.identity(c): c for c in context.children.all() if objects.identity(c) not in identities}
        history = [child for child in others.values() if records.is_history(child, parts)]
        for child in history:
            if restores.is_restored(child) and not marks.is_set(child, marks.KEEP):
                await context.children.claim(child)
        return history

    async def _examined(self, member: Member) -> Finding:
        if member in self._findings:
            return self._findings[member]
        live = self._live.get(member)
        if live is None:
            return Finding(member.title, Health(State.RECONCILING, "AwaitingData", "waiting for its workload"))
        found = await health.examine(self._context, live)
        # A trait changes the workload's annotation, which does not raise its generation.
        if member.kind == kinds.WORKLOAD and found.state is State.READY:
            asked = folding.Traits.of(live).digests
            if not asked.items() <= (target.folded_into(live) or {}).items():
                found = Health(State.RECONCILING, PROGRESSING, "it has yet to take up its traits")
        return Finding(member.title, found)

    def _retry_at(self) -> datetime | None:
        """For what no watch reports. The longer the trouble has lasted, the longer the pause."""
        if not self._should_retry:
            return None
        synced, now = objects.condition(self._context.obj, "Synced"), self._context.now
        since = objects.parse_time(synced["lastTransitionTime"]) if synced.get("status") == "False" else now
        return now + min(max(now - since, _FIRST_PAUSE), _LONGEST_PAUSE)


def _as_health(error: StepError) -> Health:
    return Health(State.STALLED if error.stalled else State.RECONCILING, error.reason, error.cause)
