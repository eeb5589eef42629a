"""What the engine would do, for `diff`, `render` and `validate`."""

import contextlib
from collections.abc import Iterator, Sequence

from trimtab.changes.errors import AbsentError, NotYetError, RefusedError
from trimtab.changes.guard import Guard
from trimtab.changes.history.observation import Observation
from trimtab.changes.planning import consequences, planner
from trimtab.changes.planning.plan import Plan
from trimtab.changes.requests import Request
from trimtab.changes.sources import configmap
from trimtab.health import rollout
from trimtab.kube import objects
from trimtab.runtime.failures import StepError
from trimtab.runtime.preview import Cost, Preview, PreviewContext


async def of_guard(context: PreviewContext, guard: Guard) -> Preview:
    """For an edit of its overrides, or of a source."""
    with refusals():
        observed = await Observation.of(context, guard)
        wanted = guard.overrides(observed.target)
        is_touched = context.has_read_a_change or context.is_changed(context.obj)
        why = f"{', '.join(observed.rotated)} has changed" if observed.rotated else ""
        if not is_touched or not (observed.is_edited or wanted != observed.in_force or why):
            return Preview()
        plan = await planner.for_overrides(observed, wanted, why_restart=why)
        if why and not plan.restarts:
            return _carried_out([(observed, plan), (observed, await planner.for_secrets(observed, why))])
        return _carried_out([(observed, plan)])


async def of_requests(context: PreviewContext, asked: Sequence[tuple[Guard, Request]]) -> Preview:
    with refusals():
        seen = [(await Observation.of(context, guard), request) for guard, request in asked]
        return _carried_out([(observed, await planner.for_request(observed, request)) for observed, request in seen])


@contextlib.contextmanager
def refusals() -> Iterator[None]:
    try:
        yield
    except (NotYetError, RefusedError) as error:
        is_refused = isinstance(error, RefusedError) and not isinstance(error, AbsentError)
        reason = "Refused" if is_refused else "NotFound"
        raise StepError("cannot plan the change", str(error), reason=reason, stalled=is_refused, retry=False) from error


def _carried_out(plans: list[tuple[Observation, Plan]]) -> Preview:
    preview = Preview()
    for observed, plan in plans:
        target = observed.target
        is_written = not plan.keeps_files and not (
            target.overlay is not None or (observed.is_edited and observed.history.isolates)
        )
        for source in target.sources.values() if is_written else ():
            if change := configmap.patch_to(source.obj, plan.revision.files):
                preview.patches.append((source.obj, change))
        if plan.action != "Nothing" or plan.unwell:
            message = f"{objects.title(target.workload)}: {consequences.of(observed, plan)}"
            is_reload = plan.action == "Reload" and not plan.restarts and not plan.unwell
            preview.costs.append(Cost("reload" if is_reload else "restart", message, rollout.desired(target.workload)))
        if observed.frozen and plan.action != "Nothing" and not plan.keeps_files:
            preview.remarks.append(f"it would wait: {observed.frozen}")
        preview.remarks.extend([*consequences.risks(observed, plan), *plan.warnings])
    return preview
