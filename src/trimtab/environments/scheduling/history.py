"""The list of an Environment's last runs."""

from datetime import datetime

from msgspec.structs import replace

from trimtab.environments import api
from trimtab.environments.execution import plans
from trimtab.environments.execution.runs import Request, Result, Run
from trimtab.kube import objects
from trimtab.runtime import names

PREVIEWED = "Previewed"

_MAX_RUNS = 30
_MAX_PREVIEWS = 10  # counted apart, so that a day of pull requests does not push the applies out
_MAX_MESSAGE_BYTES = 1024


def with_run(history: tuple[api.PastRun, ...], run: Run, now: datetime) -> tuple[api.PastRun, ...]:
    """A look at drift that found none is left out, and a run that ended like the one before it takes its place."""
    request, result = run.request, run.result
    assert run.report
    assert result
    if result.ending == "outdated" or (request.only_check and not request.is_errand and result.ending == "done"):
        return history
    plan = result.review.plan if result.review else run.report.plan
    entry = api.PastRun(
        number=request.number,
        step=request.step,
        result=_word(request, result),
        ended_at=now,
        started_at=objects.parse_time(run.secret["metadata"]["creationTimestamp"]),
        message=names.clipped(result.message, _MAX_MESSAGE_BYTES),
        commit=run.report.commit,
        plan=plan.id if plan else "",
        changes=plans.counts(plan) if plan else "",
        approved_by=request.approver if plan and plan.id == request.approval and result.may_have_applied else "",
        preview=request.preview,
        ref=request.source_ref if request.preview else "",
    )
    entry = replace(entry, who=entry.approved_by or _cause(history, run))
    if history and not result.may_have_applied and _gist(history[-1]) == _gist(entry):
        entry, history = replace(entry, who=history[-1].who or entry.who), history[:-1]
    previews = [each for each in (*history, entry) if each.preview][-_MAX_PREVIEWS:]
    others = [each for each in (*history, entry) if not each.preview][-_MAX_RUNS:]
    return tuple(sorted([*previews, *others], key=lambda each: each.number))


def _cause(history: tuple[api.PastRun, ...], run: Run) -> str:
    assert run.report
    request, commit = run.request, run.report.commit
    if request.only_check:
        return "" if request.is_errand else "the look for drift"
    last = next((each for each in reversed(history) if each.step == request.step and not each.preview), None)
    if last is None or not commit or commit == last.commit:
        return request.editor
    return ", ".join(filter(None, (run.report.author, f"commit {commit[:10]}")))


def _word(request: Request, result: Result) -> str:
    match result.ending:
        case "done" if request.is_errand:
            return "Unlocked"
        case "done":
            return "Applied" if result.may_have_applied else "Unchanged" if result.outputs is not None else "Done"
        case "planned":
            return PREVIEWED if request.preview else "Drifted" if request.only_check else "Waiting"
    return "Interrupted" if result.ending == "interrupted" else "Failed"


def _gist(entry: api.PastRun) -> api.PastRun:
    """A failure's message can hold a time, such as a lock's age."""
    message = "".join(filter(str.isalpha, entry.message))
    return replace(entry, number=0, who="", started_at=None, ended_at=datetime.min, message=message)  # noqa: DTZ901
