"""Reconciling a ContainerizedWorkload."""

from dataclasses import replace
from datetime import timedelta

from trimtab.health import rollback, rollout
from trimtab.health.examiner import Examiner
from trimtab.health.trial import Trial
from trimtab.health.verdict import Health
from trimtab.kube import objects
from trimtab.kube.kinds import CLAIM, CONFIG_MAP, POD, SECRET, SERVICE
from trimtab.kube.objects import Object, dig
from trimtab.runtime import marks, status, volumes
from trimtab.runtime.context import Context
from trimtab.runtime.failures import StepError, step
from trimtab.runtime.status import Outcome, State
from trimtab.workloads import dependencies, takeover
from trimtab.workloads.render import render
from trimtab.workloads.workload import MAIN_KINDS, Workload

OWNS = (*MAIN_KINDS, CONFIG_MAP, SERVICE, CLAIM, SECRET)


async def reconcile(context: Context) -> Outcome:
    await takeover.adopt_upstream_children(context)
    trial = Trial(context)
    with step("cannot render workload"):
        workload = Workload.of(context.obj, trial.spec)
        rendered = render(workload, context.children.all())

    if not _is_past_the_gate(context, workload, trial):
        with step("cannot read the dependencies"):
            if awaited := await dependencies.awaited(context, workload):
                message = f"waiting for {', '.join(awaited)}"
                return Outcome(State.RECONCILING, "DependencyNotReady", message, unsupported=rendered.unsupported)

    try:
        applied = await context.children.apply([*trial.secrets_to_store, *rendered.manifests])
    except StepError as error:
        if retreat := trial.after_refusal(error):
            return retreat
        raise
    main = next(child for child in applied if child["kind"] == workload.main_kind.name)
    if trial.is_rolled_back and rendered.config_maps:
        with step("cannot refresh the pods' files"):  # those that kept serving may have been handed the bad ones
            for pod in context.pods():
                await volumes.refresh(context.client, pod, str(context.obj["metadata"]["generation"]))
    health = await _examine(context, workload, main)

    def is_still_needed(child: Object) -> bool:
        if child["kind"] == SECRET.name:
            return trial.keeps(child)
        # Until the new pods are ready, the old ones serve: their Deployment or StatefulSet and their files stay.
        return child["kind"] != SERVICE.name and health.state is not State.READY

    await context.children.prune(applied, spare=is_still_needed)
    outcome = trial.conclude(health)
    return replace(outcome, fields={**outcome.fields, **_summary(main, applied)}, unsupported=rendered.unsupported)


def synced(context: Context, outcome: Outcome) -> list[Object]:
    """Upstream's condition: whether the children were written, whatever their health."""
    if outcome.failed_step:
        condition = status.condition("Synced", False, "ReconcileError", outcome.message)
    else:
        condition = status.condition("Synced", True, "ReconcileSuccess", "")
    if condition["message"] != objects.condition(context.obj, "Synced").get("message", ""):
        condition["lastTransitionTime"] = objects.format_time(context.now)  # upstream's moves with the content
    return [condition]


def _is_past_the_gate(context: Context, workload: Workload, trial: Trial) -> bool:
    """The gate holds back a new spec. A dependency that fails later must not stop repairs, or a rollback."""
    main = context.children.get(workload.main_kind, workload.name)
    return trial.is_rolled_back or dig(main, "metadata", "annotations", marks.REVISION) == workload.revision


async def _examine(context: Context, workload: Workload, main: Object) -> Health:
    with step("cannot replace a stuck pod"):
        for pod in rollback.stuck_pods(main, context.pods(), context.now):
            if await context.client.delete(POD, pod):
                context.report("Pod deleted", f"deleted {objects.title(pod)}, which was stuck on an earlier revision")
    seconds = workload.spec.progress_deadline_seconds
    deadline = timedelta(seconds=seconds) if seconds else None
    with step("cannot examine the pods"):
        return await Examiner.within(context).rollout(main, context.pods(), deadline)


def _summary(main: Object, applied: list[Object]) -> Object:
    others = [child for kind in (CONFIG_MAP, SERVICE, CLAIM) for child in applied if child["kind"] == kind.name]
    return {
        "resources": [objects.reference(child) for child in (main, *others)],
        "replicas": rollout.desired(main),
        "readyReplicas": rollout.count(main, "readyReplicas"),
    }
