"""The next step of a change that is RollingBack. It is pure, and time is an argument."""

from trimtab.changes import isolation, lifecycle
from trimtab.changes.checks.base import Fail, Wait
from trimtab.changes.history.change import Change
from trimtab.changes.rollout import order
from trimtab.changes.rollout.steps import Confirm, Done, Replace, Restore, Step, View
from trimtab.changes.targets import deployment
from trimtab.health import pods as health
from trimtab.health import rollout
from trimtab.kube import objects
from trimtab.kube.objects import Object


def next_step(change: Change, view: View) -> Step:
    """Broken pods go first, and nothing waits for them."""
    run, method, baseline = change.run, change.run.method, change.run.baseline
    if not run.restores:
        return Restore()
    is_static = run.action == "Restart" or run.then_restart

    def holds_data(pod: Object) -> bool:
        return objects.uid(pod) in baseline.holding_data and not run.has_started_anew(pod)

    def has_an_earlier_one(pod: Object) -> bool:
        """Of a change that this one has stopped half way."""
        is_replaceable = run.action == "Restart" and not (run.roll or baseline.databases) and isolation.is_marked(pod)
        return is_replaceable and objects.uid(pod) in run.behind

    def must_go(pod: Object) -> bool:
        if objects.uid(pod) not in run.outdated or holds_data(pod):
            return False
        if has_an_earlier_one(pod):
            return True
        if run.written and run.has_started_anew(pod) and (is_static or not view.can_reload_back):
            return True
        return objects.uid(pod) in run.reloaded and not view.can_reload_back and objects.name(pod) != change.culprit

    def is_broken(pod: Object) -> bool:
        if objects.uid(pod) not in run.outdated or health.is_ready(pod) or not lifecycle.trouble(pod, view.now):
            return False
        # After a mere reload it recovers by itself with the old file. Hurrying that is not worth an emptyDir's data.
        return must_go(pod) or not (lifecycle.is_running(pod) or lifecycle.has_empty_dir(pod["spec"]))

    def is_locked(pod: Object) -> bool:
        """The reload has shut us out, so only a restart brings back the old values."""
        is_culprit = objects.name(pod) == change.culprit and objects.uid(pod) in run.reloaded
        is_spared = holds_data(pod) or (not baseline.databases and lifecycle.has_empty_dir(pod["spec"]))
        return run.stuck and is_culprit and not (run.is_confirmed(pod) or is_spared)

    def is_concerned(pod: Object) -> bool:
        """It may have had the change, or has come in the place of one that had."""
        is_successor = isolation.is_marked(pod) and objects.uid(pod) not in run.outdated
        return run.is_exposed(pod) or is_successor or has_an_earlier_one(pod)

    # The others are on their way out, or stay held.
    present = [pod for pod in view.pods if not deployment.has_stamp(pod, method.stamp) and not run.is_rolled(pod)]
    exposed = list(filter(is_concerned, present))
    is_held = run.roll is not None and view.template != run.roll.earlier
    tried = [pod for pod in view.pods if run.is_rolled(pod) and run.is_exposed(pod) and change.contents]
    if failed := [
        p for p in tried if objects.uid(p) in run.outdated and (isolation.is_shut(p) or not health.is_ready(p))
    ]:
        return Replace(failed, are_broken=True)
    if broken := [pod for pod in exposed if is_broken(pod) and objects.uid(pod) not in baseline.unwell]:
        return Replace(broken, are_broken=True)
    if starting := [pod for pod in exposed if (must_go(pod) and not health.is_ready(pod)) or is_locked(pod)]:
        return Replace(starting)
    for pod in exposed:
        if objects.uid(pod) not in run.outdated and lifecycle.is_failing(pod, view.now):
            return Fail(view.awaiting(pod).why, pod)

    pending = [pod for pod in present if not must_go(pod) and not run.is_confirmed(pod) and lifecycle.is_running(pod)]
    if to_reload := [pod for pod in pending if run.is_exposed(pod) and objects.uid(pod) in run.outdated]:
        unready = [pod for pod in to_reload if not health.is_ready(pod)]
        return Confirm(unready or order.next_pods(change, to_reload, view.leaders), reload=True)
    if bystanders := [pod for pod in pending if not (is_concerned(pod) or isolation.copies(pod)) and run.written]:
        return Confirm(bystanders, read_back=False)
    if arrived := [pod for pod in pending if is_concerned(pod) and health.is_ready(pod)]:
        return Confirm(arrived)
    if unready := [pod for pod in exposed if not health.is_ready(pod) and objects.uid(pod) not in run.mended]:
        return view.awaiting(unready[0])
    there_were = max(len(baseline.exits), len(run.outdated))  # another tool may have had one down when it began
    expected = rollout.desired(view.workload) if run.roll else min(there_were, rollout.desired(view.workload))
    if not is_held and (len(present) != len(view.pods) or len(present) < expected):
        return Wait(f"waiting for {objects.title(view.workload)} to bring back its pods")
    if leaving := [pod for pod in exposed if must_go(pod)]:
        # A standby starts with a lower limit only once it has replayed the primary's record of lowering it.
        lowers = method.moves_standby_limit and not method.primary_first and bool(method.primaries)
        turn = order.next_pods(change, leaving)[:1]
        return view.unsettled() or Replace(turn, after_checks=lowers and not order.is_primary(change, turn[0]))
    return Done()


def left_behind(change: Change, pods: list[Object]) -> tuple[str, ...]:
    """The pods that may still have the change, if it ends now."""
    run = change.run

    def has_it(pod: Object) -> bool:
        if objects.uid(pod) in run.behind or not change.contents or run.is_rolled(pod):
            return objects.uid(pod) in run.behind
        if not run.restores:  # it was stopped; what a reload has changed, the next one changes back
            return run.action == "Restart" and run.written and run.has_started_anew(pod)
        return objects.uid(pod) in run.outdated and run.is_exposed(pod) and not run.is_confirmed(pod)

    return tuple(objects.uid(pod) for pod in pods if has_it(pod))
