"""What a user asks of an Environment."""

from typing import Annotated, Any, Literal

from msgspec import Meta, field

from trimtab.runtime.crd.models import Model

_Scale = Annotated[int, Meta(ge=1, le=100)]
_ServiceEndpoint = Literal[
    "Microsoft.AzureActiveDirectory",
    "Microsoft.AzureCosmosDB",
    "Microsoft.ContainerRegistry",
    "Microsoft.EventHub",
    "Microsoft.KeyVault",
    "Microsoft.ServiceBus",
    "Microsoft.Sql",
    "Microsoft.Storage",
    "Microsoft.Web",
]


class Source(Model):
    type: Literal["git", "local"] | None = None
    """git, the default, or local."""
    url: str = ""
    """The repository, or a folder under a --source-root of the operator, which a relative path counts from."""
    ref: str = ""
    """A branch, tag or commit. The default is the repository's HEAD."""
    token: str = ""
    """For https, a token or user:password. For ssh, a private key. Takes a vault reference."""
    area: str = ""
    """Only a change in this part of the source, or in a Terraform module that is in use, reruns a step."""
    known_hosts: str = ""
    """(Trimtab) For ssh, the server's lines from a known_hosts file."""
    skip_submodules: bool = False
    """(Trimtab) Leave the folders of git submodules empty."""


class Budget(Model):
    """A plan with more changes than this waits for approval. A replacement is one add and one delete."""

    add_limit: int | None = None
    """How many resources one plan may add. The default is any number."""
    update_limit: int | None = None
    """How many resources one plan may change. The default is any number."""
    delete_limit: int | None = None
    """How many resources one plan may delete. Without it every delete waits. Destroy needs exactly 99."""


class State(Model):
    storage_account: str = ""
    """For templates."""
    access: str = ""
    """Becomes ARM_ACCESS_KEY. Takes a vault reference."""


class ActiveDirectory(Model):
    tenant_id: str = field(default="", name="tenantID")
    """For templates. Takes a vault reference."""
    server_app_id: str = field(default="", name="serverAppID")
    """For templates. Takes a vault reference."""
    server_app_secret: str = ""
    """For templates. Takes a vault reference."""
    client_app_id: str = field(default="", name="clientAppID")
    """For templates. Takes a vault reference."""


class Subscription(Model):
    name: str = ""
    """The first subscription's name is the one that az gets."""
    id: str = ""
    """For templates."""


class Route(Model):
    name: str = ""
    """For templates."""
    address_prefix: str = ""
    """For templates."""
    next_hop_type: str = ""
    """For templates."""
    next_hop_in_ip_address: str = field(default="", name="nextHopInIPAddress")
    """For templates."""


class Azure(Model):
    subscription: tuple[Subscription, ...] = ()
    """The subscriptions that the code uses."""
    resource_group: str = ""
    """Where the AKS clusters are."""
    vnet_cidr: str = field(default="", name="vnetCIDR")
    """For templates."""
    dns: tuple[str, ...] = ()
    """For templates."""
    subnet_newbits: int = 0
    """For templates."""
    outbound: Literal["loadBalancer", "userDefinedRouting"] | None = None
    """For templates."""
    routes: tuple[Route, ...] = ()
    """For templates."""


class Reference(Model):
    name: str
    """An object in the Environment's namespace."""
    optional: bool = False
    """Whether it may be missing."""


class KeyReference(Model):
    name: str
    """An object in the Environment's namespace."""
    key: str
    """One of its keys."""
    optional: bool = False
    """Whether the object or the key may be missing."""


class ValuesFrom(Model):
    """Every key of one Secret or ConfigMap."""

    secret_ref: Reference | None = None
    """A Secret."""
    config_map_ref: Reference | None = None
    """A ConfigMap."""
    prefix: str = ""
    """Put before each key."""


class ValueFrom(Model):
    secret_key_ref: KeyReference | None = None
    """A key of a Secret."""
    config_map_key_ref: KeyReference | None = None
    """A key of a ConfigMap."""


class Variable(Model):
    name: str
    """The environment variable's name."""
    value: str = ""
    """Its value. Takes a vault reference, except in a Job's template."""
    value_from: ValueFrom | None = None
    """Where to read the value instead."""


class Drift(Model):
    interval: str = "1h"
    """How long after a plan to plan again, such as 30m."""
    correct: bool = False
    """Whether to apply what is found, within the budget and the schedule."""


class Dependency(Model):
    name: str
    """An Environment in the same namespace."""


class PullSecret(Model):
    name: str
    """A Secret in the Environment's namespace."""


class JobUser(Model):
    run_as_user: Annotated[int, Meta(ge=1)] | None = None
    """The user id. It cannot be root's."""
    run_as_group: Annotated[int, Meta(ge=0)] | None = None
    """The group id."""
    fs_group: Annotated[int, Meta(ge=0)] | None = None
    """The group that owns the volumes."""


class JobTemplate(Model):
    labels: dict[str, str] = field(default_factory=dict)
    """For the Job and its pod, such as azure.workload.identity/use."""
    annotations: dict[str, str] = field(default_factory=dict)
    """For the pod."""
    resources: dict[str, Any] = field(default_factory=dict)
    """As in a container. The default is a request of 100m and 256Mi."""
    node_selector: dict[str, str] = field(default_factory=dict)
    """As in a pod."""
    tolerations: tuple[dict[str, Any], ...] = ()
    """As in a pod."""
    affinity: dict[str, Any] = field(default_factory=dict)
    """As in a pod."""
    priority_class_name: str = ""
    """As in a pod."""
    image_pull_secrets: tuple[PullSecret, ...] = ()
    """As in a pod."""
    env: tuple[Variable, ...] = ()
    """As in a container. git and OpenTofu get the proxy variables and TF_CLI_CONFIG_FILE from it."""
    ca_bundle: KeyReference | None = None
    """A key of a ConfigMap with the certificate authorities that git and OpenTofu trust, as PEM."""
    security_context: JobUser | None = None
    """The default is 65534 for all three ids. An empty one leaves them to the platform, as OpenShift wants."""


