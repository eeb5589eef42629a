"""Component and ApplicationConfiguration: the union of the original OAM runtime's schemas and its fork's."""

from typing import Any, Literal

from msgspec import field

from trimtab.runtime.crd.models import Model
from trimtab.runtime.status import Status
from trimtab.workloads.api import Reference
from trimtab.workloads.traits.api import VolumeClaimSpec


class Parameter(Model):
    name: str
    """What applications call it."""
    field_paths: tuple[str, ...]
    """Where its value goes in the workload, such as spec.containers[0].image."""
    required: bool = False
    """Whether every application must give it."""
    description: str = ""
    """For people."""


class ComponentSpec(Model):
    workload: dict[str, Any]
    """A whole object of any allowed kind, or {type: <a WorkloadDefinition>, spec: ...}."""
    parameters: tuple[Parameter, ...] = ()
    """What an application may set."""


class Revision(Model):
    name: str
    """The ControllerRevision, <component>-v<revision>."""
    revision: int
    """Counts from 1."""


class ComponentStatus(Status):
    latest_revision: Revision | None = None
    """The revision that holds the spec."""


class FieldRef(Model):
    field_path: str
    """A field of the application itself."""


class Condition(Model):
    op: Literal["eq", "notEq", "notEmpty"]
    """How to compare. Values are compared as strings."""
    field_path: str = ""
    """The field to test. The default is the output's value."""
    value: str | int | bool = ""
    """What to compare it with."""
    value_from: FieldRef | None = None
    """Where to read that instead."""


class DataOutput(Model):
    name: str = ""
    """What inputs call it."""
    field_path: str = ""
    """A field of the live object, such as status.outputs.address."""
    conditions: tuple[Condition, ...] = ()
    """The value is ready once all these hold. With none, once it is there and not an empty string."""
    output_store: dict[str, Any] | None = None
    """Not acted on."""


class OutputRef(Model):
    data_output_name: str
    """An output of another workload or trait of this application."""


class DataInput(Model):
    value_from: OutputRef | None = None
    """Where the value comes from. The object is not written until that is ready."""
    to_field_paths: tuple[str, ...] = ()
    """Where it goes. It is appended to a list, and replaces anything else."""
    conditions: tuple[Condition, ...] = ()
    """It is taken only while these hold for the live object that takes it."""
    input_store: dict[str, Any] | None = None
    """Not acted on."""


class ParameterValue(Model):
    name: str
    """A parameter of the Component."""
    value: Any
    """Its value, whose type is kept."""


class TraitEntry(Model):
    trait: dict[str, Any]
    """A whole object of any allowed kind, or {name: <a TraitDefinition>, properties: ...}."""
    data_inputs: tuple[DataInput, ...] = ()
    """Values that it takes from others."""
    data_outputs: tuple[DataOutput, ...] = ()
    """Values that it offers."""


class ScopeEntry(Model):
    scope_ref: Reference
    """A scope in the application's namespace."""
    status: str = ""
    """In the status, text for other controllers."""


class ComponentEntry(Model):
    component_name: str = ""
    """A Component, at its latest revision."""
    revision_name: str = ""
    """Or one revision of a Component, such as web-v3."""
    parameter_values: tuple[ParameterValue, ...] = ()
    """Values for its parameters."""
    traits: tuple[TraitEntry, ...] = ()
    """What is added to its workload."""
    scopes: tuple[ScopeEntry, ...] = ()
    """The scopes that its workload joins."""
    data_inputs: tuple[DataInput, ...] = ()
    """Values that the workload takes from others."""
    data_outputs: tuple[DataOutput, ...] = ()
    """Values that it offers."""


class ClaimEntry(VolumeClaimSpec):
    name: str
    """What a VolumeTrait's persistentVolumeClaim calls it."""


class ApplicationSpec(Model):
    components: tuple[ComponentEntry, ...] = ()
    """What runs. Whatever is taken off the list is deleted."""
    volume_claims: tuple[ClaimEntry, ...] = ()
    """VolumeClaims to make."""


class TraitRecord(Model):
    trait_ref: Reference
    """The trait."""
    message: str = ""
    """Why it was not applied, or that it has no definition."""
    status: str = ""
    """Text for other controllers."""


class WorkloadRecord(Model):
    component_name: str = ""
    """The Component."""
    component_revision_name: str = ""
    """Its revision."""
    workload_ref: Reference | None = None
    """The workload."""
    traits: tuple[TraitRecord, ...] = ()
    """Its traits."""
    scopes: tuple[ScopeEntry, ...] = ()
    """Its scopes."""
    status: str = ""
    """Text for other controllers."""


class HistoryRecord(Model):
    revision: str = ""
    """An earlier revision of a Component."""
    workload_ref: Reference | None = None
    """Its workload, which still runs."""


class Origin(Reference):
    field_path: str = ""
    """The field that is awaited."""


class Destination(Reference):
    field_paths: tuple[str, ...] = ()
    """Where it will go."""


class Unsatisfied(Model):
    reason: str
    """Why the value is not ready."""
    from_: Origin = field(name="from")
    """Where it comes from."""
    to: Destination
    """What waits for it."""


class DependencyStatus(Model):
    unsatisfied: tuple[Unsatisfied, ...] = ()
    """The data inputs that wait."""


class MemberKind(Model):
    api_version: str
    """Its API version."""
    kind: str
    """Its name."""


class ApplicationStatus(Status):
    workloads: tuple[WorkloadRecord, ...] = ()
    """One entry for each of spec.components."""
    history_workloads: tuple[HistoryRecord, ...] = ()
    """The workloads of earlier revisions, which a trait with revisionEnabled keeps."""
    dependency: DependencyStatus | None = None
    """What waits for data."""
    resources: tuple[Reference, ...] = ()
    """The VolumeClaims."""
    status: str = ""
    """Text for other controllers."""
    member_kinds: tuple[MemberKind, ...] = ()
    """(Trimtab) The other kinds that it may have made objects of. They are recorded first, so none is ever lost."""
