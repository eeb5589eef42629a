"""What the controllers would do, for `diff`, `render` and `validate`."""

from dataclasses import replace

from trimtab.changes.specs import copies
from trimtab.changes.specs.trial import HAS_FAILED, Trial, is_history
from trimtab.health import rollout
from trimtab.kube import objects
from trimtab.kube.kinds import CONFIG_MAP, DEPLOYMENT
from trimtab.kube.objects import Object, dig
from trimtab.runtime.failures import StepError
from trimtab.runtime.preview import Cost, Preview, PreviewContext
from trimtab.workflows import controller, inputs, kinds, unsupported
from trimtab.workflows.files import Sources
from trimtab.workflows.flow import checks
from trimtab.workflows.inputs import Inputs
from trimtab.workflows.render import Rendered, render
from trimtab.workflows.workflow import Platform, Workflow


async def workflow(context: PreviewContext) -> Preview:
    """With no cluster, as on plain Kubernetes with Knative."""
    sources = Sources(context)
    trial, platform = await controller.trial_and_platform(sources)
    subject = Workflow.of(context.obj, platform, controller.with_replicas(trial.running.spec, context.obj))
    try:
        given = await inputs.gather(sources, subject, trial)
    except StepError as error:
        return _checked(Preview(remarks=[error.cause]), subject, None)
    return _checked(_children(context, subject, given, trial), subject, given.files(subject))


def _checked(preview: Preview, subject: Workflow, files: dict[str, str] | None) -> Preview:
    """What the engine would run all the same is only remarked on."""
    found = checks.problems(subject.raw["flow"], subject.name, files)
    return replace(
        preview,
        findings=tuple((each.field, each.text) for each in found if each.is_fatal),
        remarks=[*preview.remarks, *(f"{each.field}: {each.text}" for each in found if not each.is_fatal)],
    )


def _children(context: PreviewContext, subject: Workflow, given: Inputs, trial: Trial) -> Preview:
    world = replace(given.world, served=given.world.served - {kinds.ROUTE}) if context.is_offline else given.world
    rendered, notes = render(subject, world), tuple(unsupported.of_workflow(subject, world))
    if not context.is_offline:  # the originals show the lines that change
        rendered = replace(
            rendered, config_maps=[each for each in rendered.config_maps if not copies.original_of(each)]
        )
    own = [rendered.user_properties] if given.user_properties is None else []
    if not context.is_offline and (obstacle := controller.obstacle_to(subject, given)):
        return Preview([*own, *rendered.config_maps], remarks=[obstacle.message], unsupported=notes)

    def removes(child: Object) -> bool:
        is_users = objects.identity(child) == objects.identity(rendered.user_properties)
        is_hidden = is_history(child) or copies.original_of(child)
        return not is_hidden and not is_users and objects.is_controlled_by(child, context.obj)

    return Preview(
        [*own, *(manifest for manifest in rendered.manifests if manifest is not rendered.user_properties)],
        removes=removes,
        costs=_reload(context, subject, given, rendered) if subject.is_dev else [],
        remarks=[] if context.is_offline else [*given.unresolved, *[HAS_FAILED] * trial.is_rolled_back],
        unsupported=notes,
    )


async def platform(context: PreviewContext) -> Preview:
    return Preview(unsupported=tuple(unsupported.of_platform(Platform.of(context.obj))))


def _reload(context: PreviewContext, subject: Workflow, given: Inputs, rendered: Rendered) -> list[Cost]:
    running = context.children.get(DEPLOYMENT, subject.name)
    mounted = filter(None, (given.user_properties, *given.resources.values()))
    differs = any(map(context.is_changed, mounted)) or any(
        dig(context.children.get(CONFIG_MAP, objects.name(manifest)), "data") != manifest["data"]
        for manifest in rendered.config_maps
    )
    if running is None or not differs:
        return []
    return [Cost("reload", "the running pod reloads its files", rollout.desired(running))]
