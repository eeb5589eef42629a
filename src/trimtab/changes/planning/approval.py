"""A person's consent to what a change would lose. All of this is pure."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from trimtab.changes.api import Approval
from trimtab.kube import objects
from trimtab.kube.objects import Object
from trimtab.runtime import marks, names

AWAITING = "AwaitingApproval"


@dataclass(frozen=True, slots=True)
class Risk:
    kind: str
    text: str
    is_blind: bool = False  # it is unchecked, so only a person who has read it can agree


UNASKED = Risk("unasked", "Not every server is there to be asked, so Trimtab cannot tell what this loses.", True)


def required(approval: Approval, risks: Sequence[Risk]) -> list[Risk]:
    """What a person must agree to under a guard's rule."""
    always = [Risk("always", "Its Guard asks for approval of every change.")] if approval == "Always" else []
    return [] if approval == "Never" else [*risks, *always]


def token(risks: Iterable[Risk], scope: object) -> str:
    """The value of the annotation that agrees to these kinds of risk. `scope` keeps it from counting elsewhere."""
    return ",".join(sorted({names.digest([scope, risk.kind], 8) for risk in risks}))


def is_given(obj: Object, wanted: str) -> bool:
    return set(wanted.split(",")) - {""} <= set(objects.annotations(obj).get(marks.APPROVE, "").split(","))


def asking(obj: Object, risks: Sequence[Risk], wanted: str) -> str:
    subject = f"{obj['kind'].lower()}.{objects.group(obj)}/{objects.name(obj)}"
    command = f"kubectl -n {objects.namespace(obj)} annotate --overwrite {subject} {marks.APPROVE}={wanted}"
    return f"{names.clipped(' '.join(risk.text for risk in risks), 3000)} To agree: {command}"
