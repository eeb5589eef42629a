"""`trimtab status`."""

import contextlib
from collections.abc import Iterator
from datetime import datetime

import typer
from rich.live import Live
from rich.text import Text

from trimtab.cli import printing
from trimtab.cli.options import Format
from trimtab.kube.client import Client
from trimtab.views import status
from trimtab.views.findings import Finding


async def show(client: Client, target: str | None, namespace: str | None, output: Format | None) -> bool:
    """False if a workload that was asked for has a stalled guard."""
    trees = await status.gather(client, target, namespace)
    if output:
        printing.print_data(trees, output)
    elif not trees:
        typer.echo(_nothing_in(namespace), err=True)
    else:
        printing.console().print(_drawn(trees, namespace))
    return not any(map(status.has_stalled_guard, trees))


async def follow(client: Client, target: str | None, namespace: str | None, output: Format | None) -> None:
    """On a terminal the tree is drawn again in place. Elsewhere, each new state of it is printed."""
    console = printing.console()
    console.soft_wrap = not console.is_terminal  # a live display would cut long lines short
    in_place = Live(console=console, auto_refresh=False) if console.is_terminal and not output else None
    async with contextlib.aclosing(status.follow(client, target, namespace)) as states:
        with in_place or contextlib.nullcontext():
            async for trees in states:
                drawn = _drawn(trees, namespace) or Text(_nothing_in(namespace))
                if in_place:
                    in_place.update(drawn, refresh=True)
                elif output:
                    typer.echo("---\n" * (output is Format.YAML), nl=False)
                    printing.print_data(trees, output)
                else:
                    console.print(Text(f"{datetime.now().astimezone():%H:%M:%S}\n") + drawn + Text("\n"))


def _drawn(trees: list[Finding], namespace: str | None) -> Text:
    return Text("\n").join(line for tree in trees for line in lines(tree, with_namespace=namespace is None))


def _nothing_in(namespace: str | None) -> str:
    return f"No objects in {f'the namespace {namespace}' if namespace else 'any namespace'}."


def lines(node: Finding, *, with_namespace: bool = False, lead: str = "", indent: str = "") -> Iterator[Text]:
    yield (
        Text(lead)
        + printing.headline(node, with_namespace=with_namespace)
        + Text(f"  {node.message}" if node.message else "")
    )
    if node.unsupported:
        yield Text(f"{indent}{'│' if node.children else ' '}   not acted on: {node.unsupported}", "yellow")
    for warning in node.warnings:
        yield Text(f"{indent}{'│' if node.children else ' '}   warning: {warning}", "yellow")
    for child in node.children:
        branch, below = ("└── ", "    ") if child is node.children[-1] else ("├── ", "│   ")
        yield from lines(child, lead=indent + branch, indent=indent + below)
