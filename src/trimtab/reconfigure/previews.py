"""What the controllers would do, for `diff`, `render` and `validate`."""

import contextlib
from collections.abc import Iterator

from trimtab.health import rollout
from trimtab.kube import objects
from trimtab.kube.kinds import SECRET
from trimtab.kube.objects import dig
from trimtab.reconfigure import consequences, overrides, planning, requests
from trimtab.reconfigure import target as targets
from trimtab.reconfigure.api import cluster as api
from trimtab.reconfigure.api.configuration import ConfigurationSpec
from trimtab.reconfigure.choosing import Plan
from trimtab.reconfigure.clusters import blueprint, credential, support
from trimtab.reconfigure.clusters.render import render
from trimtab.reconfigure.constraint import Constraint
from trimtab.reconfigure.controllers import cluster as clusters
from trimtab.reconfigure.controllers import request as request_controller
from trimtab.reconfigure.errors import AbsentError, NotYetError, RefusedError
from trimtab.reconfigure.situation import Situation
from trimtab.runtime import models
from trimtab.runtime.failures import StepError
from trimtab.runtime.preview import Cost, Preview, Rehearsal


async def cluster(context: Rehearsal) -> Preview:
    """The credential is left out: it is generated once, by the operator."""
    try:
        plan = await clusters.blueprint_of(context)
    except StepError as error:
        notes = tuple(support.not_acted_on(context.obj["spec"], api.ClusterSpec))
        return Preview(remarks=[error.cause], unsupported=notes)
    stored = await context.read(SECRET, plan.credential)
    secret = credential.values_of(stored) if stored else dict.fromkeys(credential.generate(plan), "***")
    context.stage.secrets |= credential.secrets_among(secret, plan)  # a template can put them in a file
    manifests, patches, notes = [], [], plan.unsupported
    for component in plan.components:
        rendered = render(plan, component, context.children.get(component.kind, component.name))
        config_maps, configuration = await clusters.files_of(context, plan, component, rendered.workload, secret)
        writes = (*config_maps, configuration)
        manifests += [*(w.manifest for w in writes if w.live is None), *rendered.others, rendered.workload]
        patches += [(write.live, write.change or {}) for write in writes if write.live]
        notes = (*notes, *rendered.unsupported)
    return Preview(manifests, patches, lambda child: objects.name(child) != plan.credential, unsupported=tuple(notes))


async def definition(context: Rehearsal) -> Preview:
    blueprint.checked_definition(context.obj)
    return Preview(unsupported=tuple(support.not_acted_on(context.obj["spec"], api.DefinitionSpec)))


async def version(context: Rehearsal) -> Preview:
    models.decode(context.obj.get("spec", {}), api.VersionSpec, "spec")
    return Preview(unsupported=tuple(support.not_acted_on(context.obj["spec"], api.VersionSpec)))


async def constraint(context: Rehearsal) -> Preview:
    return Preview(unsupported=tuple(Constraint(context.obj).not_acted_on()))


async def configuration(context: Rehearsal) -> Preview:
    """For an edit of its overrides, or of a ConfigMap."""
    models.decode(context.obj.get("spec", {}), ConfigurationSpec, "spec")
    is_new = not dig(context.obj, "status", "liveRevision")
    if context.is_offline or (is_new and targets.cluster_of(context.obj)):
        return Preview()
    with _refusals():
        situation = await Situation.of(context, context.obj)
        wanted = overrides.of(situation.target.spec)
        in_force = overrides.merged(situation.target, situation.written.overrides, ())
        if not context.has_read_a_change and not context.is_changed(context.obj):
            return Preview()
        if not situation.is_edited and wanted == in_force:
            return Preview()
        return _carried_out([(situation, await planning.for_overrides(situation, wanted))])


async def request(context: Rehearsal) -> Preview:
    asked = requests.Request.of(context.obj)
    requests.check(asked)
    if context.is_offline or asked.phase not in ("", "Pending"):
        return Preview()
    with _refusals():
        found = await request_controller.configurations_of(context, asked)
        situations = [await Situation.of(context, each) for each in found.values()]
        return _carried_out([(each, await planning.for_request(each, asked)) for each in situations])


def _carried_out(plans: list[tuple[Situation, Plan]]) -> Preview:
    preview = Preview()
    for situation, plan in plans:
        target = situation.target
        for name, stored in target.config_maps.items():
            if change := objects.difference(stored.get("data", {}), targets.data_of(name, plan.snapshot.files)):
                preview.patches.append((stored, {"data": change}))
        if plan.action != "Nothing" or plan.unwell:
            message = f"{objects.title(target.workload)}: {consequences.of(situation, plan)}"
            is_reload = plan.action == "Reload" and not plan.restarts and not plan.unwell
            preview.costs.append(Cost("reload" if is_reload else "restart", message, rollout.desired(target.workload)))
        preview.remarks.extend([*consequences.risks(situation, plan), *plan.warnings])
    return preview


@contextlib.contextmanager
def _refusals() -> Iterator[None]:
    try:
        yield
    except (NotYetError, RefusedError) as error:
        is_refused = isinstance(error, RefusedError) and not isinstance(error, AbsentError)
        reason = "Refused" if is_refused else "NotFound"
        raise StepError("cannot plan the change", str(error), reason=reason, stalled=is_refused, retry=False) from error
