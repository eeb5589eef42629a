"""Following the pod template. Its rollout is the workload's own, so a change begins when the first new pod shows."""

import contextlib
import dataclasses

from trimtab.changes import isolation, lifecycle
from trimtab.changes.controller import asked, beginning, clearance
from trimtab.changes.controller.checking import Checker, Objection
from trimtab.changes.copies.pods import Pods
from trimtab.changes.errors import IN_TURN, QUEUED, NotYetError, RefusedError
from trimtab.changes.history import revisions
from trimtab.changes.history.observation import Observation
from trimtab.changes.history.record import History
from trimtab.changes.history.revisions import Revision
from trimtab.changes.history.writer import Writer
from trimtab.changes.planning import planner
from trimtab.changes.planning.plan import Plan
from trimtab.changes.sources import template
from trimtab.health import pods as health
from trimtab.health import rollout
from trimtab.runtime.apply import patching


def note(history: History, pods: Pods, *, is_complete: bool) -> None:
    """A restart gives a template a new holder, whose pods need no gate either."""
    for holder, digest in pods.templates.items():
        if (known := history.templates.get(digest)) and holder not in known.holders:
            known.add(holder)
    if is_complete and pods.everyone and pods.wanted == pods.live and (live := history.templates.get(pods.live)):
        live.was_ready = True


def admit_sources(observed: Observation, pods: Pods) -> bool:
    """A template that was never seen comes with the sources as they are. Returns whether that ends an overlay."""
    history = observed.history
    if pods.roll is None or pods.wanted in (history.last_seen, *history.templates):
        return False
    history.last_seen, held = pods.wanted, history.rejected.get("Edit")
    if history.overlay is None or (held and (change := history.named(held.change)) and not change.has_ended):
        return False
    if observed.live.replaces and not held:  # the sources have what was undone, and only an edit asks for that again
        return False
    history.overlay = None
    if held:
        held.is_out, held.is_due, held.versions = False, True, {}
    return True


async def follow(writer: Writer, observed: Observation, pods: Pods) -> bool:
    """Whether it did anything."""
    history = writer.history
    if rollout.is_left_to_us(observed.target.workload):
        return await asked.outdated_pods(writer, observed, pods.released)
    if "Template" in history.rejected and _review(writer, observed, pods):
        return True
    known = history.rejected.get("Template")
    if known and known.has_failed:
        return False
    if _awaits_its_edit(observed, pods):
        writer.withdraw("Template", "it waits with an edit now")
        return False
    checker = Checker(writer, observed, "Template", pods.released, known)
    if observed.is_held:
        return await _check(checker)
    if pods.roll is None:
        return False
    plan = Plan(dataclasses.replace(observed.written, differences=()), pods.released, "Restart")
    files = await _files(observed, pods.wanted)
    plan.revision, plan.keeps_files = files or plan.revision, files is None
    await beginning.begin(writer, observed, checker.change, plan)
    history.rejected.pop("Template", None)
    return True


async def _check(checker: Checker) -> bool:
    """Whether it has cleared the template. Its change still begins only with its first pod."""
    found = await checker.check(checker.observed.in_force)
    if isinstance(found, Objection):
        await checker.reject(found)
        return False
    clearance.clear(checker.observed)
    if checker.known:
        await checker.reject(Objection(QUEUED, f"{checker.observed.target.title} has yet to replace a pod"))
    return True


def _awaits_its_edit(observed: Observation, pods: Pods) -> bool:
    """It may not work without an edit that is queued, and its restarts may lose the data that one is held for.

    It can wait while older pods serve, unless their controller has begun with a primary.
    """
    held, older = observed.history.rejected.get("Edit"), filter(health.is_ready, pods.released)
    if held is None or held.awaits_template:
        return False
    if observed.is_held and (held.reason in IN_TURN or held.asking):
        return True
    is_waiting = held.reason == QUEUED or bool(held.asking and held.risks)
    return is_waiting and any(older) and not lifecycle.is_labelled_primary(observed.target.template)


def _review(writer: Writer, observed: Observation, pods: Pods) -> bool:
    """End the rejection of a template, unless it still stands. Returns whether that needs another pass."""
    history, workload = writer.history, observed.target.workload
    held = history.rejected["Template"]
    if not held.has_failed:
        if held.inputs != pods.wanted or not observed.has_new_template:
            writer.withdraw("Template", "the pod template has changed again")
        return False
    if held.inputs == pods.wanted and held.is_out:  # we never take it out a second time
        held.is_out, held.put_backs = False, held.put_backs + 1
        held.put_back_by = patching.last_writer(workload).get("manager", "another tool")
    is_taken_out = held.is_out and pods.wanted == pods.live and held.applied == template.applied(workload)
    if held.is_due or not (held.inputs == pods.wanted or is_taken_out):
        writer.withdraw("Template", "the pod template has changed again")
        if (edit := history.rejected.get("Edit")) and edit.awaits_template:
            edit.is_due, edit.awaits_template = True, False
            return True
    elif _has_got_through(observed, pods):
        del history.rejected["Template"]
        history.template = pods.wanted
        history.prove(pods.wanted, pods.holders(pods.wanted))
        return True
    return False


def _has_got_through(observed: Observation, pods: Pods) -> bool:
    """As when every older pod was lost, and the template works with the last good files."""
    if observed.has_other_sources:  # then the template is what has brought the bad files
        return False
    if observed.guard.rules.checks:  # and ready pods do not show that these pass
        return False
    is_alone = all(pods.template_of(pod) == pods.wanted and not isolation.is_shut(pod) for pod in pods.everyone)
    has_crashed = any(map(lifecycle.exits, pods.everyone))  # such a pod is ready between two crashes
    return pods.roll is not None and is_alone and not has_crashed and rollout.is_complete(observed.target.workload)


async def _files(observed: Observation, digest: str) -> Revision | None:
    """The files that come with the template, unless they are the live ones.

    One that has run before gets back those that it ran with, if they would pass now and lose nothing.
    """
    history = observed.history
    known = history.templates.get(digest)
    goal = await revisions.load(observed.record.store, history.numbered(known.revision)) if known else None
    if goal and goal.sources == observed.written.sources and goal.files != observed.live.files:
        with contextlib.suppress(RefusedError, NotYetError):
            plan = await planner.for_overrides(observed, observed.in_force, goal=goal)
            if not plan.risks:
                return plan.revision
    if observed.has_other_sources and observed.target.sources:
        return dataclasses.replace(observed.live, before=observed.files)
    return None
