"""Reconciling a SonataFlowPlatform. It makes nothing: workflows read it."""

from dataclasses import replace

from trimtab.kube import objects
from trimtab.runtime import status
from trimtab.runtime.controller.context import Context
from trimtab.runtime.failures import step
from trimtab.runtime.status import Outcome, State
from trimtab.workflows import api, conditions, inputs, unsupported
from trimtab.workflows.flow.definition import SPEC_VERSION
from trimtab.workflows.kinds import PLATFORM, ROUTE
from trimtab.workflows.workflow import DUPLICATED, SECONDARY, STANDING_BY, Platform, active_platform


async def reconcile(context: Context) -> Outcome:
    with step("cannot read the platform"):
        platform = Platform.of(context.obj)
        platform.check_persistence()
    new = status.stored(context.obj, api.PlatformStatus)
    new.cluster, new.version = "openshift" if context.serves(ROUTE) else "kubernetes", SPEC_VERSION
    notes = tuple(unsupported.of_platform(platform, await inputs.platform_services(context, platform)))
    active = active_platform(await context.select(PLATFORM, {}))
    if objects.annotations(context.obj).get(SECONDARY) == "true":
        return Outcome(
            State.READY, STANDING_BY, "it is secondary, so no workflow uses it", status=new, unsupported=notes
        )
    if active and objects.uid(active) != objects.uid(context.obj):
        message = f"{objects.title(active)} is the active platform here. Delete one, or set the annotation {SECONDARY}"
        return Outcome(State.STALLED, DUPLICATED, message, status=new, unsupported=notes)
    return Outcome(State.READY, "Ready", "the workflows in this namespace use it", status=new, unsupported=notes)


def amend(context: Context, outcome: Outcome) -> Outcome:
    works = outcome.state is State.READY
    reason = "" if works else DUPLICATED if outcome.reason == DUPLICATED else "Failure"
    succeed = conditions.timed(
        context.obj, status.condition("Succeed", works, reason, "" if works else outcome.message), context.now
    )
    return replace(outcome, conditions=(succeed,))
