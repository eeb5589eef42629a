"""Reconciling an Environment. No pass waits for a step: it starts a run, or looks at the one under way."""

import dataclasses
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import get_args

from msgspec.structs import replace

from trimtab.environments import api, launchers, locks, restoring, tracking
from trimtab.environments.code.revisions import Revisions
from trimtab.environments.execution import creations, reviews, runs, unsaved
from trimtab.environments.execution.runs import Request, Run
from trimtab.environments.requests import Requests
from trimtab.environments.results import killed, outputs, publishing, store
from trimtab.environments.results.store import Store
from trimtab.environments.scheduling import decisions, dependencies, errands, steps, transitions
from trimtab.environments.scheduling.decisions import Blocker, Decision
from trimtab.environments.scheduling.steps import Observed, Step
from trimtab.environments.settings import EnvironmentSettings
from trimtab.environments.spec import inputs
from trimtab.environments.spec.environment import Environment, has_addons
from trimtab.environments.spec.inputs import Inputs
from trimtab.kube import objects
from trimtab.kube.kinds import SECRET
from trimtab.runtime import marks, status
from trimtab.runtime.controller.context import Context
from trimtab.runtime.failures import OutdatedError, StepError, step
from trimtab.runtime.status import Outcome, State

_RETRY_AFTER = timedelta(seconds=10)


async def reconcile(context: Context) -> Outcome:
    this = _Pass(context)
    try:
        outcome = await this.run()
    except StepError as error:
        if error.retry:
            raise
        outcome = status.of_failure(error)  # with the record, which may hold the result of a run
    await restoring.save(context, this.record)
    await killed.save(context, this.record)
    this.announce()
    times = [time for time in (outcome.recheck_at, *this.wake_at) if time]
    return dataclasses.replace(outcome, status=this.record, recheck_at=min(times, default=None))


def amend(context: Context, outcome: Outcome) -> Outcome:
    """After a failed pass too: note a takeover before observedGeneration hides it, and say what is known of drift."""
    new = outcome.status if isinstance(outcome.status, api.EnvironmentStatus) else transitions.opened(context.obj)
    drift, conditions = new.drift, []
    if drift.startswith(transitions.DRIFTED):
        conditions = [status.condition("Drifted", True, "DriftFound", drift)]
    elif drift:
        conditions = [status.condition("Drifted", False, "CheckFailed", drift) | {"status": "Unknown"}]
    elif objects.dig(context.obj, "spec", "infra", "drift") is not None or objects.condition(context.obj, "Drifted"):
        conditions = [status.condition("Drifted", False, "NoneFound", "")]
    return dataclasses.replace(outcome, status=new, conditions=tuple(conditions))


