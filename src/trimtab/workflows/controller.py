"""Reconciling a SonataFlow: apply its children on every pass, and only then work out how it fares."""

from dataclasses import replace

from trimtab.changes.specs import copies, restores
from trimtab.changes.specs.trial import Trial
from trimtab.health import pods, rollout
from trimtab.health.examiner import Examiner
from trimtab.kube import objects
from trimtab.kube.kinds import CONFIG_MAP, DEPLOYMENT, SERVICE
from trimtab.kube.objects import Key, Object, dig
from trimtab.runtime import marks, names, status
from trimtab.runtime.apply import volumes
from trimtab.runtime.controller.context import Context
from trimtab.runtime.failures import InvalidError, StepError, step
from trimtab.runtime.status import Outcome, State
from trimtab.workflows import addresses, conditions, files, inputs, knative, states, unsupported, user_properties
from trimtab.workflows.api import Address, Place, WorkflowStatus
from trimtab.workflows.engine import loading
from trimtab.workflows.engine.inquiries import Files
from trimtab.workflows.files import Sources
from trimtab.workflows.flow import checks, definition
from trimtab.workflows.inputs import Inputs
from trimtab.workflows.kinds import KNATIVE_SERVICE, SINK_BINDING
from trimtab.workflows.render import Rendered, render
from trimtab.workflows.settings import WorkflowSettings
from trimtab.workflows.workflow import Platform, Workflow

_MAX_WARNINGS = 20


async def reconcile(context: Context) -> Outcome:
    sources = Sources(context)
    with step("cannot read what the workflow refers to"):
        user_properties.check_is_not_awaited(context.obj, await sources.get(f"{sources.name}-props"))
        trial, platform = await trial_and_platform(sources)
    new = _opening_status(context.obj)
    try:
        with step("cannot render the workflow"):
            workflow = Workflow.of(context.obj, platform, with_replicas(trial.running.spec, context.obj))
        with step("cannot read what the workflow refers to"):
            given = await inputs.gather(sources, workflow, trial)
        outcome = await _run(context, workflow, given, trial, new)
    except StepError as error:
        if retreat := await trial.after_refusal(error, new):
            return replace(retreat, status=new)
        raise
    new.services = {f"{field}Ref": {"url": url} for field, url in given.world.platform_services.items()} or None
    new.platform = Place(platform.name, workflow.namespace) if platform.name else None
    return replace(
        outcome,
        status=new,
        conditions=(*outcome.conditions, *_built_and_checked(context, workflow, given)),
        unsupported=(*unsupported.of_workflow(workflow, given.world), *(outcome.unsupported or ())),
    )


async def trial_and_platform(sources: Sources) -> tuple[Trial, Platform]:
    context = sources.context
    is_dev = objects.annotations(context.obj).get(definition.PROFILE) == "dev"
    inherits = not is_dev and dig(context.obj, "spec", "persistence") is None
    platform = await inputs.platform(context, needs_persistence=inherits)
    spec, enabled = (
        without_replicas(context.obj.get("spec") or {}),
        marks.is_set(context.obj, marks.ROLLBACK) and not is_dev,
    )
    read = await files.read_by(sources, spec) if enabled else {}
    return await Trial.load(context, spec, read, enabled=enabled), platform


async def finalize(context: Context) -> None:
    await knative.delete_elsewhere(context, knative.recorded_elsewhere(context.obj))


def amend(context: Context, outcome: Outcome) -> Outcome:
    """What holds however the pass ended."""
    own = {condition["type"]: condition for condition in outcome.conditions}
    deployment = context.children.get(DEPLOYMENT, objects.name(context.obj))
    ready = rollout.count(deployment or {}, "readyReplicas")
    if "Running" not in own:  # the pass ended early, and says nothing about pods that serve
        known = objects.condition(context.obj, "Running")
        has_main = ready > 0 or context.children.get(KNATIVE_SERVICE, objects.name(context.obj)) is not None
        if outcome.state is not State.STALLED and known:  # a passing fault
            own["Running"] = known | {field: known.get(field, "") for field in ("reason", "message")}
        else:
            reason = outcome.reason if outcome.reason == "WaitingForPlatform" else states.UNAVAILABLE
            own["Running"] = conditions.running(
                "" if has_main and known.get("status") == "True" else reason, outcome.message
            )
    if "Built" not in own and not objects.condition(context.obj, "Built"):
        own["Built"] = conditions.unknown("Built")
    new = outcome.status if isinstance(outcome.status, WorkflowStatus) else _opening_status(context.obj)
    new.replicas, new.selector = ready, objects.label_selector(deployment["spec"]["selector"]) if deployment else ""
    timed = tuple(conditions.timed(context.obj, condition, context.now) for condition in own.values())
    return replace(outcome, status=new, conditions=timed)


