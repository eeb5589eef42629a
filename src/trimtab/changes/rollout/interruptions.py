"""Reasons to give up a change that has not failed. All of this is pure."""

from collections.abc import Sequence
from datetime import datetime

from trimtab.changes.errors import RefusedError
from trimtab.changes.files import differences
from trimtab.changes.history import events
from trimtab.changes.history.change import Change, Rollout
from trimtab.changes.history.record import History
from trimtab.changes.history.revisions import Revision
from trimtab.changes.requests import Request, loosely
from trimtab.changes.targets.base import Target


def is_edited(run: Rollout, target: Target, revision: Revision) -> bool:
    present = target.files
    if not run.written:  # each file is as we found it, or as we wrote it just before a crash
        known = (revision.before, revision.files)
        return any(all(present.get(key) != files.get(key) for files in known) for key in present | revision.files)
    try:
        return bool(differences.between(target, revision.files, present))  # a new comment is no reason to stop
    except RefusedError:
        return True


def overtakes(request: Request, running: Change | None) -> bool:
    """Whether it may end the change that is under way: by force, or as the repair of a stuck one."""
    if request.force:
        return True
    if running is None or not running.run.stuck or request.is_restart:
        return False
    touched, names = set(map(loosely, request.names)), running.run.method.names
    is_aimless = running.phase == "RollingBack" or not names or not touched
    return is_aimless or any(loosely(name) in touched for name in names)


def overtaker(history: History, queue: Sequence[Request]) -> Request | None:
    """Only a later request can overtake, or two would take turns at it."""
    assert history.running
    uids = [request.uid for request in queue]
    later = queue[uids.index(history.running.request) + 1 :] if history.running.request in uids else queue
    waiting = (each for each in later if each.is_admitted and not each.cancelled and not history.serving(each))
    return next((each for each in waiting if overtakes(each, history.running)), None)


def called_off(
    change: Change, own: Request | None, overtaking: Request | None, now: datetime
) -> events.TurnedBack | None:
    """`own` is the change's request, while that is still there."""
    if change.origin == "Request" and (own is None or own.cancelled):
        return events.TurnedBack("Cancelled", own.cancelled if own else "the request was deleted")
    if own and own.deadline and now >= own.deadline:
        return events.TurnedBack("TimedOut", f"not done within {own.timeout_seconds} s: {change.message}")
    if overtaking:
        return events.TurnedBack("Overtaken", f"overtaken by {overtaking.title}: {change.message}")
    return None
