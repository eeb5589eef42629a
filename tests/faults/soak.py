"""A real `trimtab run` under churn and restarts of the API server. Its memory must stay flat."""

import asyncio
import contextlib
import itertools
import statistics
import subprocess
import time
from dataclasses import dataclass, field

from tests.faults import scenarios
from tests.faults.world import World
from tests.support import apps, build, component, flows, programs, terraform
from tests.support.space import PATIENCE
from trimtab.kube import objects
from trimtab.kube.errors import KubeError
from trimtab.kube.kinds import CONFIG_MAP, STATEFUL_SET
from trimtab.runtime import status

ALLOWED_GROWTH = 2.0  # MiB, from the second quarter of the run to the last. The first is for warming up
RESTARTS = 4


@dataclass
class Soak:
    samples: list[float] = field(default_factory=list)  # of the resident memory in MiB, evenly spaced
    objects: int = 0
    restarts: int = 0
    problems: list[str] = field(default_factory=list)

    @property
    def quarters(self):
        size = len(self.samples) / 4
        return [statistics.median(self.samples[int(i * size) : int((i + 1) * size)]) for i in range(4)]

    @property
    def growth(self):
        return self.quarters[3] - self.quarters[1]

    @property
    def has_passed(self):
        return self.growth <= ALLOWED_GROWTH and not self.problems

    def __str__(self):
        return "\n".join(
            [
                f"soak: {self.objects} objects made, edited and deleted; {self.restarts} restarts of the API server",
                f"  median memory by quarter: {', '.join(f'{each:.1f}' for each in self.quarters)} MiB",
                f"  growth after warming up: {self.growth:.1f} MiB, of {ALLOWED_GROWTH} allowed",
                *self.problems,
            ]
        )


def _workload(name, version, _):
    return [build.workload(build.web(f"page {version}"), name=name, annotations=build.ROLLBACK)]


def _application(name, version, _):
    inner = build.workload(build.web(f"page {version}"), name="")
    return [apps.component(name, inner), apps.app(apps.entry(name, apps.scaler(1)), name=name)]


def _workflow(name, version, _):
    return [flows.workflow("gitops", name=name, image=f"flow:{version}")]


def _configuration(name, version, _):
    workload = component.toy(STATEFUL_SET, 1, name, name, metadata=component.OPTED_IN)
    own = [
        build.manifest(CONFIG_MAP, name, data={component.FILE: component.TEXT}),
        workload,
        component.configuration(workload, [component.item(scenarios.SHARED)], name),
    ]
    return [component.request(name, {"level": "2"}, component=name)] if version else own


def _environment(name, version, code):
    return [terraform.environment(str(code), name, source={"type": "local"}, vars={"names": ["a", "b"][: version + 1]})]


# What is made, and the least seconds from one of it to the next. Every name is new, so nothing kept by name is reused.
_CHURN = ((_workload, 2), (_application, 4), (_workflow, 2), (_configuration, 4), (_environment, 60))


async def run(cluster, client, folder, seconds):
    soak, kinds = Soak(), {kind for scenario in scenarios.ALL for kind in scenario.kinds}
    async with World.made(cluster, client, folder, kinds) as world:
        (code := world.folder / "code").mkdir()
        (code / "main.tf").write_text(terraform.THINGS)
        flags = ("-n", world.space.name, "--source-root", code, "--workdir", world.folder / "work")
        with (log := world.folder / "operator.log").open("w") as stderr:
            process = await programs.start(
                "run", "--kubeconfig", (await world.wire()).kubeconfig, *flags, stderr=stderr
            )
        async with programs.killed_after(process), asyncio.TaskGroup() as group:
            end = time.monotonic() + seconds
            churns = [group.create_task(_churn(world, soak, make, pace, code, end)) for make, pace in _CHURN]
            group.create_task(_restart(cluster, soak, seconds))
            while time.monotonic() < end and process.returncode is None:
                soak.samples.append(await asyncio.to_thread(_resident, process.pid))
                await asyncio.sleep(seconds / 240)
            await asyncio.wait(churns)
            if process.returncode is not None:
                soak.problems.append(f"the operator ended with {process.returncode}")
        await world.quiet(30, limit=1000)
        left = [obj for obj in world.mirror.all() if not objects.name(obj).startswith("tfstate-")]  # the state is kept
        soak.problems += [f"leaked: {objects.title(obj)}" for obj in left]
        soak.problems += [line for line in log.read_text().splitlines() if '"level": "error"' in line]
    return soak


async def _churn(world, soak, make, pace, code, end):
    for number in itertools.count():
        if time.monotonic() >= end:
            return
        name = f"{make.__name__.strip('_')}-{number}"
        try:
            await asyncio.gather(_live_once(world, soak, [make(name, v, code) for v in (0, 1)]), asyncio.sleep(pace))
        except TimeoutError:
            soak.problems.append(f"{name} got stuck")


async def _live_once(world, soak, versions):
    made = {(world.mirror.kinds[m["kind"]], objects.name(m)): m for version in versions for m in version}
    async with asyncio.timeout(3 * PATIENCE):
        for manifests in versions:
            await _despite_restarts(world.put, *manifests)
            await world.mirror.until(lambda manifests=manifests: _is_ready(world, manifests[-1]))
        for kind, name in reversed(made):
            await _despite_restarts(_remove, world, kind, name)
    soak.objects += len(made)


def _is_ready(world, manifest):
    obj = world.mirror.get(world.mirror.kinds[manifest["kind"]], objects.name(manifest))
    return obj and status.is_current(obj) and objects.condition(obj, "Ready").get("status") == "True"


async def _remove(world, kind, name):
    if await world.space.get(kind, name):
        await world.delete(kind, name)


async def _despite_restarts(action, *arguments):
    while True:
        with contextlib.suppress(KubeError):
            return await action(*arguments)
        await asyncio.sleep(1)


async def _restart(cluster, soak, seconds):
    """Once in each quarter."""
    start = time.monotonic()
    for number in range(RESTARTS):
        await asyncio.sleep(start + seconds * (number + 0.4) / RESTARTS - time.monotonic())
        await asyncio.to_thread(cluster.restart_api_server)
        soak.restarts += 1


def _resident(pid):
    return int(subprocess.run(["ps", "-o", "rss=", "-p", str(pid)], capture_output=True).stdout or 0) / 1024
