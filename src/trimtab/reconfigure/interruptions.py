"""Reasons to give up a change that has not failed. All of this is pure."""

from datetime import datetime

from trimtab.kube import objects
from trimtab.reconfigure import changes, overrides, requests
from trimtab.reconfigure.api.configuration import ConfigurationStatus, Result, Run
from trimtab.reconfigure.errors import RefusedError
from trimtab.reconfigure.requests import Request
from trimtab.reconfigure.situation import Situation
from trimtab.reconfigure.snapshots import Snapshot
from trimtab.reconfigure.target import Target


def is_edited(run: Run, target: Target, snapshot: Snapshot) -> bool:
    present = target.files
    if not run.written:  # each file is as we found it, or as we wrote it just before a crash
        return any(
            present.get(k) not in (snapshot.before.get(k), snapshot.files.get(k)) for k in present | snapshot.files
        )
    try:
        return bool(changes.between(target, snapshot.files, present))  # a new comment is no reason to stop
    except RefusedError:
        return True


def overtaker(status: ConfigurationStatus, own: Request | None, admitted: list[Request]) -> Request | None:
    """Only a later request can overtake, or two would take turns at it."""
    later = (other for other in requests.unserved(admitted, status) if own is None or other.turn > own.turn)
    return next((other for other in later if other.overtakes(status)), None)


def called_off(
    situation: Situation, snapshot: Snapshot, own: Request | None, overtaking: Request | None, now: datetime
) -> tuple[Result, str] | None:
    """The result and its cause. `own` is the change's request, while that is still there and running."""
    revision, run = situation.status.revisions[0], situation.status.run
    if revision.origin == "Request" and (own is None or own.spec.cancel):
        return "Cancelled", "the request was cancelled" if own else "the request was deleted"
    if own and objects.condition(own.obj, requests.ONE_FAILED):
        return "Cancelled", "another component of the request failed"
    if own and own.deadline and now >= own.deadline:
        return "Aborted", f"not done within {own.spec.timeout_seconds} s: {revision.message}"
    if overtaking:
        return "Aborted", f"overtaken by {objects.title(overtaking.obj)}: {revision.message}"
    is_outdated = revision.origin == "Spec" and overrides.of(situation.target.spec) != set(snapshot.overrides)
    return ("Superseded", "the overrides in the spec have changed") if is_outdated and run and run.stuck else None
