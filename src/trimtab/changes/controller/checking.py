"""Checking a change that no request asks for: an edit of a ConfigMap, a Secret, the pod template or the overrides."""

import dataclasses
from dataclasses import dataclass, field

from msgspec.structs import replace

from trimtab.changes import isolation
from trimtab.changes.api import CHANGE, Origin
from trimtab.changes.controller import clearance, holds, origins, turns
from trimtab.changes.errors import (
    BLOCKED,
    FLAPPING,
    IN_TURN,
    QUEUED,
    UNANSWERED,
    AbsentError,
    HarmfulError,
    NotYetError,
    RefusedError,
    RejectedFilesError,
    UnansweredError,
)
from trimtab.changes.files import differences
from trimtab.changes.files.overrides import Overrides
from trimtab.changes.history import events, rejections
from trimtab.changes.history.change import Change
from trimtab.changes.history.observation import Observation
from trimtab.changes.history.record import Rejection
from trimtab.changes.history.writer import Writer
from trimtab.changes.planning import approval, consequences, launching, planner
from trimtab.changes.planning.approval import Risk
from trimtab.changes.planning.plan import Plan
from trimtab.changes.rollout import holding
from trimtab.changes.sources import template
from trimtab.health import pods as health
from trimtab.health import rollout
from trimtab.kube import objects
from trimtab.kube.objects import Object
from trimtab.runtime import marks
from trimtab.runtime.apply import authors

DOWNTIME = "downtime"


@dataclass(frozen=True, slots=True)
class Objection:
    """Why it cannot begin."""

    reason: str
    cause: str
    summary: str = ""
    asking: str = ""
    is_urgent: bool = False  # a pod that read these files would do harm, or might
    is_harmless: bool = False  # a pod may read them
    risks: dict[str, str] = field(default_factory=dict)
    awaits_template: bool = False
    may_be_hasty: bool = False  # a pod template that comes with the edit could end it


