"""`trimtab graph`."""

import typer

from trimtab.cli import offline
from trimtab.errors import TrimtabError, UsageError
from trimtab.workflows.flow import graph
from trimtab.workflows.kinds import WORKFLOW


def show(filenames: list[str]) -> None:
    """A flow with mistakes is drawn all the same, since a picture helps to find them."""
    found = [e for e in offline.examine(filenames) if e.is_ours and e.obj.get("kind", WORKFLOW.name) == WORKFLOW.name]
    if not found:
        raise UsageError(f"{', '.join(filenames)}: holds no SonataFlow and no workflow definition")
    for examined in found:
        if error := next((problem for problem in examined.problems if problem.severity == offline.ERROR), None):
            raise TrimtabError(f"{error.file}: {error.object}: {error.text}")
        drawing = graph.mermaid(examined.obj["spec"]["flow"])
        typer.echo(drawing if len(found) == 1 else f"%% {examined.title}\n{drawing}\n", nl=False)
