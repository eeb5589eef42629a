"""What guarding costs: a pod's start, other pods' creation, 1,000 guarded workloads, and a change of many pods."""

import asyncio
import contextlib
import statistics
import time
from collections.abc import AsyncIterator, Callable

from benchmarks import operators
from benchmarks import site as sites
from benchmarks.audit import Audit
from benchmarks.findings import Findings, InvalidRunError, Row, at_most, say
from benchmarks.operators import Operator
from benchmarks.options import Options
from benchmarks.site import SPACE, Site
from tests.support import build
from tests.support.guarded import OPTED_IN
from trimtab.changes import isolation
from trimtab.changes.api import GUARD
from trimtab.health import pods as health
from trimtab.kube import objects, watch
from trimtab.kube.client import Query
from trimtab.kube.kinds import CONFIG_MAP, DEPLOYMENT, NAMESPACE, POD, Kind
from trimtab.kube.objects import Object, dig
from trimtab.local.cluster import Node

_STARTS, _CREATIONS, _IDLE_SECONDS = 5, 50, 20  # the first two in each round


async def run(options: Options) -> Findings:
    async with sites.new(options, Node.REAL) as site, operating(site):
        rows = [await _start(site), await _creation(site)]
    async with sites.new(options, Node.SIMULATED) as site:
        async with operating(site) as operator:
            rows.append(await _change(site, operator))
        async with operating(site) as operator:
            rows += await _many(site, operator)
    return Findings(rows)


@contextlib.asynccontextmanager
async def operating(site: Site) -> AsyncIterator[Operator]:
    async with operators.trimtab(site, "guards", "--webhook-addr", "127.0.0.1:0", "-n", SPACE) as operator:
        await operator.logged("registered the webhook")
        await operator.logged("leading")
        await operator.quiet()
        yield operator


async def _start(site: Site) -> Row:
    """From the request that scales a Deployment up to its pod's being Ready."""
    await deploy(site, ["guarded"], is_guarded=True)
    await deploy(site, ["plain"], is_guarded=False)
    times: dict[str, list[float]] = {"guarded": [], "plain": []}
    for _ in range(site.options.rounds * _STARTS):
        for name, found in times.items():
            began = time.monotonic()
            await _scale(site, name, 1)
            (pod,) = await _until(site, POD, 1, health.is_ready, f"run={name}")
            found.append(time.monotonic() - began)
            if isolation.is_marked(pod) != (name == "guarded"):
                raise InvalidRunError(f"the pod of {name} is not as the case means it")
            await _scale(site, name, 0)
            await site.space.gone(POD, objects.name(pod))
    return Row("a guarded pod: time to Ready", "s", times["guarded"], at_most(1.1), "unguarded", times["plain"])


async def _creation(site: Site) -> Row:
    """In a namespace that the webhook sees, and in one that it does not. No node takes these pods."""
    await site.client.create(NAMESPACE, {"metadata": {"name": "unseen"}})
    await watch.until(site.client, Kind("v1", "ServiceAccount", "serviceaccounts"), "unseen", "default", bool)
    spec = {"containers": [build.container()], "schedulerName": "none"}
    medians: dict[str, list[float]] = {SPACE: [], "unseen": []}
    for _ in range(site.options.rounds):
        times: dict[str, list[float]] = {namespace: [] for namespace in medians}
        for namespace in [*medians] * _CREATIONS:
            began = time.monotonic()
            await site.client.create(POD, {"metadata": {"namespace": namespace, "generateName": "p-"}, "spec": spec})
            times[namespace].append((time.monotonic() - began) * 1000)
        for namespace, found in times.items():
            medians[namespace].append(statistics.median(found))
    return Row("creating an unguarded pod", "ms", medians[SPACE], at_most(1.5), "no webhook", medians["unseen"])


