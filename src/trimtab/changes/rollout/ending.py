"""How a change ends: what turns it back, what becomes of its files, and what it leaves on record."""

from dataclasses import dataclass

from trimtab.changes import contents, lifecycle
from trimtab.changes.api import Origin
from trimtab.changes.contents import Files
from trimtab.changes.copies.pods import Pods
from trimtab.changes.files import overrides
from trimtab.changes.history import events, rejections, writing
from trimtab.changes.history.change import Change, Rollout
from trimtab.changes.history.observation import Observation
from trimtab.changes.history.record import MAX_PUT_BACKS, Rejection
from trimtab.changes.history.revisions import Revision
from trimtab.changes.history.writer import Writer
from trimtab.changes.requests import Request
from trimtab.changes.rollout import backward, holding, interruptions, probation
from trimtab.changes.sources import secret, template
from trimtab.changes.targets import deployment
from trimtab.health import rollout
from trimtab.kube import objects
from trimtab.kube.objects import Object
from trimtab.runtime import marks, names
from trimtab.runtime.apply import patching

FOR_GOOD = {
    "Secret": "It goes no further, but a Secret is never held back, so any pod that starts reads it. Correct it",
    "Template": "It goes no further, but any pod that is lost comes back with it. Correct it, or take it back",
}


@dataclass(frozen=True, slots=True)
class Ending:
    writer: Writer
    observed: Observation
    revision: Revision
    pods: Pods

    @property
    def _change(self) -> Change:
        return self.writer.history.changes[0]

    @property
    def advice(self) -> str:
        namespace = objects.namespace(self.observed.guard.obj)
        return (
            f"`trimtab why {self.observed.target.title.lower()} -n {namespace}` says how the pods are, and what to do"
        )

    def interruption(self, own: Request | None, overtaker: Request | None) -> events.TurnedBack | None:
        """If the change is no longer wanted, or somebody else has edited the files."""
        change, target = self._change, self.observed.target
        if self._is_edited:
            is_revert = target.files == self.revision.before and change.origin != "Edit"
            if is_revert and (fight := self.writer.note_revert(target)):
                return events.TurnedBack("Failed", fight)
            return events.TurnedBack("Edited", f"{target.last_writer['manager']} edited the ConfigMap meanwhile")
        if change.run.roll and self.pods.wanted == change.run.roll.earlier:
            return events.TurnedBack("Cancelled", "the earlier pod template was put back")
        replaces = change.run.action == "Restart" or change.run.then_restart or change.run.behind
        is_untried = self.observed.is_held or change.run.method.template not in ("", names.digest(target.template))
        if is_untried and (replaces or self.pods.roll):  # it is checked again, and with the template
            return events.TurnedBack("Edited", "the pod template has changed meanwhile")
        if self._has_company:
            return events.TurnedBack("Edited", "another of its sources was edited meanwhile")
        if change.origin == "Spec" and change.run.stuck and not self._are_overrides_asked:
            return events.TurnedBack("Edited", "the overrides in the spec have changed")
        return interruptions.called_off(change, own, overtaker, self.writer.context.now)

    @property
    def is_override(self) -> bool:
        """Whether it changes nothing but overrides, which the user's ConfigMap gets too."""
        return self._change.origin in ("Request", "Spec") and self.revision.base == self.observed.written.base

    @property
    def is_reverted_in_vain(self) -> bool:
        """Whether a tool has taken the override out of a source that no pod reads. The copies go on without it."""
        change, target = self._change, self.observed.target
        is_reverted = change.run.written and target.files in (self.revision.before, self.revision.base)
        return (
            self.is_override
            and is_reverted
            and self._is_edited
            and writing.is_isolated(self.observed, self.pods.everyone)
        )

    @property
    def is_put_back(self) -> bool:
        """Whether a tool has put the edit back while the pods are being undone."""
        is_restored = self._change.origin == "Edit" and self._change.run.restores > 0
        return is_restored and self.revision.edit == self.observed.target.files != self.observed.live.files

    async def restore(self, pods: list[Object]) -> None:
        change, target, context = self._change, self.observed.target, self.writer.context
        if (roll := change.run.roll) and change.ending == "Failed" and self.pods.wanted == roll.template:
            await holding.put_back(self.observed, roll.earlier)
            await holding.take_out_of_service(self.observed, change, self.pods)
        if not change.contents and not (roll and change.ending in ("Failed", "Cancelled")):
            await self._unstamp(only_a_trial=True)
            if change.ending == "Failed":
                return self.end(events.GivenUp(FOR_GOOD.get(change.origin, "A restart cannot be taken back")), pods)
            return self.end(self._called_off("It was stopped"), pods)
        if change.run.restores >= MAX_PUT_BACKS:
            return self.end(events.GivenUp(f"{target.last_writer['manager']} keeps putting the edit back"), pods)
        is_edited = self._is_edited and not (self._is_undone or self.is_put_back)
        if change.origin == "Edit" and (is_edited or (change.ending == "Edited" and not self._is_edited)):
            await self._unstamp(only_a_trial=True)  # the files are no longer this change's to take back
            self.writer.history.written = change.number if change.run.written else self.writer.history.written
            return self.end(events.Replaced("It was stopped"), pods)

        old = self._old_files
        # Whatever the record says: the operator may have died between the write and its record.
        was_written = change.run.written or old != target.files
        spares_sources = writing.is_isolated(self.observed, self.pods.everyone)
        await writing.put(self.writer, self.observed, old, is_override=self.is_override)
        await self._unstamp()
        pods = await target.pods(context)
        if was_written:
            await lifecycle.deliver(context.client, pods)
        if change.origin == "Edit":
            self.writer.history.written = self.writer.history.live
        self.writer.advance(change, events.Restored(tuple(map(objects.uid, pods)), was_written, spares_sources))
        return None

    def make_way(self, overtaker: Request | None, pods: list[Object]) -> bool:
        """End a rollback that is stuck, if there is a request or an edit that may be the repair."""
        change, target = self._change, self.observed.target
        is_edited = target.files not in (self.observed.live.files, self.revision.before, self.revision.edit)
        if not (change.run.stuck and change.run.restores and (overtaker or is_edited)):
            return False
        newer = overtaker.title if overtaker else f"An edit by {target.last_writer['manager']}"
        self.end(events.Replaced(f"{newer} overtook the rollback: {change.message}"), pods)
        return True

    def make_way_for_a_template(self, pods: list[Object]) -> bool:
        """End a rollback that waits while the pods of yet another template wait for it."""
        roll, known = self.pods.roll, self._change.run.roll
        is_other = roll is not None and (known is None or known.template != roll.template)
        if is_in_the_way := is_other and len(pods) < len(self.pods.everyone):
            self.end(events.Replaced(f"A new pod template overtook the rollback: {self._change.message}"), pods)
        return is_in_the_way

    async def undone(self, pods: list[Object]) -> None:
        change = self._change
        note = "The old configuration is back" if change.run.written or change.run.reloaded else "Nothing was changed"
        if behind := set(backward.left_behind(change, pods)) - set(self.writer.history.pods_behind):
            named = [objects.name(pod) for pod in pods if objects.uid(pod) in behind]
            left = f"The old files are back, but {', '.join(named[:5])} may still run the change; delete those pods"
            return self.end(events.GivenUp(left), pods)
        if change.run.roll and self.pods.wanted != change.run.roll.earlier and change.ending == "Failed":
            return self.end(events.GivenUp(await holding.advice(self.observed, change, self.pods)), pods)
        if change.run.roll:
            is_back = self.pods.wanted == change.run.roll.earlier
            return self.end(self._called_off("The last good pod template is back" if is_back else note), pods)
        known, running = change.run.baseline.images, {image for pod in pods for image in lifecycle.images(pod)}
        if known and change.ending == "Failed" and (new := sorted(running.difference(known))):
            left = (
                f"The old files are back, but pods now run them with the new image {', '.join(new)}, which Trimtab "
                "does not take back. Correct the files, or put the earlier image back"
            )
            return self.end(events.GivenUp(left), pods)
        return self.end(self._called_off(note), pods)

    def end(self, event: events.Undone | events.Replaced | events.GivenUp, pods: list[Object]) -> None:
        history, run = self.writer.history, self._change.run
        history.pods_behind = backward.left_behind(self._change, pods)
        change = self.writer.advance(self._change, event)
        if change.ending == "Edited":
            return
        target, message = self.observed.target, f"{rejections.subject(change)} failed: {change.message}"

        def reject(origin: Origin, inputs: str = "") -> Rejection:
            reason = "Failed" if change.phase == "Failed" else "RolledBack"
            inputs = inputs or rejections.inputs(origin, self.observed)
            history.rejected[origin] = Rejection(change.name, reason, message, inputs)
            return history.rejected[origin]

        if change.origin == "Edit" and run.restores and not self._is_reverted_by_its_author(run):
            held = reject("Edit")
            held.take_out_at, held.is_out, held.sources = self.writer.second, True, target.digests
            held.applied, held.put_backs = target.applied, run.restores - 1
            if run.roll:  # the advice is about the template, and is wrong once that has gone
                earlier = history.rejected.get("Template")
                held.message = f"{rejections.subject(change)} failed: {run.cause}"
                held.awaits_template = earlier is not None and earlier.inputs == run.roll.template
        # If the spec was corrected meanwhile, the failure must not count against the correction.
        if change.origin == "Spec" and self._are_overrides_asked:
            reject("Spec")
        if change.origin == "Secret" and change.ending == "Failed" and not run.roll:
            history.secrets |= run.baseline.secrets  # a pod has had it, so going back is a change too
            reject("Secret", names.digest(run.baseline.secrets))
        if (
            (edit := history.rejected.get("Edit"))
            and (bad := history.rejected.get("Secret"))
            and bad.reason == "Failed"
        ):
            numbers = [getattr(history.named(each.change), "number", 0) for each in (edit, bad)]
            edit.awaits_secret |= numbers[0] + 1 >= numbers[1]  # it was tried with that Secret
        if change.ending == "Failed" and run.action == "Restart" and rollout.outdated(target.workload, pods):
            reject("Template")  # it has failed with this one, which the other pods must not get next
        if run.roll and change.ending == "Failed":
            held = reject("Template", run.roll.template)
            # Unless we were asked to put the earlier one back, its author has, and then nothing stands rejected.
            held.is_out = self.pods.wanted == run.roll.earlier and marks.is_set(target.workload, marks.ROLLBACK)
            held.applied = template.applied(target.workload)

    async def commit(self) -> None:
        """A request's values enter the spec only now, so a failure has nothing to take back there."""
        change, history, revision = self._change, self.writer.history, self.revision
        guard, target = self.observed.guard, self.observed.target
        if revision.edits or revision.replaces:
            present = guard.overrides(target)
            wanted = overrides.merged(target, revision.overrides if revision.replaces else present, revision.edits)
            if wanted != present:
                await self.writer.context.patch(guard.patch_for(target, wanted))
        history.probation = probation.of(history, guard.rules.trial_seconds, self.writer.context.now)
        if change.contents:
            history.live = history.written = change.number
        history.pods_behind = ()
        self._prove()
        left = [pod for pod in self.pods.everyone if change.run.roll and not change.run.is_rolled(pod)]
        self.writer.advance(change, events.Committed(len(left)))
        if held := history.rejected.get("Edit"):
            has_new_image = change.origin == "Template" and bool(change.contents)  # it may be what the edit is for
            held.is_due |= (
                held.awaits_secret if change.origin == "Secret" else has_new_image and held.reason == "Refused"
            )
        if revision.replaces:
            self.writer.withdraw("Edit", f"it was dropped by {change.by}")

    def _prove(self) -> None:
        """Note the templates that have worked with the files, and the Secrets that every pod has started with."""
        history, run, pods = self.writer.history, self._change.run, self.pods
        if (run.action == "Restart" or run.method.secrets) and all(
            not run.roll or run.is_rolled(pod) for pod in pods.everyone
        ):
            history.secrets |= run.baseline.secrets
            self.writer.withdraw("Secret", "the pods have taken it")
        if run.roll:
            history.template = run.roll.template
            history.prove(run.roll.template, run.roll.holders, pods.templates.values())
            history.templates[run.roll.template].was_ready = True
            history.rejected.pop("Template", None)
        elif history.template:
            # Files that came with no template belong to none, so going back to an earlier one must not undo them.
            is_edit = bool(self._change.contents)
            for digest, known in history.templates.items() if not self.observed.is_held else ():
                if is_edit or digest in pods.templates.values():
                    known.revision = history.live

    @property
    def _has_company(self) -> bool:
        """Edits that come together are one change, so one that has yet to pass its trial makes way for both."""
        change, observed = self._change, self.observed
        if not change.is_commit:
            return False
        has_new_files = not change.contents and contents.digest(observed.target.files) != change.run.method.files
        is_rotated = change.phase == "Trying" and secret.differing(change.run.baseline.secrets, observed.secrets)
        return has_new_files or bool(is_rotated)

    def _is_reverted_by_its_author(self, run: Rollout) -> bool:
        """Whether the sources had the edit, and now have the old files without our doing."""
        target = self.observed.target
        is_spared = run.spares_sources and writing.is_isolated(self.observed, self.pods.everyone)
        return is_spared and target.overlay is None and target.files == self.observed.live.files != self.revision.before

    def _called_off(self, note: str) -> events.Undone | events.Replaced:
        return events.Replaced(note) if self._change.ending in ("Edited", "Overtaken") else events.Undone(note)

    @property
    def _old_files(self) -> Files:
        return self.observed.live.files if self._change.origin == "Edit" else self.observed.files

    @property
    def _is_edited(self) -> bool:
        return interruptions.is_edited(self._change.run, self.observed.target, self.revision)

    @property
    def _is_undone(self) -> bool:
        """Each source has the old files or ours, as after a restore that was cut short, or the author's own revert."""
        versions = (self.observed.live.files, self.revision.files)
        present = {name: contents.within(name, self.observed.target.files) for name in self.observed.target.sources}
        return all(any(own == contents.within(name, files) for files in versions) for name, own in present.items())

    @property
    def _are_overrides_asked(self) -> bool:
        return self.observed.guard.overrides(self.observed.target) == set(self.revision.overrides)

    async def _unstamp(self, *, only_a_trial: bool = False) -> None:
        """The Deployment then brings back the pods of its earlier template."""
        run, target = self._change.run, self.observed.target
        if deployment.has_stamp(target.template, run.method.stamp) and (
            run.replacement == "Recreate" or not only_a_trial
        ):
            change = deployment.stamping(dict.fromkeys(run.method.stamp, run.own_stamp or None))
            await patching.patch(self.writer.context.client, target.kind, target.workload, change)
