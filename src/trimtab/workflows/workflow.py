"""A SonataFlow read into its model, with the platform that it runs on."""

import difflib
import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from trimtab.kube import objects
from trimtab.kube.objects import Object, dig
from trimtab.runtime import names
from trimtab.runtime.crd import models
from trimtab.runtime.failures import InvalidError
from trimtab.workflows.api import Destination, Persistence, PlatformSpec, Postgresql, WorkflowSpec
from trimtab.workflows.flow.definition import PREFIX, PROFILE

APP = PREFIX + "workflow-app"
NAMESPACE = PREFIX + "workflow-namespace"
SECONDARY = PREFIX + "secondary.platform"
DUPLICATED = "Duplicated"
STANDING_BY = "Secondary"

OWN_POD_FIELDS = ("container", "replicas", "deploymentModel", "podDisruptionBudget")
_POD_FIELDS = """activeDeadlineSeconds affinity automountServiceAccountToken containers dnsConfig dnsPolicy
    enableServiceLinks hostAliases hostIPC hostNetwork hostPID hostUsers hostname imagePullSecrets initContainers
    nodeName nodeSelector os overhead preemptionPolicy priority priorityClassName readinessGates resourceClaims
    restartPolicy runtimeClassName schedulerName schedulingGates securityContext serviceAccountName setHostnameAsFQDN
    shareProcessNamespace subdomain terminationGracePeriodSeconds tolerations topologySpreadConstraints volumes"""
_CONTAINER_FIELDS = """args command env envFrom image imagePullPolicy lifecycle livenessProbe ports readinessProbe
    resizePolicy resources securityContext startupProbe stdin stdinOnce terminationMessagePath terminationMessagePolicy
    tty volumeDevices volumeMounts"""
_LISTS_OF_MAPS = ("containers", "initContainers", "volumes", "env", "envFrom", "ports", "volumeMounts")


@dataclass(frozen=True, slots=True)
class Platform:
    name: str  # empty if the namespace has none; then the defaults hold
    spec: PlatformSpec

    @classmethod
    def of(cls, obj: Object | None) -> "Platform":
        """Raises InvalidError."""
        spec = models.decode(dig(obj, "spec", default={}), PlatformSpec, "spec")
        return cls(objects.name(obj) if obj else "", spec)

    def check_persistence(self) -> None:
        """Apart from the rest, since a workflow that does not use it need not care."""
        _check_persistence(self.spec.persistence)

    def services(self) -> Iterator[tuple[str, str]]:
        """Those that are enabled: the field, and the name of the Service that upstream would make."""
        given = self.spec.services
        for field, service, suffix in (
            ("dataIndex", given.data_index, "data-index"),
            ("jobService", given.job_service, "jobs"),
        ):
            if service and service.enabled:
                yield field, f"{self.name}-{suffix}-service"


def active_platform(platforms: Sequence[Object]) -> Object | None:
    """The oldest primary one. One that has been passed over stays behind the others, so the choice never flips."""

    def rank(obj: Object) -> tuple[bool, str, str]:
        has_lost = any(
            objects.condition(obj, c).get("reason") in (DUPLICATED, STANDING_BY) for c in ("Succeed", "Ready")
        )
        return has_lost, obj["metadata"].get("creationTimestamp", ""), objects.name(obj)

    primary = (
        p for p in platforms if objects.annotations(p).get(SECONDARY) != "true" and not objects.is_terminating(p)
    )
    return min(primary, key=rank, default=None)


