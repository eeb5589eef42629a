"""Runs the fault sweep, the edit sequences, the soak and the databases' changes. Exits with 1 on any finding."""

import argparse
import asyncio
import contextlib
import os
import sys
import tempfile
import time
from pathlib import Path

from tests.faults import edits, parameters, scenarios, soak, subjects, sweep, world
from tests.support.fixtures import image_loader, with_crds
from tests.support.programs import operating
from tests.support.space import PATIENCE, Space
from trimtab.kube.client import connect
from trimtab.kubeblocks.feature import FEATURE as RECONFIGURE
from trimtab.local import cluster as local
from trimtab.runtime.telemetry import logs

_LEAST_FAULTS = 1000


async def _sweep(place, given):
    def chosen(plans):
        return [plan for plan in plans if any(given.fault in str(each) for step in plan for each in step)]

    sweeping = sweep.Sweep(*place, at_once=given.at_once, patience=given.patience, seed=given.seed)

    async def one(name):
        await sweeping.run(scenarios.NAMED[name], chosen, given.spacing, given.restores)
        print(f"swept {name}; {sweeping.tally.fired.total()} faults so far", file=sys.stderr)

    await asyncio.gather(*map(one, given.only))
    print(sweeping.tally)
    is_whole = not given.fault and given.only == list(scenarios.NAMED)
    return not sweeping.tally.divergences and sweeping.tally.fired.total() >= (_LEAST_FAULTS if is_whole else 1)


async def _edits(place, given):
    editing = edits.Edits(*place, patience=given.patience)
    await asyncio.gather(
        *(editing.run(name, given.sequences, given.seed) for name in given.only if name in subjects.ALL)
    )
    print(editing.tally)
    return not editing.tally.divergences


async def _soak(place, given):
    print(result := await soak.run(*place, given.minutes * 60))
    return result.has_passed


async def _parameters(place, given):
    cluster, client, _ = place

    async def one(name):
        async with contextlib.AsyncExitStack() as stack:
            spaces = [await Space.new(cluster, client) for _ in range(given.servers)]
            for space in spaces:
                await stack.enter_async_context(operating(space, chosen=[RECONFIGURE], webhook=True))
            tally = await parameters.run(name, spaces, image_loader(cluster), given.seed, given.changes)
        print(f"{name}: {tally}", flush=True)
        return not tally.divergences

    return all(await asyncio.gather(*map(one, given.databases)))


_PARTS = {"sweep": _sweep, "edits": _edits, "soak": _soak, "parameters": _parameters}


async def _run(part, cluster, folder, given):
    async with connect(cluster.kubeconfig, user_agent="test") as client:
        await scenarios.share(cluster, client)
        return await _PARTS[part]((cluster, client, folder), given)


def main():
    parser = argparse.ArgumentParser("python -m tests.faults", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(_PARTS)}; the default is all")
    parser.add_argument("--only", nargs="+", choices=scenarios.NAMED, default=list(scenarios.NAMED), help="scenarios")
    parser.add_argument("--fault", default="", metavar="TEXT", help="only plays with a fault whose description has it")
    parser.add_argument("--spacing", type=int, help="from one fault of a step to its next; 99 for one each")
    parser.add_argument("--restores", type=int, default=sweep.RESTORES, help="in each step; the default is 3")
    parser.add_argument("--patience", type=float, default=PATIENCE, help="seconds of rest before a play has diverged")
    parser.add_argument("--at-once", type=int, default=10, help="plays; the default is 10")
    parser.add_argument("--sequences", type=int, default=20, help="for each subject; the default is 20")
    parser.add_argument("--seed", type=int, default=1, help="of restores, sequences and changes; by default 1")
    parser.add_argument("--databases", nargs="+", choices=parameters.SUBJECTS, default=list(parameters.SUBJECTS))
    parser.add_argument("--changes", type=int, default=300, help="for each database; the default is 300")
    parser.add_argument("--servers", type=int, default=4, help="that share a database's changes; the default is 4")
    parser.add_argument("--minutes", type=float, default=20, help="of the soak; the default is 20")
    parser.add_argument("--log-level", default="critical", help="of the operators; by default they are silent")
    given = parser.parse_args()
    if unknown := set(given.parts) - set(_PARTS):
        parser.error(f"there is no part {min(unknown)}")
    os.environ["KUBECONFIG"] = os.devnull
    logs.configure(as_json=False, level=given.log_level)

    results = []
    for part in given.parts or _PARTS:
        began, is_real = time.monotonic(), part == "parameters"
        with (
            tempfile.TemporaryDirectory(prefix="faults-", ignore_cleanup_errors=True) as folder,
            local.up(Path(folder) / "cluster", local.Node.REAL if is_real else local.Node.NONE) as cluster,
            contextlib.nullcontext() if is_real else world.in_process(),
        ):
            results.append(asyncio.run(_run(part, with_crds(cluster), Path(folder), given)))
        print(f"  {'passed' if results[-1] else 'FAILED'} in {time.monotonic() - began:.0f} s", flush=True)
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
