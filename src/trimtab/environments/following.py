"""Following the run that is under way, up to its result."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from trimtab.environments import api, launchers, ledger, memory, runs
from trimtab.environments.launchers.base import Life
from trimtab.environments.ledger import Record
from trimtab.environments.memory import Memory
from trimtab.environments.revisions import Revisions
from trimtab.environments.runs import Report, Request, Result, Run
from trimtab.kube import objects
from trimtab.kube.kinds import CONFIG_MAP, JOB, SECRET
from trimtab.runtime.context import Context
from trimtab.runtime.failures import OutdatedError, StepError, step
from trimtab.runtime.packing import DamagedError


@dataclass(frozen=True, slots=True)
class Followed:
    record: Record
    look_again: datetime | None


async def current(context: Context, record: Record) -> Run | None:
    """The run whose result the status does not have yet. An earlier one is cleared away."""
    secret = context.children.get(SECRET, runs.secret_name(objects.name(context.obj)))
    if secret is None:
        return None
    try:
        run = Run.of(secret)
    except DamagedError:
        run = None
    if run and (run.request.number > record.last_run or (run.report and run.result is None)):
        return run
    with step("cannot clear away the last run"):
        for job in (child for child in context.children.all() if objects.is_of(child, JOB)):
            await context.client.delete(JOB, job)
        await context.client.delete(SECRET, secret)
    raise OutdatedError  # until the cache agrees


async def follow(context: Context, run: Run, record: Record, now: datetime) -> Followed:
    life = Life()
    if run.result is None:
        with step("cannot follow the run"):
            life = await _tend(context, run)
            if life.is_over:
                run = await _closed(context, run, life.detail)
    name, request = objects.name(context.obj), run.request
    if run.report and run.report.log:
        await context.children.apply([memory.log(context.children.get(CONFIG_MAP, memory.log_name(name)), run)])
    if run.result is None:
        progress = run.report.progress if run.report else life.detail
        return Followed(ledger.running(record, request, progress or "starting", now), life.look_again)

    if run.result.outputs is not None:
        remembered = Memory.of(context.children.get(SECRET, memory.secret_name(name)))
        await context.children.apply([replace(remembered, outputs=run.result.outputs).secret(name, request.labels)])
    if run.result.ending == "outdated":
        context.shared(Revisions).forget(context.obj)
    longest_pause = timedelta(seconds=context.settings.environments.sync_period)
    return Followed(ledger.finished(record, request, run.result, now, longest_pause), look_again=now)


async def _tend(context: Context, run: Run) -> Life:
    if run.report is None and await _is_overtaken(context, run.request):
        raise OutdatedError
    if (
        run.request.runner != context.settings.environments.runner_for(in_cluster=context.client.credentials.in_cluster)
        and run.report is None
    ):
        return Life(is_over=True, detail="the operator now has another --runner")
    try:
        return await launchers.named(context, run.request.runner).tend(context, run)
    except StepError as error:
        if run.report is None and error.stalled:  # a new run can do better than this one
            return Life(is_over=True, detail=str(error))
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
