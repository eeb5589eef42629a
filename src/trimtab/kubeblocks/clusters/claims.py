"""Growing a component's claims. A StatefulSet's templates cannot change, so each claim is expanded by itself."""

from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal

from trimtab.kube import objects, quantities
from trimtab.kube.kinds import CLAIM, STORAGE_CLASS
from trimtab.kube.objects import Object, dig
from trimtab.kubeblocks.clusters.blueprint import COMPONENT
from trimtab.runtime import marks
from trimtab.runtime.controller.context import Context
from trimtab.runtime.failures import InvalidError


@dataclass(frozen=True, slots=True)
class Growth:
    claim: Object
    size: str

    @property
    def is_asked(self) -> bool:
        return requested(self.claim) >= amount(self.size)

    @property
    def is_done(self) -> bool:
        return amount(dig(self.claim, "status", "capacity", "storage")) >= amount(self.size)

    @property
    def awaits_a_pod(self) -> bool:
        """Its volume has grown, and the kubelet grows the file system when it next mounts that."""
        return objects.condition(self.claim, "FileSystemResizePending").get("status") == "True"

    @property
    def failure(self) -> str:
        if str(dig(self.claim, "status", "allocatedResourceStatuses", "storage")).endswith("Infeasible"):
            said = (objects.condition(self.claim, each) for each in ("ControllerResizeError", "NodeResizeError"))
            return (
                f"{objects.title(self.claim)} cannot grow: {next((c['message'] for c in said if c.get('message')), '')}"
            )
        return ""

    @property
    def patch(self) -> Object:
        return {"spec": {"resources": {"requests": {"storage": self.size}}}}


def amount(size: object) -> Decimal:
    return quantities.parse(str(size)) or Decimal(0)


def requested(claim: Object) -> Decimal:
    """Of a claim, or of a template for one."""
    return amount(dig(claim, "spec", "resources", "requests", "storage"))


async def growths(context: Context, workload: Object | None, sizes: Mapping[str, str], at: str) -> list[Growth]:
    """For the claims of its pods whose template is smaller than `sizes` has it. Raises InvalidError."""
    templates = {objects.name(each): each for each in dig(workload, "spec", "volumeClaimTemplates", default=())}
    larger = {
        name: size for name, size in sizes.items() if name in templates and amount(size) > requested(templates[name])
    }
    if workload is None or not larger:
        return []
    own = {key: objects.labels(workload)[key] for key in (marks.INSTANCE, COMPONENT)}
    present = sorted(await context.select(CLAIM, {"matchLabels": own}), key=objects.name, reverse=True)
    found = [
        Growth(claim, size)
        for name, size in larger.items()
        for claim in present
        if objects.name(claim).rpartition("-")[0] == f"{name}-{objects.name(workload)}"
        and dig(claim, "status", "phase") == "Bound"  # only then can it change
    ]
    for growth in (each for each in found if not each.is_asked):
        name = dig(growth.claim, "spec", "storageClassName")
        if not dig(await context.client.get(STORAGE_CLASS, None, name or ""), "allowVolumeExpansion"):
            why = f"its StorageClass {name} lacks allowVolumeExpansion" if name else "it has no StorageClass"
            raise InvalidError(at, f"{objects.title(growth.claim)} cannot grow to {growth.size}, since {why}")
    return found


def due(found: list[Growth]) -> list[Growth]:
    """One claim goes first, since no claim can shrink again."""
    asked, rest = [each for each in found if each.is_asked], [each for each in found if not each.is_asked]
    if any(each.failure for each in asked):
        return []
    return rest if any(each.is_done or each.awaits_a_pod for each in asked) else [] if asked else rest[:1]
