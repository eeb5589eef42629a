"""SonataFlow and SonataFlowPlatform: the union of upstream's last two schemas."""

from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import Meta, field

from trimtab.changes.specs.revisions import Revisions
from trimtab.runtime.crd.models import Model, OpenModel
from trimtab.runtime.status import KEYED_BY_TYPE, Condition, Status

Free = dict[str, Any]


class FlowState(OpenModel):
    name: str
    """The state's name."""
    type: Literal["delay", "callback", "event", "foreach", "inject", "operation", "parallel", "sleep", "switch"]
    """What the state does. Its other fields depend on this."""


class Function(OpenModel):
    name: str
    """The function's name."""
    operation: str
    """What it calls."""
    type: Literal["rest", "rpc", "expression", "graphql", "odata", "asyncapi", "custom"] = "rest"
    """How it is called."""


class Event(OpenModel):
    name: str
    """The event's name."""
    type: str
    """Its CloudEvent type."""
    kind: Literal["consumed", "produced"] = "consumed"
    """Whether the workflow takes it, or sends it."""


class Retry(OpenModel):
    name: str
    """The strategy's name."""
    max_attempts: int | str
    """How often to try."""


class Error(OpenModel):
    name: str
    """The error's name."""


class Flow(OpenModel):
    """A Serverless Workflow 0.8 definition, without its id, name and version. All its fields are passed through."""

    states: Annotated[list[FlowState], Meta(min_length=1)]
    """The states."""
    functions: tuple[Function, ...] = ()
    """What actions can call."""
    events: tuple[Event, ...] = ()
    """The events that it takes and sends."""
    retries: tuple[Retry, ...] = ()
    """Retry strategies."""
    errors: tuple[Error, ...] = ()
    """Errors that states can handle."""


class LocalName(Model):
    name: str = ""
    """The ConfigMap's name."""


class ResourceFiles(Model):
    config_map: LocalName
    """A ConfigMap in the workflow's namespace. It is never changed."""
    workflow_path: str = ""
    """The folder for its files, relative to the root of the resources."""


class Resources(Model):
    config_maps: tuple[ResourceFiles, ...] = ()
    """Files that the flow refers to, such as OpenAPI documents. Mounted only in the dev profile."""


class Container(OpenModel):
    """Takes the fields of a Kubernetes container, but for name and workingDir."""

    image: str = ""
    """The image. Outside the dev profile it must contain the workflow."""


class Budget(Model):
    min_available: int | str | None = None
    """The pods that must stay."""
    max_unavailable: int | str | None = None
    """The pods that may be away."""


class PodTemplate(OpenModel):
    """Also takes the fields of a Kubernetes pod spec."""

    container: Container = field(default_factory=Container)
    """Laid over the defaults of the main container."""
    replicas: Annotated[int, Meta(ge=0, le=2**31 - 1)] | None = None
    """The number of pods; 1 by default. Set it before you point an autoscaler at the workflow."""
    deployment_model: Literal["kubernetes", "knative"] = "kubernetes"
    """A Deployment, or a Knative Service."""
    pod_disruption_budget: Budget | None = None
    """Made while there is more than one replica."""


class Credentials(Model):
    name: str
    """The name of a Secret."""
    user_key: str = ""
    """The key of the user's name; POSTGRESQL_USER by default."""
    password_key: str = ""
    """The key of the password; POSTGRESQL_PASSWORD by default."""


class DatabaseService(Model):
    name: str
    """The name of the database's Service."""
    namespace: str = ""
    """Its namespace; the workflow's by default."""
    port: int = 0
    """5432 by default."""
    database_name: str = ""
    """sonataflow by default."""
    database_schema: str = ""
    """The workflow's name by default."""


class Postgresql(Model):
    secret_ref: Credentials
    """The user and the password."""
    jdbc_url: str = ""
    """The database, as a JDBC URL."""
    service_ref: DatabaseService | None = None
    """The database, as a Service."""


class Persistence(Model):
    postgresql: Postgresql | None = None
    """Keep running instances in PostgreSQL."""
    migrate_db_on_start_up: bool = field(default=False, name="migrateDBOnStartUp")
    """Meant for platform services, and not acted on."""
    db_migration_strategy: str = ""
    """Meant for platform services, and not acted on."""


class ObjectRef(OpenModel):
    kind: str
    """The object's kind."""
    name: str
    """The object's name."""
    api_version: str = ""
    """The object's API version."""
    namespace: str = ""
    """Its namespace; by default that of the object that names it."""


class Destination(Model):
    ref: ObjectRef | None = None
    """An object that has an address."""
    uri: str = ""
    """An address, or a path relative to that of ref."""
    ca_certs: str = field(default="", name="CACerts")
    """Certificates to trust."""
    audience: str = ""
    """The OIDC audience."""


class Source(Destination):
    event_type: str = ""
    """The CloudEvent type that comes from this Broker."""


class WorkflowSpec(Model):
    """A workflow, and how to run it. The annotation sonataflow.org/profile chooses dev or gitops."""

    flow: Flow
    """The definition. In the gitops profile the image has its own, and this one only drives Triggers and properties."""
    resources: Resources = field(default_factory=Resources)
    """Files that the flow refers to."""
    pod_template: PodTemplate = field(default_factory=PodTemplate)
    """The pods."""
    persistence: Persistence | None = None
    """Where running instances are kept; the platform's by default. An empty one opts out."""
    sink: Destination | None = None
    """Where events are sent; the platform's broker by default."""
    sources: tuple[Source, ...] = ()
    """Where events come from; the platform's broker by default."""


