"""The one list of features."""

import dataclasses

from trimtab import migration
from trimtab.environments import feature as environments
from trimtab.errors import UsageError
from trimtab.guards import feature as guards
from trimtab.kubeblocks import feature as reconfigure
from trimtab.runtime.feature import Feature, Resource
from trimtab.workflows import feature as workflows
from trimtab.workloads import feature as workloads

# `trimtab config` makes a Guard for a workload that has no Configuration, so whoever runs the one needs the other.
_RECONFIGURE = dataclasses.replace(reconfigure.FEATURE, needs=(guards.FEATURE,))

ALL: tuple[Feature, ...] = tuple(
    map(
        migration.carrying_on,
        (workloads.FEATURE, _RECONFIGURE, guards.FEATURE, workflows.FEATURE, environments.FEATURE),
    )
)

RESOURCES: tuple[Resource, ...] = tuple(resource for feature in ALL for resource in feature.resources)


def named(names: str | None) -> list[Feature]:
    """The features in a comma-separated list; all of them for None."""
    if names is None:
        return list(ALL)
    known = [feature.name for feature in ALL]
    wanted = [name.strip() for name in names.split(",")]
    for name in wanted:
        if name not in known:
            raise UsageError(f"--controllers: there is no feature {name!r}. Choose from: {', '.join(known)}")
    return [feature for feature in ALL if feature.name in wanted]


def pick(names: str | None) -> list[Feature]:
    """Those that are named, and those that they need."""
    wanted = {each.name for feature in named(names) for each in feature.with_needs()}
    return [feature for feature in ALL if feature.name in wanted]
