"""Workflows' states as Mermaid flowcharts."""

from collections.abc import Iterator

from trimtab.errors import TrimtabError, UsageError
from trimtab.views import validate
from trimtab.views.inputs.problems import ERROR
from trimtab.workflows.flow import graph
from trimtab.workflows.kinds import WORKFLOW


def charts(filenames: list[str]) -> Iterator[str]:
    """A flow with mistakes is drawn all the same, since a picture helps to find them. Several get a title each."""
    found = [e for e in validate.examine(filenames) if e.is_ours and e.obj.get("kind", WORKFLOW.name) == WORKFLOW.name]
    if not found:
        raise UsageError(f"{', '.join(filenames)}: holds no SonataFlow and no workflow definition")
    for given in found:
        if error := next((problem for problem in given.problems if problem.severity == ERROR), None):
            raise TrimtabError(f"{error.file}: {error.object}: {error.text}")
        drawing = graph.mermaid(given.obj["spec"]["flow"])
        yield drawing if len(found) == 1 else f"%% {given.title}\n{drawing}\n"
