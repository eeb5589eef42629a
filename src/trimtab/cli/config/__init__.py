"""`trimtab config`: the commands' arguments and help. The work is done in the modules that they import."""

from typing import Annotated

import typer

from trimtab.reconfigure import formats

app = typer.Typer(help="Change configuration safely.", no_args_is_help=True)


@app.command("edit")
def edit_file(  # a function named edit would hide the module of that name
    file: Annotated[str, typer.Argument(metavar="FILE|-", help="The file to read. It is never changed.")],
    format_name: Annotated[str, typer.Option("--format", metavar="FORMAT", help=f"{', '.join(formats.NAMES)}.")],
    section: Annotated[
        str, typer.Option(help="For ini: the section that names belong to.", show_default="names are SECTION.NAME")
    ] = "",
    assignments: Annotated[
        list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Change or add this; may be repeated.")
    ] = None,
    removals: Annotated[
        list[str] | None, typer.Option("--unset", metavar="NAME", help="Remove this; may be repeated.")
    ] = None,
) -> None:
    """Print a configuration file with parameters changed and every other byte kept. Needs no cluster.

    Removals come first. Exits with 1 if an edit is refused, and with 2 if the file cannot be read or does not parse.

    \b
    Examples:
      trimtab config edit postgresql.conf --format postgresql --set work_mem=64MB
      trimtab config edit my.cnf --format ini --section mysqld --unset log-bin
      trimtab config edit redis.conf --format redis --set 'save=900 1' > new.conf
      cat app.yaml | trimtab config edit - --format yaml --set log.level=debug
    """
    from trimtab.cli.config import edit

    edit.show(file, format_name, section, assignments or [], removals or [])
