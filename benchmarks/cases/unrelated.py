"""Memory beside 20,000 ConfigMaps, Secrets and pods that are none of the operator's business."""

from benchmarks import convergence, operators
from benchmarks import site as sites
from benchmarks.audit import Audit
from benchmarks.findings import Findings, InvalidRunError, Row, say, under
from benchmarks.operators import Operator
from benchmarks.options import Options
from benchmarks.site import Site
from tests.support import build, component, flows
from trimtab.kube.kinds import CONFIG_MAP, POD, SECRET
from trimtab.workflows.kinds import WORKFLOW

_CONTENT = {"settings": "x" * 1024}


async def run(options: Options) -> Findings:
    count = options.sized(20_000)
    async with sites.new(options) as site:
        await _refer_to_each_kind(site)
        await convergence.fill(site, options.sized(1000))
        without = [await _restarted(site) for _ in range(options.rounds)]
        audit = Audit(site)
        async with operators.trimtab(site, "unrelated-arriving") as operator:
            await _settled(operator)
            await _add_unrelated(site, count)
            arriving = await _settled(operator)
        beside = [await _restarted(site) for _ in range(options.rounds)]
        watched = {r.resource for r in audit.requests() if r.verb == "watch" and not r.is_selective}
    if unseen := {CONFIG_MAP.plural, SECRET.plural, POD.plural} - watched:
        raise InvalidRunError(f"nothing made the operator watch all {', '.join(unseen)}, so they could cost nothing")
    name = f"{count:,} unrelated objects: peak memory"
    return Findings(
        [
            Row(f"{name} after a start", "MB", beside, under(1.1), "without them", without),
            Row(f"{name} while they arrive", "MB", [arriving], under(1.1), "without them", without),
        ]
    )


async def _refer_to_each_kind(site: Site) -> None:
    """The operator watches users' ConfigMaps, Secrets and pods only once something refers to one of them."""
    space = await site.space.new(site.cluster, site.client)
    override = {"configFileParams": {component.FILE: {"parameters": {"level": "2"}}}}  # it waits for pods
    await component.Component.start(space, items=[component.item(await component.constraint(space)) | override])
    await space.put(build.manifest(SECRET, "mine", stringData={"key": "value"}))
    await space.apply(flows.workflow(name="flow", container={"envFrom": [{"secretRef": {"name": "mine"}}]}), WORKFLOW)


async def _add_unrelated(site: Site, count: int) -> None:
    """In the workloads' own namespace."""
    pod = {"containers": [build.container()], "automountServiceAccountToken": False}
    kinds = [(CONFIG_MAP, {"data": _CONTENT}), (SECRET, {"stringData": _CONTENT}), (POD, {"spec": pod})]
    for first, (kind, fields) in enumerate(kinds):
        await site.create(kind, (build.manifest(kind, f"other-{n}", **fields) for n in range(first, count, len(kinds))))


async def _restarted(site: Site) -> float:
    async with operators.trimtab(site, "unrelated") as operator:
        return await _settled(operator)


async def _settled(operator: Operator) -> float:
    await operator.logged("leading")
    await operator.quiet()
    say(f"{operator.peak_megabytes:.1f} MB")
    return operator.peak_megabytes
