"""`trimtab render`."""

import typer

from trimtab.cli import offline
from trimtab.cli.options import Format
from trimtab.kube import manifests
from trimtab.kube.objects import Object


def show(filenames: list[str], namespace: str, output: Format, dev_image: str | None) -> int:
    """Print what every valid object produces, and return the exit code."""
    found = offline.examine(filenames, namespace, dev_image)
    printed: list[Object] = []
    for examined in found:
        where = f"{examined.document.source}: {examined.title}"
        if not examined.is_ours:
            typer.echo(f"skipped {where}: Trimtab does not render this kind", err=True)
        for problem in examined.problems:
            if examined.is_valid or problem.severity == offline.ERROR:
                typer.echo(f"{'warning' if examined.is_valid else 'error'}: {where}: {problem.text}", err=True)
        if examined.is_valid:
            printed += [examined.obj] if examined.document.is_definition else examined.children

    if output is Format.JSON:
        typer.echo(manifests.as_json({"apiVersion": "v1", "kind": "List", "items": printed}), nl=False)
    elif printed:
        typer.echo(manifests.as_yaml(printed), nl=False)
    return 0 if all(examined.is_valid for examined in found) else 1
