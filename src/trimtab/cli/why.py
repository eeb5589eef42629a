"""`trimtab why`."""

from collections.abc import Iterator
from datetime import UTC, datetime

from rich.text import Text

from trimtab.cli import findings, lookup
from trimtab.cli.findings import Finding
from trimtab.cli.options import Format
from trimtab.errors import UsageError
from trimtab.health import examiner, verdict
from trimtab.kube import objects
from trimtab.kube.client import Client
from trimtab.kube.kinds import POD
from trimtab.kube.objects import Object
from trimtab.runtime import converge
from trimtab.runtime.status import State


async def show(client: Client, target: str, namespace: str, output: Format | None) -> bool:
    """Print the explanation, and return whether the object is ready."""
    finding = await explain(client, target, namespace)
    if output:
        findings.print_data(finding, output)
    else:
        findings.console().print(Text("\n").join(lines(finding)))
    return finding.state == State.READY.value


async def explain(client: Client, target: str, namespace: str) -> Finding:
    kinds, name = lookup.parse(target, (*lookup.OUR_KINDS, *examiner.KINDS))
    if not name:
        raise UsageError(f"name one object, as in `trimtab why {target.rstrip('/')}/NAME`")
    kind, obj = await lookup.one(client, kinds, namespace, name)
    if kind in examiner.KINDS:
        return await _examined(client, obj)

    # Looked at afresh: the status has only a short excerpt or none, and the operator may not be running.
    finding = findings.from_status(obj)
    for child_kind in lookup.child_kinds(kind):
        child = await client.get(child_kind, namespace, name) if child_kind in examiner.KINDS else None
        if child is None or not converge.belongs(child, obj):
            continue
        fresh = await _examined(client, child)
        if fresh.reason == finding.reason:
            finding.message, finding.fix, finding.excerpt = fresh.message, fresh.fix, fresh.excerpt or finding.excerpt
        elif fresh.state != State.READY.value:
            finding.children.append(fresh)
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
