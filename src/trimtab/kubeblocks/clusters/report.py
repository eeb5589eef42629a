"""A Cluster's status, from what runs. It needs no definition, so it stays true while the spec cannot be applied."""

import dataclasses
from dataclasses import dataclass

import msgspec

from trimtab.changes.errors import INVALID_TARGET
from trimtab.changes.history import observation
from trimtab.health import members, rollout, stuck
from trimtab.health.causes import Clock
from trimtab.health.examiner import Examiner
from trimtab.health.verdict import Health
from trimtab.kube import objects
from trimtab.kube.kinds import DEPLOYMENT, STATEFUL_SET
from trimtab.kube.objects import Object, dig
from trimtab.kubeblocks import requests
from trimtab.kubeblocks.api import CONFIGURATION
from trimtab.kubeblocks.api.cluster import ClusterStatus, ComponentStatus, MemberStatus, Role
from trimtab.kubeblocks.clusters import phases
from trimtab.kubeblocks.clusters.blueprint import COMPONENT
from trimtab.kubeblocks.clusters.phases import OPERATION
from trimtab.kubeblocks.configuration import Configuration
from trimtab.kubeblocks.requests import OpsRequest
from trimtab.kubeblocks.roles import brief, verdict
from trimtab.runtime import marks, names, status
from trimtab.runtime.controller.context import Context
from trimtab.runtime.status import PROGRESSING, Outcome, State

_REQUESTS = "kubeblocks.io/ops-request"
_MEMBERS = 50


@dataclass(frozen=True, slots=True)
class _Seen:
    health: Health
    status: ComponentStatus
    is_changing: bool  # its configuration


async def outcome(context: Context, new: ClusterStatus) -> Outcome:
    """It also brings the phase and the components in `new` up to date."""
    clock, cluster = Clock(context.now), objects.name(context.obj)
    under_way = [r for r in await requests.of_cluster(context, cluster) if r.phase not in ("", "Pending")]
    await _list_requests(context, under_way)
    listed = [component["name"] for component in dig(context.obj, "spec", "componentSpecs", default=())]
    seen = {
        name: await _component(context, name, new.components.get(name, ComponentStatus()), under_way, clock)
        for name in listed
    }
    new.phase = phases.of_cluster(each.status.phase for each in seen.values()) if seen else "Failed"
    new.components = {name: each.status for name, each in seen.items()}
    times = [clock.next_change, *(each.health.recheck_at for each in seen.values())]
    ill = [(name, each.health) for name, each in seen.items() if each.health.state is not State.READY]
    if ill:
        name, worst = max(ill, key=lambda pair: (pair[1].state is State.STALLED, pair[1].reason != PROGRESSING))
        found = worst.as_outcome()
        found = dataclasses.replace(found, message=f"{name}: {found.message}", is_routine=worst.reason in phases.ADMITS)
    else:
        found = Outcome(
            State.READY, "Ready", "; ".join(f"{name}: {each.health.summary}" for name, each in seen.items())
        )
    conditions = _operation(context.obj, under_way, is_changing=any(each.is_changing for each in seen.values()))
    return dataclasses.replace(found, conditions=conditions, recheck_at=min(filter(None, times), default=None))


