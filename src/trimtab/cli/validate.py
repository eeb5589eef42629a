"""`trimtab validate`."""

import typer

from trimtab.cli import findings, offline
from trimtab.cli.costs import counted
from trimtab.cli.options import Format


def show(filenames: list[str], output: Format | None) -> int:
    """Print every problem, and return the exit code."""
    found = offline.examine(filenames)
    problems = [problem for examined in found for problem in sorted(examined.problems, key=lambda p: p.line or 0)]
    count = sum(problem.severity != offline.NOTE for problem in problems)
    if output:
        findings.print_data(problems, output)
    else:
        for problem in problems:
            typer.echo(str(problem))
        ours = sum(examined.is_ours for examined in found)
        others = f", and passed over {len(found) - ours} of other kinds" if ours < len(found) else ""
        typer.echo(f"Found {counted(count, 'problem')} in {counted(ours, 'object')}{others}.", err=True)
    return 1 if count else 0
