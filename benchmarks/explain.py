"""How long a cause takes from Kubernetes' first sign of it to the Ready message, and a deleted child to come back."""

import asyncio
import contextlib
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support import build, failures
from tests.support.fixtures import with_crds
from tests.support.programs import killed_after, start
from tests.support.space import Space, ready
from trimtab.kube import objects, watch
from trimtab.kube.client import Query, connect
from trimtab.kube.kinds import EVENT, NAMESPACE, POD, SERVICE
from trimtab.local import cluster
from trimtab.workloads.kinds import WORKLOAD

MAX_SECONDS = 5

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


async def repair(space):
    old = await space.until(SERVICE)
    began = time.monotonic()
    await space.client.delete(SERVICE, old)
    await space.until(SERVICE, lambda service: objects.uid(service) != objects.uid(old))
    return time.monotonic() - began


async def measure(local):
    operator = await start("run", "--kubeconfig", local.kubeconfig, stderr=subprocess.DEVNULL)
    async with killed_after(operator), connect(local.kubeconfig, user_agent="benchmark") as client:
        space = await Space.new(local, client)
        await space.apply(build.workload())
        await space.reaches("Ready")
        repairs = [await repair(space) for _ in range(20)]
        print(f"a deleted Service is back after {statistics.median(repairs) * 1000:.0f} ms (median of {len(repairs)})")

        lags = []
        for name, failure in failures.FAILURES.items():
            space = await Space.new(local, client)
            lags.append(await lag(space, failure))
            print(f"{lags[-1]:5.2f} s  {name}")
            await client.delete(NAMESPACE, await client.get(NAMESPACE, None, space.name))
    print(f"median {statistics.median(lags):.2f} s, slowest {max(lags):.2f} s (at most {MAX_SECONDS} s)")
    return max(lags)


def main():
    if cluster.default_node() is not cluster.Node.REAL:
        return print("skipped: this needs the real node, which takes root on Linux")
    with tempfile.TemporaryDirectory() as folder, cluster.up(Path(folder), cluster.Node.REAL) as local:
        sys.exit(asyncio.run(measure(with_crds(local))) > MAX_SECONDS)


if __name__ == "__main__":
    main()