def _opening_status(obj: Object) -> WorkflowStatus:
    """The stored one, without the recovery attempts of an earlier spec."""
    opening = status.stored(obj, WorkflowStatus)
    states.Recovery.of(obj).record_in(opening)
    return opening


async def _run(context: Context, workflow: Workflow, given: Inputs, trial: Trial, new: WorkflowStatus) -> Outcome:
    """What it finds goes into `new`."""
    rendered, children = render(workflow, given.world), context.children
    own = await user_properties.provide(context, given.user_properties, rendered.user_properties)
    await restores.take_fields(
        children, (c for c in given.world.children if objects.identity(c) != objects.identity(own))
    )
    await trial.save()
    config_maps = [own, *await children.apply(rendered.config_maps)]
    if obstacle := obstacle_to(workflow, given):
        return obstacle
    assert rendered.main

    with step("cannot read the Brokers"):
        triggers = await knative.sort(context, rendered.triggers)
    if unrecorded := set(map(Key.of, triggers.elsewhere)) - knative.recorded(context.obj):
        new.triggers = knative.as_status(knative.recorded(context.obj) | unrecorded)
        return Outcome(State.RECONCILING, status.PROGRESSING, "making Triggers", recheck_at=context.now)

    def is_in_the_way(child: Object) -> bool:
        # Knative makes a Service of the workflow's name too.
        is_other_service = objects.is_of(child, SERVICE if workflow.is_knative else KNATIVE_SERVICE)
        return is_other_service or knative.has_another_broker(child, triggers.here)

    await restores.prune(children, [], lambda child: not is_in_the_way(child))
    applied = await children.apply([rendered.main, *rendered.others, *triggers.here])
    with step("cannot apply the Triggers"):
        await knative.converge_elsewhere(context, triggers)
    if workflow.is_dev:
        await _deliver(context, [*config_maps, *filter(None, given.resources.values())])

    mounted = Files(rendered.files_hash, given.files(workflow) or {})
    decision = await _decide(context, workflow, applied, mounted, new)
    in_use = {objects.name(child) for child in given.world.children if copies.original_of(child)}
    if not (workflow.is_knative and knative.may_start_earlier_revisions(applied[0])):
        in_use = await copies.in_use(context, in_use - set(map(objects.name, config_maps)))

    def is_still_needed(child: Object) -> bool:
        return trial.keeps(child) or (objects.is_of(child, CONFIG_MAP) and objects.name(child) in in_use)

    await restores.prune(children, [*config_maps, *applied, *triggers.kept], is_still_needed)
    blameless = decision.health.state is State.STALLED and _would_run_the_same_pods(workflow, given, trial, rendered)
    outcome = await trial.conclude(decision.health, new, blameless=blameless)
    running = conditions.running(decision.reason, decision.health.as_outcome().message)
    inside, new.endpoint = addresses.of(workflow, applied, context.pods(), context.settings.cluster_domain)
    new.address = Address(inside)
    decision.recovery.record_in(new)
    new.triggers = knative.as_status(triggers.keys)
    if decision.restarts:  # only recorded: the next pass renders the stamp, so no crash can restart twice or not at all
        new.restarted_at = objects.format_time(context.now)
        count = f"{decision.recovery.attempts} of {given.world.settings.recovery_attempts}"
        context.report("RecoveryAttempt", f"restart {count}: {decision.health.summary}", warning=True)
    if triggers.awaited and outcome.state is State.READY:
        outcome = replace(
            outcome,
            state=State.RECONCILING,
            reason="BrokerNotReady",
            message="; ".join(dict.fromkeys(triggers.awaited)),
        )
    return replace(
        outcome,
        conditions=(running,),
        unsupported=tuple(dict.fromkeys(triggers.refused)),
    )


