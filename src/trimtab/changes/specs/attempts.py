"""Each time that a revision was tried, and how it went. A Change shows one. All of this is pure."""

from datetime import datetime

from msgspec.structs import replace

from trimtab.changes.api import ENDS, ChangeStatus, Origin, Phase
from trimtab.changes.history import events, phases
from trimtab.changes.history.events import Event
from trimtab.changes.history.timeline import Entry
from trimtab.changes.sources import template
from trimtab.changes.specs import revisions
from trimtab.changes.specs.revisions import Revision, Revisions
from trimtab.health.causes import Clock
from trimtab.health.verdict import Health
from trimtab.runtime import names
from trimtab.runtime.crd.models import Model

KEPT = 10

_NAMED = 3  # of the fields and files that differ
_MAX_TEXT_BYTES = 1024


class Attempt(Model):
    number: int
    id: str  # the revision's
    phase: Phase
    origin: Origin
    started_at: datetime
    ended_at: datetime | None = None
    by: str = ""
    summary: str = ""
    cause: str = ""  # why it failed
    obstacle: str = ""  # why it is not undone
    who: str = ""


Attempts = tuple[Attempt, ...]  # newest first


def begun(
    attempts: Attempts, wanted: str, origin: Origin, now: datetime, *, by: str = "", who: str = "", what: str = ""
) -> Attempts:
    """With a new one, which takes the place of any that is under way."""
    now = now.replace(microsecond=0)
    earlier = [each if each.phase in ENDS else _moved(each, events.Overtaken, now, each.cause) for each in attempts]
    new = Attempt(
        attempts[0].number + 1 if attempts else 1, wanted, "Trying", origin, now, by=by, who=who, summary=what
    )
    return (new, *earlier)[:KEPT]


def advance(attempt: Attempt, before: Revisions, after: Revisions, health: Health, clock: Clock) -> Attempt:
    """The latest attempt, after a pass that found `health` and so took the revisions from `before` to `after`."""

    def moved(event: type[Event], cause: str = "", obstacle: str = "") -> Attempt:
        return _moved(attempt, event, clock.now, cause, obstacle)

    if after.rejected is None:
        if revisions.works(health):
            return moved(events.Worked)
        is_failure = attempt.phase == "Trying" and revisions.has_failed(health, clock)
        return moved(events.GivenUp, health.summary, "no earlier revision would fare better") if is_failure else attempt
    if after.running(attempt.id) != before.running(attempt.id):  # `health` is not yet that of what is to run
        return moved(events.FellBack, after.rejected.cause)
    if revisions.works(health):
        return moved(events.Recovered, after.rejected.cause)
    if attempt.phase == "RollingBack" and revisions.has_failed(health, clock):
        return moved(events.GivenUp, after.rejected.cause, f"the last Ready revision fails too: {health.summary}")
    return attempt


def _moved(attempt: Attempt, event: type[Event], now: datetime, cause: str, obstacle: str = "") -> Attempt:
    if (phase := phases.following(attempt.phase, event)) == attempt.phase:
        return attempt
    cause, obstacle = (names.clipped(text, _MAX_TEXT_BYTES) for text in (cause, obstacle))
    ended_at = now.replace(microsecond=0) if phase in ENDS else None
    return replace(attempt, phase=phase, ended_at=ended_at, cause=cause, obstacle=obstacle)


def as_entry(attempt: Attempt, name: str, subject: str) -> Entry:
    """`subject` is the object as kubectl names it."""
    message = {
        "Trying": f"waiting for its pods; `trimtab why {subject}` says how they are",
        "Succeeded": "its pods became ready",
        "RollingBack": f"{attempt.cause}. The last Ready revision is being put back",
        "RolledBack": f"{attempt.cause}. The last Ready revision was put back",
        "Failed": f"{attempt.cause}. It is not undone, as {attempt.obstacle}. See `trimtab why {subject}`",
        "Superseded": "a newer change took its place"
        + (f", after it had failed: {attempt.cause}" * bool(attempt.cause)),
    }[attempt.phase]
    status = ChangeStatus(
        phase=attempt.phase,
        revision=attempt.number,
        origin=attempt.origin,
        by=attempt.by,
        who=attempt.who or attempt.by,
        summary=attempt.summary,
        started_at=attempt.started_at,
        ended_at=attempt.ended_at,
    )
    return Entry(name, status, message)


def summary(earlier: Revision, later: Revision) -> str:
    """The fields and files that differ. Never a value, since any could be a secret."""
    found = list(template.paths(earlier.spec, later.spec, "spec"))
    for name in sorted(earlier.files.keys() & later.files.keys()):
        old, new = (
            each.files[name].get("data", {}) | each.files[name].get("binaryData", {}) for each in (earlier, later)
        )
        found += [f"{name}/{key}" for key in sorted(old.keys() | new.keys()) if old.get(key) != new.get(key)]
    more = f" and {len(found) - _NAMED} more" if len(found) > _NAMED else ""
    return names.clipped(", ".join(found[:_NAMED]), _MAX_TEXT_BYTES) + more or "back to the last Ready revision"
