"""ContainerizedWorkload: the union of the original OAM runtime's schema and its fork's."""

from typing import Annotated, Literal

from msgspec import Meta, field

from trimtab.changes.specs.revisions import Revisions
from trimtab.kube import objects
from trimtab.kube.objects import Object
from trimtab.runtime.crd.models import Model
from trimtab.runtime.status import Status

Quantity = str | int | float
Scalar = str | int | float | bool


class SecretKey(Model):
    name: str
    """The name of a Secret in the workload's namespace."""
    key: str
    """A key of that Secret."""


class EnvVar(Model):
    name: Annotated[str, Meta(pattern=r"^[-_a-zA-Z0-9]+$")]
    """The variable's name."""
    value: Scalar | None = None
    """Its value. A number or a boolean becomes a string. Wins over fromSecret, even when empty."""
    from_secret: SecretKey | None = None
    """Take the value from a Secret."""


class Port(Model):
    container_port: int
    """The port that the container listens on. The Service exposes the same number."""
    name: str = ""
    """The port's name: at most 15 lower-case letters, digits and dashes."""
    protocol: Literal["TCP", "UDP", "SCTP", ""] = "TCP"
    """TCP by default."""
    host_port: int = 0
    """Also open this port on the node. A Deployment then stops its old pods before it starts new ones."""
    node_port: int = 0
    """The Service's node port, if serviceType is NodePort or LoadBalancer. 0 lets Kubernetes choose."""


class Amount(Model):
    required: Quantity | None = None
    """The request, as a Kubernetes quantity."""
    limits: Quantity | None = None
    """The limit, as a Kubernetes quantity."""


class Gpu(Model):
    required: Quantity
    """The number of GPUs, requested as nvidia.com/gpu. Use extended for another vendor's."""


class ExtendedResource(Model):
    name: str
    """The resource's name, such as example.com/dongle."""
    required: Quantity
    """The amount, which is both the request and the limit."""


class Disk(Model):
    required: Quantity
    """The size, as a Kubernetes quantity."""
    ephemeral: bool = False
    """Use an emptyDir of that size. Otherwise a PersistentVolumeClaim is made, which Trimtab never deletes."""


class Volume(Model):
    name: str
    """The volume's name. Containers that use the same name share the volume."""
    mount_path: str
    """Where the container sees it."""
    access_mode: Literal["RO", "RW"] = "RW"
    """RO mounts it read-only."""
    sharing_policy: Literal["Exclusive", "Shared"] = "Exclusive"
    """For a claim: Exclusive (the default) asks for ReadWriteOnce, and Shared for ReadWriteMany."""
    disk: Disk | None = None
    """What backs the volume. Without it the volume is an emptyDir."""


class Resources(Model):
    cpu: Amount | None = None
    """CPU, in cores."""
    memory: Amount | None = None
    """Memory, in bytes."""
    gpu: Gpu | None = None
    """GPUs."""
    extended: tuple[ExtendedResource, ...] = ()
    """Extended resources that nodes advertise."""
    volumes: tuple[Volume, ...] = ()
    """Volumes to mount."""


class ExecCheck(Model):
    command: tuple[str, ...] = ()
    """The program and its arguments. No shell reads them."""


class Header(Model):
    name: str
    """The header's name."""
    value: str
    """The header's value."""


class HttpCheck(Model):
    port: int | str
    """A port's number or name."""
    path: str = ""
    """The path to request."""
    host: str = ""
    """The host to connect to; the pod's address by default."""
    scheme: str = ""
    """HTTP (the default) or HTTPS."""
    http_headers: tuple[Header, ...] = ()
    """Headers to send."""


class TcpCheck(Model):
    port: int | str
    """A port's number or name."""
    host: str = ""
    """The host to connect to; the pod's address by default."""


class GrpcCheck(Model):
    port: int
    """The port's number."""
    service: str = ""
    """The service to ask about."""


class Probe(Model):
    exec: ExecCheck | None = None
    """Passes if a command in the container exits with 0."""
    http_get: HttpCheck | None = None
    """Passes if a GET is answered with a status from 200 to 399."""
    tcp_socket: TcpCheck | None = None
    """Passes if a connection opens."""
    grpc: GrpcCheck | None = None
    """Passes if the gRPC health service answers SERVING."""
    initial_delay_seconds: int | None = None
    """The wait before the first check."""
    period_seconds: int | None = None
    """The time between checks; 10 by default."""
    timeout_seconds: int | None = None
    """The time that a check may take; 1 by default."""
    success_threshold: int | None = None
    """The passes in a row that end a failure; 1 by default."""
    failure_threshold: int | None = None
    """The failures in a row that count as one; 3 by default."""
    termination_grace_period_seconds: int | None = None
    """The time that the container gets to stop after a failed liveness probe."""