def obstacle_to(workflow: Workflow, given: Inputs) -> Outcome | None:
    """What keeps the pods from being rendered. Those that run already are left as they are."""
    if missing := [name for name, found in given.resources.items() if found is None]:
        reason = "ExternalResourcesNotFound"
        message = f"External Resources ConfigMap not found: {', '.join(missing)}. Create it, or correct spec.resources"
    elif workflow.needs_build:
        reason, message = "WaitingForBuild", f"the preview profile needs an image. {unsupported.NO_BUILDS}"
    elif workflow.is_knative and KNATIVE_SERVICE not in given.world.served:
        reason = "KnativeServingNotAvailable"
        message = "Knative Serving is not installed. Install it, or remove spec.podTemplate.deploymentModel"
    else:
        return None
    # What upstream has built goes on running.
    still_runs = reason == "WaitingForBuild" and dig(given.world.child(DEPLOYMENT), "status", "availableReplicas")
    return Outcome(
        State.STALLED, reason, message, conditions=(conditions.running("" if still_runs else reason, message),)
    )


async def _deliver(context: Context, config_maps: list[Object]) -> None:
    token = names.digest([config_map["metadata"]["resourceVersion"] for config_map in config_maps])
    with step("cannot refresh the pods' files"):
        for each in filter(pods.is_active, context.pods()):
            await volumes.refresh(context.client, each, token)


async def _decide(
    context: Context, workflow: Workflow, applied: list[Object], mounted: Files, new: WorkflowStatus
) -> states.Decision:
    main, stored, new.loading = applied[0], new.loading, None
    if workflow.is_knative:
        with step("cannot gc the Revisions"):
            for binding in (child for child in applied if objects.is_of(child, SINK_BINDING)):
                await knative.delete_sinkless_revisions(context, main, binding)
        return states.follow_knative(main)
    with step("cannot examine the pods"):
        health = await Examiner.within(context).rollout(main, context.pods())
    if not workflow.is_dev:
        return states.follow(main, health)
    with step("cannot ask the engine"):
        found = await loading.examine(context, main, health, mounted, stored)
    new.loading = found.record
    if found.needs_new_pod:  # to try an edit, so it is no attempt at recovery
        new.restarted_at = objects.format_time(context.now)
        found = replace(found, health=replace(found.health, recheck_at=context.now))
    return states.recover(
        main, found.health, states.Recovery.of(context.obj), context.settings.of(WorkflowSettings), context.now
    )


def _would_run_the_same_pods(workflow: Workflow, given: Inputs, trial: Trial, rendered: Rendered) -> bool:
    if trial.fallback is None or trial.fallback.files != trial.running.files:
        return False
    try:
        other = render(Workflow.of(workflow.obj, workflow.platform, trial.fallback.spec), given.world).main
    except InvalidError:  # under today's profile it cannot run at all
        return True
    return bool(other and rendered.main and other["spec"]["template"] == rendered.main["spec"]["template"])


def _built_and_checked(context: Context, workflow: Workflow, given: Inputs) -> list[Object]:
    why = unsupported.NO_BUILDS if workflow.needs_build else "the image contains the workflow"
    built = conditions.unknown("Built") if workflow.is_dev else status.condition("Built", False, "BuildSkipped", why)
    findings = checks.problems(workflow.raw["flow"], workflow.name, given.files(workflow))
    problems = [f"{each.field}: {each.text}" for each in findings]
    found = [built]
    for type_, reason, warnings in (
        ("FlowValid", "FlowHasProblems", problems),
        ("Discovered", "NotDiscovered", given.unresolved),
    ):
        more = [f"and {len(warnings) - _MAX_WARNINGS} more"] if len(warnings) > _MAX_WARNINGS else []
        condition = status.condition(
            type_, not warnings, reason if warnings else "", "\n".join(warnings[:_MAX_WARNINGS] + more)
        )
        known = objects.condition(context.obj, type_)
        if warnings and known.get("message") != condition["message"]:
            context.report(reason, condition["message"], warning=True)
        if warnings or known or type_ == "FlowValid":
            found.append(condition)
    return found


def without_replicas(spec: Object) -> Object:
    """Scaling is no revision: it must not retry a rejected spec, nor be undone by a rollback."""
    if not isinstance(template := dig(spec, "podTemplate", default={}), dict):
        return spec  # from a file that no API server has checked; the model names the mistake
    return spec | {"podTemplate": {field: value for field, value in template.items() if field != "replicas"}}


def with_replicas(spec: Object, obj: Object) -> Object:
    replicas = dig(obj, "spec", "podTemplate", "replicas")
    return spec if replicas is None else spec | {"podTemplate": spec["podTemplate"] | {"replicas": replicas}}
