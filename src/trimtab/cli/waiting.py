"""`--wait`."""

import typer
from rich.text import Text

from trimtab.cli import printing, why
from trimtab.kube.client import Client
from trimtab.kube.kinds import Kind
from trimtab.kube.objects import Object
from trimtab.views import wait


async def until_ready(client: Client, awaited: list[wait.Awaited], timeout: float, *, must_last: bool = False) -> bool:
    """Progress goes to standard error, and the end to standard output."""
    result = await wait.until_ready(client, awaited, timeout, _print_progress, must_last=must_last)
    for finding in result.findings:
        lines = [printing.headline(finding)] if result.end == "ready" else why.lines(finding)
        printing.console().print(Text("\n").join(lines))
    for title in result.may_roll_back:
        typer.echo(
            f"note: {title} has rollback on. If its pods keep failing and an earlier revision was Ready, "
            "Trimtab goes back to that one. See `trimtab status --watch`",
            err=True,
        )
    if result.end == "timeout":
        typer.echo(f"error: not Ready within {timeout:g} s. The change goes on; see `trimtab status`", err=True)
    return result.end == "ready"


async def after_approval(client: Client, kind: Kind, obj: Object, timeout: float) -> bool:
    await wait.until_taken_up(client, kind, obj, timeout)
    return await until_ready(client, [wait.Awaited(kind, obj)], timeout)


def _print_progress(progress: wait.Progress) -> None:
    typer.echo(f"{progress.elapsed:5.1f}s  {progress.title}: {progress.message}", err=True)
