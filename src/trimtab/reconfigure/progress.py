"""Progress pod by pod, as people read it."""

from collections.abc import Sequence
from datetime import datetime

from trimtab.kube import objects
from trimtab.kube.objects import Object
from trimtab.reconfigure import deployments, fleet
from trimtab.reconfigure.api.configuration import Run
from trimtab.reconfigure.api.request import PodProgress, PodState


def of(run: Run, pods: list[Object], earlier: Sequence[PodProgress], now: datetime) -> tuple[PodProgress, ...]:
    known, found = {entry.object_key: entry for entry in earlier}, []
    for pod in pods:
        state, message = _state(run, pod)
        before = known.get(objects.title(pod)) or PodProgress("", "Pending")
        if before.status == "Succeed" and state == "Processing" and run.action == "Reload":
            state, message = before.status, before.message  # the first pod, which now only gets the file
        start = None if state == "Pending" else before.start_time or now
        end = (before.end_time or now) if state in ("Succeed", "Failed") else None
        found.append(PodProgress(objects.title(pod), state, message=message, start_time=start, end_time=end))
    return tuple(sorted(found, key=lambda entry: (len(entry.object_key), entry.object_key)))


def _state(run: Run, pod: Object) -> tuple[PodState, str]:
    uid, restarts = objects.uid(pod), run.action == "Restart"
    if objects.name(pod) == run.culprit:
        return "Failed", "failed"
    if fleet.is_confirmed(run, pod) and not run.then_restart:
        return "Succeed", "restarted" if restarts else "reloaded"
    if restarts and ((run.written and uid not in run.outdated) or deployments.has_stamp(pod, run)):
        return "Processing", "starting"
    return ("Processing", "reloading") if uid in run.reloaded and not restarts else ("Pending", "")
