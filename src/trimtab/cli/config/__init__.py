"""`trimtab config`: the commands' arguments and help. The work is done in the modules that they import."""

from typing import TYPE_CHECKING, Annotated

import typer

from trimtab import formats
from trimtab.cli.connection import connected
from trimtab.cli.options import Kubeconfig, KubeContext, Namespace, Output

if TYPE_CHECKING:
    from trimtab.kube.client import Client

app = typer.Typer(help="Change configuration safely.", no_args_is_help=True)

Subject = Annotated[str, typer.Argument(metavar="KIND/NAME", help="A workload, Guard, Cluster or Configuration.")]
Component = Annotated[str | None, typer.Option(help="For a Cluster that has several.")]
Revision = Annotated[int | None, typer.Option(help="The revision.", show_default="the last one that differs")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Check the change and print it, but write nothing.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask before a change that stops service or loses data.")]


@app.command("set")
def set_values(
    subject: Subject,
    assignments: Annotated[list[str] | None, typer.Argument(metavar="[NAME=VALUE]...", show_default=False)] = None,
    removals: Annotated[
        list[str] | None, typer.Option("--unset", metavar="NAME", help="Back to the default; may be repeated.")
    ] = None,
    engine: Annotated[
        str | None,
        typer.Option(
            help="On first use: a built-in engine, such as postgresql, or another ConfigConstraint.",
            show_default="guessed",
        ),
    ] = None,
    format_name: Annotated[
        str | None,
        typer.Option("--format", metavar="FORMAT", help="On first use, for any other program: its file's format."),
    ] = None,
    file: Annotated[str | None, typer.Option(help="The file's name, where there are several.")] = None,
    policy: Annotated[
        str | None, typer.Option(help="Such as rolling, to restart anyway.", show_default="reload if possible")
    ] = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    component: Component = None,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Change parameters of a running workload: check them, try one pod, confirm each, and roll back on a failure.

    On first use it opts the workload in and creates its Guard. Exits with 1 if the change is refused or
    rolled back.

    \b
    Examples:
      trimtab config set statefulset/pg work_mem=64MB
      trimtab config set sts/cache maxmemory=4gb --unset save --dry-run
      trimtab config set cluster/shop --component mysql max_connections=500
      trimtab config set deploy/api log.level=debug --format yaml
    """
    from trimtab.cli.config import change
    from trimtab.views.config.subjects import Hints

    asked = change.asked(assignments or [], removals or [], file, policy)

    async def work(client: "Client") -> bool:
        session = change.Session(
            client, namespace or client.credentials.namespace, dry_run=dry_run, yes=yes, component=component
        )
        return await session.set(subject, asked, Hints(engine, file, format_name))

    raise typer.Exit(0 if connected(work, kubeconfig, context) else 1)


@app.command("get")
def get_values(
    subject: Subject,
    names: Annotated[list[str] | None, typer.Argument(metavar="[NAME]...", show_default=False)] = None,
    output: Output = None,
    component: Component = None,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Show the parameters in a workload's files. Named ones are also read from each pod. Secrets are masked.

    \b
    Examples:
      trimtab config get statefulset/pg
      trimtab config get statefulset/pg work_mem shared_buffers -o json
    """
    from trimtab.cli.config import show

    connected(
        lambda client: show.values(client, namespace, subject, names or [], output, component), kubeconfig, context
    )


@app.command("history")
def list_revisions(
    subject: Subject,
    output: Output = None,
    component: Component = None,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """List the latest revisions of a workload's files: who changed what, and how it ended.

    \b
    Examples:
      trimtab config history statefulset/pg
    """
    from trimtab.cli.config import show

    connected(lambda client: show.history(client, namespace, subject, output, component), kubeconfig, context)


@app.command("rollback")
def roll_back(
    subject: Subject,
    to: Revision = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    component: Component = None,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Go back to an earlier revision, with the same care as any other change.

    \b
    Examples:
      trimtab config rollback statefulset/pg
      trimtab config rollback statefulset/pg --to 3 --dry-run
    """
    from trimtab.cli.config import change

    async def work(client: "Client") -> bool:
        session = change.Session(
            client, namespace or client.credentials.namespace, dry_run=dry_run, yes=yes, component=component
        )
        return await session.roll_back(subject, to)

    raise typer.Exit(0 if connected(work, kubeconfig, context) else 1)


@app.command("explain")
def explain_parameter(
    engine: Annotated[str, typer.Argument(help="postgresql, mysql, mariadb, redis or valkey.")],
    parameter: str,
    output: Output = None,
) -> None:
    """Say what values a parameter takes, and whether changing it needs a restart. Needs no cluster.

    \b
    Examples:
      trimtab config explain postgresql work_mem
    """
    from trimtab.cli.config import show

    show.explanation(engine, parameter, output)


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
