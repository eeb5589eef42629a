"""Doing one step of the change that is under way. `forward` and `backward` decide which."""

import asyncio
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from trimtab.changes import isolation, lifecycle
from trimtab.changes.checks import prometheus
from trimtab.changes.checks.base import Fail, Finding, Wait
from trimtab.changes.copies import admission
from trimtab.changes.copies.pods import Pods
from trimtab.changes.files import differences
from trimtab.changes.history import events, writing
from trimtab.changes.history.change import NO_CHANGE, Change, Rollout
from trimtab.changes.history.events import Event
from trimtab.changes.history.observation import Observation
from trimtab.changes.history.revisions import Revision
from trimtab.changes.history.writer import Writer
from trimtab.changes.requests import Request
from trimtab.changes.rollout import backward, confirmation, failures, forward, holding, interruptions, progress, steps
from trimtab.changes.rollout.ending import Ending
from trimtab.changes.sources import template
from trimtab.changes.targets import deployment
from trimtab.health import pods as health
from trimtab.health import rollout
from trimtab.health.examiner import Examiner
from trimtab.kube import objects
from trimtab.kube import pods as pod_api
from trimtab.kube.errors import ApiError
from trimtab.kube.kinds import POD
from trimtab.kube.objects import Object
from trimtab.runtime.apply import patching

_RETRY = timedelta(seconds=1)  # for what no watch reports: a file's arrival, a server's start, a disruption budget
_STUCK_AFTER = timedelta(seconds=5)
_AT_ONCE = 8
TO_BE_MADE = timedelta(seconds=30)


