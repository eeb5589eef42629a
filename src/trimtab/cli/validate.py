"""`trimtab validate`."""

import typer

from trimtab.cli import printing
from trimtab.cli.options import Format
from trimtab.views import validate
from trimtab.views.inputs.problems import NOTE
from trimtab.views.preview.costs import counted


def show(filenames: list[str], output: Format | None) -> int:
    """Print every problem, and return the exit code."""
    found = validate.examine(filenames)
    problems = validate.problems_of(found)
    count = sum(problem.severity != NOTE for problem in problems)
    if output:
        printing.print_data(problems, output)
    else:
        for problem in problems:
            typer.echo(str(problem))
        ours = sum(given.is_ours for given in found)
        others = f", and passed over {len(found) - ours} of other kinds" if ours < len(found) else ""
        typer.echo(f"Found {counted(count, 'problem')} in {counted(ours, 'object')}{others}.", err=True)
    return 1 if count else 0
