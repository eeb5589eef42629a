"""Labelling a StatefulSet's pods by their roles. It is apart from the Cluster's pass, so no mistake there delays it."""

import msgspec
from msgspec.structs import replace

from trimtab.health import pods as health
from trimtab.kube import objects
from trimtab.kube.errors import ApiError
from trimtab.kube.kinds import POD, STATEFUL_SET
from trimtab.kube.objects import Object
from trimtab.kubeblocks.roles import leadership
from trimtab.kubeblocks.roles.brief import Brief
from trimtab.kubeblocks.roles.watcher import Watcher
from trimtab.runtime import marks
from trimtab.runtime.controller.context import Context
from trimtab.runtime.feature import Controller
from trimtab.runtime.status import Outcome, State


async def reconcile(context: Context) -> Outcome:
    workload, brief = context.obj, Brief.on(context.obj)
    assert brief
    found = await context.select(
        POD, {"matchLabels": {marks.INSTANCE: objects.labels(workload).get(marks.INSTANCE, "")}}
    )
    pods = [pod for pod in found if objects.is_controlled_by(pod, workload)]
    heard = context.shared(Watcher).roles(context, brief, [pod for pod in pods if health.is_active(pod)])
    roles = {objects.name(each.pod): each.role for each in heard}

    before = leadership.of(workload)
    state = leadership.advance(before, brief, objects.name(workload), roles, context.now)
    silent = [each for each in heard if each.problem and health.is_ready(each.pod)]
    if silent and brief.is_declared and brief.leader not in roles.values():
        state = replace(state, problem=f"pod {objects.name(silent[0].pod)}: {silent[0].problem}")
    if state != before and brief.has_probe:  # first, so that no crash forgets whom the Service has had
        notes = {leadership.ANNOTATION: msgspec.json.encode(state).decode()}
        await context.patch({"metadata": {"annotations": notes}})
    for pod in sorted(pods, key=lambda pod: objects.name(pod) == state.leader):  # two must never have the label
        await _mark(context, pod, leadership.marks_for(pod, roles.get(objects.name(pod)), brief, state))
    if before.is_confirmed and state.leader != before.leader:
        context.report("LeaderChanged", f"{state.leader} is the {brief.leader} now, in the place of {before.leader}")
    return Outcome(State.READY, "Ready", "")


async def _mark(context: Context, pod: Object, wanted: dict[str, dict[str, str | None]]) -> None:
    if all(objects.dig(pod, "metadata", part, key) == value for part in wanted for key, value in wanted[part].items()):
        return
    try:  # the UID keeps a role from a later pod of the same name
        await context.client.patch(POD, pod, {"metadata": {**wanted, "uid": objects.uid(pod)}})
    except ApiError as error:
        if error.code != 404 and not await context.client.is_gone(POD, pod):
            raise


CONTROLLER = Controller(
    STATEFUL_SET,
    reconcile,
    selector=lambda settings: marks.MANAGED_SELECTOR,
    concerns=lambda settings, workload: Brief.on(workload) is not None,
)
