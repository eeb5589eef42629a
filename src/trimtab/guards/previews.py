"""What the controllers would do, for `diff`, `render` and `validate`."""

from trimtab.changes import previews as engine
from trimtab.guards import controllers, guard, profiles, requests
from trimtab.guards.guard import WorkloadGuard
from trimtab.kube.objects import dig
from trimtab.runtime.preview import Preview, PreviewContext


async def of_guard(context: PreviewContext) -> Preview:
    spec = guard.checked(context.obj)
    if context.is_offline:
        return Preview()
    profiles.check_name(spec.profile, await profiles.known(context))
    return await engine.of_guard(context, WorkloadGuard(context.obj))


async def of_change(context: PreviewContext) -> Preview:
    if dig(context.obj, "status", "phase") not in (None, "Pending") or requests.has_ended(context.obj):
        return Preview()
    request = requests.of(context.obj)
    if context.is_offline:
        return Preview()
    if (found := await controllers.guard_of(context)) is None:
        return Preview(remarks=["it waits until its workload has a Guard"])
    return await engine.of_requests(context, [(WorkloadGuard(found), request)])
