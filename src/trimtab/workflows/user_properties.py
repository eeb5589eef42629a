"""The ConfigMap NAME-props. Trimtab makes an empty one, and from then on its data is the user's."""

from trimtab.kube import objects
from trimtab.kube.kinds import CONFIG_MAP
from trimtab.kube.objects import Object
from trimtab.runtime import marks
from trimtab.runtime.apply import converge, patching
from trimtab.runtime.controller.context import Context
from trimtab.runtime.failures import StepError, step

# An annotation on a workflow that has had properties, with its UID. On one that is restored, the UID is another's.
_HAD_PROPERTIES = marks.PREFIX + "had-properties"


def check_is_not_awaited(workflow: Object, live: Object | None) -> None:
    """A backup tool skips what exists, so an empty one made now would keep the user's out for good."""
    if live is None and objects.annotations(workflow).get(_HAD_PROPERTIES) not in (None, objects.uid(workflow)):
        cause = (
            f"this workflow is a copy of one that had the ConfigMap {objects.name(workflow)}-props. "
            f"Restore that too, or remove the annotation {_HAD_PROPERTIES}"
        )
        name = "cannot read the properties"
        raise StepError(name, cause, reason="AwaitingRestore", stalled=True, retry=False, is_own_fault=False)


async def provide(context: Context, live: Object | None, manifest: Object) -> Object:
    """Made by a plain create, and never applied."""
    if live is None:
        with step("cannot create the configmap"):
            created = await context.client.create(CONFIG_MAP, converge.as_child(manifest, context.obj))
            created = await patching.give_back(context.client, CONFIG_MAP, created, [])  # or their apply would conflict
        context.report("ConfigMap created", f"created {objects.title(manifest)}")
        return created

    is_ours, uid = converge.belongs(live, context.obj), objects.uid(context.obj)
    if not any(live.get("data", {}).values()):
        return await context.children.claim(live) if is_ours and not objects.controller(live) else live
    if objects.annotations(context.obj).get(_HAD_PROPERTIES) != uid:
        with step("cannot note the properties"):
            await context.patch({"metadata": {"annotations": {_HAD_PROPERTIES: uid}}})
    if not is_ours:
        return live
    # It holds their work, which must not be deleted with the workflow, whoever made or adopted it.
    others = [ref for ref in live["metadata"].get("ownerReferences", ()) if ref["uid"] != uid]
    unmarked = {"ownerReferences": others, "labels": {marks.MANAGED: None}, "annotations": {marks.OWNER: None}}
    with step("cannot release the configmap"):
        return await context.client.patch_if_unchanged(CONFIG_MAP, live, {"metadata": unmarked})
