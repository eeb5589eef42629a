"""The `env` commands that read."""

from collections.abc import Iterator

import typer
from rich.text import Text

from trimtab.cli import printing
from trimtab.cli.options import Format, PlanFormat
from trimtab.environments.execution.plans import counts
from trimtab.errors import TrimtabError
from trimtab.kube import objects
from trimtab.kube.client import Client
from trimtab.kube.objects import Object
from trimtab.runtime.crd.models import as_text
from trimtab.views import environment, plans
from trimtab.views.plans import Reading

_STYLES = {"-": "red", "~": "yellow", "+": "green", "": ""}


async def waiting_plan(client: Client, obj: Object, output: PlanFormat | None) -> None:
    if reading := await plans.waiting(client, obj):
        plan(reading, output)
    elif output in (PlanFormat.JSON, PlanFormat.YAML):
        printing.print_data(None, Format(output))
    else:
        typer.echo(f"{objects.title(obj)} has no plan that waits.")


def plan(reading: Reading, output: PlanFormat | None) -> None:
    if output is PlanFormat.MARKDOWN:
        typer.echo(plans.as_markdown(reading), nl=False)
    elif output:
        printing.print_data(plans.as_data(reading), Format(output))
    else:
        print_plan(reading)
        if reading.is_waiting:
            lead = "If none of them exists, apply the plan as it is" if reading.imports else "To apply it"
            typer.echo(f"{lead}: trimtab env approve {reading.environment} {reading.plan.id}")


def print_plan(reading: Reading) -> None:
    printing.console().print(Text("\n").join(_lines(reading)))


def history(obj: Object, output: Format | None) -> None:
    runs = environment.history(obj)
    if output:
        return printing.print_data(runs, output)
    if not runs:
        return typer.echo(f"{objects.title(obj)} has no run on record.", err=True)
    rows = [
        [
            str(run.number),
            objects.format_time(run.ended_at),
            run.step,
            run.commit[:10],
            run.plan,
            run.result,
            run.approved_by,
            environment.gist(run),
        ]
        for run in reversed(runs)
    ]
    return printing.print_table(["RUN", "ENDED", "STEP", "COMMIT", "PLAN", "RESULT", "APPROVED BY", "DETAIL"], rows)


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


def _lines(reading: Reading) -> Iterator[Text]:
    yield Text.assemble((reading.title, "bold"), f": {counts(reading.plan)}")
    yield from map(Text, plans.commit_lines(reading.review.log))
    listed = list(plans.change_lines(reading.plan))  # last, so that what is most destructive cannot scroll away
    for part in filter(None, (reading.review.text.splitlines(), listed)):
        yield Text()
        yield from (Text(line, _STYLES[plans.sign_of(line)]) for line in part)
    yield Text()
    yield from map(Text, (*reading.gaps, *reading.holds))
    if reading.imports:
        yield Text(
            "\nBefore you approve, do what these comments say, and commit any import blocks to the root module:\n"
        )
        yield Text(f"{reading.imports}\n")
