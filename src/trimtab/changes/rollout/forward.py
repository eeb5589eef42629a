"""The next step of a change that is Trying or Spreading. It is pure, and time is an argument."""

from datetime import datetime, timedelta

from trimtab.changes import isolation, lifecycle
from trimtab.changes.checks.base import Fail, Wait
from trimtab.changes.history import events
from trimtab.changes.history.change import Change, Rollout
from trimtab.changes.rollout import order
from trimtab.changes.rollout.steps import Confirm, Done, Judge, Replace, Stamp, Step, Surge, Verify, View, Write
from trimtab.changes.targets import deployment
from trimtab.health import pods as health
from trimtab.health import probes, rollout
from trimtab.kube import objects
from trimtab.kube.objects import Object, dig

DEFAULT_TRIAL_SECONDS = {"Nothing": 0, "Reload": 2, "Restart": 10}
_TO_RECOVER = timedelta(seconds=30)


def next_step(change: Change, view: View) -> Step:
    run, method = change.run, change.run.method
    if step := _casualty(run, view) or _outage(change, view) or _trial(run, view):
        return step
    if not run.written and (change.phase == "Spreading" or run.roll or not method.tries_first):
        return Write()
    if step := _mending(run, view):
        return step
    if method.not_before and view.now < method.not_before and not run.roll:
        return Wait("waiting to see whether the edit's author restarts the pods", method.not_before)
    if unwell := [pod for pod in view.pods if objects.uid(pod) in run.baseline.unwell and not health.is_ready(pod)]:
        return Replace(unwell)
    if stranded := _stranded(change, view):
        return Replace(stranded)

    is_stamped = deployment.has_stamp(dig(view.workload, "spec", "template"), method.stamp)

    def must_go(pod: Object) -> bool:
        if run.roll:  # the others are left to their controller
            return run.is_rolled(pod) and run.started_without(pod)
        if change.origin == "Template" and objects.uid(pod) in run.baseline.exits:  # some may have it already
            return objects.uid(pod) in run.outdated
        if run.action == "Restart" and run.started_without(pod):
            return True
        if is_stamped:
            return not deployment.has_stamp(pod, method.stamp)
        return objects.uid(pod) in (run.outdated if run.action == "Restart" else run.behind)

    leaving = [pod for pod in view.pods if must_go(pod)]
    reached = list(filter(run.is_rolled, view.pods)) if run.roll else view.everyone
    pending = [pod for pod in reached if (pod is view.extra or not must_go(pod)) and not run.is_confirmed(pod)]
    if run.action == "Restart" and (arrived := [pod for pod in pending if health.is_ready(pod)]):
        return Confirm(arrived)
    if pause := _pause(change, view):
        return pause
    if run.action == "Nothing" and not (leaving or run.behind or run.baseline.unwell):
        return Done()
    if view.extra and objects.condition(view.extra, "PodScheduled").get("reason") == "Unschedulable":
        return without_room(change, view, view.awaiting(view.extra).why)
    if waiting := view.unsettled():
        is_past_damage = run.action == "Reload" and _is_only_old_damage(run, view)
        pending = [pod for pod in pending if is_past_damage and health.is_ready(pod)]
        if not (pending or (is_past_damage and _is_no_repair(run, view))):
            return waiting
    if pending:
        return _reload(change, view, pending)
    if leaving:
        if not is_stamped or run.roll:
            return view.roleless(run) or _restart(change, view, leaving)
        missed = [pod for pod in leaving if deployment.has_stamp(pod, method.stamp)]  # released before the files came
        why = f"waiting for {objects.title(view.workload)} to replace its pods"
        return Replace(missed[:1]) if missed else Wait(why, is_blocked=view.is_paused)
    if run.roll and not reached:
        return Wait(f"waiting for a pod of the new template of {objects.title(view.workload)}")
    if run.then_restart:
        return events.ReloadedAll()
    return Verify() if run.baseline.databases and not run.verified else Done()