@dataclass(frozen=True, slots=True)
class Checker:
    writer: Writer
    observed: Observation
    origin: Origin
    pods: list[Object]
    known: Rejection | None  # that of these very files or overrides

    @property
    def change(self) -> Change:
        """The one that waits, or else a new one."""
        earlier = self.known and self.writer.history.named(self.known.change)
        if earlier and not earlier.has_ended:
            return earlier
        target = self.observed.target
        writers = {
            "Edit": target.last_writer["manager"],
            "Secret": ", ".join(self.observed.rotated),
            "Template": objects.annotations(target.workload).get(marks.OWNER)
            or authors.edit_of(target.workload).get("manager", "another tool"),
        }
        draft = self.writer.draft(self.origin, earlier.by if earlier else writers.get(self.origin, ""))
        return replace(draft, who=earlier.who) if earlier else draft

    async def check(self, wanted: Overrides) -> Plan | Objection:
        """Raises AbsentError."""
        context, most = self.writer.context, self.observed.guard.rules.secret_changes
        if self.origin == "Secret" and (hold := context.shared(holds.Turns).take(context, most)):
            return self._held(hold)
        try:
            plan = await self._plan(wanted)
        except (UnansweredError, NotYetError) as error:
            return Objection(UNANSWERED, str(error), is_urgent=True, is_harmless=self._is_from_a_spec)
        except AbsentError:
            raise
        except RefusedError as error:
            is_urgent, is_hasty = isinstance(error, HarmfulError), isinstance(error, RejectedFilesError)
            return Objection("Refused", str(error), is_urgent=is_urgent, may_be_hasty=is_hasty)
        return (await self._turn(plan) if self.origin == "Edit" else None) or await self._agreed(plan)

    async def _turn(self, plan: Plan) -> Objection | None:
        """If another workload, or its own pod template, must go before the edit."""
        edited = {each.key.partition("/")[0] for each in plan.revision.differences}
        if self.observed.history.template and (turn := await turns.wait(self.observed, edited)):
            return Objection(*turn, is_harmless=True)
        if self.observed.has_new_template and plan.primary_first and plan.primaries:
            why = "it must restart the primary first, so it follows once the new pod template has rolled out"
            return Objection(QUEUED, why, is_urgent=True, awaits_template=True)
        return None

    async def _agreed(self, plan: Plan) -> Plan | Objection:
        """Approval comes before a window or a freeze, so that nobody has to give it at night."""
        guard, change, known = self.observed.guard, self.change, self.known
        earlier = known.risks if known and self.origin != "Template" else {}  # which never empties a server by itself
        named = earlier | {risk.kind: risk.text for risk in plan.risks if not risk.is_blind}
        plan.risks = [*(Risk(*pair) for pair in named.items()), *(risk for risk in plan.risks if risk.is_blind)]
        is_doubted = known is not None and (self.origin != "Edit" or known.take_out_at is not None)
        plan.risks = consequences.to_approve(self.observed, plan, has_waited=is_doubted)
        risks = [*plan.risks, *(self._downtime(plan) if guard.rules.approval != "Never" else ())]
        if risks == [approval.UNASKED] and self._is_from_a_spec:
            # The new pod may not start without these files. One that has copies gets them only from a change.
            return (
                plan
                if self.observed.has_new_template
                else Objection(UNANSWERED, "its servers are being replaced", is_harmless=True)
            )
        token = approval.token(risks, [change.name, change.started_at])  # so that an approval counts once
        approvers = filter(None, (guard.obj, self.writer.context.children.get(CHANGE, change.name)))
        if any(approval.is_given(obj, token) for obj in approvers):
            hold = holds.of(self.observed, plan, self.origin, self.writer.context.now)
            if hold is None:
                return plan
            summary = await self._summary_of(plan)
            return dataclasses.replace(self._held(hold), summary=summary, is_harmless=not named, risks=named)
        summary = await self._summary_of(plan)
        is_harmless = all(risk.kind == DOWNTIME for risk in risks)
        asking = approval.asking(guard.obj, risks, token)
        return Objection(approval.AWAITING, "", summary, asking, not is_harmless, is_harmless, named)

    async def reject(self, objection: Objection) -> Rejection:
        """An edit's files are kept, so that it can be taken out of its source."""
        writer, observed = self.writer, self.observed
        change = await origins.noted(self.change, observed, self.pods)
        event: events.Event = events.Refused(objection.cause, objection.summary or self._summary)
        words = objection.cause if objection.reason == rejections.REVERTED else f"cannot be applied: {objection.cause}"
        if objection.asking:
            event, words = events.Held(objection.asking, objection.summary), "waits for approval"
        elif objection.reason in (UNANSWERED, BLOCKED, FLAPPING, *IN_TURN):
            event, words = events.Checking(objection.cause, objection.summary), f"waits: {objection.cause}"
        message = words if objection.reason == rejections.REVERTED else f"{rejections.subject(change)} {words}"

        known = self.known
        if known and known.reason == objection.reason == "Refused" and not known.is_due:  # no new attempt, then
            rejection = known
        else:
            if self.origin == "Edit" and not change.contents:
                kept = dataclasses.replace(observed.live, before={}, differences=(), earlier={}, edit=observed.files)
                change = replace(change, contents=await writer.keep(kept, change.number))
            rejection = known or Rejection(change.name, "", "", "")
            writer.history.rejected[self.origin], rejection.change = rejection, change.name
            writer.advance(change, events.Checking(), event)
        if not (known and objection.is_harmless):  # which must go on knowing the pods that lack the edit
            rejection.pods = tuple(map(objects.uid, self.pods))
        rejection.reason, rejection.message, rejection.asking = objection.reason, message, objection.asking
        rejection.risks |= objection.risks
        rejection.awaits_template = objection.awaits_template
        rejection.is_harmful |= bool(objection.risks) or (objection.reason == "Refused" and objection.is_urgent)
        rejection.sources = rejection.sources if rejection.is_out else observed.target.digests
        rejection.inputs, rejection.is_due = rejections.inputs(self.origin, observed), False
        return rejection

    async def _summary_of(self, plan: Plan) -> str:
        own = differences.summary(plan.revision.differences) or plan.why_restart
        if self.origin != "Template" and not (self.origin == "Edit" and self.observed.is_held):
            return own
        live = await holding.before(self.observed, self.pods)
        summary = template.summary(live, self.observed.target.template)
        return summary if self.origin == "Template" else f"{own}, along with a new pod template: {summary}"

    def _held(self, hold: holds.Hold) -> Objection:
        self.writer.rechecks += filter(None, [hold.until])
        return Objection(hold.reason, hold.why, is_harmless=True)

    async def _plan(self, wanted: Overrides) -> Plan:
        """A Secret that is edited along with a file is one change with it."""
        observed = self.observed
        why = f"{', '.join(observed.rotated or [self.change.by])} has changed"
        if self.origin == "Secret":
            return await planner.for_secrets(observed, why)
        if self.origin == "Template":
            plan = await planner.for_template(observed)
            plan.risks += await self._of_its_launch(plan)
            return plan
        is_along = self.origin == "Edit" and observed.rotated and "Secret" not in observed.history.rejected
        plan = await planner.for_overrides(observed, wanted, why_restart=why if is_along else "")
        brings_a_template = plan.restarts and rollout.outdated(observed.target.workload, self.pods)
        if brings_a_template or await clearance.is_needed_for(observed, plan):
            restart = plan if plan.restarts else await planner.for_template(observed)
            plan.risks = [*dict.fromkeys((*plan.risks, *restart.risks)), *await self._of_its_launch(restart)]
        return plan

    async def _of_its_launch(self, plan: Plan) -> list[Risk]:
        live = await holding.before(self.observed, self.pods)
        return launching.risks(plan.servers, live, self.observed.target.template)

    @property
    def _is_from_a_spec(self) -> bool:
        """Whoever renders files from a spec checks them first, and may be restarting the pods for that same spec."""
        base, rendered = self.observed.live.base, self.observed.target.rendered
        return self.origin == "Edit" and any(base.get(key) != text for key, text in rendered.items())

    @property
    def _summary(self) -> str:
        observed = self.observed
        if self.origin == "Secret":
            return f"{self.change.by} edited"
        try:
            return differences.summary(differences.between(observed.target, observed.live.files, observed.files))
        except RefusedError:
            return "a file that cannot be read"

    def _downtime(self, plan: Plan) -> list[Risk]:
        """Whoever edits a spec has agreed to it, and so has the author of an edit who restarts the pod as well."""
        observed, known = self.observed, self.known
        serving = [
            p
            for p in plan.pods
            if health.is_ready(p) and (not known or known.is_out or objects.uid(p) in known.pods or isolation.copies(p))
        ]
        if (
            self.origin in ("Spec", "Template")
            or observed.is_held
            or self._is_from_a_spec
            or observed.has_other_sources
            or not serving
            or not consequences.stops_service(observed, plan)
        ):
            return []
        text = f"It restarts the only pod of {observed.target.title}, with nothing in its place: {plan.why_restart}."
        return [Risk(DOWNTIME, text)]
