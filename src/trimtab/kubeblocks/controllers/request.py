"""Reconciling an OpsRequest: queue it, validate it, and then report what its Configurations make of it."""

from dataclasses import replace
from datetime import timedelta

from trimtab import waiting
from trimtab.changes import contents
from trimtab.changes.errors import INVALID_TARGET, AbsentError, NotYetError, RefusedError
from trimtab.changes.history import observation, revisions
from trimtab.changes.history.observation import Observation
from trimtab.changes.history.record import History
from trimtab.changes.planning import approval, consequences, handover, planner
from trimtab.changes.rollout import interruptions
from trimtab.kube import objects
from trimtab.kube.objects import Object, dig
from trimtab.kubeblocks import requests, results
from trimtab.kubeblocks.api import CLUSTER, CONFIGURATION, REQUEST_KINDS
from trimtab.kubeblocks.clusters import admission
from trimtab.kubeblocks.configuration import Configuration
from trimtab.kubeblocks.controllers import operation
from trimtab.kubeblocks.operations import edits
from trimtab.kubeblocks.operations.attempt import Attempt
from trimtab.kubeblocks.reporting import Part, Report, verdict
from trimtab.kubeblocks.requests import OpsRequest
from trimtab.runtime import marks, names, status
from trimtab.runtime.controller.context import Context
from trimtab.runtime.failures import InvalidError
from trimtab.runtime.status import Outcome

_RESTORE_SECONDS = 300
_MAX_SHOWN_FILE_BYTES = 64 * 1024


async def reconcile(context: Context) -> Outcome:
    request = OpsRequest.of(context.obj)
    if result := results.restored(context.obj):
        return Report(request, context.now).ended(
            result.phase, f"it had ended before it was restored: {result.message}"
        )
    await _label(context, request)
    if request.phase in requests.ENDS:
        return await _keep_or_delete(context, request)

    report = Report(request, context.now)
    if request.phase == "":
        outcome = report.pending("waiting for its turn", context.now)
    elif request.phase == "Pending":
        outcome = await _admit(context, request, report)
    elif request.phase == "Creating":
        outcome = report.running()
    else:
        outcome = await _follow(context, request, report)
    for condition in outcome.conditions:  # upstream's Events; a log excerpt stays out of them
        if objects.condition(context.obj, condition["type"]).get("reason") != condition["reason"]:
            message = condition["message"].partition(f"\n{status.EXCERPT_HEADING}")[0]
            context.report(condition["reason"], message, warning=condition["status"] == "False")
    return outcome


def amend(context: Context, outcome: Outcome) -> Outcome:
    """A failure to label or delete a request that has ended is retried, and is no part of its result."""
    has_ended = dig(context.obj, "status", "phase") in requests.ENDS
    return verdict(context.obj) if has_ended and outcome.failed_step else outcome


async def _label(context: Context, request: OpsRequest) -> None:
    """Never with parameters, which may be secret and need not fit a label."""
    wanted = {requests.TYPE_LABEL: request.spec.type} if request.spec.type.isalpha() else {}
    if request.cluster:
        wanted[marks.INSTANCE] = requests.cluster_label(request.cluster)
    if request.phase in requests.ENDS:
        wanted[requests.ENDED_LABEL] = "true"
    wanted = {key: names.shortened(value) for key, value in wanted.items() if value.isascii()}
    # A copy of an old request comes with the label that would hide it.
    stale = (
        {}
        if requests.ENDED_LABEL in wanted or requests.ENDED_LABEL not in objects.labels(context.obj)
        else {requests.ENDED_LABEL: None}
    )
    metadata: Object = {"labels": wanted | stale}
    if not context.obj["metadata"].get("ownerReferences") and (cluster := await context.read(CLUSTER, request.cluster)):
        metadata["ownerReferences"] = [objects.reference(cluster)]
    notes = results.annotation(context.obj) if request.phase in requests.ENDS else {}
    if notes.keys() - objects.annotations(context.obj).keys() or (
        notes and requests.ENDED_LABEL not in objects.labels(context.obj)
    ):
        metadata["annotations"] = notes
    if request.phase == "" and requests.FIRST_UID not in objects.annotations(context.obj):
        metadata["annotations"] = {requests.FIRST_UID: objects.uid(context.obj)}
    if stale or len(metadata) > 1 or not wanted.items() <= objects.labels(context.obj).items():
        await context.patch({"metadata": metadata})


