"""Our kinds, and those of the optional APIs that a workflow can use."""

from trimtab.kube.kinds import Kind

WORKFLOW = Kind("sonataflow.org/v1alpha08", "SonataFlow", "sonataflows", ("sf", "workflow", "workflows"))
PLATFORM = Kind(
    "sonataflow.org/v1alpha08", "SonataFlowPlatform", "sonataflowplatforms", ("sfp", "sfplatform", "sfplatforms")
)

BROKER = Kind("eventing.knative.dev/v1", "Broker", "brokers")
KNATIVE_SERVICE = Kind("serving.knative.dev/v1", "Service", "services")
REVISION = Kind("serving.knative.dev/v1", "Revision", "revisions")
ROUTE = Kind("route.openshift.io/v1", "Route", "routes")
SERVICE_MONITOR = Kind("monitoring.coreos.com/v1", "ServiceMonitor", "servicemonitors")
SINK_BINDING = Kind("sources.knative.dev/v1", "SinkBinding", "sinkbindings")
TRIGGER = Kind("eventing.knative.dev/v1", "Trigger", "triggers")

OPTIONAL = (KNATIVE_SERVICE, ROUTE, SERVICE_MONITOR, SINK_BINDING, TRIGGER)
