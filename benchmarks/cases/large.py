"""10,000 workloads: growth from 1,000, a restart, an edit during the resync, and idling."""

import asyncio
import time
from dataclasses import dataclass

from benchmarks import convergence, operators, reaction
from benchmarks import site as sites
from benchmarks.audit import Audit
from benchmarks.findings import Findings, Profile, Row, at_most, say, under
from benchmarks.operators import Operator
from benchmarks.options import Options
from benchmarks.site import Site
from trimtab.kube.client import Query, connect
from trimtab.kube.kinds import CONFIG_MAP, DEPLOYMENT, SERVICE
from trimtab.workloads.kinds import WORKLOAD

_IDLE_SECONDS = 21  # three in a row see every watch renewed, and whatever is done once a minute
_MORE_SIZES = (100, 3000)  # for the plot


@dataclass(frozen=True)
class _Restart:
    ready_seconds: float
    edit_seconds: float
    writes: int
    megabytes: float


async def run(options: Options) -> Findings:
    tenth, count = options.sized(1000), options.sized(10_000)
    others = [await convergence.fill_a_new_cluster(options, options.sized(size)) for size in _MORE_SIZES]
    small, large = [], []
    for _ in range(options.fills - 1):
        small.append(await convergence.fill_a_new_cluster(options, tenth))
        large.append(await convergence.fill_a_new_cluster(options, count))
    small.append(await convergence.fill_a_new_cluster(options, tenth))

    lists, restarts, idle = [], [], []
    async with sites.new(options) as site:
        large.append(await convergence.fill(site, count))
        for number in range(options.rounds):
            lists.append(await _list(site))
            async with reaction.stopwatch(site) as clock:
                audit = Audit(site)
                async with operators.trimtab(site, "restart") as operator:
                    restarts.append(await _restart(operator, audit, clock, convergence.name(count - 1 - number)))
                    if number == options.rounds - 1:
                        idle = [await _idle(site, operator) for _ in range(options.rounds)]

    name, cpu = f"{count:,} workloads", [[each.cpu_seconds for each in runs] for runs in (large, small)]
    rows = [
        Row(f"{name}: peak memory", "MB", [each.megabytes for each in large], at_most(250)),
        Row(f"{name}: CPU", "s", cpu[0], at_most(11), f"{tenth:,}", cpu[1]),
        Row(f"restart over {name}: peak memory", "MB", [each.megabytes for each in restarts], at_most(250)),
        Row("the same: writes", "", [each.writes for each in restarts], at_most(0), worst=True),
        Row("the same: until ready", "s", [each.ready_seconds for each in restarts], at_most(2), "listing", lists),
        Row("the same: one edit during the resync", "s", [each.edit_seconds for each in restarts], at_most(1)),
        Row(f"idle with {name}: CPU", "% of a core", [share for share, _ in idle], under(1), worst=True),
        Row("the same: requests but watches and the Lease", "", [n for _, n in idle], at_most(0), worst=True),
    ]
    growth = [_per_workload(few, tenth) | _per_workload(many, count) for few, many in zip(small, large, strict=True)]
    points = [each.point("Trimtab") for each in (*others, *small, *large)]
    return Findings(rows, points, [Profile("CPU for each workload", growth, "ms")])


def _per_workload(run: convergence.Run, count: int) -> dict[str, float]:
    sides = {"Trimtab": run.cpu_seconds, "the API server and etcd": run.server_cpu_seconds}
    return {f"{side}, of {count:,}": 1000 * seconds / count for side, seconds in sides.items()}


async def _list(site: Site) -> float:
    """The four kinds side by side, in the operator's pages, without decoding an object."""

    async def pages(kind):
        async for _ in client.pages(Query(kind)):
            pass

    async with connect(site.account / "kubeconfig") as client:
        began = time.monotonic()
        await asyncio.gather(*map(pages, (WORKLOAD, DEPLOYMENT, SERVICE, CONFIG_MAP)))
        seconds = time.monotonic() - began
    say(f"listing: {seconds:.1f} s")
    return seconds


async def _restart(operator: Operator, audit: Audit, clock: reaction.Stopwatch, edited: str) -> _Restart:
    """The edit is of a workload at the very end of the queue. Its own writes are the only ones that do not count."""
    ready = await operator.logged("started")
    await clock.edit(edited, "busybox:edited")
    handled, cpu = time.time(), operator.cpu_seconds
    await operator.quiet()
    writes = [r for r in audit.requests() if r.is_write and r.resource != "leases" and not r.name.startswith(edited)]
    done = _Restart(ready - operator.began, handled - ready, len(writes), operator.peak_megabytes)
    say(
        f"restart: ready after {done.ready_seconds:.1f} s, the edit {done.edit_seconds:.2f} s later, "
        f"with {operator.cpu_seconds - cpu:.1f} s of CPU still to go; {done.megabytes:.0f} MB; writes: {writes[:3]}"
    )
    return done


async def _idle(site: Site, operator: Operator) -> tuple[float, int]:
    audit, began, before = Audit(site), time.monotonic(), operator.cpu_seconds
    await asyncio.sleep(max(_IDLE_SECONDS * site.options.scale, 2))
    share = 100 * (operator.cpu_seconds - before) / (time.monotonic() - began)
    others = [r for r in audit.requests() if r.verb != "watch" and r.resource != "leases"]
    say(f"idle: {share:.2f}% of a core; other requests: {others[:3]}")
    return share, len(others)
