"""PersistentVolumeClaims. They hold data, so they stay unless the user has said that they may go."""

from collections.abc import Callable

from trimtab.kube import objects, quantities
from trimtab.kube.kinds import CLAIM
from trimtab.kube.objects import Object, dig
from trimtab.runtime import marks
from trimtab.runtime.apply import converge
from trimtab.runtime.controller.context import Context
from trimtab.runtime.failures import InvalidError, OutdatedError, StepError, step


def keeping(owner: Object) -> dict[str, str]:
    """The annotation for the owner's claims."""
    return {marks.KEEP: str(objects.annotations(owner).get(marks.KEEP, "").lower() != "false").lower()}


def render(owner: Object, name: str, *, size: str, field: str, storage_class: str, access_mode: str = "") -> Object:
    if not quantities.parse(size):
        raise InvalidError(field, f"{size!r} is not a size; write one like 10Gi")
    spec = {"accessModes": [access_mode or "ReadWriteOnce"], "resources": {"requests": {"storage": size}}}
    return {
        "apiVersion": CLAIM.api_version,
        "kind": CLAIM.name,
        "metadata": {"name": name, "labels": objects.labels(owner), "annotations": keeping(owner)},
        "spec": spec | ({"storageClassName": storage_class} if storage_class else {}),
    }


def with_its_class(manifest: Object, live: Object | None) -> Object:
    """A claim that was given the default class cannot give it back."""
    storage_class = dig(live, "spec", "storageClassName")
    return manifest | {"spec": {"storageClassName": storage_class} | manifest["spec"]} if storage_class else manifest


async def provide(
    context: Context, manifests: list[Object], succeeds: Callable[[str], bool] = lambda owner: False
) -> list[Object]:
    """Make the claims, and return them. Somebody else's is used as it is, unless the object `succeeds` that owner."""
    claims = []
    for manifest in manifests:
        name = objects.name(manifest)
        with step("cannot read the claim"):
            live = context.children.get(CLAIM, name) or await context.read(CLAIM, name)
            if live and objects.is_terminating(live):
                raise StepError(
                    "cannot use the claim",
                    f"{objects.title(live)} is being deleted",
                    reason="AwaitingDeletion",
                    stalled=False,
                    retry=False,
                )
            owner = objects.annotations(live).get(marks.OWNER, "") if live else ""
            if live and owner != objects.title(context.obj) and succeeds(owner):
                handed_over = marks.marked({"ownerReferences": None}, context.obj)
                await context.client.patch_if_unchanged(CLAIM, live, {"metadata": handed_over})
                raise OutdatedError
            if live and (not converge.belongs(live, context.obj) or converge.is_inherited(live)):
                if marks.is_set(manifest, marks.KEEP):  # upstream's claims would be collected with their owner
                    await context.children.release(live)
                claims.append(live)
                continue
        claims += await context.children.apply([with_its_class(manifest, live)])
    await context.children.prune(manifests)
    return claims