async def _keep_or_delete(context: Context, request: OpsRequest) -> Outcome:
    has_succeeded, spec = request.phase == "Succeed", request.spec
    seconds = spec.ttl_seconds_after_succeed if has_succeeded else spec.ttl_seconds_after_unsuccessful_completion
    ended = dig(context.obj, "status", "completionTimestamp") or context.obj["metadata"]["creationTimestamp"]
    expires = objects.parse_time(ended) + timedelta(seconds=min(seconds, 10**9)) if seconds > 0 else None
    if expires and context.now >= expires:
        kind = next(kind for kind in REQUEST_KINDS if kind.api_version == context.obj["apiVersion"])
        await context.client.delete(kind, context.obj)
        expires = None
    return replace(verdict(context.obj), recheck_at=expires)


async def _admit(context: Context, request: OpsRequest, report: Report) -> Outcome:
    try:
        edits.check(request)
    except InvalidError as error:
        is_ours = request.spec.type in requests.TYPES
        return report.refused(str(error), "ValidateFailed" if is_ours else "OpsTypeNotSupported")
    if request.spec.cancel:
        return report.ended("Cancelled", "it was cancelled before its turn. Nothing was changed")

    has_waited = objects.condition(context.obj, "Ready").get("reason") == approval.AWAITING
    configurations: dict[str, Configuration] = {}
    cluster = await context.read(CLUSTER, request.cluster)
    try:
        if await _has_begun(context, request) or (cluster and Attempt.on(cluster, request.first_uid)):
            return report.validated([], (cluster or context.obj)["metadata"]["generation"])
        if cluster and dig(cluster, "status", "phase") != "Updating":  # which may be the doing of one that is ahead
            admission.check(cluster, request, context.now)
        configurations = await configurations_of(context, request)
        seen = {component: await Observation.of(context, each) for component, each in configurations.items()}
        await _await_turn(context, request, seen)
        if cluster:
            admission.check(cluster, request, context.now)
        if request.edits_cluster:
            return await _admit_operation(context, request, cluster, seen, report)
        plans = [await planner.for_request(each, request.for_engine(component)) for component, each in seen.items()]
    except NotYetError as error:
        if error.until and has_waited:  # a server is starting. It must not be forgotten that one has objected
            return replace(report.awaiting(str(error)), recheck_at=error.until)
        return report.pending(str(error), error.until)
    except RefusedError as error:
        patience = min(request.spec.pre_condition_deadline_seconds or request.spec.ttl_seconds_before_abort, 10**9)
        if objects.annotations(context.obj).get(requests.FIRST_UID) not in (None, objects.uid(context.obj)):
            patience = max(patience, _RESTORE_SECONDS)  # what it needs may come back after it
        deadline = objects.parse_time(context.obj["metadata"]["creationTimestamp"]) + timedelta(seconds=patience)
        if isinstance(error, AbsentError) and patience > 0 and context.now < deadline:
            return report.pending(str(error), deadline)
        return report.refused(str(error), "ValidateFailed" if configurations or cluster else "ClusterNotFound")
    risks = {
        each.target.title: consequences.to_approve(each, plan, has_waited=has_waited)
        for each, plan in zip(seen.values(), plans, strict=True)
    }
    token = ",".join(approval.token(own, scope) for scope, own in risks.items() if own)
    if not approval.is_given(context.obj, token):
        return report.awaiting(approval.asking(context.obj, [risk for own in risks.values() for risk in own], token))
    for (component, observed), plan in zip(seen.items(), plans, strict=True):
        handover.offer(observed, request.for_engine(component), plan)
    warnings = [warning for plan in plans for warning in (*plan.warnings, *plan.cautions)]
    return report.validated(warnings, (cluster or configurations[request.components[0]].obj)["metadata"]["generation"])


async def _admit_operation(
    context: Context, request: OpsRequest, cluster: Object | None, seen: dict[str, Observation], report: Report
) -> Outcome:
    if cluster is None:
        raise AbsentError(f"a {request.spec.type} request edits a Cluster, and there is no Cluster/{request.cluster}")
    _, risks = await operation.checked(context, request, cluster, seen)
    if not approval.is_given(context.obj, token := approval.token(risks, request.cluster)):
        return report.awaiting(approval.asking(context.obj, risks, token))
    return report.validated([], cluster["metadata"]["generation"])


async def configurations_of(context: Context, request: OpsRequest) -> dict[str, Configuration]:
    """By component. Raises AbsentError."""
    everything = sorted(await context.select(CONFIGURATION, {}), key=objects.age, reverse=True)
    specs = [(obj.get("spec", {}), obj) for obj in everything if not objects.is_terminating(obj)]
    own = {spec["componentName"]: obj for spec, obj in specs if spec.get("clusterRef") == request.cluster}
    if not own:
        known = ", ".join(sorted({spec["clusterRef"] for spec, _ in specs if spec}))
        fix = f"there are some for {known}" if known else "create one, or use `trimtab config set`"
        raise AbsentError(f"no Configuration in this namespace has the clusterRef {request.cluster}; {fix}")
    for component in request.components:
        if component not in own:
            raise AbsentError(
                f"cluster {request.cluster} has no component {component}; it has {', '.join(sorted(own))}"
            )
    return {
        component: Configuration(own[component]) for component in (own if request.edits_cluster else request.components)
    }


