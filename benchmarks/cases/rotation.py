"""One edit of a Secret that 200 guarded workloads use."""

import contextlib

from benchmarks import operators
from benchmarks import site as sites
from benchmarks.cases import guards
from benchmarks.findings import Findings, InvalidRunError, Row, at_most
from benchmarks.options import Options
from benchmarks.site import SPACE, Site
from tests.support import build
from trimtab.changes.api import CHANGE, GUARD
from trimtab.guards.settings import GuardSettings
from trimtab.kube import objects, watch
from trimtab.kube.client import Query
from trimtab.kube.kinds import SECRET
from trimtab.kube.objects import dig
from trimtab.local.cluster import Node


async def run(options: Options) -> Findings:
    names = [f"app-{number}" for number in range(options.sized(200))]
    async with (
        sites.new(options, Node.SIMULATED) as site,
        operators.trimtab(site, "rotation", "--webhook-addr", "127.0.0.1:0", "-n", SPACE) as operator,
    ):
        await operator.logged("registered the webhook")
        await _rotate(site, "first-value")
        await guards.deploy(site, names, {"secretRef": {"name": "login"}}, is_guarded=True)
        await sites.concurrently(site.space.edit(GUARD, {"spec": {"trial": "1s"}}, f"{n}.deployment") for n in names)
        await guards.start(site, names, 1)
        await operator.quiet()
        most = await _most_at_once(site, len(names))
    what = f"an edit of a Secret that {len(names)} workloads use: restarting at once"
    return Findings([Row(what, "", [most], at_most(GuardSettings().max_secret_changes))])


async def _rotate(site: Site, value: str) -> None:
    await site.space.apply(build.manifest(SECRET, "login", stringData={"token": value}), SECRET)


async def _most_at_once(site: Site, count: int) -> int:
    """Until all have the edit."""
    phases, most = {}, 0
    async with contextlib.aclosing(watch.follow(site.client, Query(CHANGE, SPACE))) as events:
        while list(phases.values()).count("Succeeded") < count:
            match await anext(events):
                case watch.ListFinished():
                    await _rotate(site, "second-value")
                case watch.Changed(obj) if dig(obj, "status", "origin") == "Secret":
                    phases[objects.name(obj)] = phase = obj["status"]["phase"]
                    if phase in ("Refused", "RolledBack", "Failed"):
                        raise InvalidRunError(f"{objects.title(obj)} is {phase}")
                    most = max(most, sum(each in ("Trying", "Spreading") for each in phases.values()))
    return most
