"""A Cluster's status, from what runs. It needs no definition, so it stays true while the spec cannot be applied."""

import dataclasses
from dataclasses import dataclass

import msgspec

from trimtab.health import members, rollout, trial
from trimtab.health.causes import Clock
from trimtab.health.examiner import Examiner
from trimtab.health.verdict import Health
from trimtab.kube import objects
from trimtab.kube.kinds import STATEFUL_SET
from trimtab.kube.objects import Object, dig
from trimtab.reconfigure import requests
from trimtab.reconfigure import target as targets
from trimtab.reconfigure.api import CONFIGURATION
from trimtab.reconfigure.clusters import phases
from trimtab.reconfigure.clusters.blueprint import COMPONENT
from trimtab.reconfigure.clusters.phases import OPERATION
from trimtab.reconfigure.requests import Request
from trimtab.runtime import status
from trimtab.runtime.context import Context
from trimtab.runtime.status import PROGRESSING, Outcome, State

_REQUESTS = "kubeblocks.io/ops-request"


@dataclass(frozen=True, slots=True)
class _Seen:
    health: Health
    fields: Object
    is_changing: bool  # its configuration


async def outcome(context: Context) -> Outcome:
    clock, cluster = Clock(context.now), objects.name(context.obj)
    under_way = [r for r in await requests.of_cluster(context, cluster) if r.phase not in ("", "Pending")]
    await _list_requests(context, under_way)
    names = [component["name"] for component in dig(context.obj, "spec", "componentSpecs", default=())]
    seen = {name: await _component(context, name, under_way, clock) for name in names}
    fields = {
        "phase": phases.of_cluster(each.fields["phase"] for each in seen.values()) if seen else "Failed",
        "components": {name: each.fields for name, each in seen.items()},
    }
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
    return dataclasses.replace(
        found, fields=fields, conditions=conditions, recheck_at=min(filter(None, times), default=None)
    )


async def _component(context: Context, name: str, under_way: list[Request], clock: Clock) -> _Seen:
    cluster, before = objects.name(context.obj), dig(context.obj, "status", "components", name, default={})
    workload = next(
        filter(None, (context.children.get(kind, f"{cluster}-{name}") for kind in targets.KINDS.values())), None
    )
    configuration = context.children.get(CONFIGURATION, f"{cluster}-{name}")
    pods = [pod for pod in context.pods() if objects.labels(pod).get(COMPONENT) == name]
    request = next((each for each in under_way if each.concerns(cluster, name)), None)
    configured = (
        members.by_its_status(configuration)
        if configuration
        else Health(State.RECONCILING, PROGRESSING, "it has no Configuration yet")
    )

    health = Health(State.RECONCILING, PROGRESSING, "it has no workload yet")
    if workload:
        await trial.replace_stuck_pods(context, workload, pods)
        health = await Examiner.within(context).rollout(workload, pods)
    is_changing = bool(dig(configuration, "status", "run"))
    if request or is_changing:  # the pipeline judges the pods, and takes back what breaks them
        why = (
            f"{objects.title(request.obj)}: {objects.condition(request.obj, 'Ready').get('message')}"
            if request
            else configured.summary
        )
        health = Health(State.RECONCILING, request.spec.type if request else requests.RECONFIGURING, why)
    elif health.state is State.READY and configured.state is not State.READY and workload and rollout.desired(workload):
        health = configured
    elif (
        health.state is State.READY
        and workload
        and workload["kind"] == STATEFUL_SET.name
        and rollout.desired(workload) > 1
    ):
        health = dataclasses.replace(health, summary=f"{health.summary}; Trimtab replicates nothing between them")

    failures = phases.failures(pods, clock)
    is_configured = configured.state is State.READY and request is None
    phase = phases.of_component(
        workload, pods, has_failures=bool(failures), is_configured=is_configured, before=before.get("phase", "")
    )
    fields: Object = {"phase": phase, "podsReady": bool(workload and pods and rollout.is_complete(workload))}
    if fields["podsReady"]:
        fields["podsReadyTime"] = before.get("podsReadyTime") or objects.format_time(context.now)
    return _Seen(health, fields | ({"message": failures} if failures else {}), is_changing)


def _operation(cluster: Object, under_way: list[Request], *, is_changing: bool) -> tuple[Object, ...]:
    if under_way:
        return (
            status.condition(OPERATION, False, under_way[0].spec.type, f"{objects.title(under_way[0].obj)} is running"),
        )
    if is_changing:
        return (status.condition(OPERATION, False, requests.RECONFIGURING, "a change of the configuration is running"),)
    return (status.condition(OPERATION, True, "Processed", ""),) if objects.condition(cluster, OPERATION) else ()


async def _list_requests(context: Context, under_way: list[Request]) -> None:
    """For upstream's tools. It follows from the requests, and nothing waits on it."""
    listed = [{"name": objects.name(request.obj), "type": request.spec.type} for request in under_way]
    text = msgspec.json.encode(listed).decode() if listed else None
    if text != objects.annotations(context.obj).get(_REQUESTS):
        await context.patch({"metadata": {"annotations": {_REQUESTS: text}}})
