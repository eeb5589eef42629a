"""`trimtab why`."""

from collections.abc import Iterator
from datetime import UTC, datetime

from rich.text import Text

from trimtab.cli import findings, lookup
from trimtab.cli.findings import Finding
from trimtab.cli.options import Format
from trimtab.health import examiner, members, verdict
from trimtab.kube import objects
from trimtab.kube.client import Client
from trimtab.kube.kinds import POD
from trimtab.kube.objects import Object
from trimtab.runtime.status import State
from trimtab.workloads.kinds import APPLICATION


async def show(client: Client, target: str, namespace: str, output: Format | None) -> bool:
    """Print the explanation, and return whether the object is ready."""
    finding = await explain(client, target, namespace)
    if output:
        findings.print_data(finding, output)
    else:
        findings.console().print(Text("\n").join(lines(finding)))
    return finding.state == State.READY.value


async def explain(client: Client, target: str, namespace: str) -> Finding:
    _, obj = await lookup.named(client, target, (*lookup.OUR_KINDS, *examiner.KINDS), namespace)
    return await of(client, obj)


async def of(client: Client, obj: Object) -> Finding:
    if not lookup.is_ours(obj):
        return await _examined(client, obj)
    return await _explained(client, lookup.Made(client, objects.namespace(obj)), obj)


async def _explained(client: Client, made: lookup.Made, obj: Object) -> Finding:
    """Rollouts are looked at afresh: the status has only a short excerpt or none, and the operator may be down."""
    finding, children = findings.from_status(obj), await made.children(obj)
    has_members = objects.is_of(obj, APPLICATION)
    for child in children:
        if lookup.is_ours(child):
            below = await _explained(client, made, child)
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


def lines(finding: Finding, indent: str = "") -> Iterator[Text]:
    yield Text(indent) + finding.headline()
    label = "Status" if finding.state == State.READY.value else "Cause"
    rows = {label: finding.message, "Fix": finding.fix, "Output": finding.excerpt, "Ignored": finding.unsupported}
    rows["Warning"] = "\n".join(finding.warnings)
    for heading, text in rows.items():
        for number, line in enumerate(text.splitlines()):
            yield Text.assemble((f"{indent}  {'' if number else heading + ':':9}", "dim"), line)
    for child in finding.children:
        yield from lines(child, indent + "  ")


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