class Runner:
    """For one pass. What happens goes to the writer as events."""

    def __init__(
        self,
        writer: Writer,
        observed: Observation,
        revision: Revision,
        queue: Sequence[Request],
        pods: Pods,
        extra: Object | None,
    ) -> None:
        self._writer, self._observed, self._revision, self._queue = writer, observed, revision, queue
        self._context, self._target, self._extra = writer.context, observed.target, extra
        self._request = next((request for request in queue if request.uid == self._change.request), None)
        self._ending = Ending(writer, observed, revision, pods)
        self._seen, self._pods = pods, pods.released

    @property
    def _change(self) -> Change:
        return self._writer.history.changes[0]

    @property
    def _run(self) -> Rollout:
        return self._change.run

    @property
    def _confirmer(self) -> confirmation.Confirmer:
        client, live, rules = self._context.client, self._observed.live.files, self._observed.guard.rules
        given = (client, self._target, self._revision, live, self._change, self._pods, rules)
        return confirmation.Confirmer(*given, note=lambda reading: self._note(events.Measured(reading)))

    async def step(self) -> datetime | None:
        """Return when the next pass is due, if no watch wakes it sooner."""
        if self._run.own_stamp is not None and patching.is_held(self._target.workload):  # a patch was cut short
            await patching.patch(self._context.client, self._target.kind, self._target.workload, {})
            return self._context.now
        if self._run.is_complete:
            await self._ending.commit()
            return self._context.now
        overtaker = interruptions.overtaker(self._writer.history, self._queue)
        if self._change.phase == "RollingBack":
            if self._ending.make_way(overtaker, self._pods):
                return self._context.now
            step = steps.Restore() if self._ending.is_put_back else backward.next_step(self._change, self._view)
            if isinstance(step, Wait) and self._ending.make_way_for_a_template(self._pods):
                return self._context.now
            return await self._do(step)
        if self._ending.is_reverted_in_vain:
            await writing.put(self._writer, self._observed, self._revision.files)
            return self._context.now
        sudden = self._ending.interruption(self._request, overtaker) or await self._rolled()
        due = await self._do(sudden or forward.next_step(self._change, self._view))
        if not self._change.ending and not self._run.is_complete:
            self._count(self._change.total)
        return min(filter(None, (due, self._request.deadline if self._request else None)), default=None)

    async def _rolled(self) -> events.Rolled | None:
        """If pods of a template have come that the change does not know."""
        roll, known, change = self._seen.roll, self._run.roll, self._change
        if roll is None or (known and known.template == roll.template and set(roll.holders) <= set(known.holders)):
            return None
        self._writer.history.last_seen = roll.template
        if (waiting := self._writer.history.rejected.get("Template")) and not waiting.has_failed:
            self._writer.withdraw("Template", f"it goes along with Change/{change.name}")
        what = template.summary(await holding.stored(self._observed, roll.earlier), self._target.template)
        files = differences.summary(self._revision.differences) if known else change.summary
        summary = what if files in ("", NO_CHANGE) else f"{files}, {what}"
        return events.Rolled(roll, summary, rollout.desired(self._target.workload))

    @property
    def _view(self) -> steps.View:
        reloading = [
            (each, self._target.place(each.home).program) for each in self._revision.differences if each.reloads
        ]
        selectors = [program.selector for _, program in reloading if program and program.selector]
        can_reload_back = all(
            p and (p.rereads_file or confirmation.old_value(each) is not None or (p.profile and not each.is_parameter))
            for each, p in reloading
        )
        return steps.View(
            workload=self._target.workload,
            pods=self._pods,
            now=datetime.now(UTC),
            extra=self._extra and isolation.as_if_open(self._extra),
            template=self._seen.wanted,
            has_waiting=len(self._pods) < len(self._seen.everyone),
            is_held=self._observed.is_held,
            trial_seconds=self._observed.guard.rules.trial_seconds,
            least_trial_seconds=prometheus.trial_seconds(self._observed.guard.rules.queries),
            leaders=frozenset(objects.uid(p) for p in self._pods if any(objects.matches(p, s) for s in selectors)),
            can_reload_back=bool(self._run.method.services)
            or (can_reload_back and bool(reloading or self._run.method.action != "Reload")),
        )

    def _note(self, event: Event) -> None:
        self._writer.advance(self._change, event)

    def _count(self, total: int) -> None:
        if total:
            failed = [self._extra] if self._extra and objects.name(self._extra) == self._change.culprit else []
            self._note(progress.counted(self._change, [*self._pods, *failed], total, self._writer.second))

    async def _do(self, step: steps.Step) -> datetime | None:
        match step:
            case Event():
                self._note(step)
            case steps.Write():
                await self._write()
            case steps.Restore():
                await self._ending.restore(self._pods)
            case steps.Confirm():
                return await self._confirm(step)
            case steps.Judge(pod):
                is_unseen = self._run.roll and self._change.phase == "Trying" and self._observed.guard.rules.queries
                passed = events.TrialPassed(0 if is_unseen else max(len(self._view.done(self._run)), 1))
                return await self._unless(await self._confirmer.after_trial(pod), passed)
            case steps.Verify():
                return await self._unless(await self._confirmer.verify(), events.Verified())
            case steps.Surge():
                return await self._surge()
            case steps.Stamp():
                change = deployment.stamping(self._run.method.stamp)
                await patching.patch(self._context.client, self._target.kind, self._target.workload, change)
            case steps.Replace():
                return await self._replace(step)
            case Wait():
                return await self._wait(step)
            case Fail():
                await self._fail(step)
            case steps.Done():
                return await self._finish()
        return self._context.now

    async def _unless(self, finding: Finding, then: Event) -> datetime | None:
        return await self._wait(finding, poll=True) if isinstance(finding, Wait) else await self._do(finding or then)

    async def _write(self) -> None:
        if self._change.contents:
            await writing.put(self._writer, self._observed, self._revision.files, is_override=self._ending.is_override)
        # Listed afterwards: a pod that is not among these cannot have seen the old files.
        self._pods = await self._target.pods(self._context)
        edited_at, earlier = self._run.baseline.edited_at, self._run.baseline.before_edit
        outdated = tuple(uid for uid in map(objects.uid, self._pods) if earlier is None or uid in earlier)
        readers = [pod for pod in self._pods if not isolation.copies(pod)]
        behind = tuple(objects.uid(p) for p in readers if edited_at and lifecycle.started_since(p, edited_at))
        self._note(events.Written(outdated, behind))

    async def _confirm(self, step: steps.Confirm) -> datetime | None:
        confirmer, batch, is_undo = self._confirmer, step.pods[:_AT_ONCE], self._change.phase == "RollingBack"
        results = await asyncio.gather(*(confirmer.confirm(pod, step) for pod in batch))
        done = [pod for pod, result in zip(batch, results, strict=True) if result is None]
        failed = [result for result in results if isinstance(result, Fail)]
        for failure in failed if is_undo else ():  # a rollback goes on whatever one pod says
            assert failure.pod
            done.append(failure.pod)
            is_culprit = objects.name(failure.pod) == self._change.culprit  # which never took the change
            self._note(events.Missed(failure.why, () if is_culprit else (objects.uid(failure.pod),)))
        if done:
            mended = events.Mended(tuple(map(objects.uid, done)))
            self._note(mended if step.is_repair else forward.confirmed(self._change, self._view, done))
        if failed and not is_undo:
            await self._fail(failed[0])
        elif not done:
            return await self._wait(next(result for result in results if isinstance(result, Wait)), poll=True)
        return self._context.now

    async def _surge(self) -> datetime | None:
        pod, guard = deployment.trial_pod(self._target.workload, self._change.number), self._observed.guard
        if self._writer.history.isolates and (rules := guard.isolates(self._target)):  # it is not the webhook's
            pod = isolation.redirected(pod, guard.obj, rules, admission.new_token(), is_gated=False) or pod
        try:
            await self._context.client.create(POD, pod)
        except ApiError as error:
            if error.code == 409:
                return await self._wait(Wait(f"waiting for an earlier {objects.title(pod)} to end"), poll=True)
            if error.code not in (400, 403, 422):  # those are a quota or a policy
                raise
            return await self._do(forward.without_room(self._change, self._view, f"an extra one is refused: {error}"))
        self._context.report("Pod created", f"created {objects.title(pod)} to try revision {self._change.number}")
        self._note(events.Moved(f"starting {objects.name(pod)}"))
        return self._context.now

    async def _replace(self, step: steps.Replace) -> datetime | None:
        if step.after_checks and (finding := await self._confirmer.before_eviction()):
            return await self._wait(finding, poll=True) if isinstance(finding, Wait) else await self._do(finding)
        client, replaced, why = self._context.client, [], ""
        for pod in step.pods:
            refusal = None if step.are_broken else await pod_api.evict(client, pod)
            # A budget that failing pods have used up would keep those very pods from being mended.
            if refusal and (health.is_ready(pod) or not lifecycle.trouble(pod, self._context.now)):
                why = f"pod {objects.name(pod)} may not be evicted yet: {refusal}"
                continue
            verb = "deleted" if step.are_broken or refusal else "evicted"
            if verb == "deleted":
                await client.delete(POD, pod)
            replaced.append(objects.name(pod))
            self._context.report(f"Pod {verb}", f"{verb} {objects.title(pod)} for revision {self._change.number}")
        if not replaced:
            return await self._wait(Wait(why, is_suspect=True, is_blocked=True), poll=True)
        self._pods = [pod for pod in self._pods if objects.name(pod) not in replaced]
        self._note(events.Moved(f"restarting {', '.join(replaced)}"))
        return self._context.now

    async def _wait(self, wait: Wait, *, poll: bool = False) -> datetime | None:
        # Nobody waits for a commit's answer, and giving it up would leave a good one unapplied.
        is_blocked = wait.is_blocked and self._change.is_commit and self._change.phase != "RollingBack"
        if self._run.blocked and not is_blocked:
            self._note(events.Moved(wait.why))
        moved_at = max(self._run.moved_at, self._run.watched_until or self._run.moved_at)
        now, seconds = self._context.now, self._observed.guard.rules.deadline_seconds
        deadline, is_stuck = moved_at + timedelta(seconds=seconds), wait.is_suspect and now >= moved_at + _STUCK_AFTER
        self._note(events.Waiting(wait.why, is_stuck, is_blocked, is_overdue=is_blocked and now >= deadline))
        if wait.until:
            return wait.until
        if self._run.overdue:
            return now + _STUCK_AFTER if poll else None
        if self._run.method.template and self._change.phase != "RollingBack" and now >= moved_at + TO_BE_MADE:
            found = await Examiner.within(self._context).rollout(self._target.workload, self._pods)
            if found.cannot_make_a_pod:  # and we have taken one away for it
                await self._fail(Fail(found.summary, wait.pod))
                return now
        if now >= deadline:
            await self._fail(Fail(f"no progress for {seconds:.0f} s: {wait.why}", wait.pod))
            return now
        # A probe that never passes turns suspect by the clock alone.
        return min(deadline, datetime.now(UTC) + (_RETRY if poll else _STUCK_AFTER))

    async def _fail(self, failure: Fail) -> None:
        if self._change.phase == "RollingBack":
            return self._ending.end(
                events.GivenUp(f"The old files are back, but {failure.why}. {self._ending.advice}"), self._pods
            )
        self._note(await failures.turning_back(self._context, failure, self._run, self._target, self._revision))
        return self._count(self._change.total)

    async def _finish(self) -> datetime | None:
        if self._change.phase == "RollingBack":
            await self._ending.undone(self._pods)
        elif self._request and self._request.waits_for:
            self._note(events.Holding(f"waiting for {self._request.waits_for}"))
            return None
        else:
            reached = list(filter(self._run.is_rolled, self._pods)) if self._run.roll else self._pods
            self._count(len(reached) if self._change.total else 0)  # the workload may have been scaled
            self._note(events.Completed())
        return self._context.now
