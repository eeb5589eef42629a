"""Why a pod failed a change. That is noted at once, since the rollback may delete the pod."""

import dataclasses
import re

from trimtab import waiting
from trimtab.changes import lifecycle
from trimtab.changes.checks.base import Fail
from trimtab.changes.files import differences
from trimtab.changes.history import events
from trimtab.changes.history.change import Rollout
from trimtab.changes.history.revisions import Revision
from trimtab.changes.targets.base import Target
from trimtab.health import verdict
from trimtab.health.causes import LogSource
from trimtab.health.examiner import Examiner
from trimtab.kube import objects
from trimtab.kube.objects import Object
from trimtab.runtime.controller.context import Context

_GRAVE = re.compile(r"\b(FATAL|PANIC|ERROR)\b", re.IGNORECASE)
_QUOTED_LINE = ">>> "  # a server quotes the line that it refuses so, and gives its reason on the next
# Only a pod's Events have a probe's answer, and tell a kill by a probe from a crash.
_TOLD_BY_EVENTS = ("LivenessProbeFailed", "StartupProbeFailed", "ReadinessProbeFailed")
_LIMIT = verdict.ExcerptLimit(verdict.IN_STATUS.lines, 400)


async def turning_back(
    context: Context, failure: Fail, run: Rollout, target: Target, revision: Revision
) -> events.TurnedBack:
    pod, why, excerpt, examiner = failure.pod, failure.why, "", Examiner.within(context)
    if pod and (seen := lifecycle.trouble(pod, context.now)) and seen.summary in why:
        found = await dataclasses.replace(examiner, excerpts=None).pod(pod)
        why = why.replace(seen.summary, found.summary) if found.reason in _TOLD_BY_EVENTS else why
    if pod and context.settings.log_excerpts and lifecycle.exits(pod) > run.baseline.exits.get(objects.uid(pod), 0):
        excerpt = await _excerpt(examiner, pod, target, revision)
    return events.TurnedBack("Failed", why, objects.name(pod) if pod else "", excerpt)


async def _excerpt(examiner: Examiner, pod: Object, target: Target, revision: Revision) -> str:
    worst = max(lifecycle.statuses(pod), key=lifecycle.exits_of)
    source = LogSource(pod, worst["name"], previous="terminated" not in worst.get("state", {}))
    log = await examiner.output(source, verdict.IN_FULL.lines)
    redactor = await waiting.in_thread(differences.redactor_for, target, revision.before, revision.files)
    return verdict.excerpt(telling(differences.scrubbed(revision.differences, redactor.text(log))), _LIMIT)


def telling(log: str) -> str:
    """The lines that say why, if any stand out. A database goes on to log its shutdown after them."""
    lines = log.splitlines()
    grave = [
        line
        for before, line in zip(["", *lines], lines, strict=False)
        if _GRAVE.search(line) or line.startswith(_QUOTED_LINE) or before.startswith(_QUOTED_LINE)
    ]
    return "\n".join(grave or lines)
