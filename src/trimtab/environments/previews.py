"""Which steps a change makes run again, for `diff`. No source is fetched, and no Terraform runs."""

import contextlib

from trimtab.environments import api
from trimtab.environments.code import git
from trimtab.environments.code.revisions import Revision
from trimtab.environments.scheduling import steps
from trimtab.environments.scheduling.steps import Observed
from trimtab.environments.spec import inputs
from trimtab.environments.spec.environment import Environment
from trimtab.environments.spec.inputs import Inputs
from trimtab.kube.objects import dig
from trimtab.runtime.failures import InvalidError, StepError
from trimtab.runtime.preview import Cost, Preview, PreviewContext

_DOES = {"Infra": "Terraform plans and applies", "Destroy": "Terraform destroys the infrastructure"}


async def environment(context: PreviewContext) -> Preview:
    """It has no children to show: those depend on what Terraform outputs."""
    subject = Environment.of(context.obj)
    if context.is_offline:
        return Preview()
    old: dict[str, tuple[str, str]] = {}
    remarks: list[str] = []
    if earlier := await context.before():
        with contextlib.suppress(InvalidError):
            old = await _digests(earlier, Environment.of(earlier.obj), [])
        context.overlay.secrets |= earlier.overlay.secrets
    costs = []
    for name, (hash_, attempted) in (await _digests(context, subject, remarks)).items():
        is_done = dig(context.obj, "status", "steps", name, "state") == "Ready"
        if name not in old or old[name][0] != hash_ or (not is_done and old[name][1] != attempted):
            what = f": {_DOES[name]}" if name in _DOES else ""
            costs.append(Cost("step", f"the step {name} runs{' again' if name in old else ''}{what}"))
    return Preview(costs=costs, remarks=remarks)


async def _digests(context: PreviewContext, subject: Environment, remarks: list[str]) -> dict[str, tuple[str, str]]:
    try:
        given = await inputs.resolve(context, subject)
    except StepError as error:  # it may be in a vault that only the operator can reach
        remarks.append(error.cause)
        given = Inputs(
            subject.infra, subject.clusters, subject.infra.vars, {e.name: e.value for e in subject.infra.env}, ()
        )
    sources = (subject.infra.source, *(cluster.addons.source for cluster in subject.clusters))
    context.overlay.secrets.update(given.secrets, *map(git.secrets_of, sources))  # a URL can hold a token
    addons = {cluster.name: _as_named(cluster.addons.source) for cluster in given.clusters}
    kubeconfigs = {cluster.name: {"name": cluster.name} for cluster in given.clusters}
    observed = Observed(b"", _as_named(given.infra.source), addons, kubeconfigs, bool(subject.infra.az.subscription))
    return {step.name: (step.hash, step.inputs) for step in steps.plan(subject, given, observed)}


def _as_named(source: api.Source) -> Revision:
    return Revision(repr((source.url, source.ref, source.area)))
