"""The kind Change, and the rights of a feature that records changes or runs the engine."""

from trimtab.changes import news
from trimtab.changes.api import CHANGE, ChangeSpec, ChangeStatus
from trimtab.health.permissions import EXAMINING
from trimtab.kube.kinds import CLAIM, CONFIG_MAP, CONTROLLER_REVISION, DAEMON_SET, DEPLOYMENT, POD, SECRET, STATEFUL_SET
from trimtab.runtime.feature import Column, Resource
from trimtab.runtime.permissions import EDIT, Permission, on

RECORDING = (Permission(CHANGE, ("patch",), "status"),)  # beside owning them

# Of a controller that calls the engine.
OWNS = (SECRET, CHANGE)
PERMISSIONS = (
    *EXAMINING,
    *RECORDING,
    *on((STATEFUL_SET, DEPLOYMENT, DAEMON_SET), EDIT),
    Permission(CONFIG_MAP, (*EDIT, "create", "update", "delete")),  # the last three are for the pods' copies
    Permission(CONTROLLER_REVISION, ("get",)),  # for a pod's template
    Permission(POD, ("patch",), "status"),  # to open its readiness gate
    Permission(CLAIM, ("get",)),  # to see whether two pods can use it
    Permission(POD, ("create", "patch", "delete")),
    Permission(POD, ("create",), "eviction"),
    Permission(POD, ("get", "create"), "exec", "exec"),
    Permission(POD, ("get", "create"), "portforward", "exec"),  # to run a pod's HTTP probes
    Permission(POD, ("get",), "proxy", "exec"),  # and to send them from outside the pod, as the kubelet does
)

CHANGES = Resource(
    kind=CHANGE,
    description="One attempt to change a workload, whoever began it: what differs, who made it, and how it went.",
    spec=ChangeSpec,
    status=ChangeStatus,
    news=news.of,
    is_history=True,
    columns=(
        Column("Workload", ".spec.workloadRef.name"),
        Column("Revision", ".status.revision", "integer"),
        Column("Who", ".status.who"),
        Column("Summary", ".status.summary"),
    ),
)
