"""Progress pod by pod, as people read it."""

from datetime import datetime

from trimtab.changes.history import events
from trimtab.changes.history.change import Change, PodProgress, PodState
from trimtab.changes.targets import deployment
from trimtab.kube import objects
from trimtab.kube.objects import Object

MAX_ROWS = 50


def counted(change: Change, pods: list[Object], total: int, now: datetime) -> events.Counted:
    known, rows = {row.name: row for row in change.pods}, []
    for pod in sorted(pods, key=lambda pod: (len(objects.name(pod)), objects.name(pod))):
        state, message = _state(change, pod)
        before = known.get(objects.name(pod)) or PodProgress("", "Pending")
        if before.state == "Done" and state == "Changing" and change.run.action == "Reload":
            state, message = before.state, before.message  # the first pod, which now only gets the file
        start = None if state == "Pending" else before.started_at or now
        end = (before.ended_at or now) if state in ("Done", "Failed") else None
        rows.append(PodProgress(objects.name(pod), state, message, start, end))
    # The highest ordinals go first, so theirs are the rows that tell the most.
    shown = [*(row for row in rows[:-MAX_ROWS] if row.state == "Failed"), *rows[-MAX_ROWS:]]
    return events.Counted(total, min(sum(row.state == "Done" for row in rows), total), tuple(shown))


def _state(change: Change, pod: Object) -> tuple[PodState, str]:
    run, uid, restarts = change.run, objects.uid(pod), change.run.action == "Restart"
    if objects.name(pod) == change.culprit:
        return "Failed", "failed"
    if run.is_confirmed(pod) and not run.then_restart:
        return "Done", "restarted" if restarts else "reloaded"
    is_new = (run.written and uid not in run.outdated) or deployment.has_stamp(pod, run.method.stamp)
    if restarts and (run.is_rolled(pod) if run.roll else is_new) and not run.started_without(pod):
        return "Changing", "starting"
    return ("Changing", "reloading") if uid in run.reloaded and not restarts else ("Pending", "")
