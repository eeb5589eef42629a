"""What several commands print alike."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence

import msgspec
import typer
from rich.console import Console
from rich.text import Text

from trimtab.cli.options import Format
from trimtab.kube import manifests
from trimtab.runtime.status import State
from trimtab.views.findings import Finding
from trimtab.views.preview import RejectedError
from trimtab.views.textdiff import DiffLine

_STATE_STYLES = {State.READY.value: "green", State.RECONCILING.value: "yellow", State.STALLED.value: "red"}
_DIFF_STYLES = {"+": "green", "-": "red", "~": "yellow", "@@": "dim", " ": ""}


def console() -> Console:
    # Messages hold users' text: it is never markup, and never wrapped, so that it can be searched.
    return Console(markup=False, highlight=False, emoji=False, soft_wrap=True)


def print_data(value: object, output: Format) -> None:
    plain = msgspec.to_builtins(value)
    typer.echo(manifests.as_json(plain) if output is Format.JSON else manifests.as_yaml([plain]), nl=False)


def print_table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    lines = [heading, *([cell if cell.isprintable() else ascii(cell) for cell in row] for row in rows)]
    widths = [max(len(line[column]) for line in lines) for column in range(len(heading))]
    for line in lines:
        console().print("   ".join(map(str.ljust, line, widths)).rstrip())


@contextlib.contextmanager
def rejections() -> Iterator[None]:
    """Names each manifest that the API server would not take, before the error ends the command."""
    try:
        yield
    except RejectedError as error:
        typer.echo("\n".join(map(str, error.problems)), err=True)
        raise


def headline(finding: Finding, *, with_namespace: bool = False) -> Text:
    text = Text(f"{finding.namespace}/" if with_namespace else "")
    text.append(f"{finding.kind}/{finding.name}", "bold")
    if finding.state:
        reason = f" ({finding.reason})" if finding.reason not in ("", finding.state) else ""
        text.append(f"  {finding.state}{reason}", _STATE_STYLES.get(finding.state, "dim"))
    return text


def labelled(rows: dict[str, str], indent: str = "") -> Iterator[Text]:
    """Each text after its heading. An empty one is left out."""
    for heading, text in rows.items():
        for number, line in enumerate(text.splitlines()):
            yield Text.assemble((f"{indent}  {'' if number else heading + ':':9}", "dim"), line)


def diff(
    lines: Iterable[DiffLine], *, heading: str | Text = "", indent: str = "", line_numbers: bool = True
) -> Iterator[Text]:
    """The one diff printer. Without `line_numbers`, dots stand between the hunks in place of their `@@` lines."""
    if heading:
        yield Text(heading, "bold") if isinstance(heading, str) else heading
    for index, line in enumerate(lines):
        if line.sign != "@@" or line_numbers:
            yield Text(f"{indent}{line}", _DIFF_STYLES[line.sign])
        elif index:
            yield Text(f"{indent} ...", _DIFF_STYLES[line.sign])
