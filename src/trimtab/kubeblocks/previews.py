"""What the controllers would do, for `diff`, `render` and `validate`."""

import contextlib

from trimtab.changes import previews as engine
from trimtab.changes.errors import AbsentError
from trimtab.changes.history.observation import Observation
from trimtab.kube import objects
from trimtab.kube.kinds import SECRET
from trimtab.kube.objects import Object, dig
from trimtab.kubeblocks import cue, requests
from trimtab.kubeblocks.api import CLUSTER, CONSTRAINT
from trimtab.kubeblocks.api import cluster as api
from trimtab.kubeblocks.api.configuration import ConfigurationSpec
from trimtab.kubeblocks.clusters import blueprint, credential, support
from trimtab.kubeblocks.clusters.render import render
from trimtab.kubeblocks.configuration import Configuration
from trimtab.kubeblocks.constraint import Constraint
from trimtab.kubeblocks.controllers import cluster as clusters
from trimtab.kubeblocks.controllers import constraint as constraint_controller
from trimtab.kubeblocks.controllers import operation
from trimtab.kubeblocks.controllers import request as request_controller
from trimtab.kubeblocks.operations import edits
from trimtab.programs import MissingProgramsError
from trimtab.runtime.crd import models
from trimtab.runtime.failures import InvalidError, StepError
from trimtab.runtime.preview import Preview, PreviewContext
from trimtab.runtime.preview.overlay import place_of


async def cluster(context: PreviewContext) -> Preview:
    """The credential is left out: it is generated once, by the operator."""
    await _convert_given_constraints(context)
    try:
        plan = await clusters.blueprint_of(context)
    except StepError as error:
        notes = tuple(support.not_acted_on(context.obj["spec"], api.ClusterSpec))
        return Preview(remarks=[error.cause], unsupported=notes)
    stored = await context.read(SECRET, plan.credential)
    secret = credential.values_of(stored) if stored else dict.fromkeys(credential.generate(plan), "***")
    context.overlay.secrets |= credential.secrets_among(secret, plan)  # a template can put them in a file
    manifests, notes = [], plan.unsupported
    patches = [(growth.claim, growth.patch) for growth in await clusters.resizing(context, plan)]
    for component in plan.components:
        rendered = render(plan, component, context.children.get(component.kind, component.name))
        config_maps, configuration = await clusters.files_of(context, plan, component, rendered.workload, secret)
        writes = (*config_maps, configuration)
        manifests += [*(w.manifest for w in writes if w.live is None), *rendered.others, rendered.workload]
        patches += [(write.live, write.change or {}) for write in writes if write.live]
        notes = (*notes, *rendered.unsupported)
    return Preview(manifests, patches, lambda child: objects.name(child) != plan.credential, unsupported=tuple(notes))


async def definition(context: PreviewContext) -> Preview:
    notes: list[str] = []
    blueprint.checked_definition(context.obj, notes)
    return Preview(unsupported=tuple(notes))


async def version(context: PreviewContext) -> Preview:
    notes: list[str] = []
    blueprint.checked_version(context.obj, notes)
    return Preview(unsupported=tuple(notes))


async def constraint(context: PreviewContext) -> Preview:
    try:
        checked = await _converted(context, context.obj)
        remark = await constraint_controller.check_script(context, checked)
        return Preview(remarks=[*filter(None, [remark])], unsupported=tuple(checked.not_acted_on()))
    except MissingProgramsError as error:
        cause = f"{cue.FIELD}: is not checked. {error}. Put cue on your PATH"
        raise StepError("cannot convert the CUE", cause, reason="MissingProgram", stalled=False, retry=True) from error


async def _convert_given_constraints(context: PreviewContext) -> None:
    """The operator would have done so before anything used them. A constraint's own preview names its faults."""
    for obj in [obj for obj in context.overlay.staged.values() if objects.is_of(obj, CONSTRAINT)]:
        with contextlib.suppress(InvalidError, MissingProgramsError):
            if Constraint(obj).awaits_conversion:
                await _converted(context, obj)


async def _converted(context: PreviewContext, obj: Object) -> Constraint:
    obj = context.overlay.staged.get(place_of(obj), obj)
    checked, converted = await constraint_controller.examined(obj)
    if checked.awaits_conversion and converted:
        context.overlay.put(obj | {"status": {"converted": models.encode(converted)}}, is_changed=False)
    return checked


async def configuration(context: PreviewContext) -> Preview:
    """For an edit of its overrides, or of a ConfigMap."""
    models.decode(context.obj.get("spec", {}), ConfigurationSpec, "spec")
    guard = Configuration(context.obj)
    if context.is_offline or (guard.cluster and not dig(context.obj, "status", "liveRevision")):
        return Preview()
    await _convert_given_constraints(context)
    return await engine.of_guard(context, guard)


async def request(context: PreviewContext) -> Preview:
    asked = requests.OpsRequest.of(context.obj)
    edits.check(asked)
    if context.is_offline or asked.phase not in ("", "Pending"):
        return Preview()
    await _convert_given_constraints(context)
    with engine.refusals():
        found = await request_controller.configurations_of(context, asked)
        if asked.edits_cluster:
            return await _operation(context, asked, found)
    return await engine.of_requests(context, [(each, asked.for_engine(component)) for component, each in found.items()])


async def _operation(context: PreviewContext, asked: requests.OpsRequest, found: dict[str, Configuration]) -> Preview:
    """The Cluster's own preview goes on from the patch."""
    if (cluster := await context.read(CLUSTER, asked.cluster)) is None:
        raise AbsentError(f"there is no Cluster/{asked.cluster}")
    seen = {name: await Observation.of(context, each) for name, each in found.items()}
    edit, risks = await operation.checked(context, asked, cluster, seen)
    return Preview(patches=[(cluster, {"spec": edits.patch(cluster, edit)})], remarks=[risk.text for risk in risks])