def confirmed(change: Change, view: View, done: list[Object]) -> events.Confirmed:
    """The first pod goes on trial, and with some strategies each."""
    run, exits = change.run, {objects.uid(pod): lifecycle.exits(pod) for pod in done}
    what = f"confirmed {', '.join(map(objects.name, done))}"
    if change.phase == "RollingBack" or run.watched or (change.phase == "Spreading" and not run.method.watches_each):
        return events.Confirmed(exits, what)
    # A restarted pod has shown that it is ready, and so has one that was unready before its reload.
    unseen = [p for p in probes.of(done[0]["spec"]) if p.key in run.baseline.unseen_probes and run.action != "Nothing"]
    is_new = run.action == "Restart" or objects.uid(done[0]) in run.mended
    slow = [probe.seconds_to_fail for probe in unseen if not is_new or probe.kind == "liveness"]
    has_traffic = run.action != "Nothing" and not (run.roll and change.phase == "Trying")  # by its shut gate
    until = _trial_end(run, view, [*slow, view.least_trial_seconds * has_traffic])
    return events.Confirmed(exits, what, objects.uid(done[0]), until)


def _trial_end(run: Rollout, view: View, needed: list[float]) -> datetime:
    seconds = max([DEFAULT_TRIAL_SECONDS[run.action], *needed]) if view.trial_seconds is None else view.trial_seconds
    return view.now + timedelta(seconds=seconds)


def _pause(change: Change, view: View) -> Step | None:
    """A trial of all the changed pods, once they are as many as the step allows."""
    run, done = change.run, view.done(change.run)
    if change.phase != "Spreading" or run.limit is None or len(done) <= run.judged:
        return None
    if len(done) < min(run.limit, rollout.desired(view.workload)):
        return None
    until = _trial_end(run, view, [view.least_trial_seconds])
    return events.Confirmed({}, f"{len(done)} of {change.total} pods have it", objects.uid(done[-1]), until)


def _room(run: Rollout, view: View) -> int | None:
    """How many more pods this step takes."""
    return None if run.limit is None else max(run.limit - len(view.done(run)), 1)


def without_room(change: Change, view: View, why: str) -> Step:
    """There can be no extra pod. Whoever edits a file has not agreed to stop the only one."""
    is_needed = change.origin == "Edit" and rollout.desired(view.workload) == 1
    return Wait(why, pod=view.extra, is_suspect=True) if is_needed else events.FoundNoRoom(why)


def _casualty(run: Rollout, view: View) -> Fail | None:
    """Any pod that may have read the files counts. One exit can be chance, except on trial."""
    for pod in view.everyone:
        uid, exits = objects.uid(pod), run.baseline.exits
        cause = lifecycle.trouble(pod, view.now)
        if uid == run.watched and not (run.is_confirmed(pod) and health.is_ready(pod)):
            return Fail(cause.summary if cause else f"pod {objects.name(pod)} stopped during its trial", pod)
        if cause and uid not in run.baseline.unwell and run.is_exposed(pod):
            is_loop = uid not in exits or lifecycle.exits(pod) - exits[uid] >= 2
            if is_loop and lifecycle.is_failing(pod, view.now):
                return Fail(cause.summary, pod)
    return None


def _outage(change: Change, view: View) -> Fail | None:
    """One pod that stays unready may be slow to start. With a second, the files must not wait for the deadline."""
    run = change.run
    if change.phase != "Trying" or run.baseline.unwell or run.mended:
        return None
    causes = [(pod, lifecycle.trouble(pod, view.now)) for pod in view.everyone if run.is_exposed(pod)]
    unready = [Fail(cause.summary, pod) for pod, cause in causes if cause and cause.reason == "ReadinessProbeFailed"]
    return unready[0] if len(unready) > 1 else None


def _trial(run: Rollout, view: View) -> Step | None:
    if not run.watched or not run.watched_until:
        return None
    pod = next((pod for pod in view.everyone if objects.uid(pod) == run.watched), None)
    if pod is None:
        return events.TrialVoided()
    if view.now < run.watched_until:
        count = len(view.done(run))
        whom = f"{count} pods" if count > 1 and not run.method.watches_each else f"pod {objects.name(pod)}"
        return Wait(f"watching {whom}", run.watched_until)
    return Judge(pod) if run.action != "Nothing" else events.TrialPassed()


