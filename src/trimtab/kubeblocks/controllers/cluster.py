"""Reconciling a Cluster, and checking ClusterDefinitions and ClusterVersions."""

import contextlib
import dataclasses
from collections.abc import Iterator
from datetime import timedelta

from msgspec.structs import replace

from trimtab.changes.errors import AbsentError, NotYetError, RefusedError
from trimtab.changes.planning import approval
from trimtab.kube import objects
from trimtab.kube.kinds import CLAIM, DEPLOYMENT, STATEFUL_SET, Kind
from trimtab.kube.objects import Object, dig
from trimtab.kubeblocks.api import CLUSTER_DEFINITION, CLUSTER_VERSION, CONFIGURATION
from trimtab.kubeblocks.api import cluster as api
from trimtab.kubeblocks.clusters import (
    blueprint,
    claims,
    credential,
    files,
    inventory,
    losses,
    remains,
    report,
    support,
    termination,
    unapplied,
)
from trimtab.kubeblocks.clusters.blueprint import Blueprint
from trimtab.kubeblocks.clusters.render import render
from trimtab.runtime import status
from trimtab.runtime.controller.context import Context
from trimtab.runtime.failures import InvalidError, StepError, step
from trimtab.runtime.status import PROGRESSING, Outcome, State

_RENDERING = "cannot render the cluster"
_RETRY_AFTER = timedelta(seconds=5)


async def reconcile(context: Context) -> Outcome:
    new = status.stored(context.obj, api.ClusterStatus)
    try:
        notes, failure = await _converge(context, new), None
    except StepError as error:
        notes, failure = None, error
        with step("cannot protect the data"):
            await termination.protect(context)
    with step("cannot examine the pods"):
        found = await report.outcome(context, new)
    if failure is None:
        return dataclasses.replace(found, status=new, unsupported=notes)
    has_workload = any(child["kind"] in (STATEFUL_SET.name, DEPLOYMENT.name) for child in context.children.all())
    if failure.stalled and not has_workload:
        new.phase = "Failed"
    retry_at = context.now + _RETRY_AFTER if failure.retry else None
    recheck_at = min(filter(None, (retry_at, found.recheck_at)), default=None)
    return dataclasses.replace(
        status.of_failure(failure), status=new, conditions=found.conditions, recheck_at=recheck_at
    )


def amend(context: Context, outcome: Outcome) -> Outcome:
    own = outcome.status if isinstance(outcome.status, api.ClusterStatus) else None
    new = replace(own or status.stored(context.obj, api.ClusterStatus), message=outcome.message)
    if objects.is_terminating(context.obj) and outcome.reason != "DoNotTerminate":
        new.phase = "Deleting"
    return dataclasses.replace(outcome, status=new)


async def check_definition(context: Context) -> Outcome:
    notes: list[str] = []
    with step("cannot use the definition"):
        blueprint.checked_definition(context.obj, notes)
    return Outcome(State.READY, "Ready", "Clusters can use it", unsupported=tuple(notes))


async def check_version(context: Context) -> Outcome:
    notes: list[str] = []
    with step("cannot use the version"):
        spec = blueprint.checked_version(context.obj, notes)
        definition = await _required(
            context, CLUSTER_DEFINITION, spec.cluster_definition_ref, "spec.clusterDefinitionRef"
        )
        known = [each["name"] for each in dig(definition, "spec", "componentDefs", default=())]
        for index, each in enumerate(spec.component_versions):
            if each.component_def_ref not in known:
                problem = f"the definition has no component {each.component_def_ref}; it has {', '.join(known)}"
                raise InvalidError(f"spec.componentVersions[{index}].componentDefRef", problem)
    return Outcome(State.READY, "Ready", "Clusters can use it", unsupported=tuple(notes))


def amend_definition(context: Context, outcome: Outcome) -> Outcome:
    if outcome.state is State.READY:
        return dataclasses.replace(outcome, status=api.DefinitionStatus(phase="Available"))
    return dataclasses.replace(outcome, status=api.DefinitionStatus(phase="Unavailable", message=outcome.message))


async def blueprint_of(context: Context) -> Blueprint:
    spec = blueprint.checked_cluster(context.obj)
    definition = await _required(context, CLUSTER_DEFINITION, spec.cluster_definition_ref, "spec.clusterDefinitionRef")
    name = spec.cluster_version_ref
    version = await _required(context, CLUSTER_VERSION, name, "spec.clusterVersionRef") if name else None
    return Blueprint.of(context.obj, definition, version)


