"""A program can fail later than any trial lasts. So a commit that has succeeded can still be turned back for a while.

The history keeps what it was just before. Putting that back gives a change that fails at the end of its spreading.
"""

import copy
from datetime import datetime

from trimtab.changes import lifecycle
from trimtab.changes.checks.base import Fail
from trimtab.changes.history import events
from trimtab.changes.history.change import Rollout
from trimtab.changes.history.observation import Observation
from trimtab.changes.history.record import PROBATION, History, Probation
from trimtab.changes.history.writer import Writer
from trimtab.changes.rollout import failures
from trimtab.kube import objects
from trimtab.kube.objects import Object


def of(history: History, trial_seconds: float | None, now: datetime) -> Probation | None:
    """For the change that is about to succeed. A request has had its answer by then."""
    change, baseline = history.changes[0], history.changes[0].run.baseline
    if not (change.is_commit and change.total and PROBATION) or trial_seconds == 0:
        return None
    if baseline.unwell or change.run.mended or change.run.behind:  # a repair has nothing better to go back to
        return None
    if baseline.databases:  # the earlier settings might lose what has been written since, so a person must decide
        return None
    templates = copy.deepcopy(history.templates)
    return Probation(now + PROBATION, change.run, history.live, history.template, templates, history.taken)


def relapse(run: Rollout, pods: list[Object], now: datetime) -> Fail | None:
    """One exit can be chance, and so can a few pods among many."""
    confirmed = [pod for pod in pods if objects.uid(pod) in run.confirmed]
    exits = [lifecycle.exits(pod) - run.confirmed[objects.uid(pod)] for pod in confirmed]
    crashed = [pod for pod, count in zip(confirmed, exits, strict=True) if count > 0]
    for pod in crashed if sum(exits) >= 2 and 2 * len(crashed) > len(confirmed) else ():
        if cause := lifecycle.trouble(pod, now):
            return Fail(cause.summary, pod)
    causes = [(pod, lifecycle.trouble(pod, now)) for pod in confirmed]
    unready = [Fail(cause.summary, pod) for pod, cause in causes if cause and cause.reason == "ReadinessProbeFailed"]
    return unready[0] if 2 * len(unready) > len(confirmed) else None


async def follow(writer: Writer, observed: Observation, pods: list[Object]) -> bool:
    """Whether it has turned the last change back."""
    history, now = writer.history, writer.context.now
    before, change = history.probation, history.changes[0]
    if before is None or now >= before.until or change.number != before.rollout.method.revision:
        history.probation = None
        return False
    if observed.has_new_template or (failure := relapse(before.rollout, pods, now)) is None:
        return False
    failure = failure.saying(f"most of the pods failed soon after it was live: {failure.why}")
    turn = await failures.turning_back(writer.context, failure, before.rollout, observed.target, observed.live)
    history.live = history.written = before.live
    history.template, history.templates, history.taken = before.template, before.templates, before.taken
    history.probation = None
    writer.advance(change, events.Reopened(before.rollout), turn)
    return True