async def _has_begun(context: Context, request: OpsRequest) -> bool:
    """It has if it was restored from a backup that was made while it ran."""
    everything = await context.select(CONFIGURATION, {})
    recent = (each for obj in everything for each in dig(obj, "status", "revisions", default=()))
    return any(each.get("requestUid") == objects.uid(request.obj) for each in recent)


async def _await_turn(context: Context, request: OpsRequest, seen: dict[str, Observation]) -> None:
    """Raises NotYetError until nothing is ahead of the request in any of its components."""
    others = requests.active([o for kind in REQUEST_KINDS for o in await context.select(kind, requests.NOT_ENDED)])
    for component, observed in seen.items():
        title, running = objects.title(observed.guard.obj), observed.history.running
        if marks.is_set(observed.guard.obj, marks.SUSPEND):
            raise NotYetError(f"{title} is suspended")
        if not observed.is_known:
            await observed.guard.check_exclusive(
                context.client, observed.target, may_share=bool(observed.history.template)
            )
            raise NotYetError(f"waiting for the first revision of {title}")
        # Those that edit the Cluster keep their order even then, since it has the note of only one.
        if not request.edits_cluster and interruptions.overtakes(request.for_engine(component), running):
            continue
        for other in others:
            is_held = objects.condition(other.obj, "Ready").get("reason") == approval.AWAITING  # maybe for days
            is_ahead = (other.turn < request.turn and not is_held) or other.phase not in ("", "Pending")
            is_ahead &= not (is_held and other.edits_cluster and not request.edits_cluster)  # this may end its risk
            is_rival = other.concerns(request.cluster, component) and objects.uid(other.obj) != objects.uid(request.obj)
            if is_ahead and is_rival and not (running and running.by == objects.title(request.obj)):
                raise NotYetError(f"queued behind {objects.title(other.obj)}")
        if observed.frozen and request.edits_cluster and request.spec.type != "Start":
            raise NotYetError(observed.frozen)
        # A new pod template interrupts the change, and may be its repair.
        if running and not (request.edits_cluster and (running.run.stuck or request.spec.force)):
            raise NotYetError(f"queued behind revision {running.number} of {title}")


async def _follow(context: Context, request: OpsRequest, report: Report) -> Outcome:
    try:
        configurations = await configurations_of(context, request)
    except AbsentError as error:
        return report.ended("Failed", f"{error}. It was deleted while the request ran")
    if request.edits_cluster:
        return await operation.follow(context, request, configurations, report)
    parts = []
    for component, configuration in configurations.items():
        try:
            record = await observation.record_of(context, configuration)
            history, owner = record.history, objects.controller(record.secret) if record.secret else None
        except RefusedError:
            history, owner = History(), None
        part = Part(component, history.serving(request.for_engine(component)), history.running)
        if (ready := objects.condition(configuration.obj, "Ready")).get("reason") == INVALID_TARGET:
            is_anothers = owner is not None and owner["uid"] != objects.uid(configuration.obj)
            part.obstacle = ready["message"] if is_anothers or await _is_unusable(context, configuration) else ""
        parts.append(part)
    if all(part.is_over(request, context.now) for part in parts):
        for part in parts:
            part.left = await _files_left(context, configurations[part.component], part)
    return report.progress(parts)


async def _is_unusable(context: Context, configuration: Configuration) -> bool:
    """Its status may be from before its workload came."""
    try:
        await configuration.target(context)
    except (RefusedError, NotYetError) as error:
        return isinstance(error, RefusedError)
    return False


async def _files_left(context: Context, configuration: Configuration, part: Part) -> dict[str, dict[str, str]]:
    """By item and file: the text that the request left in what it was to change.

    A file that cannot be parsed is left out, since nobody can tell what in it is secret.
    """
    try:
        revision = await revisions.load(observation.store_of(context, configuration), part.change)
        target = await configuration.target(context)
    except (RefusedError, NotYetError):
        return {}
    if revision is None:
        return {}
    files = contents.texts(revision.files if part.result == "Succeed" else revision.before)
    asked = {mount.key(edit.file) for edit in revision.edits for mount in target.mounts if mount.name == edit.mount}
    left: dict[str, dict[str, str]] = {}
    for key in (asked | {each.key for each in revision.differences}) & files.keys():
        place = target.place(key) if key.partition("/")[0] in target.sources else None
        if place and (program := place.program):
            text = await waiting.in_thread(program.redactor.parsed_file, files[key], program.format)
            if text is not None:
                left.setdefault(place.mount, {})[place.file] = names.clipped(text, _MAX_SHOWN_FILE_BYTES)
    return left
