"""What a container said before it ended."""

import re

from trimtab.health import verdict
from trimtab.health.causes import LogSource
from trimtab.health.examiner import Examiner
from trimtab.kube.objects import Object
from trimtab.reconfigure import changes, fleet
from trimtab.reconfigure.snapshots import Snapshot

_GRAVE = re.compile(r"\b(FATAL|PANIC|ERROR)\b", re.IGNORECASE)
_QUOTED_LINE = ">>> "  # Redis quotes the line that it refuses, and gives its reason on the next
_LIMIT = verdict.ExcerptLimit(verdict.IN_STATUS.lines, 400)


async def of(examiner: Examiner, pod: Object, snapshot: Snapshot) -> str:
    worst = max(fleet.statuses(pod), key=fleet.exits_of)
    source = LogSource(pod, worst["name"], previous="terminated" not in worst.get("state", {}))
    log = await examiner.output(source, verdict.IN_FULL.lines)
    return verdict.excerpt(changes.scrubbed(snapshot.changes, telling(log)), _LIMIT)


def telling(log: str) -> str:
    """The lines that say why, if any stand out. A database goes on to log its shutdown after them."""
    lines = log.splitlines()
    grave = [
        line
        for before, line in zip(["", *lines], lines, strict=False)
        if _GRAVE.search(line) or line.startswith(_QUOTED_LINE) or before.startswith(_QUOTED_LINE)
    ]
    return "\n".join(grave or lines)
