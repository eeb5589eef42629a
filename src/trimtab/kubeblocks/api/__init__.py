"""KubeBlocks' kinds: the union of their shapes in v0.7, v0.9 and 1.0, with a few fields of ours."""

from trimtab.kube.kinds import Kind

CLUSTER = Kind("apps.kubeblocks.io/v1alpha1", "Cluster", "clusters")
CLUSTER_DEFINITION = Kind(
    "apps.kubeblocks.io/v1alpha1", "ClusterDefinition", "clusterdefinitions", ("cd",), namespaced=False
)
CLUSTER_VERSION = Kind("apps.kubeblocks.io/v1alpha1", "ClusterVersion", "clusterversions", ("cv",), namespaced=False)
SERVICE_DESCRIPTOR = Kind("apps.kubeblocks.io/v1alpha1", "ServiceDescriptor", "servicedescriptors", ("sd",))
CONFIGURATION = Kind("apps.kubeblocks.io/v1alpha1", "Configuration", "configurations")
CONSTRAINT = Kind("apps.kubeblocks.io/v1alpha1", "ConfigConstraint", "configconstraints", ("cc",), namespaced=False)
REQUEST = Kind("apps.kubeblocks.io/v1alpha1", "OpsRequest", "opsrequests", ("ops",))
FLAT_REQUEST = Kind("operations.kubeblocks.io/v1alpha1", "OpsRequest", "opsrequests")
REQUEST_KINDS = (REQUEST, FLAT_REQUEST)
