"""The feature, as the rest of the program sees it."""

from typing import TYPE_CHECKING

from trimtab.changes.resources import CHANGES, RECORDING
from trimtab.changes.specs import revisions
from trimtab.health.permissions import EXAMINING
from trimtab.kube.kinds import AUTOSCALER, CLAIM, CONTROLLER_REVISION, POD, Kind
from trimtab.kube.objects import Object
from trimtab.runtime.crd.models import Model
from trimtab.runtime.deferring import Deferred
from trimtab.runtime.feature import Column, Controller, Feature, Resource
from trimtab.runtime.permissions import OWN, Permission, on
from trimtab.runtime.status import Status
from trimtab.workloads import allowance, api, controller, definitions, kinds, scope, synced
from trimtab.workloads.apps import api as app_api
from trimtab.workloads.apps import component
from trimtab.workloads.apps import controller as application
from trimtab.workloads.settings import WorkloadSettings
from trimtab.workloads.traits import api as trait_api
from trimtab.workloads.traits import autoscaler, canary, folding, scaler, target, volumes

if TYPE_CHECKING:
    from trimtab.workloads import previews
else:
    previews = Deferred("trimtab.workloads.previews")

_CATEGORIES = ("crossplane", "oam")
_WORKLOAD = Column("Workload", ".spec.workloadRef.name")


_PREVIEWS = {
    kinds.COMPONENT: previews.component,
    kinds.APPLICATION: previews.application,
    kinds.WORKLOAD: previews.workload,
    kinds.SCALER_TRAIT: previews.scaler_trait,
    kinds.AUTOSCALER_TRAIT: previews.autoscaler_trait,
    kinds.VOLUME_TRAIT: previews.volume_trait,
    kinds.CANARY_TRAIT: previews.canary_trait,
    kinds.VOLUME_CLAIM: previews.volume_claim,
}
_FOLLOWS = {kinds.APPLICATION: (kinds.COMPONENT, *kinds.DEFINITIONS), kinds.WORKLOAD: folding.KINDS}


def _resource(
    kind: Kind, description: str, spec: type[Model], status: type[Status] | None, *columns: Column
) -> Resource:
    return Resource(
        kind, description, spec, status, _PREVIEWS.get(kind), _CATEGORIES, columns, follows=_FOLLOWS.get(kind, ())
    )


def _trait(kind: Kind, description: str, spec: type[Model]) -> Resource:
    return _resource(kind, description, spec, trait_api.TraitStatus, _WORKLOAD)


_RESOURCES = (
    _resource(
        kinds.COMPONENT,
        "A workload with parameters, for applications to use. By itself it runs nothing.",
        app_api.ComponentSpec,
        app_api.ComponentStatus,
        Column("Workload-Kind", ".spec.workload.kind"),
        Column("Revision", ".status.latestRevision.name"),
    ),
    _resource(
        kinds.APPLICATION,
        "Components with their parameters, traits and scopes.",
        app_api.ApplicationSpec,
        app_api.ApplicationStatus,
    ),
    _resource(
        kinds.WORKLOAD,
        "Containers that run as a Deployment or a StatefulSet, with a Service and config files.",
        api.WorkloadSpec,
        api.WorkloadStatus,
        Column("Pods", ".status.readyReplicas", "integer"),
        Column("Desired", ".status.replicas", "integer"),
    ),
    _trait(kinds.SCALER_TRAIT, "Keeps a workload at a number of pods.", trait_api.ScalerSpec),
    _trait(kinds.AUTOSCALER_TRAIT, "Scales a workload by its metrics.", trait_api.AutoscalerSpec),
    _trait(kinds.VOLUME_TRAIT, "Mounts volumes in a workload's containers.", trait_api.VolumeSpec),
    _trait(kinds.CANARY_TRAIT, "Divides requests between a workload and its canary, with Istio.", trait_api.CanarySpec),
    _resource(
        kinds.VOLUME_CLAIM,
        "A PersistentVolumeClaim of the same name.",
        trait_api.VolumeClaimSpec,
        trait_api.TraitStatus,
    ),
    _resource(
        kinds.HEALTH_SCOPE,
        "The health of a list of workloads.",
        scope.ScopeSpec,
        scope.ScopeStatus,
        Column("Health", ".status.scopeHealthCondition.healthStatus"),
    ),
    _resource(kinds.WORKLOAD_DEFINITION, "How a kind serves as a workload.", definitions.WorkloadDefinitionSpec, None),
    _resource(kinds.TRAIT_DEFINITION, "How a kind serves as a trait.", definitions.TraitDefinitionSpec, None),
    _resource(kinds.SCOPE_DEFINITION, "How a kind serves as a scope.", definitions.ScopeDefinitionSpec, None),
)

_AS_A_MEMBER: Object = {"amend": synced.amend, "event_parent": kinds.APPLICATION}

_CONTROLLERS = (
    Controller(
        kinds.APPLICATION,
        application.reconcile,
        owns=kinds.MEMBERS,
        reads=(kinds.COMPONENT, *kinds.DEFINITIONS),
        finalize=application.finalize,
        needs_finalizer=application.has_scopes,
        foreign_finalizers=(application.UPSTREAM_FINALIZER,),
        amend=synced.amend,
    ),
    Controller(kinds.COMPONENT, component.reconcile, amend=synced.amend),
    Controller(
        kinds.WORKLOAD,
        controller.reconcile,
        owns=controller.OWNS,
        observes=(POD,),
        attached=dict.fromkeys(folding.KINDS, folding.target_of),
        amend=controller.amend,
        last_rollback=revisions.rejected_revision,
        event_parent=kinds.APPLICATION,
    ),
    Controller(kinds.SCALER_TRAIT, scaler.reconcile, reads=target.READS, **_AS_A_MEMBER),
    Controller(kinds.AUTOSCALER_TRAIT, autoscaler.reconcile, owns=(AUTOSCALER,), reads=target.READS, **_AS_A_MEMBER),
    Controller(kinds.VOLUME_TRAIT, volumes.reconcile_trait, owns=(CLAIM,), reads=target.READS, **_AS_A_MEMBER),
    Controller(kinds.CANARY_TRAIT, canary.reconcile, owns=canary.OWNS, optional=canary.OWNS, **_AS_A_MEMBER),
    Controller(kinds.VOLUME_CLAIM, volumes.reconcile_claim, owns=(CLAIM,), **_AS_A_MEMBER),
    Controller(kinds.HEALTH_SCOPE, scope.reconcile, reads=(kinds.WORKLOAD,), amend=synced.amend),
)

_PERMISSIONS = (
    *EXAMINING,
    *RECORDING,
    *on((*allowance.USUAL, *allowance.OWN), OWN),  # what applications may be made of
    Permission(CONTROLLER_REVISION, OWN),
    Permission(POD, ("delete",)),  # to replace one that is stuck
)

FEATURE = Feature(
    "workloads",
    _RESOURCES,
    _CONTROLLERS,
    uses=(CHANGES,),
    built_ins=definitions.BUILT_IN.copy,
    settings=WorkloadSettings,
    check=allowance.check_flags,
    permissions=_PERMISSIONS,
)
