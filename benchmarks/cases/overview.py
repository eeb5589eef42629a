"""The page's overview of 1,000 guarded workloads, beside `trimtab status -A`."""

import time

import aiohttp

from benchmarks import site as sites
from benchmarks.cases import guards
from benchmarks.findings import Findings, InvalidRunError, Row, at_most, say
from benchmarks.options import Options
from tests.support.browser import served
from tests.support.programs import start
from trimtab.local.cluster import Node


async def run(options: Options) -> Findings:
    count, ours, theirs = options.sized(1000), [], []
    async with sites.new(options, Node.SIMULATED) as site:
        async with guards.operating(site):
            names = [f"app-{number}" for number in range(count)]
            await guards.deploy(site, names, is_guarded=True)
            await guards.start(site, names, 1)
        for _ in range(options.rounds):  # each side starts a process, and reads to the last byte
            began = time.monotonic()
            process = await start("status", "-A", "--kubeconfig", site.cluster.kubeconfig)
            tree = (await process.communicate())[0].decode()
            theirs.append(time.monotonic() - began)

            began = time.monotonic()
            async with served(site.cluster.kubeconfig) as (_, address), aiohttp.request("GET", address) as answer:
                page = await answer.text()
                ours.append(time.monotonic() - began)
            if {tree.count("Deployment/app-"), page.count("/deployment/app-")} != {count}:
                raise InvalidRunError("a side does not show every workload once")
            say(f"the page {ours[-1]:.2f} s, status {theirs[-1]:.2f} s")
    return Findings([Row(f"the overview of {count:,} workloads", "s", ours, at_most(1.5), "status -A", theirs)])