class _Pass:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._settings = context.settings.of(EnvironmentSettings)
        self._now = context.now.replace(microsecond=0)  # as the status keeps it
        self._notes = objects.annotations(context.obj)
        self._before = self.record = killed.recalled(context, transitions.opened(context.obj))
        self._unpublished: StepError | None = None
        self.wake_at: list[datetime | None] = []

    async def run(self) -> Outcome:
        context = self._context
        if recovered := restoring.recovered(context, self.record):
            self.record = recovered  # it must be stored before the signs of the restore are cleared away
            return Outcome(State.RECONCILING, status.PROGRESSING, "it was restored from a backup", recheck_at=self._now)
        if blocker := await restoring.blocker(context, self.record):
            return self._blocked([blocker])
        if status.is_reconcile_requested(context.obj):
            checks_drift = objects.dig(context.obj, "spec", "infra", "drift") is not None
            self.record = transitions.hurried(self.record, self._now, checks_drift=checks_drift)
        if marks.APPROVE not in self._notes:
            self.record = replace(self.record, last_handled_approval="")

        if run := await tracking.current(context, self.record):
            await self._follow(run)
            if not run.request.only_check:  # a look at drift does not make a sound Environment unready
                return self._running(run.request.step)
        else:
            self.record = replace(self.record, lock=await locks.current(context, self.record))

        with step("cannot plan"):
            environment = Environment.of(context.obj)
            if environment.drift_interval is None:
                self.record = transitions.without_drift(self.record)
            stored = await self._sync_store(environment)
            if not environment.destroy and (blocker := await dependencies.blocker(context, environment)):
                return self._blocked([blocker])
            given = await inputs.resolve(context, environment)
            observed = await self._observe(environment, given, stored)
        every_step = list(steps.plan(environment, given, observed))
        planned = [each for each in every_step if self._settings.allows(each.type)]
        self.record = transitions.aligned(self.record, planned, self._now)
        if any(not each.cluster and self.record.steps[each.name].state == transitions.READY for each in planned):
            await self._publish(environment, stored, is_settled=True)
            if stored.secrets is None:  # no run has said which of them the state holds
                stored = dataclasses.replace(stored, secrets=reviews.to_hide(given.secrets, given.variables, given.env))
                await context.children.apply([stored.secret(environment.name, self._settings.labels)])

        requests = Requests(context, environment, given, observed, stored)
        outcome = await self._act(requests, planned, is_busy=run is not None)
        return dataclasses.replace(outcome, unsupported=_not_acted_on(environment, every_step, planned))

    def announce(self) -> None:
        for name, entry in self.record.steps.items():
            before = self._before.steps.get(name)
            if entry.state and (before is None or before.state != entry.state):
                self._context.report(name + entry.state, entry.message, warning=entry.state == transitions.ERROR)
        if self.record.drift and self.record.drift != self._before.drift:
            self._context.report("Drifted", self.record.drift, warning=True)

    async def _follow(self, run: Run) -> None:
        followed = await tracking.follow(self._context, run, self.record, self._now)
        self.record = followed.record
        self.wake_at.append(followed.look_again)

    async def _sync_store(self, environment: Environment) -> Store:
        children = self._context.children
        stored = Store.of(children.get(SECRET, store.secret_name(environment.name)))
        if stored.lineage and not self.record.last_run:
            self.record = replace(self.record, state_lineage=stored.lineage)
        await children.apply([stored.secret(environment.name, self._settings.labels)])
        if stored.outputs is not None:
            self.record = replace(self.record, outputs=outputs.shown(stored.outputs))
        if not environment.destroy:  # a deleted Secret returns even while an input is missing
            await self._publish(environment, stored, is_settled=False)
        return stored

    async def _publish(self, environment: Environment, stored: Store, *, is_settled: bool) -> None:
        """A failure must not stop the run that would give other outputs. It only keeps the Environment from Ready."""
        try:
            if stored.outputs is not None:
                with step("cannot write the outputs"):
                    await publishing.publish(self._context, environment, stored.outputs, is_settled=is_settled)
        except StepError as error:
            self._unpublished = error

    async def _observe(self, environment: Environment, given: Inputs, stored: Store) -> Observed:
        context, revisions = self._context, self._context.shared(Revisions)
        code = await revisions.of(context.obj, given.infra.source, "spec.infra.source", self._now, given.infra.main)
        addons = {
            cluster.name: await revisions.of(
                context.obj, cluster.addons.source, environment.source_of(cluster), self._now
            )
            for cluster in given.clusters
            if has_addons(cluster) and not environment.destroy and self._settings.allows("Addons")
        }
        self.wake_at.append(revisions.next_look(context.obj, self._now))
        kubeconfigs = await publishing.kubeconfigs(context, environment, stored.outputs)
        return Observed(
            stored.key, code, addons, kubeconfigs, has_azure=context.shared(inputs.SharedCredentials).azure is not None
        )

    async def _act(self, requests: Requests, planned: list[Step], *, is_busy: bool) -> Outcome:
        environment = requests.environment
        if not planned:
            problem = "the operator's --allowed-steps has none of its steps"
            return self._blocked([Blocker(State.STALLED, "StepNotAllowed", problem)])
        approval = self._notes.get(marks.APPROVE, "")
        if approval == self.record.last_handled_approval:
            approval = ""
        elif approval and not is_busy and decisions.is_approval_in_vain(self.record, planned, approval):
            self._context.report(
                "ApprovalVoid", f"no plan {approval[:64]} waits, so its approval is void", warning=True
            )
            self.record, approval = replace(self.record, last_handled_approval=approval), ""

        decision = decisions.decide(environment, self.record, planned, requests.observed, approval, self._now)
        self.wake_at += [decision.next_check, *(blocker.until for blocker in decision.blockers)]
        if not is_busy and (request := await self._next(requests, planned[0], decision, approval)):
            await self._start(request)
        if decision.start and not decision.only_check:
            return self._running(decision.start.name)
        if decision.blockers:
            return self._blocked(list(decision.blockers))
        if self._unpublished:
            self.wake_at.append(self._now + _RETRY_AFTER if self._unpublished.retry else None)
            return status.of_failure(self._unpublished)
        more = ["destroyed" if environment.destroy else self.record.drift, _lock_note(environment, self.record.lock)]
        return Outcome(State.READY, "Ready", "; ".join(filter(None, (decisions.tally(self.record), *more))))

    async def _next(self, requests: Requests, first: Step, decision: Decision, approval: str) -> Request | None:
        """A lock goes before the step that it would stop. A preview delays no step, only a look at drift."""
        errand = (
            None if first.cluster or first.source.problem else errands.first(objects.annotations(self._context.obj))
        )
        is_step_due = decision.start and not decision.only_check
        if errand and (errand.unlock or not is_step_due):
            return requests.for_errand(first, self.record, errand)
        if decision.start is None:
            return None
        if decision.only_check:
            return requests.for_drift(decision.start, self.record)
        with step("cannot start the run"):
            return await requests.for_step(decision.start, self.record, approval)

    async def _start(self, request: Request) -> None:
        with step("cannot start the run"):
            await launchers.named(self._context, request.runner).admit(self._context, request)
            await restoring.save(self._context, self.record)
            if tracking.has_stale_run(self._context):  # restored during this pass; an apply would keep its report
                raise OutdatedError
            (secret,) = await self._context.children.apply([runs.secret(request)])
        await self._follow(Run.of(secret))

    def _running(self, name: str) -> Outcome:
        entry = self.record.steps[name]
        message = f"{decisions.tally(self.record)}; {name}: {entry.message}"
        return Outcome(State.RECONCILING, decisions.RUNNING, message, is_routine=True)

    def _about_the_state(self) -> Iterator[str]:
        """What a later failure must not push out of sight."""
        name = unsaved.secret_name(objects.name(self._context.obj))
        if unsaved.count(self._context.children.get(SECRET, name)):
            yield f"The newest state is only in Secret/{name}, until the backend takes it"
        if self.record.killed_apply and (made := creations.warning(self.record.killed_apply)):
            yield made

    def _blocked(self, blockers: list[Blocker]) -> Outcome:
        worst = max(
            blockers, key=lambda blocker: (blocker.state is State.STALLED, blocker.reason != decisions.AWAITING_WINDOW)
        )
        counted = [decisions.tally(self.record)] if self.record.steps else []
        message = "; ".join([*counted, *(blocker.message for blocker in blockers)])
        if worst.reason != api.AWAITING_APPROVAL:  # a plan says it better
            message = ". ".join([message, *(note for note in self._about_the_state() if note not in message)])
        is_routine = worst.reason in (decisions.AWAITING_WINDOW, "DependencyNotReady")
        return Outcome(worst.state, worst.reason, message, is_routine=is_routine)


def _lock_note(environment: Environment, lock: api.Lock | None) -> str:
    if lock is None:
        return ""
    fix = f"If that run is dead, run `trimtab env unlock {environment.name}`"
    return f"the state is locked by {lock.holder or 'somebody'}, with the lock {lock.id}. {fix}"


def _not_acted_on(environment: Environment, every_step: list[Step], planned: list[Step]) -> tuple[str, ...]:
    notes = []
    if left_out := sorted({each.type for each in every_step if each not in planned}, key=get_args(api.StepType).index):
        notes.append(f"spec: the operator's --allowed-steps leaves out {', '.join(left_out)}")
    wants_pools = environment.infra.az.subscription and any(cluster.infra.version for cluster in environment.clusters)
    if wants_pools and not environment.destroy and all(each.type != "AKSPool" for each in every_step):
        notes.append(
            "spec.clusters[].infra.version: AKS pools are upgraded only if the operator has --credentials-file"
        )
    return tuple(notes)
