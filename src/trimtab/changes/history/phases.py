"""The life of a change. `following` is pure, and owns every transition.

    Pending -> Checking -> AwaitingApproval -> Trying -> Spreading -> Succeeded
                  |                              \\________/
               Refused                         RollingBack -> RolledBack

Superseded means that a newer change took its place, and Failed that it could not be undone. During its
probation, one that has Succeeded can still go back to Spreading, and so be rolled back.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from msgspec.structs import replace

from trimtab.changes.api import ENDS, Phase
from trimtab.changes.history import events
from trimtab.changes.history.change import Change, Reading
from trimtab.changes.history.events import Event
from trimtab.runtime import names

_WAITING: tuple[Phase, ...] = ("Pending", "Checking", "AwaitingApproval")
_FORWARD: tuple[Phase, ...] = ("Trying", "Spreading")
_UNDER_WAY: tuple[Phase, ...] = (*_FORWARD, "RollingBack")
_JUDGED: tuple[Phase, ...] = (*_UNDER_WAY, "Succeeded", "RolledBack", "Failed")


@dataclass(frozen=True, slots=True)
class _Transition:
    sources: tuple[Phase, ...]
    to: Phase | None = None  # None: it stays


_TRANSITIONS: Mapping[type[Event], _Transition] = {
    events.Found: _Transition(("Pending",), "Succeeded"),
    events.Checking: _Transition(_WAITING, "Checking"),
    events.Withdrawn: _Transition(_WAITING, "Superseded"),
    events.Refused: _Transition(("Checking",), "Refused"),
    events.Held: _Transition(("Checking",), "AwaitingApproval"),
    events.Begun: _Transition(("Checking",), "Trying"),
    events.Written: _Transition(_FORWARD),
    events.Rolled: _Transition(_FORWARD, "Trying"),
    events.Mending: _Transition(_FORWARD),
    events.Mended: _Transition(_FORWARD),
    events.Reloading: _Transition(_FORWARD),
    events.FoundNoRoom: _Transition(("Trying",)),
    events.Stamping: _Transition(_FORWARD),
    events.TrialVoided: _Transition(_FORWARD),
    events.TrialPassed: _Transition(_FORWARD, "Spreading"),
    events.ReloadedAll: _Transition(_FORWARD, "Trying"),
    events.Verified: _Transition(_FORWARD),
    events.Holding: _Transition(_FORWARD),
    events.Completed: _Transition(_FORWARD, "Spreading"),
    events.Committed: _Transition(("Spreading",), "Succeeded"),
    events.Reopened: _Transition(("Succeeded",), "Spreading"),
    events.TurnedBack: _Transition(_FORWARD, "RollingBack"),
    events.Restored: _Transition(("RollingBack",)),
    events.Missed: _Transition(("RollingBack",)),
    events.Undone: _Transition(("RollingBack",), "RolledBack"),
    events.Replaced: _Transition(("RollingBack",), "Superseded"),
    events.GivenUp: _Transition(_UNDER_WAY, "Failed"),
    events.Moved: _Transition(_UNDER_WAY),
    events.Confirmed: _Transition(_UNDER_WAY),
    events.Waiting: _Transition(_UNDER_WAY),
    events.Counted: _Transition(_UNDER_WAY),
    events.Measured: _Transition(_UNDER_WAY),
    events.Resumed: _Transition((*_WAITING, *_UNDER_WAY)),
    events.Worked: _Transition(_JUDGED, "Succeeded"),
    events.FellBack: _Transition(_JUDGED, "RollingBack"),
    events.Recovered: _Transition(_JUDGED, "RolledBack"),
    events.Overtaken: _Transition(_UNDER_WAY, "Superseded"),
}
_MAX_MESSAGE_BYTES = 4096


def following(phase: Phase, event: type[Event]) -> Phase:
    """Raises ValueError for an event that cannot happen in that phase."""
    transition = _TRANSITIONS[event]
    if phase not in transition.sources:
        raise ValueError(f"a change that is {phase} cannot take the event {event.__name__}")
    return transition.to or phase


def advance(change: Change, event: Event, now: datetime) -> Change:
    phase, change = following(change.phase, type(event)), _after(change, event, now)
    message = names.clipped(change.message, _MAX_MESSAGE_BYTES)
    if phase not in change.reached:  # one that waits is checked again in every pass, which must write nothing
        change = replace(change, reached=change.reached | {phase: now.replace(microsecond=0)})
    if phase in ENDS:
        return replace(change, phase=phase, message=message, rollout=None, ended_at=now.replace(microsecond=0))
    return replace(change, phase=phase, message=message)


def _after(change: Change, event: Event, now: datetime) -> Change:
    """What the event changes besides the phase."""

    def noted(**fields: Any) -> Change:
        return replace(change, rollout=replace(change.run, **fields))

    def said(what: str, **fields: Any) -> Change:
        cause = fields.get("cause", change.run.cause)
        return replace(noted(**fields), message=f"{cause}; {what}" if cause else what)

    def moved(what: str, **fields: Any) -> Change:
        return said(what, moved_at=now, stuck=False, blocked=False, overdue=False, **fields)

    match event:
        case events.Found(contents):
            return replace(change, contents=contents, summary="the files as they were found", message="it is live")
        case events.Checking(why, summary):
            return replace(change, message=why, summary=summary or change.summary)
        case events.Withdrawn(why):
            return replace(change, message=why)
        case events.Refused(why, summary) | events.Held(why, summary):
            return replace(change, message=why, summary=summary)
        case events.Begun(number, rollout, contents, summary, details, total):
            begun = replace(change, number=number, rollout=rollout, contents=contents, message="beginning")
            return replace(begun, summary=summary, details=details, total=total)
        case events.Written(pods, behind):
            behind = (*change.run.behind, *behind)
            return moved(
                "the files are written" if change.contents else "beginning",
                written=True,
                outdated=pods,
                confirmed={},
                behind=behind,
            )
        case events.Rolled(roll, summary, total):
            anew: dict[str, Any] = {
                "confirmed": {},
                "judged": 0,
                "watched": "",
                "watched_until": None,
                "verified": False,
                "holding": False,
            }
            rolling = moved("its pod template is rolling out", roll=roll, **anew)
            return replace(rolling, summary=summary, total=total, templates=(roll.earlier, roll.template))
        case events.Mending(pods):
            mended = change.run.mended | dict.fromkeys(pods, False)
            return noted(reloaded=change.run.reloaded + pods, mended=mended, reloaded_at=now)
        case events.Mended(pods):
            return moved("reloaded the unready pods", mended=change.run.mended | dict.fromkeys(pods, True))
        case events.Reloading(pods):
            return noted(reloaded=change.run.reloaded + pods, reloaded_at=now)
        case events.FoundNoRoom(why):
            return moved(f"evicting a pod for the trial, since {why}", evicts=True)
        case events.Stamping(own):
            return noted(own_stamp=own)
        case events.Confirmed(exits, what, watched, until):
            trial = {"watched": watched, "watched_until": until} if watched else {}
            return moved(what, confirmed=change.run.confirmed | exits, **trial)
        case events.TrialVoided():
            return noted(watched="", watched_until=None, moved_at=now)
        case events.TrialPassed(judged):
            return noted(watched="", watched_until=None, moved_at=now, judged=judged)
        case events.ReloadedAll():
            return noted(has_reloaded_all=True, confirmed={}, judged=0)
        case events.Verified():
            return noted(verified=True)
        case events.Holding(why):
            return said(why, holding=True)
        case events.Completed():
            return noted(is_complete=True)
        case events.Committed(left) if left:
            kept = f"Its update strategy leaves {left} on an earlier pod template, with that one's files"
            return replace(change, message=f"confirmed on {change.total} of {change.total + left} pods. {kept}")
        case events.Committed():
            replaced = change.run.baseline.unwell or change.run.behind
            idle = "the failing pods were replaced" if replaced else "the pods need no change"
            sick = len(change.run.mended.keys() - change.run.confirmed.keys()) if change.done < change.total else 0
            done = f"confirmed on {change.total - sick} of {change.total} pods" if change.total else idle
            done += "; the rest were unready before it too" * bool(sick)
            ignored = (f"{name} did not count, since it failed before too" for name in change.run.baseline.failing)
            return replace(change, message="; ".join((done, *ignored)))
        case events.Reopened(rollout):
            return replace(change, rollout=rollout, ended_at=None)
        case events.TurnedBack(ending, cause, culprit, excerpt):
            turned = moved(
                "stopping it" if change.run.roll or change.origin == "Template" else "rolling back",
                cause=cause,
                holding=False,
                is_complete=False,
                watched="",
                watched_until=None,
            )
            return replace(turned, ending=ending, culprit=culprit, excerpt=excerpt)
        case events.Restored(pods, was_written, spares_sources):
            counted = {"restores": change.run.restores + 1, "written": was_written, "reloaded_at": now}
            what = "the old files are back" if change.contents else "stopping it"
            return moved(what, outdated=pods, confirmed={}, spares_sources=spares_sources, **counted)
        case events.Missed(why, behind):
            return noted(cause=f"{change.run.cause}. Going back, {why}", behind=change.run.behind + behind)
        case events.Undone(note) | events.Replaced(note) | events.GivenUp(note):
            message = f"{change.run.cause}. {note}" if change.run.cause else note
            return replace(change, message=message, ending=change.ending or "Failed")
        case events.Moved(what):
            return moved(what)
        case events.Waiting(why, is_stuck, is_blocked, is_overdue):
            return said(why, stuck=is_stuck, blocked=is_blocked, overdue=is_overdue)
        case events.Counted(total, done, rows):
            return replace(change, total=total, done=done, pods=rows)
        case events.Measured(reading):
            return _with_reading(change, replace(reading, after=len(change.run.confirmed)))
        case events.Resumed(request):
            return replace(noted(moved_at=now) if change.rollout else change, request=request)
    raise NotImplementedError(event)


def _with_reading(change: Change, new: Reading) -> Change:
    """A failure stays. A pass is replaced only as the change spreads, so that polling writes nothing."""
    readings = {each.check: each for each in change.readings}
    if (old := readings.get(new.check)) and (not old.has_passed or (new.has_passed and new.after == old.after)):
        return change
    return replace(change, readings=tuple((readings | {new.check: new}).values()))
