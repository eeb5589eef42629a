"""What the webhook does to a new pod. It goes by the guard's status alone, and writes nothing."""

import secrets
from collections.abc import Callable

from trimtab.changes import isolation
from trimtab.changes.guard import Guard
from trimtab.changes.sources import template
from trimtab.kube import objects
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

    return Admission(_workload, template.workload_of, mutated)


def new_token() -> str:
    return secrets.token_hex(5)


def _workload(guard: Object) -> str | None:
    """None unless the guard will see to the pod."""
    is_at_work = not marks.is_set(guard, marks.SUSPEND) and not objects.is_terminating(guard)
    if is_at_work and dig(guard, "status", "isolation") is not None:
        return "{kind}/{name}".format_map(guard["spec"]["workloadRef"])
    return None
