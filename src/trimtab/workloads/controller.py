"""Reconciling a ContainerizedWorkload."""

from dataclasses import replace
from datetime import timedelta

from trimtab.health import rollout
from trimtab.health.examiner import Examiner
from trimtab.health.trial import Trial, replace_stuck_pods
from trimtab.health.verdict import Health
from trimtab.kube import objects
from trimtab.kube.kinds import CLAIM, CONFIG_MAP, SECRET, SERVICE
from trimtab.kube.objects import Object, dig
from trimtab.runtime import volumes
from trimtab.runtime.context import Context
from trimtab.runtime.failures import StepError, step
from trimtab.runtime.status import Outcome, State
from trimtab.workloads import dependencies, synced, takeover
from trimtab.workloads.render import render
from trimtab.workloads.traits import folding
from trimtab.workloads.workload import MAIN_KINDS, Workload

OWNS = (*MAIN_KINDS, CONFIG_MAP, SERVICE, CLAIM, SECRET)

_MAIN = {kind.name: kind for kind in MAIN_KINDS}


async def reconcile(context: Context) -> Outcome:
    await takeover.adopt_upstream_children(context)
    trial = Trial(context)
    try:
        with step("cannot render workload"):
            workload = Workload.of(context.obj, trial.spec, attached_traits(context))
            workload.traits.check(allow_host_paths=context.settings.host_paths)
            rendered = render(workload, context.children.all())
        if waiting := await _wait_at_the_gate(context, workload, trial):
            return replace(waiting, unsupported=rendered.unsupported)
        applied = await context.children.apply([*trial.secrets_to_store, *rendered.manifests])
    except StepError as error:
        if retreat := trial.after_refusal(error):
            return retreat
        raise

    main = await _scaled_like_its_forerunner(context, next(c for c in applied if c["kind"] == workload.main_kind.name))
    if trial.is_rolled_back and rendered.config_maps:
        with step("cannot refresh the pods' files"):  # those that kept serving may have been handed the bad ones
            for pod in context.pods():
                await volumes.refresh(context.client, pod, str(context.obj["metadata"]["generation"]))
    health = await _examine(context, workload, main)

    def is_still_needed(child: Object) -> bool:
        if child["kind"] == SECRET.name:
            return trial.keeps(child)
        if child["kind"] == SERVICE.name or (rendered.is_exclusive and child["kind"] in _MAIN):
            return False
        # Until the new pods are ready, the old ones serve: their Deployment or StatefulSet and their files stay.
        return health.state is not State.READY

    await context.children.prune(applied, spare=is_still_needed)
    blameless = health.state is State.STALLED and _would_run_the_same_pods(context, trial.fallback, rendered.main)
    outcome = trial.conclude(health, blameless=blameless)
    others = [child for kind in (CONFIG_MAP, SERVICE, CLAIM) for child in applied if child["kind"] == kind.name]
    made = {
        "resources": [objects.reference(child) for child in (main, *others)],
        "appliedRevision": workload.revision,
        "traits": workload.traits.digests or None,
    }
    return replace(outcome, fields={**outcome.fields, **made}, unsupported=rendered.unsupported)


def amend(context: Context, outcome: Outcome) -> Outcome:
    """Count the pods that there are."""
    mains = _mains(context)
    counts = {
        "replicas": max(map(rollout.desired, mains), default=0),
        "readyReplicas": sum(rollout.count(main, "readyReplicas") for main in mains),
    }
    return synced.amend(context, replace(outcome, fields={**outcome.fields, **counts}))


def attached_traits(context: Context) -> list[Object]:
    return [trait for kind in folding.KINDS for trait in context.attached(kind)]


def _mains(context: Context) -> list[Object]:
    """There are two while the workload changes its type."""
    return [child for kind in MAIN_KINDS if (child := context.children.get(kind, objects.name(context.obj)))]


async def _wait_at_the_gate(context: Context, workload: Workload, trial: Trial) -> Outcome | None:
    """The gate holds back a new spec. A dependency that fails later must not stop repairs, or a rollback."""
    if trial.is_rolled_back or dig(context.obj, "status", "appliedRevision") == workload.revision:
        return None
    with step("cannot read the dependencies"):
        awaited = await dependencies.awaited(context, workload)
    return Outcome(State.RECONCILING, "DependencyNotReady", f"waiting for {', '.join(awaited)}") if awaited else None


async def _scaled_like_its_forerunner(context: Context, main: Object) -> Object:
    """Hand the replica count to a new child of the other type. A patch, so that the field never becomes ours."""
    forerunner = next((child for child in _mains(context) if child["kind"] != main["kind"]), None)
    if forerunner is None or main["metadata"]["generation"] > 1 or rollout.desired(main) == rollout.desired(forerunner):
        return main
    with step(f"cannot scale the {main['kind'].lower()}"):
        return await context.client.patch(
            _MAIN[main["kind"]], main, {"spec": {"replicas": rollout.desired(forerunner)}}
        )


def _would_run_the_same_pods(context: Context, spec: Object | None, main: Object) -> bool:
    other = (
        render(Workload.of(context.obj, spec, attached_traits(context)), context.children.all()).main if spec else None
    )
    return other is not None and (other["kind"], other["spec"]["template"]) == (main["kind"], main["spec"]["template"])


async def _examine(context: Context, workload: Workload, main: Object) -> Health:
    await replace_stuck_pods(context, main, context.pods())
    seconds = workload.spec.progress_deadline_seconds
    deadline = timedelta(seconds=seconds) if seconds else None
    with step("cannot examine the pods"):
        return await Examiner.within(context).rollout(main, context.pods(), deadline)