class ConfigFile(Model):
    path: str
    """The file's absolute path in the container."""
    value: str | None = None
    """The file's content. A change restarts the pods. Wins over fromSecret."""
    from_secret: SecretKey | None = None
    """Take the content from a Secret. Without subPath the file appears as PATH/KEY."""
    sub_path: bool = False
    """Mount this one file. Otherwise its whole directory is mounted, hiding what the image has there."""


class Container(Model):
    name: str
    """The container's name, unique in the workload."""
    image: str
    """The image to run."""
    command: tuple[str, ...] = ()
    """Replaces the image's entrypoint."""
    args: tuple[str, ...] = ()
    """Replaces the image's arguments."""
    image_pull_secret: str = ""
    """The name of a Secret with the registry's credentials."""
    env: tuple[EnvVar, ...] = ()
    """Environment variables."""
    ports: tuple[Port, ...] = ()
    """Ports, all of which the Service exposes."""
    resources: Resources = field(default_factory=Resources)
    """What the container needs."""
    liveness_probe: Probe | None = None
    """The container is restarted when this fails."""
    readiness_probe: Probe | None = None
    """The pod gets traffic only while this passes."""
    config: tuple[ConfigFile, ...] = ()
    """Files to put in the container."""


class Dependency(Model):
    kind: Literal["ContainerizedWorkload", "HelmRelease", "Third"]
    """What to wait for. A Third is outside the cluster, and is not waited for."""
    name: str
    """Its name, in the workload's namespace."""


class WorkloadSpec(Model):
    """The containers to run, and how."""

    containers: tuple[Container, ...]
    """The pod's containers, in order."""
    init_containers: tuple[Container, ...] = ()
    """Containers that run to their end before the others start. Their ports and probes are not acted on."""
    os_type: Literal["linux", "windows"] | None = None
    """Run only on nodes with this operating system."""
    arch: Literal["i386", "amd64", "arm", "arm64"] | None = None
    """Run only on nodes with this processor architecture."""
    node_selector: dict[str, str] = field(default_factory=dict)
    """Run only on nodes with these labels, edge nodes included. Wins over osType and arch."""
    type: str = ""
    """deployment or statefulset, in any letter case. Unset, the label app.oam.dev/childResource decides."""
    point_to_gray_name: str = ""
    """Makes this workload a canary of the one named, whose Service then sends traffic to these pods too."""
    service_mesh: bool = False
    """Labels the pods istio-injection: enabled."""
    service_type: str = ""
    """ClusterIP (the default), NodePort or LoadBalancer."""
    service_annotation: dict[str, str] = field(default_factory=dict)
    """Annotations for the Service."""
    force_update_timestamp: str = ""
    """Any change of this value restarts the pods."""
    dependency: tuple[Dependency, ...] = ()
    """What must be ready before this spec is rolled out."""
    progress_deadline_seconds: Annotated[int, Meta(ge=10, le=86400)] | None = None
    """(Trimtab) How long a pod may stay unready before that counts as a failure; 600 by default."""


class Reference(Model):
    api_version: str
    """The object's API version."""
    kind: str
    """The object's kind."""
    name: str
    """The object's name."""
    uid: str = ""
    """The object's UID."""

    @staticmethod
    def to(obj: Object) -> "Reference":
        return Reference(obj["apiVersion"], obj["kind"], objects.name(obj), objects.uid(obj))


class WorkloadStatus(Status):
    """What runs, and if it does not, why."""

    resources: tuple[Reference, ...] = ()
    """The children: the Deployment or StatefulSet, each ConfigMap, the Service, and each claim."""
    replicas: int | None = None
    """(Trimtab) The number of pods wanted."""
    ready_replicas: int | None = None
    """(Trimtab) The number of pods that are ready."""
    traits: dict[str, str] = field(default_factory=dict)
    """(Trimtab) The built-in traits that the children were made with, each with a hash of its spec."""
    applied_revision: str = ""
    """(Trimtab) A hash of the spec that the children were last made from."""
    revisions: Revisions | None = None
    """(Trimtab) What rollback has to go on. Kept while the annotation trimtab.dev/rollback is "true"."""