class TimedCondition(Condition):
    last_update_time: datetime | None = None
    """When any of its fields last changed."""


class Address(OpenModel):
    url: str = ""
    """The address."""


class Place(Model):
    name: str = ""
    """The object's name."""
    namespace: str = ""
    """The object's namespace."""


class Loading(Model):
    edit: str
    """A hash of the generation and of the mounted files."""
    since: datetime
    """When they were first seen."""
    verdict: Literal["Pending", "Loaded", "Refused", "Unconfirmed"] = "Pending"
    """What the engine has made of them."""
    pods: str = ""
    """A hash of the pods that gave the verdict, and of their restarts."""
    note: str = ""
    """Why they are unconfirmed."""
    touches: int = 0
    """How often they were written again, since the engine can miss an edit that comes during a reload."""
    touched_at: str = ""
    """When files were last written again. It outlasts an edit: clearing it would cause a reload."""


class _SharedStatus(Status):
    conditions: Annotated[tuple[TimedCondition, ...], Meta(extra_json_schema=KEYED_BY_TYPE)] = ()
    """Ready, Reconciling, Stalled and Unsupported, beside upstream's own."""
    triggers: tuple[Place, ...] = ()
    """The Knative Triggers."""


class WorkflowStatus(_SharedStatus):
    """Whether the workflow runs, and where."""

    endpoint: str = ""
    """Its address from outside the cluster: in the dev profile, and on Knative."""
    address: Address | None = None
    """Its address inside the cluster."""
    recover_failure_attempts: int = 0
    """The restarts made to recover from the present failure."""
    last_time_recover_attempt: datetime | None = None
    """When the last of them was made."""
    platform: Place | None = None
    """The platform in use."""
    services: Free | None = None
    """The addresses of the Data Index and the Jobs Service in use."""
    replicas: int | None = None
    """The pods that are ready."""
    selector: str = ""
    """Selects the pods, for autoscalers."""
    restarted_at: str = ""
    """(Trimtab) The restart stamp on the pod template. It outlasts a recovery: clearing it would restart the pods."""
    loading: Loading | None = None
    """(Trimtab) In the dev profile, whether the engine has loaded the flow, the properties and the resources."""
    revisions: Revisions | None = None
    """(Trimtab) What rollback has to go on. Kept while the annotation trimtab.dev/rollback is "true"."""
    flow_crc: int = field(default=0, name="flowCRC")
    """Upstream's; not written."""
    finalizer_attempts: int = 0
    """Upstream's; not written."""
    finalizer_succeed: bool = False
    """Upstream's; not written."""
    last_time_finalizer_attempt: datetime | None = None
    """Upstream's; not written."""
    last_time_status_notified: datetime | None = None
    """Upstream's; not written."""


class KeyRef(Model):
    key: str
    """The key."""
    name: str = ""
    """The object's name, in the platform's namespace."""
    optional: bool = False
    """If it is missing, use an empty value instead of failing."""


class ValueSource(Model):
    secret_key_ref: KeyRef | None = None
    """A key of a Secret. The value reaches the pod as an environment variable, never through a ConfigMap."""
    config_map_key_ref: KeyRef | None = None
    """A key of a ConfigMap."""


class Property(Model):
    name: str
    """The property's name."""
    value: str = ""
    """Its value. Wins over valueFrom."""
    value_from: ValueSource = field(default_factory=ValueSource)
    """Where to take the value from."""


class Properties(Model):
    flow: tuple[Property, ...] = ()
    """Properties for every workflow in the namespace."""


class DevMode(Model):
    base_image: str = ""
    """The image for dev workflows that name none."""


class Eventing(Model):
    broker: Destination | None = None
    """The default sink and source of events."""


class Monitoring(Model):
    enabled: bool = False
    """Make a ServiceMonitor for each workflow."""


class PlatformService(OpenModel):
    enabled: bool = True
    """Whether workflows use it. Trimtab does not run it."""


class Services(Model):
    data_index: PlatformService | None = None
    """The Data Index."""
    job_service: PlatformService | None = None
    """The Jobs Service."""


class PlatformSpec(Model):
    """What the workflows of a namespace share."""

    dev_mode: DevMode = field(default_factory=DevMode)
    """Settings for the dev profile."""
    properties: Properties = field(default_factory=Properties)
    """Quarkus properties."""
    persistence: Persistence | None = None
    """The default persistence, outside the dev profile."""
    eventing: Eventing = field(default_factory=Eventing)
    """Knative Eventing."""
    monitoring: Monitoring = field(default_factory=Monitoring)
    """Prometheus."""
    services: Services = field(default_factory=Services)
    """Supporting services."""
    build: Free | None = None
    """Not acted on: Trimtab builds no images."""


class PlatformStatus(_SharedStatus):
    """Whether this is the platform in use."""

    cluster: str = ""
    """kubernetes or openshift."""
    version: str = ""
    """The version of the workflow language."""
    info: Free | None = None
    """Upstream's; not written."""
    cluster_platform_ref: Free | None = None
    """Upstream's; neither written nor followed."""
    migration: Free | None = field(default=None, name="sonataFlowPlatformDBMigrationPhase")
    """Upstream's; not written."""