async def _converge(context: Context, new: api.ClusterStatus) -> tuple[str, ...]:
    """Everything is rendered before a workload is written. What is made is noted in `new`. Returns the notes."""
    with step(_RENDERING), _naming_what_is_unsupported():
        await inventory.await_restore(context)
        plan = await blueprint_of(context)
        remains.check_none_is_foreign(context)
        secret = await credential.ensure(context, plan)
        new.has_credential = bool(secret)
        rendered = [render(plan, each, context.children.get(each.kind, each.name)) for each in plan.components]
        growths = await resizing(context, plan)
        planned = [
            await files_of(context, plan, each, r.workload, secret)
            for each, r in zip(plan.components, rendered, strict=True)
        ]

    wanted = [credential.manifest(plan, {})]
    kept = [write.live for config_maps, configuration in planned for write in (*config_maps, configuration)]
    with step("cannot note what it has"):  # before any pod can use the password
        titles = map(objects.title, filter(None, (*kept, wanted[0] if secret else None)))
        await inventory.note(context, titles, plan.version)
    for each, (config_maps, configuration) in zip(rendered, planned, strict=True):
        for write in config_maps:
            await _keep(context, write)
        wanted += await context.children.apply([*each.others, each.workload])
        await _keep(context, configuration)
        wanted += [write.manifest for write in (*config_maps, configuration)]
    with step("cannot expand the claim"):
        for growth in growths:
            await context.client.patch(CLAIM, growth.claim, growth.patch)
            context.report("Claim expanded", f"asked for {growth.size} in {objects.title(growth.claim)}")
    await context.children.prune(wanted, unowned_too=True)
    definition = await context.read(CLUSTER_DEFINITION, plan.spec.cluster_definition_ref)
    new.cluster_def_generation = dig(definition, "metadata", "generation", default=0)
    new.applied_generation = context.obj["metadata"]["generation"]
    return (*plan.unsupported, *(note for each in rendered for note in each.unsupported))


async def resizing(context: Context, plan: Blueprint) -> list[claims.Growth]:
    """The claims to expand now. Raises StepError if fewer pods would lose something, and nobody has agreed."""
    lives = [(each, context.children.get(each.kind, each.name)) for each in plan.components]
    risks = []
    try:
        for each, live in lives:
            risks += losses.of_scaling(live, each.spec.replicas)
            if not each.replicas and dig(live, "spec", "replicas"):
                configuration = context.children.get(CONFIGURATION, each.name)
                risks += await losses.of_stopping(await files.observed_now(context, configuration))
    except (NotYetError, RefusedError) as error:
        raise StepError("cannot stop it yet", str(error), reason=PROGRESSING, stalled=False, retry=True) from None
    if risks and not approval.is_given(
        context.obj, token := losses.token(risks, context.obj, context.obj["metadata"]["generation"])
    ):
        asking = approval.asking(context.obj, risks, token)
        raise StepError("cannot remove pods", asking, reason=approval.AWAITING, stalled=True, retry=False)
    found = [await claims.growths(context, live, c.storage, f"{c.field}.volumeClaimTemplates") for c, live in lives]
    if failure := next((growth.failure for growths in found for growth in growths if growth.failure), None):
        context.report("Claim not expanded", failure, warning=True)
    return [growth for growths in found for growth in claims.due(growths)]


async def files_of(
    context: Context, plan: Blueprint, component: blueprint.Component, workload: Object, secret: dict[str, str]
) -> tuple[list[files.Write], files.Write]:
    try:
        return await files.plan(context, plan, component, workload, secret)
    except InvalidError as error:  # a template can read the credential, and its errors quote values
        raise InvalidError(error.field, credential.hidden(error.problem, plan, secret)) from None
    except (NotYetError, RefusedError) as error:
        is_refused = isinstance(error, RefusedError) and not isinstance(error, AbsentError)
        reason = "Refused" if is_refused else "NotFound" if isinstance(error, AbsentError) else PROGRESSING
        cause = f"the configuration of {component.spec.name}: {credential.hidden(str(error), plan, secret)}"
        raise StepError(_RENDERING, cause, reason=reason, stalled=is_refused, retry=False) from None


async def _keep(context: Context, write: files.Write) -> None:
    with step(f"cannot write the {write.kind.name.lower()}"):
        await unapplied.keep(context, write.kind, write.manifest, write.live, write.change)


async def _required(context: Context, kind: Kind, name: str, field: str) -> Object:
    if found := await context.read(kind, name):
        return found
    raise StepError(
        _RENDERING, f"{field}: there is no {kind.name}/{name}; create it", reason="NotFound", stalled=False, retry=False
    )


@contextlib.contextmanager
def _naming_what_is_unsupported() -> Iterator[None]:
    try:
        yield
    except support.UnsupportedError as error:
        raise StepError("cannot run it", str(error), reason="NotSupported", stalled=True, retry=False) from error
