"""The engine's history in a Configuration's words. All of this is pure."""

from collections.abc import Iterator

import msgspec

from trimtab.changes import api as engine
from trimtab.changes.history import rejections
from trimtab.changes.history.change import Change, Ending
from trimtab.changes.history.record import History
from trimtab.changes.rollout.progress import MAX_ROWS
from trimtab.kubeblocks.api.configuration import (
    ConfigurationSpec,
    ConfigurationStatus,
    ItemStatus,
    Origin,
    ReconcileDetail,
    Rejection,
    Result,
    Revision,
)
from trimtab.kubeblocks.api.request import PodProgress, PodState, UpdatedParameters

ORIGINS: dict[engine.Origin, Origin] = {
    "Baseline": "Baseline",
    "Edit": "OutsideEdit",
    "Spec": "Spec",
    "Request": "Request",
}

_ENDINGS: dict[Ending | None, Result] = {
    "Failed": "Failed",
    "Cancelled": "Cancelled",
    "TimedOut": "Aborted",
    "Overtaken": "Aborted",
    "Edited": "Superseded",
    None: "Superseded",  # it never began
}
_POD_STATES: dict[str, PodState] = {
    "Pending": "Pending",
    "Changing": "Processing",
    "Done": "Succeed",
    "Failed": "Failed",
}


def _origin(origin: engine.Origin) -> Origin:
    return ORIGINS.get(origin, "OutsideEdit")  # of the pod template


def result(change: Change) -> Result:
    if not change.has_ended:
        return "Running"
    return (
        "Succeed"
        if change.phase == "Succeeded"
        else "Refused"
        if change.phase == "Refused"
        else _ENDINGS[change.ending]
    )


def revision(change: Change, *, with_pods: bool) -> Revision:
    pods = (
        PodProgress(f"Pod/{pod.name}", _POD_STATES[pod.state], "", pod.message, pod.started_at, pod.ended_at)
        for pod in (change.pods if with_pods else ())
    )
    return Revision(
        number=change.number,
        origin=_origin(change.origin),
        result=result(change),
        started_at=change.started_at,
        ended_at=change.ended_at,
        by=change.by.partition("/")[2] if change.request else change.by,
        request_uid=change.request,
        summary=change.summary,
        policy=change.details.get("policy"),
        updated=msgspec.convert(change.details.get("updated", {}), dict[str, UpdatedParameters]),
        message=change.message,
        excerpt=change.excerpt,
        pods=tuple(pods),
        expected=change.total,
        confirmed=change.done,
        has_content=bool(change.contents),
    )


def revisions(history: History) -> tuple[Revision, ...]:
    return tuple(revision(change, with_pods=index == 0) for index, change in enumerate(history.changes))


def status(
    history: History, before: ConfigurationStatus, spec: ConfigurationSpec, generation: int, message: str
) -> ConfigurationStatus:
    running = history.running
    progress = {"written": running.run.written, "stuck": running.run.stuck} if running else {}
    return ConfigurationStatus(
        configuration_status=tuple(_items(history, before, spec, str(generation), message)),
        revisions=revisions(history),
        live_revision=history.live,
        written_revision=history.written,
        run={"change": running.name, "phase": running.phase} | progress if running else None,
        pods_behind=history.pods_behind[:MAX_ROWS],
        rejected={
            _origin(origin): Rejection(rejections.reason(each), each.message)
            for origin, each in history.rejected.items()
        },
    )


def _items(
    history: History, before: ConfigurationStatus, spec: ConfigurationSpec, generation: str, message: str
) -> Iterator[ItemStatus]:
    rejected, latest = next(iter(history.rejected.values()), None), history.changes[0]
    phase, outcome = ("Upgrading", "Retry") if history.running else ("Finished", "None")
    if not history.running and (rejected or history.pods_behind):
        phase, outcome = "MergeFailed" if rejected and rejected.reason == "Refused" else "FailedAndPause", "Failed"
    counts = (latest.done, latest.total) if latest.total else (-1, -1)
    policy = latest.details.get("policy") or ""
    detail = ReconcileDetail(policy, outcome, generation, *counts, message if outcome == "Failed" else "")
    earlier = {item.name: item.last_done_revision for item in before.configuration_status}
    for item in spec.config_item_details:
        last_done = generation if phase == "Finished" else earlier.get(item.name, "")
        yield ItemStatus(item.name, phase, generation, last_done, message, detail)
