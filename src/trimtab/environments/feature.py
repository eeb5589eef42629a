"""The feature, as the rest of the program sees it."""

from typing import TYPE_CHECKING, get_args

from prometheus_client import Gauge

from trimtab.environments import api
from trimtab.environments.settings import EnvironmentSettings
from trimtab.errors import UsageError
from trimtab.health.permissions import EXAMINING
from trimtab.kube import objects
from trimtab.kube.kinds import (
    CONFIG_MAP,
    JOB,
    LEASE,
    POD,
    SECRET,
    SERVICE_ACCOUNT,
)
from trimtab.kube.objects import Object
from trimtab.runtime import notifications, status
from trimtab.runtime.deferring import Deferred
from trimtab.runtime.feature import Column, Controller, Feature, Resource
from trimtab.runtime.notifications import News
from trimtab.runtime.permissions import READ, Permission
from trimtab.runtime.settings import Settings

if TYPE_CHECKING:
    from trimtab.environments import controller, previews
    from trimtab.environments.execution import plans
    from trimtab.environments.spec import inputs
else:
    controller = Deferred("trimtab.environments.controller")
    inputs = Deferred("trimtab.environments.spec.inputs")
    plans = Deferred("trimtab.environments.execution.plans")
    previews = Deferred("trimtab.environments.previews")

_PLANS_WAITING = Gauge("trimtab_plans_waiting", "Terraform plans that wait for approval.")


def _awaits_approval(obj: Object) -> bool:
    return objects.condition(obj, "Ready").get("reason") == api.AWAITING_APPROVAL


def _news(obj: Object) -> News | None:
    record, name, namespace = status.stored(obj, api.EnvironmentStatus), objects.name(obj), objects.namespace(obj)
    if not (_awaits_approval(obj) and record.plan and (since := notifications.since(obj, "Stalled"))):
        return None
    return News(
        id=record.plan.id,
        at=max(since, record.last_planned_at or since),  # a look at drift can bring another plan while it waits
        title=f"Environment/{name} in {namespace} has a plan that waits for approval",
        cause=f"Plan: {plans.counts(record.plan)}\nCause: {'; '.join(record.plan.held_because)}",
        command=f"trimtab env plan {name} -n {namespace}\n"
        f"Then: trimtab env approve {name} {record.plan.id} -n {namespace}",
    )


def _check(settings: Settings) -> None:
    chosen, known = settings.of(EnvironmentSettings), get_args(api.StepType)
    if chosen.credentials_file or chosen.vault:
        inputs.SharedCredentials(settings)
    if unknown := chosen.allowed_steps - set(known):
        raise UsageError(f"--allowed-steps: there is no step {min(unknown)!r}. Choose from: {', '.join(known)}")


FEATURE = Feature(
    name="environments",
    resources=(
        Resource(
            kind=api.ENVIRONMENT,
            description="Terraform code, the clusters that it makes and their addons, within a budget and a schedule.",
            spec=api.EnvironmentSpec,
            status=api.EnvironmentStatus,
            preview=previews.environment,
            follows=(CONFIG_MAP, SECRET),
            news=_news,
            columns=(Column("Plan", ".status.plan.id"),),
        ),
    ),
    controllers=(
        Controller(
            kind=api.ENVIRONMENT,
            reconcile=controller.reconcile,
            owns=(SECRET, CONFIG_MAP, JOB),
            observes=(POD,),
            amend=controller.amend,
            gauges={_PLANS_WAITING: _awaits_approval},
            selector=lambda settings: objects.label_selector({"matchLabels": settings.of(EnvironmentSettings).labels}),
        ),
    ),
    settings=EnvironmentSettings,
    check=_check,
    permissions=(*EXAMINING, Permission(SERVICE_ACCOUNT, READ), Permission(LEASE, READ)),
)
