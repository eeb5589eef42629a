"""Children made by an upstream operator that the runtime cannot find by itself."""

from trimtab.kube import objects
from trimtab.kube.kinds import CONFIG_MAP, SERVICE
from trimtab.kube.objects import dig
from trimtab.runtime.apply import converge
from trimtab.runtime.controller.context import Context
from trimtab.workloads.workload import MAIN_KINDS

_KINDS = {kind.name: kind for kind in (*MAIN_KINDS, CONFIG_MAP, SERVICE)}


async def adopt_upstream_children(context: Context) -> None:
    children = context.children
    # One that we would not render, such as the other kind of main child, is known only from upstream's status.
    for ref in dig(context.obj, "status", "resources", default=()):
        if (kind := _KINDS.get(ref["kind"])) and not children.get(kind, ref["name"]):
            await children.adopt(kind, ref["name"])

    # The original operator hangs its ConfigMaps on the Deployment.
    for kind in MAIN_KINDS:
        main = children.get(kind, objects.name(context.obj))
        if main and converge.is_inherited(main):
            for volume in dig(main, "spec", "template", "spec", "volumes", default=()):
                if name := dig(volume, "configMap", "name"):
                    await children.adopt(CONFIG_MAP, name, controlled_by=main)
