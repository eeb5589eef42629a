"""Following an edit that somebody else has made to a source.

An edit that is refused, has failed or would lose data is taken out again, and kept in its change. If every pod has
copies of its own, that happens only in the history, and the source stays as its owner wrote it.
"""

import contextlib
import dataclasses
from dataclasses import dataclass
from datetime import timedelta

from trimtab import waiting
from trimtab.changes import contents, isolation, lifecycle
from trimtab.changes.contents import Files
from trimtab.changes.controller import beginning
from trimtab.changes.controller.checking import Checker, Objection
from trimtab.changes.errors import QUEUED, AbsentError, NotYetError, RefusedError
from trimtab.changes.files import differences, overrides
from trimtab.changes.history import rejections, revisions, writing
from trimtab.changes.history.observation import Observation
from trimtab.changes.history.record import Rejection
from trimtab.changes.history.writer import Writer
from trimtab.changes.planning.plan import Plan
from trimtab.changes.sources import template
from trimtab.health import rollout
from trimtab.health.pods import is_ready
from trimtab.kube import objects
from trimtab.kube.objects import Object
from trimtab.runtime.apply import patching

_PAUSE = timedelta(seconds=1)  # between two take-outs, against a tool that answers each at once


@dataclass(frozen=True, slots=True)
class Edits:
    writer: Writer
    observed: Observation
    pods: list[Object]

    async def follow(self) -> bool:
        """Whether it did anything. An edit that only waits holds up no other change."""
        observed, history = self.observed, self.writer.history
        held = history.rejected.get("Edit")
        kept = await revisions.load(self.writer.store, history.named(held.change)) if held else None
        if held and kept and kept.sources == observed.written.sources:
            versions = (kept.edit, await self._with_overrides(kept.edit))
            if await self._take_out(held, versions):
                return True
            if observed.files in versions and observed.files != observed.live.files:
                return await self._in_place(held, kept.edit)
            is_unchanged = held.applied == observed.target.applied or observed.target.overlay is not None
            if held.is_out and observed.files == observed.live.files and is_unchanged:
                if history.written != history.live:  # an earlier edit was stopped half way, and pods have it still
                    return await self._check(observed.files, None)
                return self._is_due(held) and await self._check(kept.edit, held)
        self.writer.withdraw("Edit", "the ConfigMap was edited again")
        return observed.is_astray and await self._check(observed.files, None)

    async def fall_back(self) -> bool:
        """Write an overlay into the sources once a pod reads those, or a new one would. Returns whether it did."""
        target, history = self.observed.target, self.writer.history
        if target.overlay is None or self._is_isolated:
            return False
        if (await writing.put(self.writer, self.observed, target.overlay)).overlay is not None:
            return False
        await lifecycle.deliver(self.writer.context.client, self._readers)
        history.pods_behind = tuple(dict.fromkeys((*history.pods_behind, *map(objects.uid, self._readers))))
        return True

    async def _in_place(self, held: Rejection, edit: Files) -> bool:
        """The edit is in its source: still, or again."""
        target = self.observed.target
        if held.is_out:
            held.is_out, held.put_backs, held.put_back_by = False, held.put_backs + 1, target.last_writer["manager"]
            # With another image or other rules it is another change. Otherwise each try would only break a pod again.
            held.is_due |= held.inputs != rejections.inputs("Edit", self.observed)
        if not held.is_due and self._decide_to_take_out(held):
            return True
        if self._is_due(held) and await self._check(edit, held):
            return True
        return self._decide_to_take_out(held) or await self._keep_overrides_in()

    def _is_due(self, held: Rejection) -> bool:
        """Whether to check it again."""
        change = self.writer.history.named(held.change)
        if held.reason == QUEUED and held.awaits_template and self.observed.has_new_template:
            return False
        if held.is_due or (change and not change.has_ended):
            return True
        # One that is out may have been reverted since, by a tool that then found nothing to write.
        has_other_pods = held.pods != tuple(map(objects.uid, self.pods)) and (self._is_upgrade or self._have_started)
        is_outdated = has_other_pods or held.inputs != rejections.inputs("Edit", self.observed)
        return held.reason == "Refused" and is_outdated and not held.is_out

    async def _check(self, edit: Files, known: Rejection | None) -> bool:
        observed, is_out = self.observed, bool(known and known.is_out)
        checker = Checker(self.writer, dataclasses.replace(observed, files=edit), "Edit", self.pods, known)
        try:
            found = await checker.check(observed.in_force)
        except AbsentError:
            if is_out:
                return False
            if await self._keep_overrides_in():
                return True
            raise
        if isinstance(found, Objection) and found.may_be_hasty and not known:
            self._await_its_template()
        is_revert = not known and observed.is_edited and edit == observed.written.base
        if isinstance(found, Plan) and is_revert and found.revision.files != edit and not self._is_isolated:
            fight = self.writer.note_revert(observed.target)
            found = Objection(rejections.REVERTED, fight, is_harmless=True) if fight else found
        if isinstance(found, Plan):
            await self._begin(checker, found, is_revert=is_revert)
            return True
        self._schedule_take_out(await checker.reject(found), found)
        return known is None

    def _await_its_template(self) -> None:
        """Raises NotYetError while the edit's author may be about to write one."""
        if time := self.observed.target.last_writer.get("time"):
            until = objects.parse_time(time) + beginning.SETTLE
            if until - beginning.SETTLE * 2 < self.writer.context.now < until:  # the two clocks may differ
                raise NotYetError("waiting to see whether a pod template comes with the edit", until)

    def _schedule_take_out(self, held: Rejection, objection: Objection) -> None:
        now = self.writer.context.now
        if self.observed.has_other_sources:  # the template's own change is about to write the last good files
            held.take_out_at = min(now, held.take_out_at or now)
        elif objection.is_harmless and not held.is_out:
            held.take_out_at = None
        elif objection.is_urgent and not held.is_insisted_on:
            held.take_out_at = min(now, held.take_out_at or now)
        else:
            held.take_out_at = held.take_out_at or now + beginning.SETTLE

    async def _begin(self, checker: Checker, plan: Plan, *, is_revert: bool) -> None:
        observed, context, known = self.observed, self.writer.context, checker.known
        target, writer = observed.target, observed.target.last_writer
        lacks_overrides = not known and plan.revision.files != observed.files and "time" in writer
        edited_at = objects.parse_time(writer["time"]) if lacks_overrides else None
        has_readers = edited_at is not None and any(lifecycle.started_since(pod, edited_at) for pod in self._readers)
        if is_revert and plan.revision.files == observed.live.files == observed.written.files and not has_readers:
            # No pod has noticed, so it is no change.
            if (await writing.put(self.writer, observed, plan.revision.files)).overlay is not None:
                return context.report(
                    "OverridesKept",
                    f"the overrides stay in the pods' copies, after {rejections.subject(checker.change)}",
                )
            await lifecycle.deliver(context.client, plan.pods)
            names = ", ".join(objects.title(source.obj) for source in target.sources.values())
            after = rejections.subject(checker.change)
            return context.report("OverridesReapplied", f"put the overrides back in {names}, after {after}")

        plan.revision = dataclasses.replace(plan.revision, before=observed.files, edit=checker.observed.files)
        before = None if known or edited_at else self._pods_before(plan)
        if known and known.take_out_at is None and known.reason != rejections.REVERTED:  # it has waited in place
            by_time = self._pods_before(plan) if checker.observed.files == observed.files else None
            before = tuple(uid for uid in known.pods if by_time is None or uid in by_time)
        in_place = beginning.InPlace(context.now + beginning.SETTLE, edited_at, before)
        self._report_what_overrides_hide(checker.observed.files, plan)
        await beginning.begin(
            self.writer, observed, checker.change, plan, edit=None if known and known.is_out else in_place
        )
        if known:
            del self.writer.history.rejected["Edit"]
        return None

    @property
    def _is_isolated(self) -> bool:
        return writing.is_isolated(self.observed, self.pods)

    @property
    def _is_upgrade(self) -> bool:
        wanted = set(lifecycle.images(self.observed.target.template))
        return any(not wanted <= set(lifecycle.images(pod)) for pod in self.pods)

    @property
    def _have_started(self) -> bool:
        """While pods come and go there may be none to ask, and then a refused edit would pass unchecked."""
        now, wanted = self.writer.context.now, rollout.desired(self.observed.target.workload)
        return len(self.pods) == wanted and all(is_ready(pod) or lifecycle.trouble(pod, now) for pod in self.pods)

    @property
    def _readers(self) -> list[Object]:
        """The pods that read the sources themselves."""
        return [pod for pod in self.pods if isolation.shares(pod, self.observed.target.sources)]

    def _pods_before(self, plan: Plan) -> tuple[str, ...] | None:
        """Those that lack the edit. Its author's own rollout may have started others with it already."""
        observed, time = self.observed, self.observed.target.last_writer.get("time")
        if not time or observed.files == observed.live.files or plan.revision.files != observed.files:
            return None
        is_rolling = len(set(map(template.holder, plan.pods))) > 1
        return tuple(map(objects.uid, lifecycle.made_before(plan.pods, time, is_rolling=is_rolling)))

    def _report_what_overrides_hide(self, edit: Files, plan: Plan) -> None:
        target, base = self.observed.target, self.observed.live.base
        with contextlib.suppress(RefusedError):
            edited = {(each.key, each.name) for each in differences.between(target, base, edit)}
            hidden = differences.between(target, edit, plan.revision.files)
            if lost := [each.label for each in hidden if (each.key, each.name) in edited]:
                message = f"the edit of {', '.join(lost)} has no effect, since an override wins; remove the override"
                self.writer.context.report("OverrideWins", message, warning=True)

    def _decide_to_take_out(self, held: Rejection) -> bool:
        """That is recorded first, or after a crash the old files would pass for the author's own revert."""
        observed, target = self.observed, self.observed.target
        if held.take_out_at is None or self.writer.context.now < held.take_out_at or self._is_contested(held):
            return False
        # The old image has refused it. It is judged again as the pods of the new one arrive.
        is_rolling = not (rollout.is_complete(target.workload) or observed.has_other_sources)
        if self._is_upgrade and is_rolling and held.reason == "Refused":
            return False
        held.versions = {
            name: source.obj["metadata"].get("resourceVersion", "")
            for name, source in target.sources.items()
            if contents.within(name, target.files) != contents.within(name, observed.live.files)
        }
        held.is_out, held.applied = True, target.applied
        if held.is_insisted_on:
            held.take_out_at = self.writer.context.now + _PAUSE
        if time := target.last_writer.get("time"):
            since = objects.parse_time(time) + timedelta(seconds=1)  # times are whole seconds
            readers = [p for p in self._readers if lifecycle.is_running(p) and lifecycle.started_since(p, since)]
            history = self.writer.history
            history.pods_behind = tuple(dict.fromkeys((*history.pods_behind, *map(objects.uid, readers))))
        return True

    async def _take_out(self, held: Rejection, versions: tuple[Files, ...]) -> bool:
        """Of the sources that nobody has written since that was decided."""
        target, files = self.observed.target, self.observed.target.files
        if self._is_isolated and files not in versions and target.overlay is None and files != self.observed.live.files:
            held.versions = {}  # one source has been edited again, so they are all judged together once more
        due = {
            name
            for name, source in target.sources.items()
            if held.versions.get(name) == source.obj["metadata"].get("resourceVersion", "")
            and any(contents.within(name, files) == contents.within(name, each) for each in versions)
        }
        is_cut_short = target.overlay is None and any(patching.is_held(each.obj) for each in target.sources.values())
        if not due and not is_cut_short:
            return False
        files = {key: content for key, content in files.items() if key.partition("/")[0] not in due}
        files |= {key: content for key, content in self.observed.live.files.items() if key.partition("/")[0] in due}
        await writing.put(self.writer, self.observed, files)
        await lifecycle.deliver(self.writer.context.client, self.pods)
        return True

    async def _keep_overrides_in(self) -> bool:
        """Even beside an edit that is not applied, so that a pod that restarts does not lose its password."""
        target, held = self.observed.target, self.writer.history.rejected.get("Edit")
        wanted = await self._with_overrides(self.observed.files)
        is_given_up = held and (held.reason == rejections.REVERTED or self._is_contested(held))
        if wanted == self.observed.files or is_given_up or self._is_isolated or self.writer.note_revert(target):
            return False
        await writing.put(self.writer, self.observed, wanted)
        return True

    def _is_contested(self, held: Rejection) -> bool:
        return held.is_insisted_on and not (held.is_harmful or self._is_isolated)

    async def _with_overrides(self, files: Files) -> Files:
        try:
            return await waiting.in_thread(overrides.applied, self.observed.target, files, self.observed.in_force)
        except RefusedError:
            return files
