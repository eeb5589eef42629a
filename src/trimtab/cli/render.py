"""`trimtab render`."""

import typer

from trimtab.cli.options import Format
from trimtab.kube import manifests
from trimtab.views import render
from trimtab.views.inputs.problems import ERROR


def show(filenames: list[str], namespace: str, output: Format, dev_image: str | None) -> int:
    """Print what every valid object produces, and return the exit code."""
    results = render.of(filenames, namespace, dev_image)
    for result in results:
        _print_problems(result)
    items = [manifest for result in results for manifest in result.manifests]
    if output is Format.JSON:
        typer.echo(manifests.as_json({"apiVersion": "v1", "kind": "List", "items": items}), nl=False)
    elif items:
        typer.echo(manifests.as_yaml(items), nl=False)
    return 0 if all(result.source.is_valid and not result.lacks_input for result in results) else 1


def _print_problems(result: render.Rendered) -> None:
    given = result.source
    where = f"{given.document.source}: {given.title}"
    if not given.is_ours:
        typer.echo(f"skipped {where}: Trimtab does not render this kind", err=True)
    for problem in given.problems:
        if given.is_valid or problem.severity == ERROR:
            typer.echo(f"{'warning' if given.is_valid else 'error'}: {where}: {problem.text}", err=True)
    if result.lacks_input:
        typer.echo(f"error: {where}: cannot be rendered without what is named above; add that with -f", err=True)