async def _component(
    context: Context, name: str, before: ComponentStatus, under_way: list[OpsRequest], clock: Clock
) -> _Seen:
    cluster = objects.name(context.obj)
    workload = next(
        filter(None, (context.children.get(kind, f"{cluster}-{name}") for kind in (STATEFUL_SET, DEPLOYMENT))), None
    )
    configuration = context.children.get(CONFIGURATION, f"{cluster}-{name}")
    pods = [pod for pod in context.pods() if objects.labels(pod).get(COMPONENT) == name]
    request = next((each for each in under_way if each.concerns(cluster, name)), None)
    roles = _members(pods)
    configured = (
        members.by_its_status(configuration)
        if configuration
        else Health(State.RECONCILING, PROGRESSING, "it has no Configuration yet")
    )

    health = Health(State.RECONCILING, PROGRESSING, "it has no workload yet")
    if workload:
        await stuck.replace_stuck_pods(context, workload, pods)
        health = await Examiner.within(context).rollout(workload, pods)
        if not rollout.desired(workload) and health.state is State.READY:
            health = dataclasses.replace(health, summary="it is stopped")
        if configuration and configured.state is State.STALLED and await _is_behind(context, configuration, workload):
            configured = Health(State.RECONCILING, PROGRESSING, "its new pod template is yet to be judged")
    of_roles = verdict.objection(workload, pods, clock) if workload and health.state is State.READY else None
    is_changing = bool(dig(configuration, "status", "run"))
    if request or is_changing:  # the engine judges the pods, and takes back what breaks them
        why = (
            f"{objects.title(request.obj)}: {objects.condition(request.obj, 'Ready').get('message')}"
            if request
            else configured.summary
        )
        health = Health(State.RECONCILING, request.spec.type if request else requests.RECONFIGURING, why)
    elif workload and rollout.outdated(workload, pods) and configured.state is State.STALLED:  # which says why
        health = configured
    elif of_roles:
        health = of_roles
    elif health.state is State.READY and configured.state is not State.READY and workload and rollout.desired(workload):
        health = configured
    elif health.state is State.READY and len(pods) > 1 and (leaders := [m for m in roles if m.role.is_leader]):
        health = dataclasses.replace(
            health, summary=f"{health.summary}; {leaders[0].pod_name} is the {leaders[0].role.name}"
        )

    failures = phases.failures(pods, clock)
    items = dig(configuration, "status", "configurationStatus", default=())
    is_known = bool(configuration and status.is_current(configuration) and dig(configuration, "status", "liveRevision"))
    is_live = (
        is_known and all(item.get("phase") == "Finished" for item in items) and configured.reason != INVALID_TARGET
    )
    is_configured = is_live and request is None and not is_changing and not of_roles
    is_stalled = bool(of_roles or (workload and rollout.outdated(workload, pods))) and health.state is State.STALLED
    phase = phases.of_component(
        workload, pods, has_failures=bool(failures) or is_stalled, is_configured=is_configured, before=before.phase
    )
    are_ready = bool(workload and pods and rollout.is_complete(workload))
    since = (before.pods_ready_time or context.now.replace(microsecond=0)) if are_ready else None
    return _Seen(health, ComponentStatus(phase, are_ready, since, failures, roles), is_changing)


async def _is_behind(context: Context, configuration: Object, workload: Object) -> bool:
    """Whether the Configuration still speaks of a pod template that has just been replaced."""
    if not rollout.is_left_to_us(workload) or not dig(configuration, "spec", "workloadRef"):
        return False
    rejection = (await observation.record_of(context, Configuration(configuration))).history.rejected.get("Template")
    return rejection is not None and rejection.inputs != names.digest(workload["spec"]["template"])


def _members(pods: list[Object]) -> tuple[MemberStatus, ...]:
    labelled = [(objects.name(pod), objects.labels(pod)) for pod in pods if brief.LABEL in objects.labels(pod)]
    found = [
        MemberStatus(name, Role(own[brief.LABEL], is_leader=own.get(marks.ROLE) == "leader")) for name, own in labelled
    ]
    return tuple(sorted(found, key=lambda member: not member.role.is_leader))[:_MEMBERS]


def _operation(cluster: Object, under_way: list[OpsRequest], *, is_changing: bool) -> tuple[Object, ...]:
    if under_way:
        return (
            status.condition(OPERATION, False, under_way[0].spec.type, f"{objects.title(under_way[0].obj)} is running"),
        )
    if is_changing:
        return (status.condition(OPERATION, False, requests.RECONFIGURING, "a change of the configuration is running"),)
    return (status.condition(OPERATION, True, "Processed", ""),) if objects.condition(cluster, OPERATION) else ()


async def _list_requests(context: Context, under_way: list[OpsRequest]) -> None:
    """For upstream's tools. It follows from the requests, and nothing waits on it."""
    listed = [{"name": objects.name(request.obj), "type": request.spec.type} for request in under_way]
    text = msgspec.json.encode(listed).decode() if listed else None
    if text != objects.annotations(context.obj).get(_REQUESTS):
        await context.patch({"metadata": {"annotations": {_REQUESTS: text}}})
