"""The feature, as the rest of the program sees it."""

from typing import TYPE_CHECKING

from trimtab.changes import resources
from trimtab.changes.copies import admission, keeper
from trimtab.changes.resources import CHANGES
from trimtab.kube.kinds import (
    CLAIM,
    CONFIG_MAP,
    DEPLOYMENT,
    POD,
    SECRET,
    SERVICE,
    STATEFUL_SET,
    STORAGE_CLASS,
    Kind,
)
from trimtab.kube.objects import Object
from trimtab.kubeblocks import api
from trimtab.kubeblocks.api import cluster as cluster_api
from trimtab.kubeblocks.api.companions import WHY_NO_EFFECT, CompanionSpec
from trimtab.kubeblocks.api.configuration import ConfigurationSpec, ConfigurationStatus
from trimtab.kubeblocks.api.constraint import ConstraintSpec, ConstraintStatus
from trimtab.kubeblocks.api.request import RequestSpec, RequestStatus
from trimtab.kubeblocks.configuration import Configuration
from trimtab.kubeblocks.controllers import companion, constraint
from trimtab.kubeblocks.roles import controller as roles
from trimtab.profiles import PROFILES
from trimtab.runtime.deferring import Deferred
from trimtab.runtime.feature import Column, Controller, Feature, Resource
from trimtab.runtime.permissions import EDIT, READ, Permission, on
from trimtab.runtime.status import Status

if TYPE_CHECKING:
    from trimtab.kubeblocks import previews, reporting
    from trimtab.kubeblocks.clusters import termination
    from trimtab.kubeblocks.controllers import cluster, configuration, request
else:
    previews = Deferred("trimtab.kubeblocks.previews")
    reporting = Deferred("trimtab.kubeblocks.reporting")
    termination = Deferred("trimtab.kubeblocks.clusters.termination")
    cluster = Deferred("trimtab.kubeblocks.controllers.cluster")
    configuration = Deferred("trimtab.kubeblocks.controllers.configuration")
    request = Deferred("trimtab.kubeblocks.controllers.request")

_CONFIG_FINALIZER = "config.kubeblocks.io/finalizer"


def built_in_constraint(name: str) -> Object:
    profile, parameters = PROFILES[name], PROFILES[name].parameters().items()
    section = {"iniConfig": {"sectionName": profile.section}} if profile.section else {}
    lists = {
        "dynamicParameters": [key for key, known in parameters if known.dynamic and not known.immutable],
        "staticParameters": [key for key, known in parameters if not known.dynamic and not known.immutable],
        "immutableParameters": [key for key, known in parameters if known.immutable],
    }
    spec = {"engine": name, "formatterConfig": {"format": profile.format} | section}
    head = {"apiVersion": api.CONSTRAINT.api_version, "kind": api.CONSTRAINT.name}
    return head | {"metadata": {"name": name}, "spec": spec | {field: keys for field, keys in lists.items() if keys}}


def _built_ins() -> list[tuple[Kind, Object]]:
    return [(api.CONSTRAINT, built_in_constraint(name)) for name in PROFILES]


def _request(kind: Kind, cluster_field: str) -> Resource:
    return Resource(
        kind=kind,
        description="A change of a component's configuration, size or version, or a restart. One pod tries it first.",
        spec=RequestSpec,
        status=RequestStatus,
        preview=previews.request,
        news=reporting.news,
        categories=("kubeblocks",),
        columns=(
            Column("Type", ".spec.type"),
            Column("Cluster", cluster_field),
            Column("Status", ".status.phase"),
            Column("Progress", ".status.progress"),
        ),
    )


