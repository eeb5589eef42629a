"""From the leader's end to a repair by the standby, with 1,000 workloads in its cache."""

import signal
import time

from benchmarks import convergence, operators
from benchmarks import site as sites
from benchmarks.findings import Findings, Row, at_most, say
from benchmarks.options import Options
from benchmarks.site import Site
from trimtab.kube.kinds import SERVICE


async def run(options: Options) -> Findings:
    async with sites.new(options) as site:
        await convergence.fill(site, options.sized(1000))
        stopped = [await _taken_over(site, signal.SIGTERM) for _ in range(options.rounds)]
        killed = [await _taken_over(site, signal.SIGKILL) for _ in range(options.rounds)]
    return Findings(
        [
            Row("failover: clean stop to the standby's first repair", "s", stopped, at_most(3), worst=True),
            Row("failover: kill to the standby's first repair", "s", killed, at_most(20), worst=True),
        ]
    )


async def _taken_over(site: Site, how: signal.Signals) -> float:
    name = (await site.space.names(SERVICE))[-1]
    async with operators.trimtab(site, "leader") as leader:
        await leader.logged("leading")
        async with operators.trimtab(site, "standby") as standby:
            await standby.logged("standing by")
            await leader.quiet()
            began = time.monotonic()
            leader.process.send_signal(how)
            await leader.process.wait()
            await site.space.delete(SERVICE, name)
            await site.space.until(SERVICE, name=name)
            say(f"{how.name}: {(seconds := time.monotonic() - began):.2f} s")
            return seconds
