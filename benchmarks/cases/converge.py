"""1,000 new workloads, then edits and drift, beside pre-rendered writes and kopf."""

import asyncio
import statistics
from dataclasses import dataclass

from benchmarks import convergence, operators, reaction
from benchmarks import site as sites
from benchmarks.audit import Audit
from benchmarks.baselines import prerendered
from benchmarks.convergence import Run
from benchmarks.findings import Findings, InvalidRunError, Profile, Row, at_most, say, under
from benchmarks.options import Options

_SAMPLES = 200
_PAUSE = 0.015  # for the status write that follows one sample, so that it does not delay the next


@dataclass(frozen=True)
class _Round:
    run: Run
    milliseconds: dict[str, list[float]]
    repair: dict[str, float]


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
    sides = {"Trimtab": ours, "kopf": kopfs}
    points = [each.run.point(side) for side, rounds in sides.items() for each in rounds]
    profiles = [Profile(f"{name}, pre-rendered", list(map(_parts_of_a_run, limits)))]
    profiles += [Profile(f"{name} by {side}", [_parts_of_a_run(r.run) for r in done]) for side, done in sides.items()]
    profiles += [Profile(f"a repair by {side}", [r.repair for r in done], "ms") for side, done in sides.items()]
    return Findings(rows, points, profiles)


async def _limit(options: Options, count: int) -> Run:
    async with sites.new(options) as site:
        done = await prerendered.send(site, await convergence.create_workloads(site, count))
    say(f"pre-rendered: {done}")
    return done


async def _operate(options: Options, count: int, start) -> _Round:
    names = [convergence.name(number) for number in range(min(count, _SAMPLES))]
    async with sites.new(options) as site:
        await convergence.create_workloads(site, count)
        audit, with_server = Audit(site), convergence.server_meter(site)
        async with start(site, "converge") as operator:
            expected = dict.fromkeys(convergence.EACH_WORKLOAD, count)
            done = with_server(await convergence.converged(operator, audit, expected))
            async with reaction.stopwatch(site) as clock:
                edits = [await _sample(clock.edit, name) for name in names]
                audits = Audit(site, "admin"), Audit(site)
                drifts = [await _sample(clock.drift, name) for name in names]
        repair = _parts_of_a_repair(*audits)
    times = {"spec edit to child updated": edits, "drift to repair": drifts}
    medians = " and ".join(f"{statistics.median(each):.1f}" for each in times.values())
    say(f"{start.__name__}: {done}; it reacts in {medians} ms")
    return _Round(done, times, repair)


def _parts_of_a_run(run: Run) -> dict[str, float]:
    return {
        "until the first write": run.start_seconds,
        "CPU of the writer": run.cpu_seconds,
        "CPU of the API server and etcd": run.server_cpu_seconds,
    }


def _parts_of_a_repair(*audits: Audit) -> dict[str, float]:
    """In milliseconds, from the requests of the one who edits and of the one who repairs."""
    edits, repairs = (
        {r.name: r for r in reversed(audit.requests()) if r.is_write and r.resource == "deployments"}
        for audit in audits
    )
    parts = {
        "the API server serves the edit": [edit.ended - edit.began for edit in edits.values()],
        "the operator hears of it and answers": [repairs[name].began - edit.ended for name, edit in edits.items()],
        "the API server serves the repair": [repairs[name].ended - repairs[name].began for name in edits],
    }
    return {part: 1000 * statistics.median(seconds) for part, seconds in parts.items()}


async def _sample(measure, name: str) -> float:
    await asyncio.sleep(_PAUSE)
    return await measure(name, "busybox:edited") * 1000


def _percentile(samples: list[float], percent: int) -> float:
    return statistics.quantiles(samples, n=100, method="inclusive")[percent - 1] if samples[1:] else samples[0]
