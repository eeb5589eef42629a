"""Addon jobs in kubectl-tmplt's format: templates to apply, waits, actions, and pruning what a job no longer has."""

import asyncio
from pathlib import Path

from trimtab.environments import api
from trimtab.environments.addons import actions, hashicorp, mkv, pruning, secrets, waits
from trimtab.environments.addons.failures import at
from trimtab.environments.addons.jobs import Job
from trimtab.environments.addons.rendering import Renderer
from trimtab.environments.addons.target import Target
from trimtab.environments.errors import RunError
from trimtab.environments.transcript import Transcript
from trimtab.kube.client import Client
from trimtab.kube.objects import Object


async def install(client: Client, tree: Path, addons: api.Addons, transcript: Transcript) -> str:
    """Run the jobs in order, and return the step's message. Nothing is changed unless all of them render."""
    if not addons.jobs:
        raise RunError("nothing applied: addons.jobs is empty; list a job file there")
    renderer = Renderer(tree, addons.x, await mkv.opened(tree, addons.mkv, transcript), transcript)
    jobs = await asyncio.to_thread(renderer.jobs, addons.jobs)

    target = Target(client)
    stores = [await pruning.Store.of(job, target) for job in jobs]
    for job, store in zip(jobs, stores, strict=True):
        await _run(job, store, renderer, target, transcript)
    # Only now is it known whether an object that left one job has moved to another.
    for store in reversed(stores):
        await store.prune(transcript)
    return f"kubectl-tmplt errors=0 added={target.added} changed={target.changed} deleted={target.deleted}"


async def _run(job: Job, store: pruning.Store, renderer: Renderer, target: Target, transcript: Transcript) -> None:
    fetched: Object = {}
    for step in job.steps:
        transcript.say(step.title)
        work = step.work or await asyncio.to_thread(renderer.work, job, step, fetched)
        with at(step.title):
            match work:
                case waits.Wait():
                    await waits.wait(work, target, transcript)
                case actions.GetSecret():
                    secret = await secrets.get(work, target.client, transcript)
                    fetched.setdefault(work.namespace, {})[work.name] = secret
                case actions.SetVault():
                    await hashicorp.write(work, step.forward, target, transcript)
                case _:
                    for manifest in work.manifests:
                        await store.apply(manifest, transcript)
