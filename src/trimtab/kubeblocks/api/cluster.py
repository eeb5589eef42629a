"""Cluster, ClusterDefinition and ClusterVersion. Fields that are not declared here are kept, and reported."""

from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import Meta, field

from trimtab.kubeblocks.api.configuration import ConfigSpec
from trimtab.runtime.crd.models import FIXED, Model, OpenModel
from trimtab.runtime.status import Status

TerminationPolicy = Literal["DoNotTerminate", "Halt", "Delete", "WipeOut"]


class TemplateSpec(OpenModel):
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


class ServicePort(OpenModel):
    port: int
    """The Service's port."""
    name: str = ""
    """What $(SVC_PORT_<name>) refers to."""
    target_port: int | str | None = None
    """The pod's port, by number or name."""
    protocol: str = "TCP"
    """TCP, UDP or SCTP."""


class ServiceSpec(OpenModel):
    ports: tuple[ServicePort, ...] = ()
    """The ports of the component's Service."""


class StatefulSpec(OpenModel):
    update_strategy: Literal["Serial", "BestEffortParallel", "Parallel"] = "Serial"
    """Serial starts one pod after another, and the others start all at once."""


class ComponentDef(OpenModel):
    name: str
    """What a Cluster's componentDefRef calls it."""
    workload_type: str
    """Stateful or Stateless. Consensus and Replication are refused."""
    pod_spec: dict[str, Any] = field(default_factory=dict)
    """As in a pod. Images usually come from a ClusterVersion."""
    character_type: str = ""
    """For templates."""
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


class DefinitionSpec(OpenModel):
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


class ComponentVersion(OpenModel):
    component_def_ref: str
    """One of the definition's componentDefs."""
    versions_context: Containers = field(default_factory=Containers)
    """Its images."""
    config_specs: tuple[ConfigTemplate, ...] = ()
    """They replace the definition's of the same names."""


class VersionSpec(OpenModel):
    cluster_definition_ref: str
    """The ClusterDefinition that it is a version of."""
    component_versions: tuple[ComponentVersion, ...] = ()
    """What differs for each component."""


class DefinitionStatus(Status):
    phase: str = ""
    """Available or Unavailable."""
    message: str = ""
    """Why it is unavailable."""


class Affinity(OpenModel):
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


class ComponentSpec(OpenModel):
    name: str
    """Its objects are named <cluster>-<name>."""
    component_def_ref: str = ""
    """One of the definition's componentDefs."""
    replicas: Annotated[int, Meta(ge=0, le=1000)] = 1
    """How many pods there are. Trimtab does not replicate data between them."""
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


class ClusterSpec(OpenModel):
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


class ComponentStatus(Model):
    phase: str = ""
    """Creating, Running, Updating, Stopping, Stopped, Abnormal, Failed or Deleting."""
    pods_ready: bool | None = None
    """Whether all its pods are up to date and ready."""
    pods_ready_time: datetime | None = None
    """Since when."""
    message: dict[str, str] = field(default_factory=dict)
    """What is wrong, by pod."""


class ClusterStatus(Status):
    phase: str = ""
    """It follows from the components' phases."""
    message: str = ""
    """The message of the Ready condition."""
    components: dict[str, ComponentStatus] = field(default_factory=dict)
    """Each component."""
    cluster_def_generation: int = 0
    """The generation of the ClusterDefinition that it was last made from."""
    has_credential: bool = False
    """(Trimtab) The credential Secret was made, and so is never made again unasked."""
