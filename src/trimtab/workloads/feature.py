"""The feature, as the rest of the program sees it."""

from trimtab.kube.kinds import POD
from trimtab.kube.objects import Object
from trimtab.runtime.feature import Column, Controller, Feature, Preview, Resource
from trimtab.workloads import api, controller
from trimtab.workloads.render import render
from trimtab.workloads.workload import Workload


def _preview(obj: Object) -> Preview:
    rendered = render(Workload.of(obj))
    return Preview(rendered.manifests, rendered.unsupported)


FEATURE = Feature(
    name="workloads",
    resources=(
        Resource(
            kind=api.WORKLOAD,
            description="Containers that run as a Deployment or a StatefulSet, with a Service and config files.",
            spec=api.WorkloadSpec,
            status=api.WorkloadStatus,
            preview=_preview,
            categories=("crossplane", "oam"),
            columns=(
                Column("Pods", ".status.readyReplicas", "integer"),
                Column("Desired", ".status.replicas", "integer"),
            ),
        ),
    ),
    controllers=(
        Controller(
            kind=api.WORKLOAD,
            reconcile=controller.reconcile,
            owns=controller.OWNS,
            observes=(POD,),
            amend=controller.amend,
            event_parent=api.APPLICATION,
        ),
    ),
)
