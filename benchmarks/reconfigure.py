"""How soon work_mem is live on three PostgreSQL pods, beside the time that an edited ConfigMap takes to reach them."""

import asyncio
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support import build, databases
from tests.support.component import Component
from tests.support.fixtures import with_crds
from tests.support.programs import killed_after, start
from tests.support.space import Space
from trimtab.kube.client import connect
from trimtab.kube.kinds import SECRET
from trimtab.local import cluster
from trimtab.reconfigure.api import CONFIGURATION

MIN_RATIO = 10
RUNS = 3


async def by_itself(db, value):
    """Only until the file is there. Nothing reloads it."""
    began = time.monotonic()
    await db.edit_text(f"work_mem = {value}\n")
    while not all(value in text for text in await db.run("cat", "/etc/postgresql/postgresql.conf")):  # noqa: ASYNC110
        await asyncio.sleep(0.5)
    return time.monotonic() - began


async def by_request(db, value):
    began = time.monotonic()
    await db.change({"work_mem": value})
    seconds = time.monotonic() - began
    assert await db.run("psql", "-XAt", "-U", "shop", "-d", "postgres", "-c", "SHOW work_mem") == [value] * 3
    return seconds


async def measure(local):
    async with connect(local.kubeconfig, user_agent="benchmark") as client:
        space = await Space.new(local, client)
        await space.apply(build.manifest(SECRET, "db", stringData={"password": databases.PASSWORD}), SECRET)
        db = await Component.start(space, databases.official_postgres(3), {"postgresql.conf": ""}, "postgresql")
        await space.edit(CONFIGURATION, {"spec": {"trialSeconds": None}}, "shop-db")  # the default
        slow = [await by_itself(db, f"{10 + run}MB") for run in range(RUNS)]
        async with killed_after(await start("run", "--kubeconfig", local.kubeconfig, stderr=subprocess.DEVNULL)):
            await db.reaches("Ready")
            quick = [await by_request(db, f"{64 + run}MB") for run in range(RUNS)]
    for name, times in (("the kubelet alone", slow), ("an OpsRequest", quick)):
        print(f"{name}: {', '.join(f'{seconds:.1f} s' for seconds in times)}")
    ratio = statistics.median(slow) / statistics.median(quick)
    print(f"{ratio:.0f}x sooner (at least {MIN_RATIO}x)")
    return ratio


def main():
    if cluster.default_node() is not cluster.Node.REAL:
        return print("skipped: this needs the real node, which takes root on Linux")
    with tempfile.TemporaryDirectory() as folder, cluster.up(Path(folder), cluster.Node.REAL) as local:
        local.load(databases.image("postgresql", Path(folder, "image.tar")))
        sys.exit(asyncio.run(measure(with_crds(local))) < MIN_RATIO)


if __name__ == "__main__":
    main()
