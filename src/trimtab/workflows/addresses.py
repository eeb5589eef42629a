"""Where a workflow answers. It is pure, and worked out afresh on every pass."""

from collections.abc import Sequence

from trimtab.health import pods as health
from trimtab.kube import objects
from trimtab.kube.kinds import SERVICE
from trimtab.kube.objects import Object, dig
from trimtab.workflows.kinds import KNATIVE_SERVICE, ROUTE
from trimtab.workflows.render import properties
from trimtab.workflows.workflow import Workflow


def of(workflow: Workflow, children: Sequence[Object], pods: Sequence[Object], domain: str) -> tuple[str, str]:
    """Its address inside the cluster, and the one from outside, which is empty if there is none."""
    service, knative, route = (
        next((c for c in children if objects.is_of(c, kind)), None) for kind in (SERVICE, KNATIVE_SERVICE, ROUTE)
    )
    inside, outside = f"http://{workflow.name}.{workflow.namespace}.svc.{domain}", None
    if knative:
        inside, outside = dig(knative, "status", "address", "url", default=inside), dig(knative, "status", "url")
    elif route and (host := properties.route_host(route)):
        inside = outside = f"{'https' if dig(route, 'spec', 'tls') else 'http'}://{host}"
    elif service and (port := service["spec"]["ports"][0].get("nodePort")):
        hosts = (dig(pod, "status", "hostIP") for pod in pods if health.is_active(pod) and health.is_ready(pod))
        if node := min(filter(None, hosts), default=None):
            outside = f"http://[{node}]:{port}" if ":" in node else f"http://{node}:{port}"
    return f"{inside}/{workflow.name}", f"{outside}/{workflow.name}" if outside else ""
