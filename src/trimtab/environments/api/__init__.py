"""The Environment kind. Fields marked (Trimtab) are ours; the others mean what they mean to environment-operator."""

from typing import Literal

from trimtab.environments.api.spec import (
    ActiveDirectory,
    Addons,
    Azure,
    Budget,
    Cluster,
    ClusterInfra,
    EnvironmentSpec,
    Infra,
    JobTemplate,
    JobUser,
    Reference,
    Route,
    Source,
    Subscription,
    ValueFrom,
    ValuesFrom,
)
from trimtab.environments.api.status import (
    Creation,
    EnvironmentStatus,
    KilledApply,
    Lock,
    PastRun,
    Plan,
    ResourceChange,
    StepStatus,
)
from trimtab.kube.kinds import Kind
from trimtab.runtime import marks

__all__ = [
    "ActiveDirectory",
    "Addons",
    "Azure",
    "Budget",
    "Cluster",
    "ClusterInfra",
    "Creation",
    "EnvironmentSpec",
    "EnvironmentStatus",
    "Infra",
    "JobTemplate",
    "JobUser",
    "KilledApply",
    "Lock",
    "PastRun",
    "Plan",
    "Reference",
    "ResourceChange",
    "Route",
    "Source",
    "StepStatus",
    "Subscription",
    "ValueFrom",
    "ValuesFrom",
]

AWAITING_APPROVAL = "AwaitingApproval"  # a reason of Ready
ENVIRONMENT = Kind("clusterops.mmlt.nl/v1", "Environment", "environments", ("env",))

# Annotations that users set.
UNLOCK = marks.PREFIX + "unlock"
APPROVER = marks.PREFIX + "approved-by"  # the plan's id, a space, and the user
PREVIEW = "preview." + marks.PREFIX  # followed by a name of the user's choice; the value is a ref
CHECKPOINT = marks.PREFIX + "checkpoint"
RUNNER = marks.PREFIX + "runner"  # on a ServiceAccount

StepType = Literal["Infra", "Destroy", "AKSPool", "AKSAddonPreflight", "Addons"]
