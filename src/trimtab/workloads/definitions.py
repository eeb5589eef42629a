"""The three kinds that tell an application how to handle another kind, and those that are built in."""

from typing import Any

from msgspec import field

from trimtab.kube.kinds import DEPLOYMENT, SERVICE, STATEFUL_SET, Kind
from trimtab.kube.objects import Object
from trimtab.runtime.crd.models import Model
from trimtab.workloads import kinds


class DefinitionRef(Model):
    name: str
    """The name of the kind's CRD, such as deployments.apps."""
    version: str = ""
    """The version that short forms get. The default is the one that the API server prefers."""


class ChildKind(Model):
    api_version: str
    """The children's API version."""
    kind: str
    """Their kind."""
    selector: dict[str, str] = field(default_factory=dict)
    """Labels that they have."""


class WorkloadDefinitionSpec(Model):
    definition_ref: DefinitionRef
    """The kind that it defines."""
    child_resource_kinds: tuple[ChildKind, ...] = ()
    """What a workload of the kind makes. Scalers and autoscalers act on those children."""
    revision_label: str = ""
    """For other controllers."""
    pod_spec_path: str = ""
    """For other controllers."""
    extension: dict[str, Any] = field(default_factory=dict)
    """For other controllers."""


class TraitDefinitionSpec(Model):
    definition_ref: DefinitionRef
    """The kind that it defines."""
    workload_ref_path: str = ""
    """Where a trait of the kind gets the reference to its workload."""
    revision_enabled: bool = False
    """With such a trait, each revision of a Component becomes a workload of its own, and earlier ones stay."""
    applies_to_workloads: tuple[str, ...] = ()
    """For other controllers."""
    extension: dict[str, Any] = field(default_factory=dict)
    """For other controllers."""


class ScopeDefinitionSpec(Model):
    definition_ref: DefinitionRef
    """The kind that it defines."""
    allow_component_overlap: bool = False
    """For other controllers."""
    workload_refs_path: str = ""
    """The list in which a scope of the kind keeps its workloads."""
    extension: dict[str, Any] = field(default_factory=dict)
    """For other controllers."""


def _defining(kind: Kind, definition: Kind, **spec: Any) -> tuple[Kind, Object]:
    head = {"apiVersion": definition.api_version, "kind": definition.name, "metadata": {"name": kind.resource}}
    return definition, head | {"spec": {"definitionRef": {"name": kind.resource}} | spec}


_CHILDREN = [{"apiVersion": kind.api_version, "kind": kind.name} for kind in (DEPLOYMENT, STATEFUL_SET, SERVICE)]

BUILT_IN = [
    _defining(kinds.WORKLOAD, kinds.WORKLOAD_DEFINITION, childResourceKinds=_CHILDREN),
    *(_defining(kind, kinds.TRAIT_DEFINITION, workloadRefPath="spec.workloadRef") for kind in kinds.TRAITS),
    _defining(
        kinds.HEALTH_SCOPE, kinds.SCOPE_DEFINITION, workloadRefsPath="spec.workloadRefs", allowComponentOverlap=True
    ),
]


def built_in(kind: Kind, name: str) -> Object | None:
    """They hold even where nobody has installed them."""
    return next((obj for each, obj in BUILT_IN if (each, obj["metadata"]["name"]) == (kind, name)), None)