@dataclass(frozen=True, slots=True)
class Workflow:
    obj: Object
    raw: Object  # the spec, with the fields that the model leaves open
    spec: WorkflowSpec
    platform: Platform

    @classmethod
    def of(cls, obj: Object, platform: Platform, raw: Object | None = None) -> "Workflow":
        """With `raw`, the workflow as it would be with that spec. Raises InvalidError."""
        raw = raw or obj.get("spec") or {}
        workflow = cls(obj, raw, models.decode(raw, WorkflowSpec, "spec"), platform)
        _check(workflow)
        return workflow

    @property
    def name(self) -> str:
        return objects.name(self.obj)

    @property
    def namespace(self) -> str:
        return objects.namespace(self.obj)

    @property
    def profile(self) -> str:
        declared = objects.annotations(self.obj).get(PROFILE, "")
        return declared if declared in ("dev", "gitops") else "preview"

    @property
    def is_dev(self) -> bool:
        return self.profile == "dev"

    @property
    def needs_build(self) -> bool:
        return self.profile == "preview" and not self.spec.pod_template.container.image

    @property
    def is_knative(self) -> bool:
        return not self.is_dev and self.spec.pod_template.deployment_model == "knative"

    @property
    def database(self) -> Postgresql | None:
        persistence = self.platform.spec.persistence if self.spec.persistence is None else self.spec.persistence
        return persistence.postgresql if persistence and not self.is_dev else None

    @property
    def sink(self) -> Destination | None:
        sink = self.spec.sink or self.platform.spec.eventing.broker
        return sink if sink and (sink.ref or sink.uri) and not self.is_dev else None

    @property
    def selector(self) -> dict[str, str]:
        """Fixed for the workflow's life."""
        own = dict.fromkeys(("app", APP, "app.kubernetes.io/name"), self.name) | {NAMESPACE: self.namespace}
        return own | {
            "app.kubernetes.io/component": "serverless-workflow",
            "app.kubernetes.io/managed-by": "sonataflow-operator",
        }

    @property
    def labels(self) -> dict[str, str]:
        platform = {"app.kubernetes.io/part-of": names.shortened(self.platform.name)} if self.platform.name else {}
        return {"app.kubernetes.io/instance": self.name} | objects.labels(self.obj) | self.selector | platform

    def resource_folders(self) -> dict[str, list[str]]:
        """The resource ConfigMaps by folder, in a stable order. The root is the empty folder."""
        folders: dict[str, list[str]] = {}
        for index, resource in enumerate(self.spec.resources.config_maps):
            at = f"spec.resources.configMaps[{index}]"
            folder = posixpath.normpath(resource.workflow_path.strip().lstrip("/") or ".")
            if folder.partition("/")[0].startswith(".."):  # the kubelet keeps such names for itself, too
                raise InvalidError(
                    f"{at}.workflowPath", f"{resource.workflow_path!r} leaves the resources; remove the .."
                )
            if not names.is_object_name(resource.config_map.name):
                raise InvalidError(f"{at}.configMap.name", "must be the name of a ConfigMap")
            own = folders.setdefault("" if folder == "." else folder, [])
            own += {resource.config_map.name} - set(own)
        return dict(sorted(folders.items()))


def _check(workflow: Workflow) -> None:
    if not (names.is_dns_label(workflow.name) and workflow.name[0].isalpha()):
        problem = "a Service's name starts with a letter, and has at most 63 characters and no dot; rename the workflow"
        raise InvalidError("metadata.name", problem)
    template = workflow.raw.get("podTemplate", {})
    _check_fields("spec.podTemplate", template, [*OWN_POD_FIELDS, *_POD_FIELDS.split()])
    _check_fields("spec.podTemplate.container", template.get("container", {}), _CONTAINER_FIELDS.split())
    if workflow.profile == "gitops" and not workflow.spec.pod_template.container.image:
        raise InvalidError("spec.podTemplate.container.image", "is required in the gitops profile; add it")
    budget = workflow.spec.pod_template.pod_disruption_budget
    if budget and None not in (budget.min_available, budget.max_unavailable):
        raise InvalidError("spec.podTemplate.podDisruptionBudget", "has minAvailable and maxUnavailable; keep one")
    _check_persistence(workflow.spec.persistence)
    workflow.resource_folders()


def _check_fields(at: str, given: Object, known: list[str]) -> None:
    """The CRD leaves these open, so that they need not follow every change of Kubernetes' own."""
    for field, value in given.items():
        if field not in known:
            near = difflib.get_close_matches(field, known, n=1)
            raise InvalidError(
                f"{at}.{field}", "unknown field; " + (f"did you mean {near[0]}?" if near else "remove it")
            )
        is_list_of_maps = isinstance(value, list) and all(isinstance(item, dict) for item in value)
        if field in _LISTS_OF_MAPS and value is not None and not is_list_of_maps:
            raise InvalidError(f"{at}.{field}", "expected a list of maps, as in a pod")
        for index, item in enumerate(value or ()) if field in _LISTS_OF_MAPS else ():
            for key in ("name", "value", "mountPath"):
                if not isinstance(item.get(key), str | None):
                    raise InvalidError(f"{at}.{field}[{index}].{key}", "expected a string; put it in quotes")
        if field in ("containers", "initContainers"):
            for index, container in enumerate(value or ()):
                _check_fields(
                    f"{at}.{field}[{index}]",
                    container,
                    [*_CONTAINER_FIELDS.split(), "name", "workingDir", "restartPolicy"],
                )


def _check_persistence(persistence: Persistence | None) -> None:
    database = persistence.postgresql if persistence else None
    if database and bool(database.jdbc_url) == bool(database.service_ref):
        raise InvalidError("spec.persistence.postgresql", "needs exactly one of jdbcUrl and serviceRef")
