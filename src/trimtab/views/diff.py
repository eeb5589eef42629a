"""What manifests would change in a cluster, and what that costs. Secret values are masked."""

import re
from collections.abc import Iterator
from typing import Any, Literal

import msgspec

from trimtab.guards import defaults
from trimtab.health import members
from trimtab.kube import manifests, objects
from trimtab.kube.client import Client
from trimtab.kube.objects import Object
from trimtab.redaction.objects import ObjectRedactor
from trimtab.runtime import marks
from trimtab.runtime.apply import applying
from trimtab.runtime.failures import StepError
from trimtab.runtime.preview import Cost
from trimtab.views import guarded, preview, textdiff
from trimtab.views.inputs.problems import Input
from trimtab.views.preview import costs
from trimtab.views.preview.dry_run import Operation

# Bookkeeping that changes along with what matters.
_NOISE = re.compile(
    rf"{marks.PREFIX}(applied|managed|owner|rendering)|app\.oam\.dev/generation|deployment\.kubernetes\.io/.*"
)


Action = Literal["create", "update", "delete", "none"]


class Entry(msgspec.Struct, omit_defaults=True):
    """Also the format of `diff -o json`."""

    kind: str
    namespace: str
    name: str
    action: Action
    owner: str = ""
    diff: str = ""
    costs: list[Cost] = []
    remarks: list[str] = []
    error: str = ""


async def of(client: Client, inputs: list[Input], namespace: str, dev_image: str | None) -> list[Entry]:
    """Each object comes before its children. Raises RejectedError."""
    dry_run = await preview.run(inputs, client, namespace, dev_image)
    redactor = await dry_run.redactor()
    _count_restarts_once(dry_run.roots)
    return [entry for root in dry_run.roots for entry in _entries(root, "", redactor)]


def _count_restarts_once(roots: list[Operation]) -> None:
    """New files and a new pod template are one change, which the workload's own rollout carries out."""
    rolled = {
        (objects.namespace(root.obj), objects.title(root.obj))
        for root in roots
        if members.has_rollout(root.obj) and any(cost.type == "restart" for cost in costs.of(root))
    }
    for root in (root for root in roots if guarded.is_guard(root.obj) and root.preview.costs):
        if (objects.namespace(root.obj), title := defaults.workload_of(root.obj)) in rolled:
            root.preview.costs.clear()
            root.preview.remarks.append(f"the edit goes along with the rollout of {title}")


def _entries(operation: Operation, owner: str, redactor: ObjectRedactor) -> Iterator[Entry]:
    obj = operation.obj
    old, new = (_shown(each, redactor, is_given=bool(operation.source)) for each in (operation.before, operation.after))
    action: Action = "create" if not old else "delete" if not new else "none" if old == new else "update"
    entry = Entry(obj["kind"], objects.namespace(obj), objects.name(obj), action, owner, costs=costs.of(operation))
    if action == "update":
        entry.diff = "\n".join(map(str, textdiff.compare(old, new, context=2)))
    entry.remarks = list(map(redactor.message, operation.preview.remarks))
    if error := operation.error:
        said = redactor.message(error.cause if isinstance(error, StepError) else str(error))
        entry.error, entry.remarks = (said, entry.remarks) if operation.is_refused else ("", [said])
    below = [each for child in operation.children for each in _entries(child, objects.title(obj), redactor)]
    if action != "none" or entry.costs or entry.error or below or (entry.remarks and not owner):
        yield entry
    yield from below


def _shown(obj: Object | None, redactor: ObjectRedactor, *, is_given: bool) -> str:
    if obj is None:
        return ""
    plain = manifests.without_idle_nulls(applying.content(obj))
    if not is_given:
        plain["metadata"].pop("ownerReferences", None)
    return manifests.as_yaml([redactor.value(_quiet(plain))])


def _quiet(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    kept = {key: _quiet(item) for key, item in value.items() if not _NOISE.fullmatch(key)}
    return {key: kept[key] for key in sorted(kept) if kept[key] != {} or key not in ("labels", "annotations")}
