"""How long the operator takes to converge many new workloads, beside the API server's own time for those writes."""

import argparse
import asyncio
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from collections import Counter
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from tests.support import build
from tests.support.fixtures import with_crds
from tests.support.programs import killed_after, start
from trimtab.kube import objects
from trimtab.kube.client import connect
from trimtab.kube.kinds import EVENT, NAMESPACE
from trimtab.local import cluster
from trimtab.runtime import converge, status
from trimtab.runtime.settings import Settings
from trimtab.workloads import controller
from trimtab.workloads.kinds import WORKLOAD
from trimtab.workloads.render import render
from trimtab.workloads.workload import Workload

SPACE = "bench"  # only writes in it count: at its start, the operator also reports on the built-in constraints
MAX_RATIO = 1.5
MAX_MEGABYTES = 120
WRITES_EACH = 7  # a ConfigMap, a Deployment and a Service, an Event for each, and the status


@dataclass
class Run:
    seconds: float
    writes: Counter
    megabytes: float = 0.0


async def concurrently(jobs):
    """As many at once as the operator has workers."""
    waiting = iter(jobs)

    async def worker():
        return [await job for job in waiting]

    return [result for part in await asyncio.gather(*(worker() for _ in range(Settings().workers))) for result in part]


async def create_workloads(local, count):
    async with connect(local.kubeconfig, user_agent="set-up") as client:
        await client.create(NAMESPACE, {"metadata": {"name": SPACE}})
        manifests = [build.workload(name=f"app-{number}") for number in range(count)]
        return await concurrently(
            client.create(WORKLOAD, m | {"metadata": m["metadata"] | {"namespace": SPACE}}) for m in manifests
        )


def prerendered(owner):
    """The requests that the operator sends for a new workload."""
    now, requests, references = datetime.now(UTC), [], []
    stamp = objects.format_time(now)
    for manifest in render(Workload.of(owner)).manifests:
        child = converge.as_child(manifest, owner)
        kind = next(kind for kind in controller.OWNS if kind.name == child["kind"])
        params = {"force": "true", "fieldManager": "trimtab"}
        requests.append(("PATCH", kind.path(SPACE, objects.name(child)), params, child, "apply-patch+yaml"))
        references.append(objects.reference(child) | {"uid": str(uuid.uuid4())})
        event = {
            "metadata": {"name": f"{objects.name(owner)}.{uuid.uuid4().hex[:16]}"},
            "involvedObject": objects.reference(owner) | {"namespace": SPACE},
            "type": "Normal",
            "reason": f"{kind.name} created",
            "message": f"created {objects.title(child)}",
            "source": {"component": WORKLOAD.name},
            "count": 1,
            "firstTimestamp": stamp,
            "lastTimestamp": stamp,
        }
        requests.append(("POST", EVENT.path(SPACE), {}, event, "json"))
    fields = {"resources": references, "replicas": 1, "readyReplicas": 0, "appliedRevision": "0" * 10}
    outcome = status.Outcome(status.State.RECONCILING, "Progressing", "Kubernetes has yet to act", fields=fields)
    synced = status.condition("Synced", True, "ReconcileSuccess", "")
    new = status.after(owner, replace(outcome, conditions=(synced,)), now)
    patch = [{"op": "add", "path": "/status", "value": new}]
    return [*requests, ("PATCH", WORKLOAD.path(SPACE, objects.name(owner), "status"), {}, patch, "json-patch+json")]


async def audited(local, began, expected):
    """Wait for that many writes in the API server's audit log, which also dates the last of them."""
    writes, partial = Counter(), ""
    with local.audit_log.open() as log:
        async with asyncio.timeout(600):
            while writes.total() < expected:
                await asyncio.sleep(0.5)
                *lines, partial = (partial + log.read()).split("\n")
                for entry in (json.loads(line) for line in lines if '"userAgent":"trimtab"' in line):
                    if entry["verb"] in ("create", "patch") and entry["objectRef"].get("namespace") == SPACE:
                        writes[entry["objectRef"]["resource"], entry["responseStatus"]["code"]] += 1
                        last = datetime.fromisoformat(entry["stageTimestamp"])
    return Run(last.timestamp() - began, writes)


async def by_hand(local, owners):
    scripts = [prerendered(owner) for owner in owners]
    async with connect(local.kubeconfig) as client:

        async def send(script):
            for method, path, params, body, form in script:
                await client.request(method, path, params=params, body=body, content_type=f"application/{form}")

        began = time.time()
        await concurrently(map(send, scripts))
    return await audited(local, began, len(owners) * WRITES_EACH)


async def by_operator(local, owners):
    began = time.time()
    async with killed_after(await start("run", "--kubeconfig", local.kubeconfig, stderr=subprocess.DEVNULL)) as process:
        run = await audited(local, began, len(owners) * WRITES_EACH)
        run.megabytes = peak_megabytes(process.pid)
    return run


def peak_megabytes(pid):
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024 / 1e6


def measure(way, count):
    with tempfile.TemporaryDirectory() as folder, cluster.up(Path(folder), cluster.Node.NONE, audit=True) as local:
        return asyncio.run(way(local, asyncio.run(create_workloads(with_crds(local), count))))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", type=int, default=1000)
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()

    ratios, peaks = [], []
    for _ in range(arguments.runs):
        limit, ours = measure(by_hand, arguments.workloads), measure(by_operator, arguments.workloads)
        if limit.writes != ours.writes:
            sys.exit(f"the writes differ, so the times cannot be compared: {limit.writes} and {ours.writes}")
        ratios.append(ours.seconds / limit.seconds)
        peaks.append(ours.megabytes)
        print(
            f"{ours.writes.total()} writes: pre-rendered {limit.seconds:.1f} s, operator {ours.seconds:.1f} s, "
            f"{ratios[-1]:.2f}x, {ours.megabytes:.0f} MB"
        )
    ratio, peak = statistics.median(ratios), max(peaks)
    print(f"median {ratio:.2f}x (at most {MAX_RATIO}x), peak {peak:.0f} MB (under {MAX_MEGABYTES} MB)")
    sys.exit(ratio > MAX_RATIO or peak >= MAX_MEGABYTES)


if __name__ == "__main__":
    main()
