"""How long a failure's cause takes from Kubernetes' first sign of it to the Ready message."""

import asyncio
import contextlib
import json
import time

from benchmarks import operators
from benchmarks import site as sites
from benchmarks.findings import Findings, Row, at_most, say
from benchmarks.options import Options
from tests.support import build, failures
from tests.support.space import Space, ready
from trimtab.kube import watch
from trimtab.kube.client import Query
from trimtab.kube.kinds import EVENT, NAMESPACE, POD
from trimtab.local.cluster import Node
from trimtab.workloads.kinds import WORKLOAD

# By reason: what first appears in a pod's status, or in one of Kubernetes' own Events.
SIGNS = {
    "CrashLoop": ('"exitCode": 3',),
    "InitContainerFailed": ('"exitCode": 3',),
    "OutOfMemory": ("OOMKilled",),
    "ImagePullFailed": ("ErrImagePull", "Failed to pull"),
    "CannotStart": ("executable file not found",),
    "MissingSecret": ("not found",),
    "MissingKey": ("couldn't find key", "non-existent secret key"),
    "Progressing": ("statuscode: 404",),
    "Unschedulable": ("Insufficient cpu",),
    "UnboundClaim": ("not found",),
    "QuotaExceeded": ("exceeded quota",),
}


async def first_seen(space, kind, holds, listening):
    async with contextlib.aclosing(watch.follow(space.client, Query(kind, space.name))) as events:
        async for event in events:
            if isinstance(event, watch.ListFinished):
                await listening.wait()
            elif isinstance(event, watch.Changed) and holds(event.obj):
                return time.monotonic()
    return None


async def lag(space, failure):
    def shows_sign(obj):
        text = json.dumps(obj.get("status") or obj["message"])
        is_ours = obj.get("reportingComponent") == WORKLOAD.name
        return not is_ours and any(sign in text for sign in SIGNS[failure.reason])

    def names_cause(obj):
        return failure.words[0] in ready(obj).get("message", "")

    listening = asyncio.Barrier(4)
    signs = [asyncio.create_task(first_seen(space, kind, shows_sign, listening)) for kind in (POD, EVENT)]
    named = asyncio.create_task(first_seen(space, WORKLOAD, names_cause, listening))
    await listening.wait()
    await failures.prepare(space, failure)
    await space.apply(build.workload(failure.container, **failure.spec))
    async with asyncio.timeout(90):
        await named
        done, pending = await asyncio.wait(signs, return_when=asyncio.FIRST_COMPLETED)
    for task in pending:
        task.cancel()
    return named.result() - min(task.result() for task in done)


async def run(options: Options) -> Findings:
    lags = []
    async with sites.new(options, Node.REAL) as site, operators.trimtab(site, "explain") as operator:
        await operator.logged("leading")
        for name, failure in list(failures.FAILURES.items())[: options.sized(len(failures.FAILURES))]:
            space = await Space.new(site.cluster, site.client)
            lags.append(await lag(space, failure))
            say(f"{lags[-1]:5.2f} s  {name}")
            await site.client.delete(NAMESPACE, await site.client.get(NAMESPACE, None, space.name))
    return Findings([Row("a failure's first sign to its cause in the status", "s", lags, at_most(5), worst=True)])