FEATURE = Feature(
    name="reconfigure",
    resources=(
        Resource(
            kind=api.CLUSTER,
            description="A database or other service, made from a ClusterDefinition.",
            spec=cluster_api.ClusterSpec,
            status=cluster_api.ClusterStatus,
            preview=previews.cluster,
            follows=(api.CLUSTER_DEFINITION, api.CLUSTER_VERSION, CONFIG_MAP),
            categories=("kubeblocks",),
            columns=(
                Column("Definition", ".spec.clusterDefinitionRef"),
                Column("Version", ".spec.clusterVersionRef"),
                Column("Termination-Policy", ".spec.terminationPolicy"),
                Column("Status", ".status.phase"),
            ),
        ),
        Resource(
            kind=api.CLUSTER_DEFINITION,
            description="The pods, Services and configuration templates of a kind of Cluster.",
            spec=cluster_api.DefinitionSpec,
            status=cluster_api.DefinitionStatus,
            preview=previews.definition,
            categories=("kubeblocks",),
            columns=(Column("Status", ".status.phase"),),
        ),
        Resource(
            kind=api.CLUSTER_VERSION,
            description="The images of one version of a ClusterDefinition.",
            spec=cluster_api.VersionSpec,
            status=cluster_api.DefinitionStatus,
            preview=previews.version,
            categories=("kubeblocks",),
            columns=(Column("Definition", ".spec.clusterDefinitionRef"), Column("Status", ".status.phase")),
        ),
        Resource(
            kind=api.CONFIGURATION,
            description="The configuration files of a StatefulSet or Deployment, with their overrides and history.",
            spec=ConfigurationSpec,
            status=ConfigurationStatus,
            preview=previews.configuration,
            follows=(CONFIG_MAP,),
            categories=("kubeblocks",),
            columns=(
                Column("Workload", ".spec.workloadRef.name"),
                Column("Revision", ".status.liveRevision", "integer"),
            ),
        ),
        _request(api.REQUEST, r".metadata.labels.app\.kubernetes\.io/instance"),
        _request(api.FLAT_REQUEST, ".spec.clusterName"),
        Resource(
            kind=api.CONSTRAINT,
            description="A program's configuration files: their format, their valid values, and how to reload them.",
            spec=ConstraintSpec,
            status=ConstraintStatus,
            preview=previews.constraint,
            categories=("kubeblocks",),
            columns=(Column("Phase", ".status.phase"),),
            also_served=("v1beta1",),
        ),
        Resource(
            kind=api.SERVICE_DESCRIPTOR,
            description="The address of a service outside any Cluster, for a component's serviceRefs.",
            spec=cluster_api.DescriptorSpec,
            status=None,
            categories=("kubeblocks",),
        ),
        *(
            Resource(
                kind,
                f"It comes with KubeBlocks' charts, and has no effect: {why}.",
                CompanionSpec,
                Status,
                companion.preview,
            )
            for kind, why in WHY_NO_EFFECT.items()
        ),
    ),
    controllers=(
        Controller(
            kind=api.CLUSTER,
            reconcile=cluster.reconcile,
            owns=(STATEFUL_SET, DEPLOYMENT, SERVICE, api.CONFIGURATION, CONFIG_MAP, SECRET),
            observes=(POD,),
            reads=(api.CLUSTER_DEFINITION, api.CLUSTER_VERSION),
            finalize=termination.finalize,
            foreign_finalizers=("cluster.kubeblocks.io/finalizer",),
            amend=cluster.amend,
        ),
        Controller(
            api.CLUSTER_DEFINITION,
            cluster.check_definition,
            foreign_finalizers=("clusterdefinition.kubeblocks.io/finalizer",),
            amend=cluster.amend_definition,
        ),
        Controller(
            api.CLUSTER_VERSION,
            cluster.check_version,
            reads=(api.CLUSTER_DEFINITION,),
            foreign_finalizers=("clusterversion.kubeblocks.io/finalizer",),
            amend=cluster.amend_definition,
        ),
        Controller(
            kind=api.CONFIGURATION,
            reconcile=configuration.reconcile,
            owns=resources.OWNS,
            finalize=configuration.finalize,
            needs_finalizer=configuration.is_changing,
            foreign_finalizers=(_CONFIG_FINALIZER,),
            amend=configuration.amend,
            last_rollback=configuration.last_rollback,
            admission=admission.of(Configuration),
        ),
        keeper.controller(api.CONFIGURATION, configuration.is_guarded),
        *(
            Controller(
                kind,
                request.reconcile,
                reads=(api.CLUSTER,),
                foreign_finalizers=("opsrequest.kubeblocks.io/finalizer",),
                amend=request.amend,
            )
            for kind in api.REQUEST_KINDS
        ),
        Controller(api.CONSTRAINT, constraint.reconcile, foreign_finalizers=(_CONFIG_FINALIZER,)),
        roles.CONTROLLER,
        *(Controller(kind, companion.reconcile) for kind in WHY_NO_EFFECT),
    ),
    uses=(CHANGES,),
    built_ins=_built_ins,
    permissions=(
        *resources.PERMISSIONS,
        *on(api.REQUEST_KINDS, ("delete",)),  # when their time is up
        Permission(CLAIM, (*EDIT, "delete")),  # to expand them, and by a Cluster's termination policy
        Permission(STORAGE_CLASS, ("get",)),
        Permission(api.SERVICE_DESCRIPTOR, READ),
        Permission(CONFIG_MAP, READ, scope="elsewhere"),  # templates and scripts
    ),
)
