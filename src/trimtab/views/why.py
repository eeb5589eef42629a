"""Why an object is not ready, and what to do about it."""

from datetime import UTC, datetime

from trimtab.health import examiner, members, verdict
from trimtab.kube import objects
from trimtab.kube.client import Client
from trimtab.kube.kinds import POD
from trimtab.kube.objects import Object
from trimtab.runtime.status import State
from trimtab.views import findings, guarded, lookup
from trimtab.views.findings import Finding
from trimtab.workloads.kinds import APPLICATION


async def explain(client: Client, target: str, namespace: str) -> Finding:
    _, obj = await lookup.named(client, target, lookup.EXAMINED_KINDS, namespace)
    finding = await of(client, obj)
    if members.has_rollout(obj) and (guard := await guarded.guard_of(client, obj)):
        return findings.under_guard(finding, findings.from_status(guard))
    return finding


async def of(client: Client, obj: Object) -> Finding:
    if not lookup.is_ours(obj):
        return await _examined(client, obj)
    return await _explained(client, lookup.ChildIndex(client, objects.namespace(obj)), obj)


async def _explained(client: Client, index: lookup.ChildIndex, obj: Object) -> Finding:
    """Rollouts are looked at afresh: the status has only a short excerpt or none, and the operator may be down."""
    finding, children = findings.from_status(obj), await index.children(obj)
    has_members = objects.is_of(obj, APPLICATION)
    for child in children:
        if lookup.is_ours(child):
            below = await _explained(client, index, child)
        elif members.has_rollout(child):
            below = await _examined(client, child)
        elif has_members:
            health = members.by_its_status(child)
            below = Finding.about(child, state=health.state.value, reason=health.reason, message=health.summary)
        else:
            continue
        if below.reason == finding.reason and not has_members and not lookup.is_ours(child):
            finding.message, finding.fix, finding.excerpt = below.message, below.fix, below.excerpt or finding.excerpt
        elif has_members or below.state != State.READY.value:
            finding.children.append(below)
    if finding.children and has_members:
        finding.excerpt = ""  # the member has it
    return finding


async def _examined(client: Client, obj: Object) -> Finding:
    examine = examiner.Examiner(client, datetime.now(UTC), verdict.IN_FULL)
    if obj["kind"] != POD.name:
        health = await examine.rollout(obj, await examine.selected_pods(obj))
    elif objects.is_terminating(obj):
        health = verdict.Health(State.RECONCILING, "Terminating", "it is being deleted")
    else:
        health = await examine.pod(obj)
    return Finding.about(
        obj,
        state=health.state.value,
        reason=health.reason,
        message=health.explanation,
        fix=health.fix,
        excerpt=health.excerpt,
    )
