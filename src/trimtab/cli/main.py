"""The `trimtab` program."""

import sys
from typing import Annotated

import typer

from trimtab.cli import cluster, commands, config, env, run
from trimtab.errors import TrimtabError

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _command in (
    commands.demo,
    commands.install,
    run.run,
    commands.validate,
    commands.render,
    commands.graph,
    commands.status,
    commands.why,
    commands.logs,
):
    app.command()(_command)
app.add_typer(cluster.app, name="cluster")
app.add_typer(config.app, name="config")
app.add_typer(env.app, name="env")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"trimtab {version('trimtab')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """A Kubernetes operator that makes changes safe. Start with `trimtab demo`.

    Exit codes: 0 success, 1 a failure, 2 wrong usage or unreadable input.
    """


def main() -> None:
    try:
        app(prog_name="trimtab")
    except TrimtabError as error:
        typer.echo(f"error: {error}{error.advice}", err=True)
        sys.exit(error.exit_code)