def _stranded(change: Change, view: View) -> list[Object]:
    """Pods that were started without the change, and will not serve until they have it. In a trial, one goes."""
    run = change.run
    new = [pod for pod in view.pods if run.started_without(pod) and (run.is_rolled(pod) or not run.roll)]
    failing = [pod for pod in new if not health.is_ready(pod) and lifecycle.trouble(pod, view.now)]
    found = [pod for pod in new if isolation.is_shut(pod) or pod in failing] if run.roll else failing
    if run.action == "Reload":  # which mends one that runs
        found = [pod for pod in found if not lifecycle.is_running(pod) and objects.uid(pod) not in run.reloaded]
    if change.phase == "Spreading":
        return found if run.action != "Nothing" else []
    is_vacant = not (view.extra or view.has_waiting or any(map(run.started_with, view.pods)))
    return found[:1] if is_vacant and (run.roll or run.baseline.unwell) else []


def _mending(run: Rollout, view: View) -> Step | None:
    """The change may be the repair, so pods that were failing without it are reloaded first, and all at once."""
    running = [pod for pod in view.pods if run.action == "Reload" and lifecycle.is_running(pod)]
    damaged = [p for p in running if _is_damaged(run, view, p) and objects.uid(p) not in run.baseline.unwell]
    if new := tuple(uid for uid in map(objects.uid, damaged) if uid not in run.reloaded):
        return events.Mending(new)
    due = [pod for pod in running if run.mended.get(objects.uid(pod)) is False]
    return Confirm(due, reload=True, is_repair=True) if due else None


def _is_damaged(run: Rollout, view: View, pod: Object) -> bool:
    """By something else than this change."""
    is_innocent = objects.uid(pod) in run.mended or not run.is_exposed(pod)
    return is_innocent and not health.is_ready(pod) and lifecycle.trouble(pod, view.now) is not None


def _is_only_old_damage(run: Rollout, view: View) -> bool:
    unready = [pod for pod in view.pods if not health.is_ready(pod)]
    return bool(unready) and all(_is_damaged(run, view, pod) for pod in unready)


def _is_no_repair(run: Rollout, view: View) -> bool:
    """The other pods have passed with it. Taking it back would not help those that were unready before either."""
    has_passed = any(run.is_confirmed(pod) and health.is_ready(pod) for pod in view.pods)
    have_it = all(health.is_ready(pod) or run.mended.get(objects.uid(pod)) for pod in view.pods)
    return has_passed and have_it and run.reloaded_at is not None and view.now >= run.reloaded_at + _TO_RECOVER


def _reload(change: Change, view: View, pending: list[Object]) -> Step:
    if change.run.action == "Nothing":
        return Confirm(pending)
    if change.phase == "Trying":  # a pod that has its files already is the one
        pending = list(filter(change.run.started_with, pending)) or pending
    batch = order.next_pods(change, pending, view.leaders)[
        : _room(change.run, view) if change.phase == "Spreading" else 1
    ]
    if untold := tuple(uid for uid in map(objects.uid, batch) if uid not in change.run.reloaded):
        return events.Reloading(untold)
    return Confirm(batch, reload=True)


def _restart(change: Change, view: View, leaving: list[Object]) -> Step:
    run, has_passed = change.run, change.phase == "Spreading"
    if run.action != "Restart" or run.replacement == "Evict":
        at_once = run.method.in_parallel and has_passed
        return Replace(order.next_pods(change, leaving)[: _room(run, view) if at_once else 1], after_checks=True)
    if run.replacement == "Surge" and not has_passed:
        return Surge()
    if run.own_stamp is None:
        (key,) = run.method.stamp
        return events.Stamping(dig(view.workload, "spec", "template", "metadata", "annotations", key, default=""))
    return Stamp()
