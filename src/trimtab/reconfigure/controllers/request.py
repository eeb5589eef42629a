"""Reconciling an OpsRequest: queue it, validate it, and then report what its Configurations make of it."""

import asyncio
from dataclasses import replace
from datetime import timedelta

from trimtab.kube import objects
from trimtab.kube.objects import Object, dig
from trimtab.reconfigure import changes, planning, requests, snapshots
from trimtab.reconfigure import target as targets
from trimtab.reconfigure.api import CLUSTER, CONFIGURATION, REQUEST_KINDS
from trimtab.reconfigure.api.configuration import ConfigurationStatus
from trimtab.reconfigure.clusters import admission
from trimtab.reconfigure.controllers.configuration import INVALID_TARGET
from trimtab.reconfigure.errors import AbsentError, NotYetError, RefusedError
from trimtab.reconfigure.reporting import Part, Report, verdict
from trimtab.reconfigure.requests import Request
from trimtab.reconfigure.situation import Situation
from trimtab.runtime import marks, models, names, status
from trimtab.runtime.context import Context
from trimtab.runtime.failures import InvalidError
from trimtab.runtime.status import Outcome


async def reconcile(context: Context) -> Outcome:
    request = Request.of(context.obj)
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


async def _label(context: Context, request: Request) -> None:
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
    if stale or "ownerReferences" in metadata or not wanted.items() <= objects.labels(context.obj).items():
        await context.patch({"metadata": metadata})


async def _keep_or_delete(context: Context, request: Request) -> Outcome:
    has_succeeded, spec = request.phase == "Succeed", request.spec
    seconds = spec.ttl_seconds_after_succeed if has_succeeded else spec.ttl_seconds_after_unsuccessful_completion
    ended = dig(context.obj, "status", "completionTimestamp") or context.obj["metadata"]["creationTimestamp"]
    expires = objects.parse_time(ended) + timedelta(seconds=min(seconds, 10**9)) if seconds > 0 else None
    if expires and context.now >= expires:
        kind = next(kind for kind in REQUEST_KINDS if kind.api_version == context.obj["apiVersion"])
        await context.client.delete(kind, context.obj)
        expires = None
    return replace(verdict(context.obj), recheck_at=expires)


async def _admit(context: Context, request: Request, report: Report) -> Outcome:
    try:
        requests.check(request)
    except InvalidError as error:
        is_ours = request.spec.type in (requests.RECONFIGURING, requests.RESTART)
        return report.refused(str(error), "ValidateFailed" if is_ours else "OpsTypeNotSupported")
    if request.spec.cancel:
        return report.ended("Cancelled", "it was cancelled before its turn. Nothing was changed")

    configurations: dict[str, Object] = {}
    cluster = await context.read(CLUSTER, request.cluster)
    try:
        if cluster and dig(cluster, "status", "phase") != "Updating":  # which may be the doing of one that is ahead
            admission.check(cluster, request, context.now)
        configurations = await configurations_of(context, request)
        situations = [await Situation.of(context, configuration) for configuration in configurations.values()]
        await _await_turn(context, request, situations)
        if cluster:
            admission.check(cluster, request, context.now)
        plans = [await planning.for_request(situation, request) for situation in situations]
    except NotYetError as error:
        return report.pending(str(error), error.until)
    except RefusedError as error:
        patience = min(request.spec.pre_condition_deadline_seconds or request.spec.ttl_seconds_before_abort, 10**9)
        deadline = objects.parse_time(context.obj["metadata"]["creationTimestamp"]) + timedelta(seconds=patience)
        if isinstance(error, AbsentError) and patience > 0 and context.now < deadline:
            return report.pending(str(error), deadline)
        return report.refused(str(error), "ValidateFailed" if configurations or cluster else "ClusterNotFound")
    warnings = [warning for plan in plans for warning in plan.warnings]
    return report.validated(warnings, (cluster or situations[0].configuration)["metadata"]["generation"])


async def configurations_of(context: Context, request: Request) -> dict[str, Object]:
    """By component. Raises AbsentError."""
    everything = sorted(await context.select(CONFIGURATION, {}), key=targets.age, reverse=True)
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
    return {component: own[component] for component in request.components}


async def _await_turn(context: Context, request: Request, situations: list[Situation]) -> None:
    """Raises NotYetError until nothing is ahead of the request in any of its components."""
    others = requests.active([o for kind in REQUEST_KINDS for o in await context.select(kind, requests.NOT_ENDED)])
    for situation in situations:
        configuration, state = situation.configuration, situation.status
        if marks.is_set(configuration, marks.SUSPEND):
            raise NotYetError(f"{objects.title(configuration)} is suspended")
        if not situation.is_known:
            await targets.check_exclusive(context.client, configuration, situation.target)
            raise NotYetError(f"waiting for the first revision of {objects.title(configuration)}")
        if request.overtakes(state):
            continue
        for other in others:
            is_ahead = other.turn < request.turn or other.phase not in ("", "Pending")
            is_rival = other.concerns(request.cluster, situation.target.spec.component_name)
            if is_ahead and is_rival and objects.uid(other.obj) != objects.uid(request.obj):
                raise NotYetError(f"queued behind {objects.title(other.obj)}")
        if state.run:
            raise NotYetError(f"queued behind revision {state.revisions[0].number} of {objects.title(configuration)}")


async def _follow(context: Context, request: Request, report: Report) -> Outcome:
    try:
        configurations = await configurations_of(context, request)
    except AbsentError as error:
        return report.ended("Failed", f"{error}. It was deleted while the request ran")
    parts = []
    for component, configuration in configurations.items():
        state = models.decode(configuration.get("status", {}), ConfigurationStatus, "status")
        own = (r for r in state.revisions if r.request_uid == objects.uid(context.obj) and r.result != "Superseded")
        part = Part(component, next(own, None), state)
        if (ready := objects.condition(configuration, "Ready")).get("reason") == INVALID_TARGET:
            part.obstacle = ready["message"]
        parts.append(part)
    if all(part.is_over(request, context.now) for part in parts):
        for part in parts:
            part.left = await _files_left(context, configurations[part.component], part)
    return report.progress(parts)


async def _files_left(context: Context, configuration: Object, part: Part) -> dict[str, dict[str, str]]:
    """By item and file: the text that the request left in what it was to change."""
    snapshot = await snapshots.load(context.client, configuration, part.revision.number) if part.revision else None
    if snapshot is None or part.revision is None:
        return {}
    try:
        target = await targets.resolve(context, configuration)
    except (RefusedError, NotYetError):  # without its constraints, we would not know what to mask
        return {}
    files = snapshot.files if part.revision.result == "Succeed" else snapshot.before
    left: dict[str, dict[str, str]] = {}
    asked = {
        f"{source.config_map}/{e.file}" for e in snapshot.edits for source in target.sources if source.name == e.item
    }
    for key in (asked | {change.key for change in snapshot.changes}) & files.keys():
        if key.partition("/")[0] in target.config_maps:
            place = target.place(key)
            text = await asyncio.to_thread(changes.masked_file, place.constraint, files[key])
            left.setdefault(place.item, {})[place.file] = names.clipped(text, changes.MAX_SHOWN_FILE_BYTES)
    return left
