"""The `env` commands that read."""

from collections.abc import Iterator

import typer
from rich.text import Text

from trimtab.cli import printing
from trimtab.cli.options import Format
from trimtab.environments import api
from trimtab.environments.execution import plans
from trimtab.errors import TrimtabError
from trimtab.kube import objects
from trimtab.kube.client import Client
from trimtab.kube.objects import Object
from trimtab.runtime.crd.models import as_text
from trimtab.views import environment

_SIGNS = {
    "delete": ("-", "red"),
    "replace": ("-/+", "red"),
    "update": ("~", "yellow"),
    "create": ("+", "green"),
}


def plan(obj: Object, output: Format | None) -> None:
    waiting = environment.plan(obj)
    if output:
        printing.print_data(waiting, output)
    elif waiting is None:
        typer.echo(f"{objects.title(obj)} has no plan that waits.")
    else:
        print_plan(waiting)
        typer.echo(f"To apply it: trimtab env approve {objects.name(obj)} {waiting.id}")


def print_plan(waiting: api.Plan) -> None:
    printing.console().print(Text("\n").join(_lines(waiting)))


async def outputs(client: Client, obj: Object, key: str | None, output: Format | None, *, with_sensitive: bool) -> None:
    values = await environment.outputs(client, obj, with_sensitive=with_sensitive)
    hint = "" if with_sensitive else " Sensitive and large ones take --show-sensitive."
    if key is not None and key not in values:
        raise TrimtabError(
            f"{objects.title(obj)} shows no output {key}. It shows: {', '.join(values) or '(none)'}.{hint}"
        )
    if output:
        printing.print_data(values if key is None else values[key], output)
    elif key is not None:
        typer.echo(as_text(values[key]))
    elif values:
        typer.echo("\n".join(f"{name} = {as_text(value)}" for name, value in sorted(values.items())))
    else:
        typer.echo(f"{objects.title(obj)} shows no outputs.{hint}", err=True)


def _lines(waiting: api.Plan) -> Iterator[Text]:
    yield Text.assemble((f"Plan {waiting.id}", "bold"), f": {plans.counts(waiting)}")
    for change in waiting.changes:
        sign, style = _SIGNS.get(change.action, ("", "dim"))
        cause = f"  ({', '.join(change.attributes)})" if change.attributes else ""
        yield Text.assemble((f"{sign:>4} {change.action:8}", style), change.address, (cause, "dim"))
    if waiting.omitted:
        yield Text(f"     and {waiting.omitted} more", "dim")
    for reason in waiting.held_because:
        yield Text(f"It waits: {reason}.")
