"""The feature, as the rest of the program sees it."""

from typing import TYPE_CHECKING

from trimtab.changes.resources import CHANGES, RECORDING
from trimtab.changes.specs import revisions
from trimtab.changes.specs.trial import HISTORY_KINDS
from trimtab.health.permissions import EXAMINING
from trimtab.kube.kinds import (
    AUTOSCALER,
    CONFIG_MAP,
    DEPLOYMENT,
    DISRUPTION_BUDGET,
    POD,
    SECRET,
    SERVICE,
)
from trimtab.runtime.deferring import Deferred
from trimtab.runtime.feature import Column, Controller, Feature, Resource
from trimtab.runtime.permissions import OWN, READ, Permission, on
from trimtab.workflows import api, discovery, kinds
from trimtab.workflows.settings import WorkflowSettings

if TYPE_CHECKING:
    from trimtab.workflows import controller, knative, platform, previews
else:
    controller = Deferred("trimtab.workflows.controller")
    knative = Deferred("trimtab.workflows.knative")
    platform = Deferred("trimtab.workflows.platform")
    previews = Deferred("trimtab.workflows.previews")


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
            preview=previews.workflow,
            follows=(kinds.PLATFORM, CONFIG_MAP, SECRET),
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
            preview=previews.platform,
            columns=(Column("Cluster", ".status.cluster"),),
        ),
    ),
    controllers=(
        Controller(
            kind=kinds.WORKFLOW,
            reconcile=controller.reconcile,
            owns=(DEPLOYMENT, CONFIG_MAP, SERVICE, DISRUPTION_BUDGET, *HISTORY_KINDS, *kinds.OPTIONAL),
            observes=(POD,),
            reads=(kinds.PLATFORM,),
            optional=kinds.OPTIONAL,
            finalize=controller.finalize,
            needs_finalizer=lambda obj: bool(knative.recorded_elsewhere(obj)),
            foreign_finalizers=("trigger-deletion", "workflow-deletion"),
            amend=controller.amend,
            last_rollback=revisions.rejected_revision,
        ),
        Controller(
            kinds.PLATFORM, platform.reconcile, observes=(kinds.ROUTE,), optional=(kinds.ROUTE,), amend=platform.amend
        ),
    ),
    settings=WorkflowSettings,
    uses=(CHANGES,),
    permissions=(
        *EXAMINING,
        *RECORDING,
        *on((*discovery.KINDS, AUTOSCALER), READ),
        Permission(POD, ("patch",)),  # to refresh their files
        Permission(POD, ("get", "create"), "portforward", "exec"),  # to ask a dev engine whether it has loaded them
        Permission(POD, ("get", "create"), "exec", "exec"),  # to clear what that engine keeps of earlier ones
        Permission(kinds.REVISION, ("list", "delete")),
        *on(discovery.KINDS, READ, "elsewhere"),
        Permission(kinds.TRIGGER, OWN, scope="elsewhere"),
    ),
)
