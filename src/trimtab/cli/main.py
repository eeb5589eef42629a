"""The `trimtab` program."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from trimtab.cli import cluster, config, env, run
from trimtab.cli.commands import changing, guarding, looking, setting_up
from trimtab.errors import TrimtabError

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # plain help is quicker
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
for _command in (
    *(setting_up.demo, setting_up.examples, setting_up.install, setting_up.uninstall, run.run),
    *(guarding.guard, guarding.unguard, guarding.approve, guarding.undo, guarding.freeze, guarding.unfreeze),
    *(changing.validate, changing.render, changing.diff, changing.apply),
    *(looking.status, looking.why, looking.history, looking.ui, looking.logs, changing.graph),
    *(changing.suspend, changing.resume, changing.reconcile, setting_up.completion),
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

    \b
    Examples:
      trimtab demo
      trimtab guard deployment/web
      trimtab diff -f app.yaml
      trimtab apply -f app.yaml --wait
    """


def main() -> None:
    try:
        app(prog_name="kubectl trimtab" if Path(sys.argv[0]).stem == "kubectl-trimtab" else "trimtab")
    except TrimtabError as error:
        typer.echo(f"error: {error}{error.advice}", err=True)
        sys.exit(error.exit_code)
