"""The durations of a definition."""

import re
from collections.abc import Iterator

from trimtab.kube.objects import Object
from trimtab.workflows.flow import definition
from trimtab.workflows.flow.definition import Path, Problem, items

_NUMBER = r"\d+([.,]\d+)?"
_ISO = re.compile(
    rf"P(?=.)({_NUMBER}Y)?({_NUMBER}M)?({_NUMBER}W)?({_NUMBER}D)?(T(?=.)({_NUMBER}H)?({_NUMBER}M)?({_NUMBER}S)?)?"
)
_OF_THE_ENGINE = re.compile(rf"P(\d+D)?(T(\d+H)?(\d+M)?({_NUMBER}S)?)?")
_SHORT = re.compile(r"(\d+(d|h|ms|m|s)?\s*)++")  # its timers take these too
_TIMEOUTS_IN_USE = ("eventTimeout", "workflowExecTimeout")


def problems(flow: Object) -> Iterator[Problem]:
    for at, text in _all(flow):
        is_timeout, is_sleep = "timeouts" in at, "timeouts" not in at and at[0] != "retries"
        is_read = is_sleep or (is_timeout and at[at.index("timeouts") + 1] in _TIMEOUTS_IN_USE)
        if text.startswith(("$", ".")):  # an expression, whose value is known only later
            continue
        if text == "unlimited":
            if is_read:
                yield Problem(at, "the engine does not know unlimited; leave the timeout out")
        elif not _ISO.fullmatch(text):
            is_fatal = is_read and not (is_sleep and _SHORT.fullmatch(text))
            yield Problem(at, f"{text} is not an ISO 8601 duration; write one like PT30S", is_fatal)
        elif is_read and not _OF_THE_ENGINE.fullmatch(text):
            yield Problem(at, f"the engine cannot read {text}; give whole days, hours and minutes, and seconds")


def _all(flow: Object) -> Iterator[tuple[Path, str]]:
    places: list[tuple[Path, Object, tuple[str, ...]]] = []
    places += [(at, item, ("delay", "maxDelay", "increment")) for at, item in items(flow, "retries", ())]
    timed: list[tuple[Path, Object]] = [((), flow)]
    for at, state in items(flow, "states", ()):
        places.append((at, state, ("duration",)))
        timed += [(at, state), *items(state, "branches", at)]
        sleeps = (sleep for where, action in definition.actions(state, at) for sleep in items(action, "sleep", where))
        places += [(where, sleep, ("before", "after")) for where, sleep in sleeps]
    for where, timeouts in (found for at, holder in timed for found in items(holder, "timeouts", at)):
        places.append((where, timeouts, tuple(timeouts)))
        long_forms = (found for field in timeouts for found in items(timeouts, field, where))
        places += [(at, long_form, ("duration", "single", "total")) for at, long_form in long_forms]
    for at, holder, fields in places:
        yield from (((*at, f), str(holder[f])) for f in fields if isinstance(holder.get(f), str | int | float))
