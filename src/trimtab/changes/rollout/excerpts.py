"""What a container said before it ended."""

import asyncio
import re

from trimtab.changes import lifecycle
from trimtab.changes.files import differences
from trimtab.changes.history.revisions import Revision
from trimtab.changes.targets.base import Target
from trimtab.health import verdict
from trimtab.health.causes import LogSource
from trimtab.health.examiner import Examiner
from trimtab.kube.objects import Object

_GRAVE = re.compile(r"\b(FATAL|PANIC|ERROR)\b", re.IGNORECASE)
_QUOTED_LINE = ">>> "  # a server quotes the line that it refuses so, and gives its reason on the next
_LIMIT = verdict.ExcerptLimit(verdict.IN_STATUS.lines, 400)


async def of(examiner: Examiner, pod: Object, target: Target, revision: Revision) -> str:
    worst = max(lifecycle.statuses(pod), key=lifecycle.exits_of)
    source = LogSource(pod, worst["name"], previous="terminated" not in worst.get("state", {}))
    log = await examiner.output(source, verdict.IN_FULL.lines)
    redactor = await asyncio.to_thread(differences.redactor_for, target, revision.before, revision.files)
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