async def _change(site: Site, operator: Operator) -> Row:
    """An edit that restarts a Deployment, with no trial."""
    seconds: dict[int, list[float]] = {site.options.sized(10) * factor: [] for factor in (1, 10)}
    for count, found in seconds.items():
        name = f"of-{count}"
        await deploy(site, [name], is_guarded=True)
        await site.space.edit(GUARD, {"spec": {"trial": "0s"}}, f"{name}.deployment")
        await _scale(site, name, count)
        await _until(site, POD, count, health.is_ready, f"run={name}")
        for revision in range(2, site.options.rounds + 2):
            await operator.quiet()
            before = operator.cpu_seconds
            await site.space.edit(CONFIG_MAP, {"data": {"LEVEL": str(revision)}}, name)
            await _until(site, GUARD, 1, lambda obj, own=name, n=revision: _is_live(obj, own, n))
            await operator.quiet()
            found.append(operator.cpu_seconds - before)
            say(f"{count} pods: {found[-1]:.2f} s of CPU")
        await site.space.delete(DEPLOYMENT, name)
    (few, small), (many, large) = seconds.items()
    return Row(f"a change of {many} guarded pods: CPU", "s", large, at_most(many / few), f"{few} pods", small)


async def _many(site: Site, operator: Operator) -> list[Row]:
    names = [f"app-{number}" for number in range(site.options.sized(1000))]
    await deploy(site, names, is_guarded=True)
    say(f"{len(names)} Guards")
    await start(site, names, 3)
    await operator.quiet()
    audit = Audit(site)
    await asyncio.sleep(_IDLE_SECONDS)
    requests = [each for each in audit.requests() if each.verb != "watch" and each.resource != "leases"]
    what = f"{len(names):,} guarded workloads with {3 * len(names):,} pods"
    return [
        Row(f"{what}: peak memory", "MB", [operator.peak_megabytes], at_most(130)),
        Row("the same, idle: requests but watches and the Lease", "", [len(requests)], at_most(0)),
    ]


async def deploy(site: Site, names: list[str], *sources: Object, is_guarded: bool) -> None:
    """With no pods yet, so that each will pass the webhook."""

    def deployment(name: str) -> Object:
        container = build.container(envFrom=[{"configMapRef": {"name": name}}, *sources])
        pod = {"containers": [container], "terminationGracePeriodSeconds": 1}
        return build.rollout(DEPLOYMENT, name, pod, metadata=OPTED_IN if is_guarded else None, replicas=0)

    await site.create(CONFIG_MAP, (build.manifest(CONFIG_MAP, name, data={"LEVEL": "1"}) for name in names))
    await site.create(DEPLOYMENT, map(deployment, names))
    wanted = {f"{name}.deployment" for name in names if is_guarded}
    await _until(site, GUARD, len(wanted), lambda obj: objects.name(obj) in wanted and "isolation" in obj["status"])


async def start(site: Site, names: list[str], each: int) -> None:
    await sites.concurrently(_scale(site, name, each) for name in names)
    await _until(site, POD, each * len(names), lambda pod: health.is_ready(pod) and isolation.is_marked(pod))
    await _until(site, GUARD, len(names), lambda guard: objects.condition(guard, "Ready").get("status") == "True")


async def _scale(site: Site, name: str, replicas: int) -> None:
    await site.space.edit(DEPLOYMENT, {"spec": {"replicas": replicas}}, name)


def _is_live(guard: Object, name: str, revision: int) -> bool:
    return objects.name(guard) == f"{name}.deployment" and dig(guard, "status", "liveRevision") == revision


async def _until(site: Site, kind: Kind, count: int, holds: Callable[[Object], bool], labels: str = "") -> list[Object]:
    """Wait until it holds for that many."""
    found: dict[str, Object] = {}
    async with (
        asyncio.timeout(1200),
        contextlib.aclosing(watch.follow(site.client, Query(kind, SPACE, labels))) as events,
    ):
        async for event in events:
            listed = event.objects if isinstance(event, watch.Listed) else ()
            for obj in [event.obj] if isinstance(event, watch.Changed) else listed:
                found.pop(objects.uid(obj), None)
                found |= {objects.uid(obj): obj} if holds(obj) else {}
            if len(found) >= count:
                break
    return list(found.values())