class Infra(Model):
    env_name: str = ""
    """Starts the name of each cluster's Secret, and is part of its AKS name."""
    env_domain: str = ""
    """Is written into each cluster's Secret."""
    budget: Budget = field(default_factory=Budget)
    """How much one plan may do without approval."""
    schedule: str = ""
    """A cron expression. Steps start only when its next minute is under ten minutes away."""
    source: Source = field(default_factory=Source)
    """The Terraform code."""
    main: str = ""
    """The folder of the root module, from the top of the source."""
    state: State = field(default_factory=State)
    """For code that keeps its state in an Azure storage account."""
    aad: ActiveDirectory = field(default_factory=ActiveDirectory)
    """For templates."""
    az: Azure = field(default_factory=Azure)
    """For environments on Azure."""
    x: dict[str, str] = field(default_factory=dict)
    """Any other values for templates."""
    vars: dict[str, Any] = field(default_factory=dict)
    """(Trimtab) Terraform variables of any type. They win over varsFrom."""
    vars_from: tuple[ValuesFrom, ...] = ()
    """(Trimtab) Terraform variables, one for each key. A list or a map is written as JSON. A later entry wins."""
    env: tuple[Variable, ...] = ()
    """(Trimtab) Environment variables for OpenTofu and its providers. They win over envFrom."""
    env_from: tuple[ValuesFrom, ...] = ()
    """(Trimtab) Environment variables, one for each key. A later entry wins."""
    outputs_secret: str = ""
    """(Trimtab) A Secret to keep the outputs in, one key for each."""
    drift: Drift | None = None
    """(Trimtab) Look for changes that were made outside Terraform."""
    depends_on: tuple[str | Dependency, ...] = ()
    """(Trimtab) Environments that must be Ready before a step starts, each as a name or as {name: ...}."""
    service_account_name: str = "trimtab-runner"
    """(Trimtab) The ServiceAccount of the Jobs. It needs the annotation trimtab.dev/runner: "true"."""
    timeout: str = ""
    """(Trimtab) How long one step may take, such as 2h. The default is the operator's --run-timeout."""
    job: JobTemplate | None = None
    """(Trimtab) What the Jobs need in order to run in this cluster."""


class Pool(Model):
    mode: Literal["System", "User"] | None = None
    """For templates."""
    node_labels: dict[str, str] = field(default_factory=dict)
    """For templates."""
    node_taints: tuple[str, ...] = ()
    """For templates."""
    vm_size: str = ""
    """For templates."""
    max_pods: Annotated[int, Meta(ge=10, le=250)] | None = None
    """For templates."""
    scale: _Scale | None = None
    """For templates."""
    max_scale: _Scale | None = None
    """For templates."""


class LogAnalyticsWorkspace(Model):
    subscription_name: str = ""
    """For templates."""
    resource_group_name: str = ""
    """For templates."""
    name: str = ""
    """For templates."""


class ClusterAzure(Model):
    availability_zones: tuple[int, ...] = ()
    """For templates."""
    sku: Literal["Free", "Paid"] | None = None
    """For templates."""
    service_endpoints: tuple[_ServiceEndpoint, ...] = ()
    """For templates."""
    log_analytics_workspace: LogAnalyticsWorkspace | None = None
    """For templates."""


class ClusterInfra(Model):
    version: str = ""
    """The Kubernetes version, to which AKS pools are upgraded."""
    subnet_num: Annotated[int, Meta(ge=1)] | None = None
    """For templates."""
    pools: dict[str, Pool] = field(default_factory=dict)
    """For templates. A pool replaces the default one of its name as a whole."""
    az: ClusterAzure = field(default_factory=ClusterAzure)
    """For templates."""
    x: dict[str, str] = field(default_factory=dict)
    """Any other values for templates."""


class Addons(Model):
    source: Source = field(default_factory=Source)
    """The addons' code."""
    jobs: tuple[str, ...] = ()
    """Job files, from the top of the source. They run in this order."""
    mkv: str = ""
    """The folder that describes the jobs' vault, from the top of the source."""
    x: dict[str, str] = field(default_factory=dict)
    """Values for the jobs' templates. They win over all others."""
    schedule: str = ""
    """A cron expression that the addons wait for, besides spec.infra.schedule."""


class Cluster(Model):
    name: str = ""
    """Its key in the Terraform output named clusters."""
    infra: ClusterInfra = field(default_factory=ClusterInfra)
    """What the Terraform code needs to make the cluster."""
    addons: Addons = field(default_factory=Addons)
    """What is installed in it."""


class EnvironmentSpec(Model):
    destroy: bool = False
    """Destroy the infrastructure. Deleting the Environment never does."""
    infra: Infra = field(default_factory=Infra)
    """The Terraform code, its inputs, and what it may do."""
    defaults: Cluster = field(default_factory=Cluster)
    """What each cluster starts from."""
    clusters: tuple[Cluster, ...] = ()
    """The Kubernetes clusters that the code makes. There may be none."""
