"""Following the run that is under way, up to its result."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import msgspec

from trimtab.environments import api, launchers
from trimtab.environments.api import EnvironmentStatus
from trimtab.environments.code.revisions import Revisions
from trimtab.environments.execution import reviews, runs, unsaved
from trimtab.environments.execution.runs import Report, Request, Result, Run
from trimtab.environments.launchers.base import Liveness
from trimtab.environments.results import plans, store
from trimtab.environments.results.store import Store
from trimtab.environments.scheduling import errands, history, transitions
from trimtab.environments.settings import EnvironmentSettings
from trimtab.kube import objects
from trimtab.kube.kinds import CONFIG_MAP, JOB, SECRET
from trimtab.runtime.controller.context import Context
from trimtab.runtime.crd import models
from trimtab.runtime.failures import OutdatedError, StepError, step
from trimtab.runtime.packing import DamagedError


@dataclass(frozen=True, slots=True)
class Progress:
    record: EnvironmentStatus
    look_again: datetime | None


def has_stale_run(context: Context) -> bool:
    """Whether the run's Secret is from a backup, or from an earlier object of this name. It is never carried out."""
    secret = context.children.get(SECRET, runs.secret_name(objects.name(context.obj)))
    return secret is not None and not objects.is_controlled_by(secret, context.obj)


async def current(context: Context, record: EnvironmentStatus) -> Run | None:
    """The run whose result the status does not have yet. An earlier or a stale one is cleared away."""
    secret = context.children.get(SECRET, runs.secret_name(objects.name(context.obj)))
    if secret is None:
        await _clear_pushed_state(context)
        return None
    try:
        run = None if has_stale_run(context) else Run.of(secret)
    except DamagedError:
        run = None
    if run and (run.request.number > record.last_run or (run.report and run.result is None)):
        return run
    with step("cannot clear away the last run"):
        for job in (child for child in context.children.all() if objects.is_of(child, JOB)):
            await context.client.delete(JOB, job)
        await context.client.delete(SECRET, secret)
    raise OutdatedError  # until the cache agrees


async def follow(context: Context, run: Run, record: EnvironmentStatus, now: datetime) -> Progress:
    liveness = Liveness()
    if run.result is None:
        with step("cannot follow the run"):
            liveness = await _ensure(context, run)
            if liveness.is_over:
                run = await _closed(context, run, liveness.detail)
    name, request = objects.name(context.obj), run.request
    if run.report and run.report.log:
        await context.children.apply([store.log(context.children.get(CONFIG_MAP, store.log_name(name)), run)])
    if run.result is None:
        if run.report and run.report.state_secret and not request.is_errand:
            record = msgspec.structs.replace(record, state_secret=run.report.state_secret)
        progress = run.report.progress if run.report else liveness.detail
        return Progress(transitions.running(record, request, progress or "starting", now), liveness.look_again)

    if run.result.ending == "outdated":
        context.shared(Revisions).forget(context.obj)
    longest_pause = timedelta(seconds=context.settings.of(EnvironmentSettings).sync_period)
    record = transitions.finished(record, request, run.result, now, longest_pause)
    record = msgspec.structs.replace(record, history=history.with_run(record.history, run, now))
    if run.report and run.result.ending == "done" and run.result.outputs is not None:
        record = msgspec.structs.replace(record, last_applied_commit=run.report.commit)
    await _keep(context, request, run.result, record)
    if key := errands.annotation(request, objects.annotations(context.obj)):
        with step("cannot remove the annotation"):
            await context.patch({"metadata": {"annotations": {key: None}}})
    return Progress(record, look_again=now)


async def _keep(context: Context, request: Request, result: Result, record: EnvironmentStatus) -> None:
    """Store the parts of a result that are secret."""
    name, children = request.environment, context.children
    if result.outputs is not None or result.may_have_applied:
        stored = Store.of(children.get(SECRET, store.secret_name(name)))
        given = {*reviews.to_hide(request.secrets, request.variables, request.env), *request.earlier_secrets}
        stored = replace(
            stored,
            outputs=stored.outputs if result.outputs is None else result.outputs,
            secrets=tuple(sorted(given)) if result.state_secrets is None else result.state_secrets,
            lineage=record.state_lineage,
        )
        await children.apply([stored.secret(name, request.labels)])
    earlier = children.get(SECRET, plans.secret_name(name))
    if result.review:
        listed, waiting = [each.number for each in record.history], record.plan.run if record.plan else 0
        await children.apply([plans.with_review(earlier, result.review, name, request.labels, listed, waiting)])
    elif earlier and not objects.controller(earlier):  # from a backup, which did not bring the history back
        await children.delete(earlier)


async def _clear_pushed_state(context: Context) -> None:
    children = context.children
    for piece in [child for child in children.all() if unsaved.is_piece(child) and not child.get("data")]:
        await children.delete(piece)


async def _ensure(context: Context, run: Run) -> Liveness:
    if run.report is None and await _is_overtaken(context, run.request):
        raise OutdatedError
    if (
        run.request.runner
        != context.settings.of(EnvironmentSettings).runner_for(in_cluster=context.client.credentials.in_cluster)
        and run.report is None
    ):
        return Liveness(is_over=True, detail="the operator now has another --runner")
    if run.report is None and run.request.runner == "job" and _has_another_template(context, run.request):
        return Liveness(is_over=True, detail="spec.infra.job has changed")  # its pod may never be scheduled
    try:
        return await launchers.named(context, run.request.runner).ensure(context, run)
    except StepError as error:
        if run.report is None and error.stalled:  # a new run can do better than this one
            return Liveness(is_over=True, detail=str(error))
        raise


def _has_another_template(context: Context, request: Request) -> bool:
    written = objects.dig(context.obj, "spec", "infra", "job")
    return request.infra.job != (None if written is None else models.decode(written, api.JobTemplate, "spec.infra.job"))


async def _is_overtaken(context: Context, request: Request) -> bool:
    """Whether a run of this number has ended already. A request can be made late, from an old view of the spec.

    No other run starts while this one's Secret exists, so a live read settles it.
    """
    live = await context.client.get(api.ENVIRONMENT, *objects.Key.of(context.obj))
    return live is None or objects.dig(live, "status", "lastRun", default=0) >= request.number


async def _closed(context: Context, run: Run, detail: str) -> Run:
    """Write the result in the runner's place. This fails if the runner has written anything that we have not seen."""
    if run.report is None:
        report = Report(at=context.now, result=Result(ending="passing", message=f"the runner did not start: {detail}"))
    else:
        result = Result(
            ending="interrupted",
            message=f"interrupted: {detail}",
            may_have_applied=not run.request.only_check,
            killed_apply=run.report.creations,
        )
        report = msgspec.structs.replace(run.report, at=context.now, result=result)
    return Run.of(await context.client.patch_if_unchanged(SECRET, run.secret, runs.reporting(report)))
