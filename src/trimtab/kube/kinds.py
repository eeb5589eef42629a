"""Kinds of API object, and where the API server keeps each."""

from dataclasses import dataclass, field
from urllib.parse import quote


@dataclass(frozen=True, slots=True)
class Kind:
    api_version: str
    name: str
    plural: str
    short_names: tuple[str, ...] = field(default=(), compare=False)
    namespaced: bool = True

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def version(self) -> str:
        return self.api_version.rpartition("/")[2]

    @property
    def resource(self) -> str:
        """The name that RBAC messages and CRDs use, such as `deployments.apps`."""
        return f"{self.plural}.{self.group}" if self.group else self.plural

    def answers_to(self, word: str) -> bool:
        """Whether kubectl would take `word` for this kind."""
        long_names = [self.name.lower(), self.plural]
        qualified = [f"{name}.{self.group}" for name in long_names]
        return word.lower() in (*long_names, *qualified, *self.short_names)

    def path(self, namespace: str | None = None, name: str | None = None, subresource: str | None = None) -> str:
        parts = ["/apis" if self.group else "/api", self.api_version]
        if namespace and self.namespaced:
            parts += ["namespaces", quote(namespace, safe="")]
        parts.append(self.plural)
        if name:
            # Names come from users' specs, and must not be able to reach another path.
            parts.append(quote(name, safe=":"))
        if subresource:
            parts.append(subresource)
        return "/".join(parts)


API_SERVICE = Kind("apiregistration.k8s.io/v1", "APIService", "apiservices", namespaced=False)
AUTOSCALER = Kind("autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers", ("hpa",))
CLAIM = Kind("v1", "PersistentVolumeClaim", "persistentvolumeclaims", ("pvc",))
CONFIG_MAP = Kind("v1", "ConfigMap", "configmaps", ("cm",))
CONTROLLER_REVISION = Kind("apps/v1", "ControllerRevision", "controllerrevisions")
CRD = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", namespaced=False)
DAEMON_SET = Kind("apps/v1", "DaemonSet", "daemonsets", ("ds",))
DEPLOYMENT = Kind("apps/v1", "Deployment", "deployments", ("deploy",))
DISRUPTION_BUDGET = Kind("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", ("pdb",))
EVENT = Kind("v1", "Event", "events")
INGRESS = Kind("networking.k8s.io/v1", "Ingress", "ingresses")
JOB = Kind("batch/v1", "Job", "jobs")
LEASE = Kind("coordination.k8s.io/v1", "Lease", "leases")
MUTATING_WEBHOOKS = Kind(
    "admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "mutatingwebhookconfigurations", namespaced=False
)
NAMESPACE = Kind("v1", "Namespace", "namespaces", ("ns",), namespaced=False)
NODE = Kind("v1", "Node", "nodes", namespaced=False)
POD = Kind("v1", "Pod", "pods", ("po",))
REPLICA_SET = Kind("apps/v1", "ReplicaSet", "replicasets", ("rs",))
SECRET = Kind("v1", "Secret", "secrets")
SERVICE = Kind("v1", "Service", "services", ("svc",))
SERVICE_ACCOUNT = Kind("v1", "ServiceAccount", "serviceaccounts", ("sa",))
STATEFUL_SET = Kind("apps/v1", "StatefulSet", "statefulsets", ("sts",))
STORAGE_CLASS = Kind("storage.k8s.io/v1", "StorageClass", "storageclasses", namespaced=False)
