"""Which kinds an application may make, and a trait or a scope may touch. The operator's own rights are wider."""

import re

from trimtab.errors import UsageError
from trimtab.kube.errors import ApiError
from trimtab.kube.kinds import (
    AUTOSCALER,
    CLAIM,
    CONFIG_MAP,
    CRD,
    DAEMON_SET,
    DEPLOYMENT,
    DISRUPTION_BUDGET,
    INGRESS,
    JOB,
    SECRET,
    SERVICE,
    STATEFUL_SET,
    Kind,
)
from trimtab.runtime.controller.context import Context
from trimtab.runtime.failures import StepError
from trimtab.runtime.settings import Settings
from trimtab.workloads import kinds
from trimtab.workloads.settings import WorkloadSettings

_RBAC = "rbac.authorization.k8s.io"
USUAL = (
    *(
        CONFIG_MAP,
        SECRET,
        SERVICE,
        CLAIM,
        DEPLOYMENT,
        STATEFUL_SET,
        DAEMON_SET,
        JOB,
        AUTOSCALER,
        DISRUPTION_BUDGET,
        INGRESS,
    ),
    Kind("batch/v1", "CronJob", "cronjobs"),
    Kind("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies"),
    # Trimtab's other features.
    Kind("sonataflow.org/v1alpha08", "SonataFlow", "sonataflows"),
    Kind("sonataflow.org/v1alpha08", "SonataFlowPlatform", "sonataflowplatforms"),
    Kind("clusterops.mmlt.nl/v1", "Environment", "environments"),
    Kind("apps.kubeblocks.io/v1alpha1", "Cluster", "clusters"),
    Kind("apps.kubeblocks.io/v1alpha1", "Configuration", "configurations"),
    Kind("apps.kubeblocks.io/v1alpha1", "OpsRequest", "opsrequests"),
    Kind("operations.kubeblocks.io/v1alpha1", "OpsRequest", "opsrequests"),
)
OWN = (*kinds.MEMBERS, kinds.HEALTH_SCOPE, kinds.COMPONENT, kinds.APPLICATION)

OUR_GROUPS = {kinds.GROUP, *(kind.group for kind in USUAL if "." in kind.group)} - {"networking.k8s.io"}

_ALLOWED = {(kind.group, kind.name) for kind in (*USUAL, *OWN)}
_OWN = {(kind.api_version, kind.name): kind for kind in OWN}


def check_flags(settings: Settings) -> None:
    for word in settings.of(WorkloadSettings).other_kinds:
        if not re.fullmatch(r"[A-Za-z]\w*|([A-Za-z]\w*|\*)\.[a-z0-9][-a-z0-9.]*", word):
            raise UsageError(
                f"--allow-kind: write KIND.GROUP or '*.GROUP', such as Route.route.openshift.io, not {word!r}"
            )
        if word.partition(".")[2] == _RBAC:
            raise UsageError(f"--allow-kind {word}: applications may never create RBAC objects")


def refusal(api_version: str, name: str, kind: Kind | None, allowed: frozenset[str]) -> str:
    """Empty if it is allowed. `kind` is None if the cluster does not serve it."""
    group = api_version.rpartition("/")[0]
    if group == _RBAC:
        return f"{name} is an RBAC kind, which no --allow-kind admits; create it outside the application"
    if kind and not kind.namespaced:
        return f"{name} is not namespaced, so no --allow-kind admits it; create it outside the application"
    full_name = f"{name}.{group}".rstrip(".")
    spellings = {full_name.lower(), "*", f"*.{group}", kind.resource if kind else ""}
    if (group, name) in _ALLOWED or any(word.lower() in spellings for word in allowed):
        return ""
    return f"{full_name} is not an allowed kind; run the operator with --allow-kind {full_name}"


async def find(context: Context, api_version: str, name: str) -> Kind | None:
    return _OWN.get((api_version, name)) or await context.discovery.kind(api_version, name)


async def admitted(context: Context, api_version: str, name: str, field: str) -> Kind:
    """Raises StepError unless the kind is allowed and served."""
    kind = await find(context, api_version, name)
    if problem := refusal(api_version, name, kind, context.settings.of(WorkloadSettings).other_kinds):
        raise StepError(field, problem, reason="KindNotAllowed", stalled=True, retry=False)
    if kind is None:
        await await_crds(context)
        raise StepError(field, not_installed(api_version, name), reason="KindNotInstalled", stalled=False, retry=True)
    return kind


async def await_crds(context: Context) -> None:
    try:
        await context.follow_all(CRD)
    except ApiError as error:
        if error.code != 403:  # then asking again has to do
            raise


def not_installed(api_version: str, name: str) -> str:
    usual = next((k for k in (*USUAL, *OWN) if (k.group, k.name) == (api_version.rpartition("/")[0], name)), None)
    fix = f"use {usual.api_version}" if usual and usual.api_version != api_version else "install its CRD"
    return f"the cluster does not serve {name} of {api_version}; {fix}"
