"""The feature, as the rest of the program sees it."""

from typing import get_args

from trimtab.environments import api, controller, decisions, inputs, previews
from trimtab.errors import UsageError
from trimtab.health.permissions import EXAMINING
from trimtab.kube import objects
from trimtab.kube.kinds import (
    CONFIG_MAP,
    POD,
    SECRET,
    SERVICE_ACCOUNT,
)
from trimtab.runtime.feature import Column, Controller, Feature, Resource
from trimtab.runtime.permissions import READ, Permission
from trimtab.runtime.settings import Settings


def _check(settings: Settings) -> None:
    inputs.Lent(settings)
    known = get_args(api.StepType)
    if unknown := settings.environments.allowed_steps - set(known):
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
            columns=(Column("Plan", ".status.plan.id"),),
        ),
    ),
    controllers=(
        Controller(
            kind=api.ENVIRONMENT,
            reconcile=controller.reconcile,
            owns=controller.OWNS,
            observes=(POD,),
            amend=controller.amend,
            awaits_approval=lambda obj: objects.condition(obj, "Ready").get("reason") == decisions.AWAITING_APPROVAL,
            selector=lambda settings: objects.label_selector({"matchLabels": settings.environments.labels}),
        ),
    ),
    check=_check,
    permissions=(*EXAMINING, Permission(SERVICE_ACCOUNT, READ)),
)
