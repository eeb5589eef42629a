"""CPU for each child of 1,000 workflows and of 1,000 applications, beside a workload's."""

from benchmarks import convergence, operators
from benchmarks import site as sites
from benchmarks.audit import Audit
from benchmarks.convergence import Run
from benchmarks.findings import Findings, Row, at_most, say
from benchmarks.options import Options
from benchmarks.site import Site
from tests.support import apps, flows
from trimtab.workflows.kinds import WORKFLOW
from trimtab.workloads.kinds import APPLICATION, COMPONENT, WORKLOAD


async def run(options: Options) -> Findings:
    count, workloads = options.sized(1000), []
    runs = {workflows: [], applications: []}
    for _ in range(options.rounds):
        workloads.append(await convergence.fill_a_new_cluster(options, count))
        for create, done in runs.items():
            done.append(await _converge(options, count, create))
    baseline = _per_child(workloads)
    return Findings(
        [
            Row(
                f"{count:,} {create.__name__}: CPU per child", "ms", _per_child(done), at_most(2), "workloads", baseline
            )
            for create, done in runs.items()
        ],
        [each.point("Trimtab") for each in workloads],
    )


async def workflows(site: Site, names: list[str]) -> list[str]:
    """Half in each profile. It returns the resources that are written for each."""
    await site.create(WORKFLOW, (flows.workflow(("dev", "gitops")[n % 2], name=name) for n, name in enumerate(names)))
    return ["deployments", "services", f"{WORKFLOW.plural}/status"]


async def applications(site: Site, names: list[str]) -> list[str]:
    """Each has a Component of its own, which is the usual workload."""
    await site.create(COMPONENT, map(apps.component, names))
    await site.create(APPLICATION, (apps.app(apps.entry(name), name=name) for name in names))
    return [*convergence.EACH_WORKLOAD, WORKLOAD.plural, f"{APPLICATION.plural}/status"]


async def _converge(options: Options, count: int, create) -> Run:
    async with sites.new(options) as site:
        resources = await create(site, [convergence.name(number) for number in range(count)])
        audit = Audit(site)
        async with operators.trimtab(site, create.__name__) as operator:
            done = await convergence.converged(operator, audit, dict.fromkeys(resources, count))
    say(f"{count:,} {create.__name__}: {done}, {done.children:,} children; {dict(done.writes)}")
    return done


def _per_child(runs: list[Run]) -> list[float]:
    return [1000 * each.cpu_seconds / each.children for each in runs]
