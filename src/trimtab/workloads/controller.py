"""Reconciling a ContainerizedWorkload."""

from dataclasses import replace
from datetime import timedelta

from trimtab.changes.specs import copies, restores
from trimtab.changes.specs.trial import HISTORY_KINDS, Trial
from trimtab.health import rollout
from trimtab.health.examiner import Examiner
from trimtab.health.stuck import replace_stuck_pods
from trimtab.health.verdict import Health
from trimtab.kube import objects
from trimtab.kube.kinds import CLAIM, CONFIG_MAP, SERVICE
from trimtab.kube.objects import Object, dig
from trimtab.runtime import marks, status
from trimtab.runtime.controller.context import Context
from trimtab.runtime.failures import StepError, step
from trimtab.runtime.status import Outcome, State
from trimtab.workloads import dependencies, synced, takeover
from trimtab.workloads.api import Reference, WorkloadStatus
from trimtab.workloads.render import Rendered, render
from trimtab.workloads.settings import WorkloadSettings
from trimtab.workloads.traits import folding
from trimtab.workloads.workload import MAIN_KINDS, Workload

OWNS = (*MAIN_KINDS, CONFIG_MAP, SERVICE, CLAIM, *HISTORY_KINDS)

_MAIN = {kind.name: kind for kind in MAIN_KINDS}


async def reconcile(context: Context) -> Outcome:
    await takeover.adopt_upstream_children(context)
    trial, new = await trial_of(context), status.stored(context.obj, WorkloadStatus)
    live = context.children.all()
    await restores.take_fields(context.children, live)
    try:
        with step("cannot render workload"):
            workload = Workload.of(context.obj, trial.running.spec, attached_traits(context))
            workload.traits.check(allow_host_paths=context.settings.of(WorkloadSettings).host_paths)
            rendered = render(workload, live)
        if waiting := await _wait_at_the_gate(context, workload, trial):
            return replace(waiting, unsupported=rendered.unsupported)
        await trial.save()
        applied = await context.children.apply(rendered.manifests)
    except StepError as error:
        if retreat := await trial.after_refusal(error, new):
            return replace(retreat, status=new)
        raise

    main = await _scaled_like_its_forerunner(context, next(c for c in applied if c["kind"] == workload.main_kind.name))
    health = await _examine(context, workload, main)
    kept_files = await _settle_files(context, rendered, live, health)

    def is_still_needed(child: Object) -> bool:
        if any(objects.is_of(child, kind) for kind in HISTORY_KINDS):
            return trial.keeps(child)
        if child["kind"] == SERVICE.name or (rendered.is_exclusive and child["kind"] in _MAIN):
            return False
        if child["kind"] == CONFIG_MAP.name:
            return objects.name(child) in kept_files
        # Until the new pods are ready, the old ones serve: their Deployment or StatefulSet stays.
        return health.state is not State.READY

    await restores.prune(context.children, applied, is_still_needed)
    blameless = health.state is State.STALLED and _would_run_the_same_pods(context, trial, rendered.main)
    outcome = await trial.conclude(health, new, blameless=blameless)
    originals = sorted(copies.original_of(each) or objects.name(each) for each in rendered.config_maps)
    files = filter(None, (context.children.get(CONFIG_MAP, name) for name in originals))
    others = [child for kind in (SERVICE, CLAIM) for child in applied if child["kind"] == kind.name]
    new.resources = tuple(map(Reference.to, (main, *files, *others)))
    new.applied_revision = workload.revision
    new.traits = workload.traits.digests
    return replace(outcome, status=new, unsupported=rendered.unsupported)


async def trial_of(context: Context) -> Trial:
    """Its files are in its spec, so that is the whole of a revision."""
    return await Trial.load(context, context.obj.get("spec") or {}, enabled=marks.is_set(context.obj, marks.ROLLBACK))


def amend(context: Context, outcome: Outcome) -> Outcome:
    """Count the pods that there are."""
    mains = _mains(context)
    new = outcome.status if isinstance(outcome.status, WorkloadStatus) else status.stored(context.obj, WorkloadStatus)
    new.replicas = max(map(rollout.desired, mains), default=0)
    new.ready_replicas = sum(rollout.count(main, "readyReplicas") for main in mains)
    return synced.amend(context, replace(outcome, status=new))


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
    others = (context.children.get(kind, objects.name(main)) for kind in MAIN_KINDS if kind.name != main["kind"])
    forerunner = next(filter(None, others), None)
    if forerunner is None or main["metadata"]["generation"] > 1 or rollout.desired(main) == rollout.desired(forerunner):
        return main
    with step(f"cannot scale the {main['kind'].lower()}"):
        return await context.client.patch(
            _MAIN[main["kind"]], main, {"spec": {"replicas": rollout.desired(forerunner)}}
        )


async def _settle_files(context: Context, rendered: Rendered, live: list[Object], health: Health) -> set[str]:
    """Give the originals the files that have become ready. Returns the ConfigMaps to keep, beside those mounted."""
    originals = set(map(objects.name, rendered.originals))
    present = {objects.name(child) for child in live if objects.is_of(child, CONFIG_MAP)}
    in_use = await copies.in_use(context, (present | originals) - set(map(objects.name, rendered.config_maps)))
    if health.state is State.READY:
        await context.children.apply(each for each in rendered.originals if objects.name(each) not in in_use)
    return in_use | originals


def _would_run_the_same_pods(context: Context, trial: Trial, main: Object) -> bool:
    if trial.fallback is None:
        return False
    other = render(Workload.of(context.obj, trial.fallback.spec, attached_traits(context)), context.children.all()).main
    return (other["kind"], other["spec"]["template"]) == (main["kind"], main["spec"]["template"])


async def _examine(context: Context, workload: Workload, main: Object) -> Health:
    await replace_stuck_pods(context, main, context.pods())
    seconds = workload.spec.progress_deadline_seconds
    deadline = timedelta(seconds=seconds) if seconds else None
    with step("cannot examine the pods"):
        return await Examiner.within(context).rollout(main, context.pods(), deadline)
