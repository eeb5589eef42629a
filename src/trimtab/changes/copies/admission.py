"""What the webhook does to a pod. It goes by the guard's status, and writes nothing."""

import secrets
from collections.abc import Callable

from trimtab.changes import isolation, lifecycle, targets
from trimtab.changes.guard import Guard
from trimtab.changes.sources import template
from trimtab.kube import objects
from trimtab.kube.client import Client, Query
from trimtab.kube.kinds import POD
from trimtab.kube.objects import Object, dig
from trimtab.runtime import marks
from trimtab.runtime.controller.definition import Admission


def of(as_guard: Callable[[Object], Guard]) -> Admission:
    def mutated(obj: Object, pod: Object) -> Object | None:
        rules = as_guard(obj).isolation
        if rules is None or isolation.is_marked(pod):  # a pod that is restored brings its marks along
            return None
        is_gated = bool(rules.proven) and template.holder(pod) not in rules.proven  # the first has nothing to protect
        return isolation.redirected(pod, obj, rules, new_token(), is_gated=is_gated)

    async def why_kept(client: Client, obj: Object, pod: Object) -> str | None:
        rules = as_guard(obj).isolation
        if not (rules and rules.template and lifecycle.has_run(pod)):
            return None
        kind, _, name = str(template.workload_of(pod)).partition("/")
        # Its controller has acted on the edit at once, so no cache can be relied on to have it.
        workload = await client.get(targets.KINDS[kind], objects.namespace(pod), name)
        if workload is None or workload["spec"].get("replicas") == 0:
            return None
        cleared = (rules.template, objects.annotations(pod).get(isolation.CLEARED_FOR))
        if template.wanted_by(workload) in cleared:
            return None
        if await _is_surplus(client, workload, pod):
            return None
        command = f"trimtab why {kind.lower()}/{name} -n {objects.namespace(pod)}"
        return f"it stays until the new pod template may go on. See `{command}`"

    return Admission(_workload, template.workload_of, mutated, why_kept)


async def _is_surplus(client: Client, workload: Object, pod: Object) -> bool:
    """Whether it would go for a scale-down alone."""
    wanted, index = workload["spec"].get("replicas"), template.index_of(pod)
    if index is not None:
        return bool(index >= dig(workload, "spec", "ordinals", "start", default=0) + wanted)
    if dig(workload, "spec", "strategy", "type") != "RollingUpdate":
        return False
    everyone = await client.select(
        Query(POD, objects.namespace(pod), objects.label_selector(workload["spec"]["selector"]))
    )
    return bool(sum(lifecycle.has_run(p) and template.holder(p) == template.holder(pod) for p in everyone) > wanted)


def new_token() -> str:
    return secrets.token_hex(5)


def _workload(guard: Object) -> str | None:
    """None unless the guard will see to the pod."""
    is_at_work = not marks.is_set(guard, marks.SUSPEND) and not objects.is_terminating(guard)
    if is_at_work and dig(guard, "status", "isolation") is not None:
        return "{kind}/{name}".format_map(guard["spec"]["workloadRef"])
    return None
