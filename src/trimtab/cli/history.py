"""`trimtab history`."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

import msgspec
import typer
from rich.text import Text

from trimtab.cli import printing
from trimtab.cli.env import show as environments
from trimtab.cli.options import Format
from trimtab.kube import objects
from trimtab.kube.client import Client
from trimtab.runtime import names
from trimtab.views import plans
from trimtab.views.history import details, entries
from trimtab.views.history.details import Details

_WHAT_BYTES = 100


async def show(
    client: Client, target: str | None, namespace: str | None, seconds: float | None, output: Format | None
) -> None:
    if target and details.is_entry(target):
        return _print_entry(await details.of(client, namespace, target), output)
    since = None if seconds is None else datetime.now(UTC) - timedelta(seconds=seconds)
    listing = await entries.listing(client, namespace, target, since)
    for gap in listing.gaps:
        typer.echo(f"warning: {gap}", err=True)
    if output:
        return printing.print_data(listing.entries, output)
    if not listing.entries:
        where = f"the namespace {namespace}" if namespace else "any namespace"
        return typer.echo(f"No changes in {where}{' in that time' if since else ''}.", err=True)
    rows = [["STARTED", "NAMESPACE", "ENTRY", "OBJECT", "RESULT", "TOOK", "WHO", "WHAT"]]
    for e in listing.entries:
        start, what = objects.format_time(e.started_at), names.clipped(e.what, _WHAT_BYTES)
        rows.append([start, e.namespace, e.id, e.subject, e.result, e.duration or "-", e.who or "-", what])
    heading, *cells = (row if namespace is None else [row[0], *row[2:]] for row in rows)
    printing.print_table(heading, cells)
    last = listing.entries[-1]
    return typer.echo(f"To open one: trimtab history {last.id} -n {last.namespace}", err=True)


def _print_entry(found: Details, output: Format | None) -> None:
    if output:
        plain = msgspec.to_builtins(msgspec.structs.replace(found, plan=None))
        return printing.print_data(plain | {"plan": found.plan and plans.as_data(found.plan)}, output)
    printing.console().print(Text("\n").join(_lines(found)))
    if found.plan:
        typer.echo()
        environments.plan(found.plan, None)
    return None


def _lines(found: Details) -> Iterator[Text]:
    entry = found.entry
    took = f", and took {entry.duration}" if entry.duration else ""
    counted = [found.spread] if found.total or found.pods else []
    yield Text.assemble((entry.id, "bold"), f" of {entry.subject}  ", (entry.result, "bold"))
    rows = {
        "What": entry.what,
        "Who": entry.who,
        "Began": objects.format_time(entry.started_at) + took,
        "Phases": " > ".join(f"{stage.phase} {stage.at.astimezone(UTC):%H:%M:%S}" for stage in found.phases),
        "Cause" if entry.result in ("Refused", "RollingBack", "RolledBack", "Failed") else "Status": entry.message,
        "Output": found.excerpt,
        "Pods": "\n".join([*counted, *(f"{pod.name}  {pod.message or pod.state.lower()}" for pod in found.pods)]),
        "Checks": "\n".join(
            f"{c.result}: {c.check}: {c.value or 'not run yet'} (needs {c.bound})" for c in found.checks
        ),
        "Note": "\n".join(found.gaps),
        "Undo": "\n".join(filter(None, (found.undo.how, found.undo.command))),
    }
    yield from printing.labelled(rows)
    for diff in found.diffs:
        yield Text()
        yield from printing.diff(diff.lines, heading=diff.heading)
