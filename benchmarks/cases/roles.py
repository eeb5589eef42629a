"""How soon a Service follows a database's own failover, and what watching the roles of 30 pods costs."""

import asyncio
import time
from datetime import datetime

from benchmarks import operators
from benchmarks import site as sites
from benchmarks.findings import Findings, InvalidRunError, Row, at_most, say, under
from benchmarks.options import Options
from benchmarks.site import Site
from tests.support import clusters, databases, replicated
from tests.support.replicated import ENDPOINTS, Replicated
from tests.support.space import Space
from trimtab.kube import objects
from trimtab.kube.kinds import NAMESPACE, POD
from trimtab.local.cluster import Node

_IDLE_SECONDS = 65  # so that each pod's loop is started again


async def run(options: Options) -> Findings:
    rows = []
    async with sites.new(options, Node.REAL) as site:
        for name in ("redis", "etcd"):
            site.cluster.load(databases.image(name, site.folder / "image.tar"))
        async with operators.trimtab(site, "roles") as operator:
            for name in ("redis", "etcd"):
                db = await Replicated.start(await Space.new(site.cluster, site.client), name)
                times = [await _failover(db) for _ in range(options.rounds)]
                rows.append(
                    Row(f"{name}: a new leader to its place in the Service", "s", times, at_most(5), worst=True)
                )
                await site.client.delete(NAMESPACE, await site.client.get(NAMESPACE, None, db.space.name))
            count = max(options.sized(30), 3)
            await _crowd(site, count)
            await operator.quiet()
            before = operator.cpu_seconds
            await asyncio.sleep(seconds := _IDLE_SECONDS * options.scale)
            share = 100 * (operator.cpu_seconds - before) / seconds
    return Findings([*rows, Row(f"the operator, watching the roles of {count} pods", "% of a core", [share], under(1))])


async def _failover(db: Replicated) -> float:
    old = await db.leader()
    (own,) = [s for s in await db.space.all(ENDPOINTS) if objects.labels(s)["kubernetes.io/service-name"] == db.name]

    def has_another(found: dict) -> bool:
        return any(e["conditions"]["ready"] and e["targetRef"]["name"] != old for e in found.get("endpoints") or ())

    await db.take_down(old)
    await db.space.until(ENDPOINTS, has_another, objects.name(own))
    followed = time.time()
    log = await db.space.client.recent_logs(await db.space.get(POD, await db.leader()), "main", 60)
    if not (decisions := [line.partition(" ")[0] for line in log.splitlines() if db.engine.takes_over in line]):
        raise InvalidRunError("the new leader has not logged that it took over")
    await db.bring_up(old)
    await db.rejoined(old)
    say(f"{db.engine.name}: {(seconds := followed - datetime.fromisoformat(decisions[-1]).timestamp()):.1f} s")
    return seconds


async def _crowd(site: Site, count: int) -> None:
    space = await Space.new(site.cluster, site.client)
    *others, cluster = replicated.manifests(space, replicated.ENGINES["redis"], count)
    del cluster["spec"]["componentSpecs"][1]  # the sentinel
    await space.put(*others, cluster)
    await space.until(clusters.CLUSTER, lambda obj: obj["status"].get("phase") == "Running", "shop", patience=600)
