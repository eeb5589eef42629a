"""An operator for 100 listed namespaces with a workload each, beside one for 10."""

import asyncio
import time

from benchmarks import operators
from benchmarks import site as sites
from benchmarks.findings import Findings, Row, at_most, say
from benchmarks.options import Options
from tests.support import build
from tests.support.space import Space
from trimtab.runtime import status
from trimtab.workloads.kinds import WORKLOAD


async def run(options: Options) -> Findings:
    few, many = options.sized(10), options.sized(100)
    runs = {count: [await _served(options, count) for _ in range(options.rounds)] for count in (few, many)}
    seconds = {count: [each[0] for each in found] for count, found in runs.items()}
    return Findings(
        [
            Row(
                f"{many} listed namespaces: until all are served",
                "s",
                seconds[many],
                at_most(3),
                str(few),
                seconds[few],
            ),
            Row("the same: peak memory", "MB", [each[1] for each in runs[many]], at_most(200)),
        ]
    )


async def _served(options: Options, count: int) -> tuple[float, float]:
    async with sites.new(options) as site:
        spaces = [await Space.new(site.cluster, site.client) for _ in range(count)]
        for space in spaces:
            await space.apply(build.workload())
        async with operators.trimtab(site, "namespaces", "-n", ",".join(space.name for space in spaces)) as operator:
            await asyncio.gather(*(space.until(WORKLOAD, status.is_current, patience=600) for space in spaces))
            seconds = time.time() - operator.began
            for space in spaces:  # by then every watch is open, and counts towards the memory
                await space.edit(WORKLOAD, {"spec": {"progressDeadlineSeconds": 99}})
                await space.until(WORKLOAD, status.is_current)
            found = seconds, operator.peak_megabytes
    say(f"{count} namespaces: {found[0]:.1f} s, {found[1]:.0f} MB")
    return found
