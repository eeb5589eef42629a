"""The steps of an Environment, in order, each with a digest of what should make it run again."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from trimtab.environments import api
from trimtab.environments.code.revisions import Revision
from trimtab.environments.execution import plans
from trimtab.environments.results import outputs
from trimtab.environments.spec.environment import Environment, has_addons
from trimtab.environments.spec.inputs import Inputs
from trimtab.kube.objects import Object
from trimtab.windows import Window


@dataclass(frozen=True, slots=True)
class Step:
    type: api.StepType
    cluster: str  # empty for Infra and Destroy
    hash: str  # it is done while a success has this one
    inputs: str  # a failure or a waiting plan stands while it has this one
    windows: tuple[Window, ...] = ()
    source: Revision = field(default_factory=Revision)

    @property
    def name(self) -> str:
        return self.type + self.cluster


@dataclass(frozen=True, slots=True)
class Observed:
    """What the steps depend on besides the spec."""

    key: bytes
    code: Revision
    addons: Mapping[str, Revision]
    kubeconfigs: Mapping[str, Object]
    has_azure: bool = False


def plan(environment: Environment, inputs: Inputs, observed: Observed) -> Iterator[Step]:
    def digest(*parts: object) -> str:
        return plans.keyed_digest(observed.key, parts)

    windows = (environment.window,)
    everything = digest(
        observed.code.digest,
        _what_runs_see(inputs.infra),
        [(cluster.name, cluster.infra) for cluster in inputs.clusters],
        inputs.variables,
        inputs.env,
    )
    # A longer timeout or another account can cure a failure, but is no reason to repeat a success.
    how = (inputs.infra.timeout, inputs.infra.service_account_name, *filter(None, [inputs.infra.job]))
    if environment.destroy:
        yield Step("Destroy", "", digest(observed.code.digest), digest(everything, how), windows, observed.code)
        return
    yield Step("Infra", "", everything, digest(everything, how), windows, observed.code)

    for cluster in inputs.clusters:
        config = observed.kubeconfigs.get(cluster.name)
        which = config and outputs.identity(config)
        if observed.has_azure and inputs.infra.az.subscription and cluster.infra.version:
            pools = digest(which, observed.code.digest, inputs.infra.az.resource_group, cluster.infra.version)
            yield Step("AKSPool", cluster.name, pools, digest(pools, inputs.infra.az, how), windows)
        ready = digest(which, everything)
        yield Step("AKSAddonPreflight", cluster.name, ready, digest(ready, config, how), windows)
        if has_addons(cluster):
            addons, code = cluster.addons, observed.addons.get(cluster.name, Revision())
            installed = digest(which, code.digest, addons.jobs, addons.x, addons.mkv)
            both = (*windows, environment.addon_windows[cluster.name])
            yield Step("Addons", cluster.name, installed, digest(installed, config, how), both, code)


def _what_runs_see(infra: api.Infra) -> api.Infra:
    """Without the fields that only steer the operator, and those whose values are counted on their own."""
    unset = api.Infra()
    left_out = ("vars", "vars_from", "env", "env_from", "outputs_secret", "drift", "depends_on", "job")
    return replace(infra, **{name: getattr(unset, name) for name in (*left_out, "timeout", "service_account_name")})
