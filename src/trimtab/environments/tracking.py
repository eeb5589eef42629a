"""Following the run that is under way, up to its result."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import msgspec

from trimtab.environments import api, launchers
from trimtab.environments.api import EnvironmentStatus
from trimtab.environments.code.revisions import Revisions
from trimtab.environments.execution import runs
from trimtab.environments.execution.runs import Report, Request, Result, Run
from trimtab.environments.launchers.base import Liveness
from trimtab.environments.results import store
from trimtab.environments.results.store import Store
from trimtab.environments.scheduling import transitions
from trimtab.environments.settings import EnvironmentSettings
from trimtab.kube import objects
from trimtab.kube.kinds import CONFIG_MAP, JOB, SECRET
from trimtab.runtime.controller.context import Context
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
        if run.report and run.report.state_secret:
            record = msgspec.structs.replace(record, state_secret=run.report.state_secret)
        progress = run.report.progress if run.report else liveness.detail
        return Progress(transitions.running(record, request, progress or "starting", now), liveness.look_again)

    if run.result.outputs is not None:
        stored = Store.of(context.children.get(SECRET, store.secret_name(name)))
        await context.children.apply([replace(stored, outputs=run.result.outputs).secret(name, request.labels)])
    if run.result.ending == "outdated":
        context.shared(Revisions).forget(context.obj)
    longest_pause = timedelta(seconds=context.settings.of(EnvironmentSettings).sync_period)
    return Progress(transitions.finished(record, request, run.result, now, longest_pause), look_again=now)


async def _ensure(context: Context, run: Run) -> Liveness:
    if run.report is None and await _is_overtaken(context, run.request):
        raise OutdatedError
    if (
        run.request.runner
        != context.settings.of(EnvironmentSettings).runner_for(in_cluster=context.client.credentials.in_cluster)
        and run.report is None
    ):
        return Liveness(is_over=True, detail="the operator now has another --runner")
    try:
        return await launchers.named(context, run.request.runner).ensure(context, run)
    except StepError as error:
        if run.report is None and error.stalled:  # a new run can do better than this one
            return Liveness(is_over=True, detail=str(error))
        raise


async def _is_overtaken(context: Context, request: Request) -> bool:
    """Whether a run of this number has ended already. A request can be made late, from an old view of the spec.

    No other run starts while this one's Secret exists, so a live read settles it.
    """
    live = await context.client.get(api.ENVIRONMENT, *objects.Key.of(context.obj))
    return live is None or objects.dig(live, "status", "lastRun", default=0) >= request.number


async def _closed(context: Context, run: Run, detail: str) -> Run:
    """Write the result in the runner's place. This fails if the runner has written anything that we have not seen."""
    if run.report is None:
        result = Result(ending="passing", message=f"the runner did not start: {detail}")
    else:
        result = Result(ending="interrupted", message=f"interrupted: {detail}", may_have_applied=True)
    report = Report(at=context.now, log=run.report.log if run.report else (), result=result)
    return Run.of(await context.client.patch_if_unchanged(SECRET, run.secret, runs.reporting(report)))
