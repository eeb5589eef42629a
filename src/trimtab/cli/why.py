"""`trimtab why`."""

from collections.abc import Iterator

from rich.text import Text

from trimtab.cli import printing
from trimtab.cli.options import Format
from trimtab.kube.client import Client
from trimtab.runtime.status import State
from trimtab.views import why
from trimtab.views.findings import Finding


async def show(client: Client, target: str, namespace: str, output: Format | None) -> bool:
    """Print the explanation, and return whether the object is ready."""
    finding = await why.explain(client, target, namespace)
    if output:
        printing.print_data(finding, output)
    else:
        printing.console().print(Text("\n").join(lines(finding)))
    return finding.state == State.READY.value


def lines(finding: Finding, indent: str = "") -> Iterator[Text]:
    yield Text(indent) + printing.headline(finding)
    label = "Status" if finding.state == State.READY.value else "Cause"
    rows = {label: finding.message, "Fix": finding.fix, "Output": finding.excerpt, "Ignored": finding.unsupported}
    rows["Warning"] = "\n".join(finding.warnings)
    yield from printing.labelled(rows, indent)
    for child in finding.children:
        yield from lines(child, indent + "  ")
