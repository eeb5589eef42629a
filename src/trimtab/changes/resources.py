"""The kind Change, for every feature that records changes."""

from trimtab.changes import news
from trimtab.changes.api import CHANGE, ChangeSpec, ChangeStatus
from trimtab.runtime.feature import Column, Resource
from trimtab.runtime.permissions import Permission

RECORDING = (Permission(CHANGE, ("patch",), "status"),)  # beside owning them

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
        Column("By", ".status.by"),
        Column("Summary", ".status.summary"),
    ),
)
