"""`trimtab diff`."""

from collections.abc import Iterator

from rich.text import Text

from trimtab.cli import printing
from trimtab.cli.options import Format
from trimtab.kube.client import Client
from trimtab.views import diff, textdiff
from trimtab.views.inputs.problems import Input

_SIGNS = {"create": ("+", "bold green"), "update": ("~", "bold"), "delete": ("-", "bold red"), "none": ("=", "bold")}


async def show(
    client: Client, inputs: list[Input], namespace: str, output: Format | None, dev_image: str | None
) -> int:
    """Print what would change, and return the exit code."""
    with printing.rejections():
        entries = await diff.of(client, inputs, namespace, dev_image)
    if output:
        printing.print_data(entries, output)
    else:
        printing.console().print(Text("\n").join(_lines(entries)))
    if any(entry.error for entry in entries):
        return 2
    return 1 if any(entry.action != "none" or entry.costs for entry in entries) else 0


def _lines(entries: list[diff.Entry]) -> Iterator[Text]:
    for entry in entries:
        (sign, style), of = _SIGNS[entry.action], f"  (of {entry.owner})" if entry.owner else ""
        heading = Text.assemble((f"{sign} {entry.kind}/{entry.name}", style), (of, "dim"))
        yield from printing.diff(textdiff.parse(entry.diff), heading=heading, indent="    ", line_numbers=False)
        yield from (Text(f"    note: {remark}", "yellow") for remark in entry.remarks)
        if entry.error:
            yield Text(f"    error: {entry.error}", "red")
    every_cost = [cost for entry in entries for cost in entry.costs]
    if any(entry.error for entry in entries):
        yield Text("\nThe change cannot be carried out.", "bold red")
    elif every_cost:
        yield Text("\nCost:", "bold")
        yield from (Text(f"  {cost.type + ':':9}{cost.message}") for cost in every_cost)
    elif any(entry.action != "none" for entry in entries):
        doubt = ", but see the notes" if any(entry.remarks for entry in entries) else ""
        yield Text(f"\nCost: no disruption{doubt}.", "bold")
    else:
        yield Text("No difference.")
