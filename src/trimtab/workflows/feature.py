"""The feature, as the rest of the program sees it."""

from trimtab.kube.kinds import POD
from trimtab.kube.objects import Object
from trimtab.runtime.feature import Column, Controller, Feature, Preview, Resource
from trimtab.workflows import api, controller, kinds, knative, platform, unsupported
from trimtab.workflows.flow import checks
from trimtab.workflows.render import render
from trimtab.workflows.render.world import World
from trimtab.workflows.workflow import Platform, Workflow


def _preview(obj: Object) -> Preview:
    """On a plain Kubernetes cluster with Knative and no platform."""
    workflow, world = Workflow.of(obj, Platform.of(None)), World(served=frozenset(kinds.OPTIONAL) - {kinds.ROUTE})
    notes = tuple(unsupported.of_workflow(workflow, world))
    return Preview(render(workflow, world).manifests, notes, tuple(checks.problems(workflow.raw["flow"])))


def _annotation(name: str) -> str:
    return rf".metadata.annotations.sonataflow\.org/{name}"


FEATURE = Feature(
    name="workflows",
    resources=(
        Resource(
            kind=kinds.WORKFLOW,
            description="A Serverless Workflow, run by its engine's image as a Deployment or a Knative Service.",
            spec=api.WorkflowSpec,
            status=api.WorkflowStatus,
            preview=_preview,
            columns=(
                Column("Profile", _annotation("profile")),
                Column("Version", _annotation("version")),
                Column("URL", ".status.endpoint"),
            ),
            scale={
                "specReplicasPath": ".spec.podTemplate.replicas",
                "statusReplicasPath": ".status.replicas",
                "labelSelectorPath": ".status.selector",
            },
        ),
        Resource(
            kind=kinds.PLATFORM,
            description="What the workflows of a namespace share: image, properties, persistence, broker, monitoring.",
            spec=api.PlatformSpec,
            status=api.PlatformStatus,
            preview=lambda obj: Preview([], tuple(unsupported.of_platform(Platform.of(obj)))),
            columns=(Column("Cluster", ".status.cluster"),),
        ),
    ),
    controllers=(
        Controller(
            kind=kinds.WORKFLOW,
            reconcile=controller.reconcile,
            owns=(*controller.OWNS, *kinds.OPTIONAL),
            observes=(POD,),
            optional=kinds.OPTIONAL,
            finalize=controller.finalize,
            needs_finalizer=lambda obj: bool(knative.recorded_elsewhere(obj)),
            foreign_finalizers=("trigger-deletion", "workflow-deletion"),
            amend=controller.amend,
        ),
        Controller(
            kinds.PLATFORM, platform.reconcile, observes=(kinds.ROUTE,), optional=(kinds.ROUTE,), amend=platform.amend
        ),
    ),
)
