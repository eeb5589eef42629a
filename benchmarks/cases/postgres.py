"""work_mem on three PostgreSQL pods by a request, beside an edited ConfigMap that reaches three others by itself."""

import asyncio
import time

from benchmarks import operators
from benchmarks import site as sites
from benchmarks.audit import Audit
from benchmarks.findings import Findings, InvalidRunError, Profile, Row, at_least, say
from benchmarks.options import Options
from benchmarks.site import Site
from tests.support import build, databases
from tests.support.component import Component
from tests.support.space import Space
from trimtab.changes.rollout.forward import DEFAULT_TRIAL_SECONDS
from trimtab.kube import pods
from trimtab.kube.kinds import SECRET
from trimtab.kubeblocks.api import CONFIGURATION
from trimtab.local.cluster import Node

# The kubelet refreshes a pod's files every 60 to 90 s, so an edit's wait depends on when it lands. These span one.
_PERIOD_SECONDS, _EDITS = 75, 7
_FILE = "postgresql.conf"
_AWAIT = f'until [ "0$(tr -dc 0-9 < /etc/postgresql/{_FILE})" -ge "$0" ]; do sleep 0.5; done'


async def run(options: Options) -> Findings:
    async with sites.new(options, Node.REAL) as site:
        site.cluster.load(databases.image("postgresql", site.folder / "image.tar"))
        ours, alone = await asyncio.gather(_database(site), _database(site))
        await ours.space.edit(CONFIGURATION, {"spec": {"trialSeconds": None}}, "shop-db")  # the default
        await alone.space.delete(CONFIGURATION, "shop-db")
        async with operators.trimtab(site, "postgres"):
            await ours.reaches("Ready")
            count, edited, quick, parts = max(options.sized(_EDITS), options.rounds), [], [], []
            arrivals = asyncio.gather(*(_arrivals(alone, pod, count) for pod in await alone.pods()))
            for number in range(1, count + 1):
                edited.append(time.monotonic())
                await alone.edit_text(f"work_mem = {number}MB\n")
                audit, began = Audit(site), time.time()
                quick.append(await _by_request(ours, f"{64 + number}MB"))
                parts.append(_parts(audit, began, quick[-1]))
                await asyncio.sleep(edited[-1] + _PERIOD_SECONDS * options.scale / count - time.monotonic())
            slow = [max(times) - began for began, *times in zip(edited, *await arrivals, strict=True)]
    for name, times in (("a request", quick), ("the kubelet", slow)):
        say(f"{name}: {', '.join(f'{seconds:.1f}' for seconds in times)} s")
    what = "dynamic parameter on 3 PostgreSQL pods, request to confirmed"
    row = Row(what, "s", quick, at_least(15), "an edited ConfigMap", slow)
    return Findings([row], profiles=[Profile("a request for work_mem", parts)])


def _parts(audit: Audit, began: float, seconds: float) -> dict[str, float]:
    written = next(r.began for r in audit.requests() if r.is_write and r.resource == "configmaps")
    parts = {
        "every pod checks the change, and it is recorded": written - began,
        "the trial of the first pod": DEFAULT_TRIAL_SECONDS["Reload"],
    }
    return parts | {"delivering the file, reloading, reading back and probing": seconds - sum(parts.values())}


async def _database(site: Site) -> Component:
    space = await Space.new(site.cluster, site.client)
    await space.apply(build.manifest(SECRET, "db", stringData={"password": databases.PASSWORD}), SECRET)
    return await Component.start(space, databases.official_postgres(3), {_FILE: ""}, "postgresql")


async def _arrivals(db: Component, pod: dict, count: int) -> list[float]:
    """When the pod first had each edit, or a later one. Only the file counts: nothing reloads it."""
    times = []
    for number in range(1, count + 1):
        done = await pods.execute(db.space.client, pod, "db", ["sh", "-c", _AWAIT, str(number)], timeout=300)
        if done.code:
            raise InvalidRunError(f"the edit never arrived: {done.err}")
        times.append(time.monotonic())
    return times


async def _by_request(db: Component, value: str) -> float:
    began = time.monotonic()
    await db.change({"work_mem": value})
    seconds = time.monotonic() - began
    if (live := await db.run("psql", "-XAt", "-U", "shop", "-d", "postgres", "-c", "SHOW work_mem")) != [value] * 3:
        raise InvalidRunError(f"the request succeeded, and the pods have {live}")
    return seconds
