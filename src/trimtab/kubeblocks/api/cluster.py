"""Cluster, ClusterDefinition and ClusterVersion. Fields that are not declared here are kept, and reported."""

from datetime import datetime
from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta, field

from trimtab.kubeblocks.api.configuration import ConfigSpec
from trimtab.runtime.crd.models import FIXED, Model, OpenModel
from trimtab.runtime.status import Status

TerminationPolicy = Literal["DoNotTerminate", "Halt", "Delete", "WipeOut"]


class _FromAChart(OpenModel):
    takes_nulls: ClassVar[bool] = True  # a chart leaves fields empty, and Helm's server-side apply sends those as null


class TemplateSpec(_FromAChart):
    name: str
    """Its ConfigMap is <cluster>-<component>-<name>, and requests use this name."""
    template_ref: str
    """A ConfigMap whose files are Go templates."""
    volume_name: str
    """The pod volume that it becomes. The podSpec mounts that."""
    namespace: str = "default"
    """The namespace of templateRef."""
    default_mode: Annotated[int, Meta(ge=0, le=0o777)] | None = None
    """The files' mode: by default 0444, and 0555 for scripts."""


class ConfigTemplate(TemplateSpec):
    constraint_ref: str = ""
    """A ConfigConstraint."""
    keys: tuple[str, ...] = ()
    """The files that the constraint describes; all by default."""
    as_env_from: tuple[str, ...] = ()
    """Containers that get the parameters as environment variables."""
    inject_env_to: tuple[str, ...] = ()
    """The later name of asEnvFrom."""
    legacy_rendered_config_spec: dict[str, Any] | None = None
    """A template to lay over this one, as a Configuration's importTemplateRef is."""

    @property
    def as_config_spec(self) -> ConfigSpec:
        return ConfigSpec(
            volume_name=self.volume_name,
            name=self.name,
            constraint_ref=self.constraint_ref,
            keys=self.keys,
            template_ref=self.template_ref,
            namespace=self.namespace,
            default_mode=self.default_mode,
            as_env_from=self.as_env_from or self.inject_env_to,
        )


class Import(Model):
    template_ref: str
    """A ConfigMap whose files are Go templates."""
    namespace: str = ""
    """Its namespace. The default is the Cluster's."""
    policy: Literal["patch", "replace", "none"] = "none"
    """patch sets its parameters, replace takes its files, and none uses it alone."""


class ServicePort(_FromAChart):
    port: int
    """The Service's port."""
    name: str = ""
    """What $(SVC_PORT_<name>) refers to."""
    target_port: int | str | None = None
    """The pod's port, by number or name."""
    protocol: str = "TCP"
    """TCP, UDP or SCTP."""


class ServiceSpec(_FromAChart):
    ports: tuple[ServicePort, ...] = ()
    """The ports of the component's Service."""


class StatefulSpec(_FromAChart):
    update_strategy: Literal["Serial", "BestEffortParallel", "Parallel"] = "Serial"
    """Serial starts one pod after another, and the others start all at once."""


class Member(_FromAChart):
    name: str
    """The value of its pods' label kubeblocks.io/role."""
    access_mode: str = ""
    """For people. The Service always goes to the leader."""


class ConsensusSpec(StatefulSpec):
    leader: Member = field(default_factory=lambda: Member("leader"))
    """The role that takes writes."""
    followers: tuple[Member, ...] = ()
    """The roles that vote."""
    learner: Member | None = None
    """The role that does not."""


class Role(Member):
    is_leader: bool = False
    """Whether the Service goes to it."""
    can_vote: bool = True
    """False for a learner."""


class Action(_FromAChart):
    command: tuple[str, ...]
    """Words for sh, which runs in the pod's first container. The last action prints the role."""


class RoleProbe(_FromAChart):
    period_seconds: Annotated[int, Meta(ge=1)] = 1
    """How often each pod is asked."""
    builtin_handler_name: str = ""
    """postgres, mysql, redis, mongodb or etcd. By default the characterType."""
    custom_handler: tuple[Action, ...] = ()
    """Commands to use instead. Each has the output of the one before in v_KB_RSM_LAST_STDOUT."""


class Probes(_FromAChart):
    role_probe: RoleProbe | None = None
    """How to learn a pod's role."""


