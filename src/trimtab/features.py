"""The one list of features."""

from trimtab.environments import feature as environments
from trimtab.errors import UsageError
from trimtab.reconfigure import feature as reconfigure
from trimtab.runtime.feature import Feature, Resource
from trimtab.workflows import feature as workflows
from trimtab.workloads import feature as workloads

ALL: tuple[Feature, ...] = (workloads.FEATURE, reconfigure.FEATURE, workflows.FEATURE, environments.FEATURE)

RESOURCES: tuple[Resource, ...] = tuple(resource for feature in ALL for resource in feature.resources)


def pick(names: str | None) -> list[Feature]:
    """The features in a comma-separated list; all of them for None."""
    if names is None:
        return list(ALL)
    known = [feature.name for feature in ALL]
    wanted = [name.strip() for name in names.split(",")]
    for name in wanted:
        if name not in known:
            raise UsageError(f"--controllers: there is no feature {name!r}. Choose from: {', '.join(known)}")
    return [feature for feature in ALL if feature.name in wanted]
