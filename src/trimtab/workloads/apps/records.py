"""An application's status: upstream's lists, and one verdict from its members' health."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from trimtab.health.verdict import Health
from trimtab.kube import objects
from trimtab.kube.objects import Object, dig
from trimtab.runtime.crd import models
from trimtab.runtime.status import PROGRESSING, Outcome, State
from trimtab.workloads.api import Reference
from trimtab.workloads.apps import api, members
from trimtab.workloads.apps.members import Member, Part
from trimtab.workloads.workload import REVISION

_NAMED = 3  # of the members that are not ready


@dataclass(frozen=True, slots=True)
class Finding:
    title: str
    health: Health
    is_unwritten: bool = False  # the trouble is that we could not apply it


def workloads(
    parts: Sequence[Part], before: Sequence[api.WorkloadRecord], notes: Mapping[Member, str]
) -> list[api.WorkloadRecord]:
    """The text that other controllers have written into the entries stays."""

    def record(part: Part) -> api.WorkloadRecord:
        old = next((r for r in before if members.is_same(r.workload_ref, part.workload)), api.WorkloadRecord())

        def of_trait(trait: Member) -> api.TraitRecord:
            text = next((each.status for each in old.traits if members.is_same(each.trait_ref, trait)), "")
            name = trait.lacks_definition
            note = f"there is no TraitDefinition/{name}, so it was given no reference to its workload" if name else ""
            return api.TraitRecord(reference(trait), notes.get(trait, note), text)

        texts = {(each.scope_ref.kind, each.scope_ref.name): each.status for each in old.scopes}
        scopes = [api.ScopeEntry(e.scope_ref, texts.get((e.scope_ref.kind, e.scope_ref.name), "")) for e in part.scopes]
        traits = tuple(map(of_trait, part.traits))
        return api.WorkloadRecord(
            part.component, part.revision, reference(part.workload), traits, tuple(scopes), old.status
        )

    return list(map(record, parts))


def from_labels(children: Sequence[Object]) -> list[api.WorkloadRecord]:
    """For an application that was restored with no status, so that its members keep their names."""

    def with_role(role: str) -> list[Object]:
        return [child for child in children if objects.labels(child).get(members.ROLE) == role]

    def record(workload: Object) -> api.WorkloadRecord:
        labels, name = objects.labels(workload), objects.name(workload)
        own = [trait for trait in with_role("TRAIT") if dig(trait, "spec", "workloadRef", "name") == name]
        # Nothing tells in which order the spec has two of a kind, so those get generated names.
        counts = Counter(trait["kind"] for trait in own)
        traits = tuple(api.TraitRecord(Reference.to(trait)) for trait in own if counts[trait["kind"]] == 1)
        return api.WorkloadRecord(
            labels.get(members.COMPONENT, ""), labels.get(REVISION, ""), Reference.to(workload), traits
        )

    return list(map(record, with_role("WORKLOAD")))


def references(recorded: api.ApplicationStatus) -> Iterator[Reference]:
    """Every member that the status names."""
    yield from recorded.resources
    yield from filter(None, (record.workload_ref for record in recorded.history_workloads))
    for record in recorded.workloads:
        yield from filter(None, (record.workload_ref, *(trait.trait_ref for trait in record.traits)))


def is_history(child: Object, parts: Sequence[Part]) -> bool:
    """Whether it is the workload of an earlier revision that is to stay."""
    return any(part.keeps_history and is_revision_of(child, part) for part in parts)


def is_revision_of(child: Object, part: Part) -> bool:
    """Whether it is a workload that was made for one revision. Its labels say so, never its name alone."""
    found = [objects.labels(child).get(key) for key in (members.ROLE, members.COMPONENT, REVISION)]
    return found == ["WORKLOAD", part.component, objects.name(child)]


def history(children: Sequence[Object]) -> tuple[api.HistoryRecord, ...]:
    return tuple(api.HistoryRecord(objects.name(child), Reference.to(child)) for child in children)


def rolled_up(findings: Sequence[Finding], count: int) -> Outcome:
    """The worst member gives the state and the reason. `count` is the number of components."""
    recheck_at = min(filter(None, (each.health.recheck_at for each in findings)), default=None)
    ill = sorted((each for each in findings if each.health.state is not State.READY), key=_gravity, reverse=True)
    if not ill:
        message = f"{count} of {count} components are ready" if count else "it has no components"
        return Outcome(State.READY, "Ready", message, recheck_at=recheck_at)
    said = [
        f"{each.title}: {each.health.as_outcome().message.rstrip('.') or each.health.reason}" for each in ill[:_NAMED]
    ]
    more = [f"and {len(ill) - _NAMED} more"] if len(ill) > _NAMED else []
    worst = ill[0].health
    return Outcome(
        worst.state,
        worst.reason,
        "; ".join([*said, *more]),
        worst.excerpt,
        failed_step="CannotApplyComponents" if any(each.is_unwritten for each in ill) else None,
        recheck_at=recheck_at,
        is_routine=worst.state is not State.STALLED and not ill[0].is_unwritten,
    )


def _gravity(finding: Finding) -> tuple[bool, ...]:
    """A member that only waits for another is never the cause."""
    health = finding.health
    return (
        health.state is State.STALLED,
        finding.is_unwritten,
        health.reason not in (PROGRESSING, "AwaitingData"),
        health.reason != "AwaitingData",
    )


def reference(member: Member) -> Reference:
    return models.decode(member.reference, Reference, "")
