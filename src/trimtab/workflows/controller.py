"""Reconciling a SonataFlow: apply its children on every pass, and only then work out how it fares."""

from dataclasses import replace

from trimtab.health import pods, rollout
from trimtab.health.examiner import Examiner
from trimtab.health.trial import Trial
from trimtab.kube import objects
from trimtab.kube.kinds import CONFIG_MAP, DEPLOYMENT, DISRUPTION_BUDGET, SECRET, SERVICE
from trimtab.kube.objects import Key, Object, dig
from trimtab.runtime import borrowed, converge, marks, names, status, volumes
from trimtab.runtime.context import Context
from trimtab.runtime.failures import InvalidError, StepError, step
from trimtab.runtime.status import Outcome, State
from trimtab.workflows import addresses, conditions, inputs, knative, states, unsupported
from trimtab.workflows.flow import checks, definition
from trimtab.workflows.inputs import Inputs
from trimtab.workflows.kinds import KNATIVE_SERVICE, SINK_BINDING
from trimtab.workflows.render import Rendered, render
from trimtab.workflows.workflow import Platform, Workflow

OWNS = (DEPLOYMENT, CONFIG_MAP, SERVICE, DISRUPTION_BUDGET, SECRET)

_MAX_WARNINGS = 20


async def reconcile(context: Context) -> Outcome:
    trial, platform = await trial_and_platform(context)
    try:
        with step("cannot render the workflow"):
            workflow = Workflow.of(context.obj, platform, with_replicas(trial.spec, context.obj))
        with step("cannot read what the workflow refers to"):
            given = await inputs.gather(context, workflow)
        outcome = await _run(context, workflow, given, trial)
    except StepError as error:
        if retreat := trial.after_refusal(error):
            return retreat
        raise
    services = {f"{field}Ref": {"url": url} for field, url in given.world.platform_services.items()}
    fields = {"platform": {"name": platform.name, "namespace": workflow.namespace} if platform.name else None}
    return replace(
        outcome,
        fields={**outcome.fields, **fields, "services": services or None},
        conditions=(*outcome.conditions, *_built_and_checked(context, workflow, given)),
        unsupported=(*unsupported.of_workflow(workflow, given.world), *(outcome.unsupported or ())),
    )


async def trial_and_platform(context: Context) -> tuple[Trial, Platform]:
    is_dev = objects.annotations(context.obj).get(definition.PROFILE) == "dev"
    inherits = not is_dev and dig(context.obj, "spec", "persistence") is None
    platform = await inputs.platform(context, needs_persistence=inherits)
    return Trial(context, _without_replicas(context.obj.get("spec") or {}), allowed=not is_dev), platform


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
    selector = objects.label_selector(deployment["spec"]["selector"]) if deployment else None
    fields = states.Recovery.of(context.obj).fields | {"replicas": ready, "selector": selector} | dict(outcome.fields)
    timed = tuple(conditions.timed(context.obj, condition, context.now) for condition in own.values())
    return replace(outcome, fields=fields, conditions=timed)


async def _run(context: Context, workflow: Workflow, given: Inputs, trial: Trial) -> Outcome:
    rendered, children = render(workflow, given.world), context.children
    user_properties = await _user_properties(context, given.user_properties, rendered.user_properties)
    config_maps = await children.apply([*trial.secrets_to_store, *rendered.config_maps])
    if obstacle := obstacle_to(workflow, given):
        return obstacle
    assert rendered.main

    with step("cannot read the Brokers"):
        triggers = await knative.sort(context, rendered.triggers)
    if unrecorded := set(map(Key.of, triggers.elsewhere)) - knative.recorded(context.obj):
        intent = {"triggers": knative.as_status(knative.recorded(context.obj) | unrecorded)}
        return Outcome(State.RECONCILING, status.PROGRESSING, "making Triggers", fields=intent, recheck_at=context.now)

    def is_in_the_way(child: Object) -> bool:
        # Knative makes a Service of the workflow's name too.
        is_other_service = objects.is_of(child, SERVICE if workflow.is_knative else KNATIVE_SERVICE)
        return is_other_service or knative.has_another_broker(child, triggers.here)

    await children.prune([], spare=lambda child: not is_in_the_way(child))
    applied = await children.apply([rendered.main, *rendered.others, *triggers.here])
    wanted = [*config_maps, user_properties, *applied, *triggers.kept]
    await children.prune(wanted, spare=lambda child: child["kind"] == SECRET.name and trial.keeps(child))
    with step("cannot apply the Triggers"):
        await knative.converge_elsewhere(context, triggers)
    if workflow.is_dev:
        await _deliver(context, [*config_maps, user_properties, *filter(None, given.resources.values())])

    decision = await _decide(context, workflow, applied)
    blameless = decision.health.state is State.STALLED and _would_run_the_same_pods(workflow, given, trial, rendered)
    outcome = trial.conclude(decision.health, blameless=blameless)
    running = conditions.running(decision.reason, decision.health.as_outcome().message)
    fields = addresses.of(workflow, applied, context.pods(), context.settings.cluster_domain) | decision.recovery.fields
    fields["triggers"] = knative.as_status(triggers.keys)
    if decision.restarts:  # only recorded: the next pass renders the stamp, so no crash can restart twice or not at all
        fields["restartedAt"] = objects.format_time(context.now)
        count = f"{decision.recovery.attempts} of {context.settings.recovery_attempts}"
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
        fields={**outcome.fields, **fields},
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


