"""Keeping the Secrets that are made from outputs, and finding each cluster's kubeconfig."""

import contextlib

from trimtab.environments.errors import RunError
from trimtab.environments.results import killed, outputs
from trimtab.environments.results.outputs import Outputs
from trimtab.environments.settings import EnvironmentSettings
from trimtab.environments.spec.environment import Environment
from trimtab.kube import objects
from trimtab.kube.kinds import SECRET
from trimtab.kube.objects import Object
from trimtab.runtime import marks
from trimtab.runtime.controller.context import Context
from trimtab.runtime.failures import OutdatedError, step


async def publish(context: Context, environment: Environment, known: Outputs, *, is_settled: bool) -> None:
    """`is_settled`: the outputs are those of this spec. Until then, a cluster that the spec has dropped still runs."""
    wanted = outputs.secrets(environment, known, context.settings.of(EnvironmentSettings).labels)
    if environment.destroy and is_settled:
        wanted = []
    names = {objects.name(secret) for secret in wanted}
    with step("cannot take over a cluster's Secret"):
        await _take_over(context, environment, names)
    await context.children.apply(wanted)

    def is_no_output(child: Object) -> bool:
        return not marks.is_set(child, marks.KEEP) or objects.name(child) == killed.secret_name(environment.name)

    if is_settled:
        await context.children.prune(wanted, is_no_output, unowned_too=True)


async def kubeconfigs(context: Context, environment: Environment, known: Outputs | None) -> dict[str, Object]:
    """From the outputs. Where another operator runs the Infra step, from the Secrets that it writes."""
    found = {}
    for cluster in environment.clusters:
        source = known
        if source is None and (secret := await context.read(SECRET, environment.secret_of(cluster))):
            source = outputs.from_secret(secret, environment, cluster)
        with contextlib.suppress(RunError):
            found[cluster.name] = outputs.kubeconfig(source or {}, cluster.name)
    return found


async def _take_over(context: Context, environment: Environment, wanted: set[str]) -> None:
    """Upstream's Secrets have no owner. Their content says whose they are."""
    for cluster in environment.clusters:
        name = environment.secret_of(cluster)
        if name not in wanted or context.children.get(SECRET, name):
            continue
        live = await context.client.get(SECRET, objects.namespace(context.obj), name)
        if live is None or objects.controller(live) or marks.OWNER in objects.annotations(live):
            continue
        if outputs.from_secret(live, environment, cluster) is not None:
            await context.client.patch_if_unchanged(SECRET, live, {"metadata": marks.marked({}, context.obj)})
            raise OutdatedError
