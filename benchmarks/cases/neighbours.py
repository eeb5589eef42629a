"""An unrelated change, and the admission of pods, beside each load of another tenant. Also on 40% of a core."""

import asyncio
import contextlib
import functools
import itertools
import os
import signal
import statistics
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path

from benchmarks import operators
from benchmarks import site as sites
from benchmarks.findings import Findings, InvalidRunError, Row, at_most, say, under
from benchmarks.operators import Operator
from benchmarks.options import Options
from benchmarks.site import Site
from tests.support import build, component, neighbours, terraform
from tests.support.component import Component
from tests.support.space import Space
from trimtab.environments.api import ENVIRONMENT
from trimtab.kube.kinds import NAMESPACE, POD
from trimtab.local.cluster import Node

_SLOW_APPLY = 'resource "terraform_data" "a" {\n  provisioner "local-exec" { command = "sleep 600" }\n}'
_SHARE, _PERIOD = 0.4, 0.1  # as the kernel throttles a container

Change = Callable[[], Awaitable[object]]


async def run(options: Options) -> Findings:
    rows, losses = [], 0
    async with sites.new(options, Node.REAL) as site:
        slow = terraform.Repository(site.folder / "slow")
        slow.commit({"main.tf": _SLOW_APPLY})
        loads = [
            ("Environments on a git server that hangs", 32, neighbours.hanging_git, _applying),
            ("Environments with long local runs", 60, functools.partial(neighbours.many_runs, url=slow.url), _applying),
            ("shell reloads that hang", 40, neighbours.hanging_shell_reloads, _reloading),
            ("template triggers that hang", 12, neighbours.hanging_template_triggers, _reloading),
            ("edits of a 1 MB YAML file", 12, neighbours.large_files, _reloading),
            ("slow templates", 12, neighbours.slow_templates, _reloading),
            ("slow CUE schemas", 12, neighbours.slow_schemas, _reloading),
        ]
        flags = ("--webhook-addr", "127.0.0.1:0", "--runner", "local", "--source-root", site.folder)
        for what, size, load, unrelated in loads:
            tenant, other = [await Space.new(site.cluster, site.client) for _ in range(2)]
            async with operators.trimtab(site, "neighbours", *flags, "--workdir", site.folder / "work") as operator:
                await operator.logged("registered the webhook")
                change = await unrelated(site, other)
                alone = [await _timed(operator, change, options, is_held) for is_held in (False, True)]
                async with load(tenant, options.sized(size)):
                    for is_held, baseline in zip((False, True), alone, strict=True):
                        async with _admissions(other) as admissions:
                            times = await _timed(operator, change, options, is_held)
                        name = f"beside {options.sized(size)} {what}" + ", on 40% of a core" * is_held
                        p99 = statistics.quantiles(admissions, n=100, method="inclusive")[-1]
                        rows.append(Row(f"a change {name}", "s", times, at_most(2), "alone", baseline))
                        rows.append(Row("the same: creating a pod, p99", "ms", [p99], under(100)))
                        say(f"{name}: {statistics.median(times):.2f} s, {statistics.median(baseline):.2f} s alone")
                    if not await neighbours.unfinished(tenant):
                        raise InvalidRunError(f"the {what} ended before the change did")
                for space in (tenant, other):
                    await site.client.delete(NAMESPACE, await site.client.get(NAMESPACE, None, space.name))
                for space in (tenant, other):  # or their end would be part of the next load
                    await space.gone(NAMESPACE, space.name, patience=400)  # slow templates run to their limit first
                losses += operator.log.read_text().count("lost the lease")
    return Findings([*rows, Row("beside all of these: Leases lost", "", [losses], at_most(0))])


async def _reloading(site: Site, space: Space) -> Change:
    app, levels = await Component.start(space, component.toy(replicas=1)), itertools.count(2)
    await app.reaches("Ready")
    return lambda: app.change({"level": str(next(levels))})


async def _applying(site: Site, space: Space) -> Change:
    code, numbers = terraform.Repository(site.folder / space.name), itertools.count()
    code.commit({"main.tf": 'variable "a" {}\noutput "a" { value = var.a }'})

    async def change() -> None:
        await space.apply(terraform.environment(code.url, vars={"a": str(next(numbers))}), ENVIRONMENT)
        await space.reaches("Ready", kind=ENVIRONMENT)

    await change()
    return change


async def _timed(operator: Operator, change: Change, options: Options, is_held: bool) -> list[float]:
    times = []
    async with _held(operator.process.pid) if is_held else contextlib.nullcontext():
        for _ in range(options.rounds):
            began = time.monotonic()
            await change()
            times.append(time.monotonic() - began)
    return times


@contextlib.asynccontextmanager
async def _admissions(space: Space) -> AsyncIterator[list[float]]:
    """In milliseconds, dry runs of a pod's creation, which pass the webhook."""
    pod = {"metadata": {"namespace": space.name, "generateName": "a-"}, "spec": {"containers": [build.container()]}}
    times: list[float] = []

    async def create() -> None:
        while True:
            began = time.monotonic()
            await space.client.create(POD, pod, dry_run=True)
            times.append(1000 * (time.monotonic() - began))
            await asyncio.sleep(0.03)

    task = asyncio.create_task(create())
    try:
        yield times
    finally:
        task.cancel()


@contextlib.asynccontextmanager
async def _held(pid: int) -> AsyncIterator[None]:
    """The operator and its children share one core, and are stopped for the rest of each period."""
    cores = os.sched_getaffinity(0)

    def family(parent: int) -> list[int]:
        with contextlib.suppress(OSError):
            listed = (path.read_text().split() for path in Path(f"/proc/{parent}/task").glob("*/children"))
            return [parent, *(each for children in listed for child in children for each in family(int(child)))]
        return []

    def tell(members: list[int], number: signal.Signals, allowed: set[int] | None = None) -> None:
        for member in members:
            with contextlib.suppress(OSError):
                for thread in Path(f"/proc/{member}/task").iterdir() if allowed else ():
                    os.sched_setaffinity(int(thread.name), allowed)
                os.kill(member, number)

    async def throttle() -> None:
        while True:
            members = family(pid)
            tell(members, signal.SIGSTOP)
            try:
                await asyncio.sleep(_PERIOD * (1 - _SHARE))
            finally:
                tell(members, signal.SIGCONT)
            await asyncio.sleep(_PERIOD * _SHARE)

    tell(family(pid), signal.SIGCONT, {min(cores)})
    task = asyncio.create_task(throttle())
    try:
        yield
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
        tell(family(pid), signal.SIGCONT, cores)
