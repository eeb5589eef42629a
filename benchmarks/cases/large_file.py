"""The operator's CPU for one key of a 1 MB YAML file, beside that of `trimtab config edit`."""

import asyncio
import resource
import sys
from pathlib import Path

from benchmarks import operators
from benchmarks import site as sites
from benchmarks.findings import Findings, InvalidRunError, Row, at_most, say
from benchmarks.options import Options
from benchmarks.site import Site
from tests.support import component, neighbours
from tests.support.component import Component
from tests.support.space import Space
from trimtab.local.cluster import Node


async def run(options: Options) -> Findings:
    ours, by_hand = [], []
    async with sites.new(options, Node.REAL) as site:
        for _ in range(options.rounds):
            ours.append(await _by_the_operator(site))
            by_hand.append(await _by_the_command(site.folder / "large.yaml"))
            say(f"{ours[-1]:.2f} s, and {by_hand[-1]:.2f} s by the command")
    return Findings([Row("one key of a 1 MB YAML file: CPU", "s", ours, at_most(1.5), "`config edit`", by_hand)])


async def _by_the_operator(site: Site) -> float:
    """From before it first sees the file, so that reading it counts too."""
    space = await Space.new(site.cluster, site.client)
    constraint = await component.constraint(space, formatterConfig={"format": "yaml"}, readBackCommand=None)
    async with operators.trimtab(site, "large-file", "-n", space.name) as operator:
        await operator.logged("started")
        await operator.quiet()
        before = operator.cpu_seconds_with_children
        files = {component.FILE: neighbours.large_yaml()}
        app = await Component.start(space, component.toy(replicas=1), files, constraint)
        await app.reaches("Ready")
        await app.change({"level": "2"})
        await operator.quiet()
        return operator.cpu_seconds_with_children - before


async def _by_the_command(file: Path) -> float:
    await asyncio.to_thread(file.write_text, neighbours.large_yaml())
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    command = ("-m", "trimtab", "config", "edit", file, "--format", "yaml", "--set", "level=2")
    process = await asyncio.create_subprocess_exec(sys.executable, *command, stdout=asyncio.subprocess.PIPE)
    if not (await process.communicate())[0].endswith(b"level: 2\n"):
        raise InvalidRunError("trimtab config edit did not set the key")
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
