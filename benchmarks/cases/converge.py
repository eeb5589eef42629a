"""1,000 new workloads, then edits and drift, beside pre-rendered writes and kopf."""

import asyncio
import statistics
from dataclasses import dataclass

from benchmarks import convergence, operators, reaction
from benchmarks import site as sites
from benchmarks.audit import Audit
from benchmarks.baselines import prerendered
from benchmarks.convergence import Run
from benchmarks.findings import Findings, InvalidRunError, Row, at_most, say, under
from benchmarks.options import Options

_SAMPLES = 200
_PAUSE = 0.015  # for the status write that follows one sample, so that it does not delay the next


@dataclass(frozen=True)
class _Round:
    run: Run
    milliseconds: dict[str, list[float]]


async def run(options: Options) -> Findings:
    count, limits, ours, kopfs = options.sized(1000), [], [], []
    for _ in range(options.rounds):
        limits.append(await _limit(options, count))
        ours.append(await _operate(options, count, operators.trimtab))
        kopfs.append(await _operate(options, count, operators.kopf))
        if limits[-1].writes.keys() != ours[-1].run.writes.keys() or limits[-1].writes - ours[-1].run.writes:
            raise InvalidRunError(f"the limit wrote {limits[-1].writes}, and Trimtab {ours[-1].run.writes}")

    def beside_kopf(what, unit, read, target):
        return Row(what, unit, list(map(read, ours)), target, "kopf", list(map(read, kopfs)))

    name, seconds = f"{count:,} workloads", [each.run.seconds for each in ours]
    rows = [
        Row(f"{name}: wall time", "s", seconds, at_most(1.2), "pre-rendered", [each.seconds for each in limits]),
        beside_kopf(f"{name}: wall time", "s", lambda each: each.run.seconds, under(1)),
        beside_kopf(f"{name}: CPU", "s", lambda each: each.run.cpu_seconds, at_most(1 / 3)),
        Row(f"{name}: peak memory", "MB", [each.run.megabytes for each in ours], at_most(90)),
    ]
    rows += [
        beside_kopf(f"{what}, p{n}", "ms", lambda each, w=what, n=n: _percentile(each.milliseconds[w], n), at_most(1))
        for what in ours[0].milliseconds
        for n in (50, 99)
    ]
    return Findings(rows, [*(each.run.point("Trimtab") for each in ours), *(each.run.point("kopf") for each in kopfs)])


async def _limit(options: Options, count: int) -> Run:
    async with sites.new(options) as site:
        done = await prerendered.send(site, await convergence.create_workloads(site, count))
    say(f"pre-rendered: {done}")
    return done


async def _operate(options: Options, count: int, start) -> _Round:
    names = [convergence.name(number) for number in range(min(count, _SAMPLES))]
    async with sites.new(options) as site:
        await convergence.create_workloads(site, count)
        audit = Audit(site)
        async with start(site, "converge") as operator:
            done = await convergence.converged(operator, audit, dict.fromkeys(convergence.EACH_WORKLOAD, count))
            async with reaction.stopwatch(site) as clock:
                measures = {"spec edit to child updated": clock.edit, "drift to repair": clock.drift}
                times = {what: [await _sample(each, name) for name in names] for what, each in measures.items()}
    medians = " and ".join(f"{statistics.median(each):.1f}" for each in times.values())
    say(f"{start.__name__}: {done}; it reacts in {medians} ms")
    return _Round(done, times)


async def _sample(measure, name: str) -> float:
    await asyncio.sleep(_PAUSE)
    return await measure(name, "busybox:edited") * 1000


def _percentile(samples: list[float], percent: int) -> float:
    return statistics.quantiles(samples, n=100, method="inclusive")[percent - 1] if samples[1:] else samples[0]
