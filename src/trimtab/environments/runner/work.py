"""Doing what a request asks. However that ends, there is a result."""

import asyncio
import traceback
from pathlib import Path

import msgspec
from msgspec.structs import replace

from trimtab.environments import azure
from trimtab.environments.code import sources
from trimtab.environments.code.commits import Log
from trimtab.environments.errors import PassingError, RunError
from trimtab.environments.execution.runs import Request, Result
from trimtab.environments.runner.infrastructure import Infrastructure
from trimtab.environments.runner.reporter import Reporter
from trimtab.environments.runner.tofu import LockedError
from trimtab.environments.runner.workdir import Workdir
from trimtab.environments.spec import environment
from trimtab.environments.transcript import Transcript
from trimtab.errors import TrimtabError
from trimtab.kube.client import connect
from trimtab.runtime import tasks


async def carry_out(reporter: Reporter, workdir: Workdir, stop: asyncio.Event) -> Result:
    request, transcript = reporter.request, reporter.transcript
    infrastructure = Infrastructure(reporter, workdir)
    results: list[Result] = []

    async def work() -> None:
        try:
            results.append(await _do(reporter, workdir, infrastructure))
        except Exception as error:
            results.append(_failure(error, transcript))

    azure.LOGIN.set(request.azure_login)
    await tasks.race(work(), stop.wait(), asyncio.sleep(request.timeout))
    if results:
        result = results[0]
    elif stop.is_set():
        result = Result(ending="interrupted", message=f"interrupted during: {transcript.progress}")
    else:
        message = f"stopped after {request.timeout:.0f} s, during: {transcript.progress}. Raise spec.infra.timeout"
        result = Result(ending="failed" if infrastructure.has_applied else "passing", message=message)
    if infrastructure.has_applied and result.ending != "done":
        result = await infrastructure.after_a_broken_apply(result)
    return replace(
        result,
        may_have_applied=infrastructure.has_applied,
        state_secret=infrastructure.state_secret,
        review=infrastructure.review,
    )


async def _do(reporter: Reporter, workdir: Workdir, infrastructure: Infrastructure) -> Result:
    request, transcript = reporter.request, reporter.transcript
    is_terraform, log = request.type in ("Infra", "Destroy"), Log()
    if source := request.source:
        if request.preview and (problem := environment.why_no_preview(source)):
            raise RunError(problem)
        transcript.say("fetching the source")
        field, roots = request.source_field, [Path(root) for root in request.source_roots]
        log = await sources.fetch(source, workdir.tree, field, roots, request.last_applied_commit)
        reporter.know(commit=log.head.id if log.head else "", author=log.head.author if log.head else "")
        main = request.infra.main if is_terraform else None
        digest = await asyncio.to_thread(sources.digest, workdir.tree, source.area, field, main)
        if request.source_digest not in ("", digest):
            return Result(ending="outdated", message="the source is not the one that the operator saw")
    if is_terraform:
        return await infrastructure.converge(log)

    (cluster,) = request.clusters
    if request.type == "AKSPool":
        assert request.azure_login
        return Result(
            ending="done", message=await azure.upgrade_pools(request.azure_login, request.infra, cluster, transcript)
        )

    from trimtab.environments import addons
    from trimtab.environments.addons import preflight  # slow to import, and a plan needs neither

    async with connect(_target(request, workdir, transcript), user_agent="trimtab-addons") as client:
        if request.type == "Addons":
            return Result(ending="done", message=await addons.install(client, workdir.tree, cluster.addons, transcript))
        return Result(ending="done", message=await preflight.check(client, request.preflight_image, transcript))


def _target(request: Request, workdir: Workdir, transcript: Transcript) -> Path:
    assert request.kubeconfig
    transcript.hide(*(value for key, value in request.kubeconfig["users"][0]["user"].items() if key != "username"))
    path = workdir.folder / "target"
    path.write_bytes(msgspec.json.encode(request.kubeconfig))
    return path


def _failure(error: Exception, transcript: Transcript) -> Result:
    if isinstance(error, LockedError):
        return Result(ending="passing", message=str(error), lock=error.lock)
    if isinstance(error, RunError):
        return Result(ending="passing" if isinstance(error, PassingError) else "failed", message=str(error))
    if isinstance(error, TrimtabError | OSError):
        return Result(ending="passing", message=str(error))
    # Only the places and the type: the text of an unforeseen error could hold anything.
    transcript.note("".join(traceback.format_tb(error.__traceback__)))
    message = f"the runner failed with {type(error).__name__}. This is a bug; `trimtab logs` has the details"
    return Result(ending="passing", message=message)