async def _user_properties(context: Context, live: Object | None, manifest: Object) -> Object:
    """Made by a plain create, and never applied: from then on its data is the user's."""
    if live and objects.is_controlled_by(live, context.obj) and any(live.get("data", {}).values()):
        # It holds their work, which must not be deleted with the workflow, whoever made or adopted it.
        others = [ref for ref in live["metadata"]["ownerReferences"] if ref["uid"] != objects.uid(context.obj)]
        unmarked = {"ownerReferences": others, "labels": {marks.MANAGED: None}, "annotations": {marks.OWNER: None}}
        with step("cannot release the configmap"):
            return await context.client.patch_if_unchanged(CONFIG_MAP, live, {"metadata": unmarked})
    if live:
        return live
    with step("cannot create the configmap"):
        created = await context.client.create(CONFIG_MAP, converge.as_child(manifest, context.obj))
        created = await borrowed.give_back(context.client, CONFIG_MAP, created, [])  # or their apply would conflict
    context.report("ConfigMap created", f"created {objects.title(manifest)}")
    return created


async def _deliver(context: Context, config_maps: list[Object]) -> None:
    token = names.digest([config_map["metadata"]["resourceVersion"] for config_map in config_maps])
    with step("cannot refresh the pods' files"):
        for pod in filter(pods.is_active, context.pods()):
            await volumes.refresh(context.client, pod, token)


async def _decide(context: Context, workflow: Workflow, applied: list[Object]) -> states.Decision:
    main = applied[0]
    if workflow.is_knative:
        with step("cannot gc the Revisions"):
            for binding in (child for child in applied if objects.is_of(child, SINK_BINDING)):
                await knative.delete_sinkless_revisions(context, main, binding)
        return states.follow_knative(main)
    with step("cannot examine the pods"):
        health = await Examiner.within(context).rollout(main, context.pods())
    if not workflow.is_dev:
        return states.follow(main, health)
    return states.recover(main, health, states.Recovery.of(context.obj), context.settings, context.now)


def _would_run_the_same_pods(workflow: Workflow, given: Inputs, trial: Trial, rendered: Rendered) -> bool:
    try:
        other = (
            trial.fallback and render(Workflow.of(workflow.obj, workflow.platform, trial.fallback), given.world).main
        )
    except InvalidError:  # under today's profile it cannot run at all
        return True
    return bool(other and rendered.main and other["spec"]["template"] == rendered.main["spec"]["template"])


def _built_and_checked(context: Context, workflow: Workflow, given: Inputs) -> list[Object]:
    why = unsupported.NO_BUILDS if workflow.needs_build else "the image contains the workflow"
    built = conditions.unknown("Built") if workflow.is_dev else status.condition("Built", False, "BuildSkipped", why)
    problems = [f"{field}: {problem}" for field, problem in checks.problems(workflow.raw["flow"])]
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


def _without_replicas(spec: Object) -> Object:
    """Scaling is no revision: it must not retry a rejected spec, nor be undone by a rollback."""
    if not isinstance(template := dig(spec, "podTemplate", default={}), dict):
        return spec  # from a file that no API server has checked; the model names the mistake
    return spec | {"podTemplate": {field: value for field, value in template.items() if field != "replicas"}}


def with_replicas(spec: Object, obj: Object) -> Object:
    replicas = dig(obj, "spec", "podTemplate", "replicas")
    return spec if replicas is None else spec | {"podTemplate": spec["podTemplate"] | {"replicas": replicas}}
