"""Doing one step of the change that is under way. `stages` decides which."""

import asyncio
from datetime import UTC, datetime, timedelta

from trimtab.health.examiner import Examiner
from trimtab.kube import objects
from trimtab.kube import pods as pod_api
from trimtab.kube.kinds import DEPLOYMENT, POD
from trimtab.kube.objects import Object
from trimtab.reconfigure import (
    confirming,
    deployments,
    fleet,
    interruptions,
    last_words,
    overrides,
    progress,
    requests,
    snapshots,
    stages,
)
from trimtab.reconfigure.api.configuration import Result, Run
from trimtab.reconfigure.controllers import files
from trimtab.reconfigure.controllers.ledger import Ledger, last_writer
from trimtab.reconfigure.requests import Request
from trimtab.reconfigure.situation import Situation
from trimtab.reconfigure.snapshots import Snapshot
from trimtab.reconfigure.stages import Confirm, Done, Fail, Patch, Record, Replace, Restore, Scene, Wait, Write
from trimtab.runtime import borrowed

_RETRY = timedelta(seconds=1)  # for what no watch reports: a file's arrival, a server's start, a disruption budget
_STUCK_AFTER = timedelta(seconds=5)
_AT_ONCE = 8


class Runner:
    """For one pass. It edits the ledger, which the runtime then writes as the status."""

    def __init__(self, ledger: Ledger, situation: Situation, admitted: list[Request]) -> None:
        assert ledger.status.run
        self._ledger, self._situation, self._admitted = ledger, situation, admitted
        self._context, self._target, self._revision = ledger.context, situation.target, ledger.latest
        self._request = next((r for r in admitted if objects.uid(r.obj) == self._revision.request_uid), None)
        self._snapshot = Snapshot((), {}, self._target.files, before=self._target.files)  # a restart changes no file
        self._pods: list[Object] = []

    @property
    def _run(self) -> Run:
        assert self._ledger.status.run
        return self._ledger.status.run

    async def step(self) -> datetime | None:
        """Return when the next pass is due, if no watch wakes it sooner."""
        if self._run.own_settings is not None and borrowed.is_held(self._target.workload):
            return await self._do(Patch({}))  # the last one was cut short, and no other may be due
        self._pods = await self._target.pods(self._context)
        if self._revision.has_content:
            stored = await snapshots.load(self._context.client, self._context.obj, self._revision.number)
            if stored is None or stored.config_maps != tuple(sorted(self._target.config_maps)):
                self._run.ending, self._run.cause = "Failed", "its Secret is gone, or the workload has other ConfigMaps"
                return await self._halt()
            self._snapshot = stored
        if self._run.ending == "Succeed":
            return await self._commit()
        if self._interrupt():
            return self._context.now
        due = await self._do(stages.next_step(self._run, self._scene()))
        if self._ledger.status.run and self._revision.expected and not self._run.ending:
            self._revision.pods = progress.of(self._run, self._pods, self._revision.pods, self._ledger.second)
        return min(filter(None, (due, None if self._revision.ended_at else self._timeout)), default=None)

    @property
    def _timeout(self) -> datetime | None:
        return self._request.deadline if self._request and not self._run.ending else None

    def _scene(self) -> Scene:
        reloading = [(c, self._target.place(c.key).constraint) for c in self._snapshot.changes if c.reloads]
        selectors = [constraint.selector for _, constraint in reloading if constraint and constraint.selector]
        return Scene(
            workload=self._target.workload,
            pods=self._pods,
            now=datetime.now(UTC),
            policy=self._revision.policy,
            trial_seconds=self._target.spec.trial_seconds,
            leaders=frozenset(objects.uid(p) for p in self._pods if any(objects.matches(p, s) for s in selectors)),
            can_reload_back=all(
                c and (c.rereads_file or confirming.old_value(one) is not None) for one, c in reloading
            ),
        )

    def _interrupt(self) -> bool:
        """Turn back if the change is no longer wanted, or somebody else has edited the files."""
        run, situation, snapshot = self._run, self._situation, self._snapshot
        overtaker = interruptions.overtaker(self._ledger.status, self._request, self._admitted)
        if run.ending:
            if overtaker and run.stuck and run.restored:
                self._end(f"{objects.title(overtaker.obj)} overtook the rollback: {self._revision.message}")
            return self._ledger.status.run is None
        if interruptions.is_edited(run, self._target, snapshot):
            is_revert = self._target.files == snapshot.before and self._revision.origin != "OutsideEdit"
            fight = self._ledger.note_revert(self._target) if is_revert else None
            writer = last_writer(self._target).get("manager", "another tool")
            self._turn_back("Failed" if fight else "Superseded", fight or f"{writer} edited the ConfigMap meanwhile")
        elif off := interruptions.called_off(situation, snapshot, self._request, overtaker, self._context.now):
            self._turn_back(*off)
        return run.ending is not None

    async def _do(self, step: stages.Step) -> datetime | None:
        match step:
            case Record(run):
                self._ledger.status.run = run
            case Write():
                await self._write()
            case Restore():
                return await self._restore()
            case Confirm():
                return await self._confirm(step)
            case Replace():
                return await self._replace(step)
            case Patch(change):
                await borrowed.patch(self._context.client, DEPLOYMENT, self._target.workload, change)
            case Wait():
                return await self._wait(step)
            case Fail():
                await self._fail(step)
            case Done():
                return self._finish()
        return self._context.now

    async def _write(self) -> None:
        run = self._run
        await files.write(self._context, self._target.config_maps, self._snapshot.files)
        # Listed afterwards: a pod that is not among these cannot have seen the old files.
        self._pods = await self._target.pods(self._context)
        run.written, run.outdated, run.confirmed = True, tuple(map(objects.uid, self._pods)), {}
        if edited_at := run.edited_at:  # those that started meanwhile have the outside edit without the overrides
            run.behind += tuple(objects.uid(pod) for pod in self._pods if fleet.started_since(pod, edited_at))
        self._moved("the files are written")

    async def _restore(self) -> datetime:
        run = self._run
        if self._revision.origin == "OutsideEdit" or not self._revision.has_content:
            return await self._halt()  # the edit is not ours to revert, and a restart cannot be taken back
        # Whatever the record says: the operator may have died between the write and its record.
        run.written = run.written or self._situation.files != self._target.files
        await files.write(self._context, self._target.config_maps, self._situation.files)
        await self._release_deployment(unstamp=True)
        self._pods = await self._target.pods(self._context)
        if run.written:
            await files.deliver(self._context, self._pods)
        run.restored, run.outdated, run.confirmed = True, tuple(map(objects.uid, self._pods)), {}
        self._moved("the old files are back")
        return self._context.now

    async def _confirm(self, step: Confirm) -> datetime | None:
        confirmer = confirming.Confirmer(self._context.client, self._target, self._snapshot, self._run, self._pods)
        batch = step.pods[:_AT_ONCE]
        results = await asyncio.gather(*(confirmer.confirm(pod, step) for pod in batch))
        done = [pod for pod, result in zip(batch, results, strict=True) if result is None]
        failures = [result for result in results if isinstance(result, Fail)]
        if self._run.ending:  # a rollback goes on whatever one pod says
            for failure in failures:
                assert failure.pod
                done.append(failure.pod)
                self._run.cause += f". Going back, {failure.why}"
                if objects.name(failure.pod) != self._run.culprit:  # the one that failed never took the change
                    self._run.behind += (objects.uid(failure.pod),)
        if done:
            self._ledger.status.run = stages.confirmed(self._run, self._scene(), done)
            self._moved(f"confirmed {', '.join(map(objects.name, done))}")
        if failures and not self._run.ending:
            await self._fail(failures[0])
        elif not done:
            return await self._wait(next(result for result in results if isinstance(result, Wait)), poll=True)
        return self._context.now

    async def _replace(self, step: Replace) -> datetime | None:
        replaced, refusal = [], None
        for pod in step.pods:
            if step.are_broken:
                await self._context.client.delete(POD, pod)
            elif refusal := await pod_api.evict(self._context.client, pod):
                refusal = f"pod {objects.name(pod)} may not be evicted yet: {refusal}"
                continue
            replaced.append(objects.name(pod))
            verb = "deleted" if step.are_broken else "evicted"
            self._context.report(f"Pod {verb}", f"{verb} {objects.title(pod)} for revision {self._revision.number}")
        if not replaced:
            return await self._wait(Wait(refusal or "", is_suspect=True), poll=True)
        self._pods = [pod for pod in self._pods if objects.name(pod) not in replaced]
        self._moved(f"restarting {', '.join(replaced)}")
        return self._context.now

    async def _wait(self, wait: Wait, *, poll: bool = False) -> datetime | None:
        run, now = self._run, self._context.now
        self._say(wait.why)
        if wait.until:
            return wait.until
        seconds = self._target.spec.progress_deadline_seconds
        deadline, stuck_at = run.progress_at + timedelta(seconds=seconds), run.progress_at + _STUCK_AFTER
        if now >= deadline:
            await self._fail(Fail(f"no progress for {seconds} s: {wait.why}", wait.pod))
            return now
        run.stuck = wait.is_suspect and now >= stuck_at
        # A probe that never passes turns suspect by the clock alone.
        return min(deadline, datetime.now(UTC) + (_RETRY if poll else _STUCK_AFTER))

    async def _fail(self, failure: Fail) -> None:
        if self._run.ending:
            return self._end(f"The old files are back, but {failure.why}")
        if pod := failure.pod:
            self._run.culprit = objects.name(pod)
            if fleet.exits(pod) > self._run.initial.get(objects.uid(pod), 0) and self._context.settings.log_excerpts:
                self._revision.excerpt = await last_words.of(Examiner.within(self._context), pod, self._snapshot)
        self._revision.pods = progress.of(self._run, self._pods, self._revision.pods, self._ledger.second)
        return self._turn_back("Failed", failure.why)

    def _finish(self) -> datetime | None:
        run, request = self._run, self._request
        if run.ending:
            self._end("The old configuration is back" if run.written or run.reloaded else "Nothing was changed")
        elif request and request.is_joint and not objects.condition(request.obj, requests.ALL_DONE):
            run.holding = True
            self._say("waiting for the request's other components")
            return None
        else:
            if self._revision.expected:
                self._revision.expected = len(self._pods)  # the workload may have been scaled
                self._revision.pods = progress.of(run, self._pods, self._revision.pods, self._ledger.second)
            run.ending = "Succeed"  # on record first: from here on, cancelling or deleting the request undoes nothing
        return self._context.now

    async def _commit(self) -> datetime:
        state, snapshot = self._ledger.status, self._snapshot
        if snapshot.edits or snapshot.replaces:
            present = overrides.of(self._target.spec)
            kept = snapshot.overrides if snapshot.replaces else present
            wanted = overrides.merged(self._target, kept, snapshot.edits)
            if wanted != present:
                items = overrides.as_items(self._context.obj["spec"]["configItemDetails"], wanted)
                await self._context.patch([{"op": "replace", "path": "/spec/configItemDetails", "value": items}])
        if self._revision.has_content:
            state.live_revision = state.written_revision = self._revision.number
        count = self._revision.expected
        self._revision.result, self._revision.ended_at = "Succeed", self._ledger.second
        self._revision.message = f"confirmed on {count} of {count} pods" if count else "the pods need no change"
        state.run, state.pods_behind = None, ()
        return self._context.now

    async def _halt(self) -> datetime:
        """End here, with the files as they are. A Deployment whose first new pod has not passed keeps its old ones."""
        await self._release_deployment(unstamp=not self._run.trial_passed)
        if self._revision.origin != "OutsideEdit":
            self._end("It was stopped")
            return self._context.now
        if self._run.written:
            self._ledger.status.written_revision = self._revision.number
        warning = "The edit is left in the ConfigMap, where any pod that restarts will read it; correct it"
        self._end(warning if self._run.ending == "Failed" else "It was stopped")
        return self._context.now

    async def _release_deployment(self, *, unstamp: bool) -> None:
        if change := deployments.released(self._target.workload, self._run, unstamp=unstamp):
            await borrowed.patch(self._context.client, DEPLOYMENT, self._target.workload, change)

    def _turn_back(self, ending: Result, cause: str) -> None:
        run = self._run
        run.ending, run.cause, run.holding, run.watched, run.watched_until = ending, cause, False, "", None
        self._moved("rolling back")

    def _end(self, note: str) -> None:
        run, revision, state = self._run, self._revision, self._ledger.status
        assert run.ending
        revision.result, revision.ended_at, revision.message = run.ending, self._ledger.second, f"{run.cause}. {note}"
        state.run = None
        state.pods_behind = tuple(objects.uid(pod) for pod in self._pods if self._is_left_behind(run, pod))
        if revision.origin in ("Spec", "OutsideEdit") and run.ending != "Superseded" and self._is_still_asked(run):
            reason = "RolledBack" if revision.origin == "Spec" else "Failed"
            subject = "the overrides in the spec" if revision.origin == "Spec" else f"the edit by {revision.by}"
            message = f"{subject} failed: {revision.message}"
            self._ledger.reject(revision.origin, self._situation, reason, message, revision.excerpt)

    def _is_still_asked(self, run: Run) -> bool:
        """If it was corrected while it was being taken back, the failure must not count against the correction."""
        if self._revision.origin == "Spec":
            return overrides.of(self._target.spec) == set(self._snapshot.overrides)
        return not interruptions.is_edited(run, self._target, self._snapshot)

    def _is_left_behind(self, run: Run, pod: Object) -> bool:
        uid = objects.uid(pod)
        if uid in run.behind or not self._revision.has_content:
            return uid in run.behind
        if not run.restored:  # halted; what a reload has changed, the next one changes back
            return run.action == "Restart" and run.written and fleet.has_started_anew(run, pod)
        return uid in run.outdated and fleet.is_exposed(run, pod) and not fleet.is_confirmed(run, pod)

    def _moved(self, what: str) -> None:
        self._run.progress_at, self._run.stuck = datetime.now(UTC), False
        self._say(what)

    def _say(self, what: str) -> None:
        self._revision.message = f"{self._run.cause}; {what}" if self._run.cause else what
