"""Timing an operator from its start until many new objects have their children and their status."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

from benchmarks import operators
from benchmarks import site as sites
from benchmarks.audit import Audit
from benchmarks.findings import InvalidRunError, Point, say
from benchmarks.operators import Operator
from benchmarks.options import Options
from benchmarks.site import SPACE, Site
from tests.support import build
from trimtab.kube.objects import Object
from trimtab.local.state import State
from trimtab.workloads.kinds import WORKLOAD

STATUS = f"{WORKLOAD.plural}/status"
EACH_WORKLOAD = ("configmaps", "deployments", "services", STATUS)

_GIVE_UP_AFTER = 30  # seconds without a write


@dataclass(frozen=True)
class Run:
    seconds: float
    writes: Counter[str]  # by resource
    children: int
    start_seconds: float  # until the first write
    cpu_seconds: float = 0
    megabytes: float = 0
    server_cpu_seconds: float = 0

    def __str__(self) -> str:
        used = f", {self.cpu_seconds:.2f} s of CPU, {self.megabytes:.0f} MB" if self.megabytes else ""
        return f"{self.seconds:.1f} s, {self.writes.total():,} writes{used}"

    def point(self, side: str) -> Point:
        return Point(side, self.children // 3, self.cpu_seconds, self.megabytes)


def name(number: int) -> str:
    return f"app-{number:05}"


async def create_workloads(site: Site, count: int) -> list[Object]:
    """Each has one container with a port, a probe and a file."""
    return await site.create(WORKLOAD, (build.workload(name=name(number)) for number in range(count)))


def written(audit: Audit, began: float, expected: dict[str, int]) -> Run | None:
    """None until that many objects of each resource are written. It ends with the last one's first write."""
    writes = [r for r in audit.requests() if r.is_write and r.namespace == SPACE]
    first = {(r.resource, r.name): r.ended for r in reversed(writes) if r.code < 300 and r.resource in expected}
    if Counter(resource for resource, _ in first) != Counter(expected):
        return None
    children = {(r.resource, r.name) for r in writes if r.code == 201 and r.resource != "events"}
    start = min(r.began for r in writes) - began
    return Run(max(first.values()) - began, Counter(r.resource for r in writes), len(children), start)


async def converged(operator: Operator, audit: Audit, expected: dict[str, int]) -> Run:
    """CPU and memory count until it is quiet, so they include the echoes of its own writes."""
    while True:
        await operator.quiet()
        if run := await asyncio.to_thread(written, audit, operator.began, expected):
            return replace(run, cpu_seconds=operator.cpu_seconds, megabytes=operator.peak_megabytes)
        writes = [r for r in audit.requests() if r.is_write and r.namespace == SPACE]
        if time.time() - (writes[-1].ended if writes else operator.began) > _GIVE_UP_AFTER:
            found = dict(Counter((r.resource, r.code) for r in writes))
            raise InvalidRunError(f"expected {expected}, and saw {found}: {operator.log.read_text()[-2000:]}")


def server_meter(site: Site) -> Callable[[Run], Run]:
    """A function that adds to a run the CPU that the API server and etcd have used since now."""
    pids = [int(State(site.cluster.directory).pid(name).read_text()) for name in ("kube-apiserver", "etcd")]
    before = sum(map(operators.cpu_seconds, pids))
    return lambda run: replace(run, server_cpu_seconds=sum(map(operators.cpu_seconds, pids)) - before)


async def fill(site: Site, count: int) -> Run:
    """Create that many workloads, and have Trimtab converge them."""
    await create_workloads(site, count)
    audit, with_server = Audit(site), server_meter(site)
    async with operators.trimtab(site, f"workloads-{count}") as operator:
        run = await converged(operator, audit, dict.fromkeys(EACH_WORKLOAD, count))
    say(f"{count:,} workloads: {run}")
    return with_server(run)


async def fill_a_new_cluster(options: Options, count: int) -> Run:
    async with sites.new(options) as site:
        return await fill(site, count)