class RsmSpec(_FromAChart):
    roles: tuple[Role, ...] = ()
    """The roles that its pods can have."""
    role_probe: RoleProbe | None = None
    """How to learn a pod's role."""


class RefSource(Model):
    type: Literal["FieldRef", "ServiceRef", "HeadlessServiceRef"]
    """A field of the other component, the name of its Service, or the addresses of its pods."""
    field_path: str = ""
    """For FieldRef: a JSONPath below $.componentDef or $.components."""
    format: str = "$(POD_FQDN)"
    """For each address, with $(POD_FQDN), $(POD_NAME) and $(POD_ORDINAL)."""
    join_with: str = ","
    """What stands between the addresses."""


class RefVariable(Model):
    name: Annotated[str, Meta(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
    """The variable's name."""
    value: str = ""
    """A fixed value."""
    value_from: RefSource | None = None
    """Or where to take it from."""


class ComponentRef(Model):
    component_def_name: str
    """Another of the componentDefs."""
    component_ref_env: tuple[RefVariable, ...] = ()
    """The variables that tell of it."""
    failure_policy: Literal["Ignore", "Fail"] = "Ignore"
    """What to do if the Cluster has no such component."""


class ServiceKind(Model):
    service_kind: str
    """Such as zookeeper."""
    service_version: str = ""
    """A regular expression."""


class ServiceDeclaration(Model):
    name: str
    """Its key in a template's .component.serviceReferences."""
    service_ref_declaration_specs: tuple[ServiceKind, ...] = ()
    """What a ServiceDescriptor may describe."""


class Labelled(Model):
    gvk: str
    """Such as v1/Pod or apps/v1/StatefulSet."""
    selector: dict[str, str] = field(default_factory=dict)
    """Only objects with these labels."""


class CustomLabel(Model):
    key: str
    """The label's key."""
    value: str
    """It may have $(KB_CLUSTER_NAME), $(KB_COMP_NAME), $(KB_CLUSTER_COMP_NAME) and $(KB_CLUSTER_UID_POSTFIX_8)."""
    resources: tuple[Labelled, ...] = ()
    """Which of the component's pods, workload and Services get it."""


class ComponentDef(_FromAChart):
    name: str
    """What a Cluster's componentDefRef calls it."""
    workload_type: str
    """Stateless or Stateful, or with roles Replication or Consensus."""
    pod_spec: dict[str, Any] = field(default_factory=dict)
    """As in a pod. Images usually come from a ClusterVersion."""
    character_type: str = ""
    """The program, by which a pod's role is learnt."""
    description: str = ""
    """For people."""
    service: ServiceSpec | None = None
    """How clients reach it."""
    config_specs: tuple[ConfigTemplate, ...] = ()
    """Its configuration files."""
    script_specs: tuple[TemplateSpec, ...] = ()
    """Its scripts."""
    stateful_spec: StatefulSpec = field(default_factory=StatefulSpec)
    """For a Stateful component."""
    consensus_spec: ConsensusSpec | None = None
    """The roles of a Consensus component."""
    rsm_spec: RsmSpec = field(default_factory=RsmSpec)
    """Roles, in the later shape."""
    probes: Probes = field(default_factory=Probes)
    """The older place of rsmSpec.roleProbe."""
    component_def_ref: tuple[ComponentRef, ...] = ()
    """Variables that tell of other components."""
    service_ref_declarations: tuple[ServiceDeclaration, ...] = ()
    """The other services that its templates can be told of."""
    custom_label_specs: tuple[CustomLabel, ...] = ()
    """More labels for its objects."""


class DefinitionSpec(_FromAChart):
    component_defs: tuple[ComponentDef, ...]
    """The kinds of component that a Cluster can have."""
    type: str = ""
    """For people."""
    connection_credential: dict[str, str] = field(default_factory=dict)
    """The keys of the Secret <cluster>-conn-credential, with placeholders such as $(RANDOM_PASSWD)."""


class Containers(Model):
    containers: tuple[dict[str, Any], ...] = ()
    """Laid over the definition's containers of the same names."""
    init_containers: tuple[dict[str, Any], ...] = ()
    """The same for init containers."""


class ComponentVersion(_FromAChart):
    component_def_ref: str
    """One of the definition's componentDefs."""
    versions_context: Containers = field(default_factory=Containers)
    """Its images."""
    config_specs: tuple[ConfigTemplate, ...] = ()
    """They replace the definition's of the same names."""


class VersionSpec(_FromAChart):
    cluster_definition_ref: str
    """The ClusterDefinition that it is a version of."""
    component_versions: tuple[ComponentVersion, ...] = ()
    """What differs for each component."""


class DefinitionStatus(Status):
    phase: str = ""
    """Available or Unavailable."""
    message: str = ""
    """Why it is unavailable."""


class Affinity(_FromAChart):
    pod_anti_affinity: Literal["Preferred", "Required"] = "Preferred"
    """Whether the pods should, or must, be spread."""
    topology_keys: tuple[str, ...] = ()
    """The node labels to spread them over."""
    node_labels: dict[str, str] = field(default_factory=dict)
    """Run only on nodes with these labels."""


class ClaimTemplate(Model):
    name: str
    """The volume's name, which the podSpec mounts."""
    spec: dict[str, Any] = field(default_factory=dict)
    """As in a PersistentVolumeClaim."""


class ServiceRef(Model):
    name: str
    """One of the definition's serviceRefDeclarations."""
    cluster: str = ""
    """A Cluster, whose credential has the address."""
    service_descriptor: str = ""
    """Or a ServiceDescriptor."""
    namespace: str = ""
    """Its namespace. Another than the Cluster's takes --allow-namespace."""


class DescriptorSpec(Model):
    service_kind: str
    """Such as zookeeper."""
    service_version: str
    """Such as 3.8.1."""
    endpoint: dict[str, Any] = field(default_factory=dict)
    """Its host, under `value`."""
    port: dict[str, Any] = field(default_factory=dict)
    """Its port, under `value`."""
    auth: dict[str, Any] = field(default_factory=dict)
    """Its username and password. Templates see them as they stand here."""


class ComponentSpec(_FromAChart):
    name: str
    """Its objects are named <cluster>-<name>."""
    component_def_ref: str = ""
    """One of the definition's componentDefs."""
    replicas: Annotated[int, Meta(ge=0, le=1000)] = 1
    """How many pods there are. Their program, and not Trimtab, replicates data between them."""
    stop: bool = False
    """Run no pod, and keep the claims."""
    service_refs: tuple[ServiceRef, ...] = ()
    """The other services that it uses."""
    resources: dict[str, Any] = field(default_factory=dict)
    """For the first container."""
    volume_claim_templates: tuple[ClaimTemplate, ...] = ()
    """A claim for each pod."""
    service_account_name: str = ""
    """For the pods."""
    tolerations: tuple[dict[str, Any], ...] = ()
    """They replace the Cluster's."""
    affinity: Affinity | None = None
    """It replaces the Cluster's."""


class ClusterSpec(_FromAChart):
    termination_policy: TerminationPolicy
    """What deleting it does. DoNotTerminate waits; Halt keeps the data; Delete and WipeOut delete it."""
    cluster_definition_ref: Annotated[str, FIXED] = ""
    """A ClusterDefinition."""
    cluster_version_ref: str = ""
    """A ClusterVersion of that definition."""
    component_specs: tuple[ComponentSpec, ...] = ()
    """What it is made of."""
    tolerations: tuple[dict[str, Any], ...] = ()
    """For all its pods."""
    affinity: Affinity | None = None
    """For all its pods."""


class MemberStatus(Model):
    pod_name: str
    """The pod."""
    role: Role
    """What its program says it is."""


class ComponentStatus(Model):
    phase: str = ""
    """Creating, Running, Updating, Stopping, Stopped, Abnormal, Failed or Deleting."""
    pods_ready: bool | None = None
    """Whether all its pods are up to date and ready."""
    pods_ready_time: datetime | None = None
    """Since when."""
    message: dict[str, str] = field(default_factory=dict)
    """What is wrong, by pod."""
    members_status: tuple[MemberStatus, ...] = ()
    """The pods that have a role, the leader first."""


class ClusterStatus(Status):
    phase: str = ""
    """It follows from the components' phases."""
    message: str = ""
    """The message of the Ready condition."""
    components: dict[str, ComponentStatus] = field(default_factory=dict)
    """Each component."""
    cluster_def_generation: int = 0
    """The generation of the ClusterDefinition that it was last made from."""
    applied_generation: int = 0
    """(Trimtab) The last generation of the spec that its objects were made from."""
    has_credential: bool = False
    """(Trimtab) The credential Secret was made, and so is never made again unasked."""
