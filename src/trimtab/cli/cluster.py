"""`trimtab cluster`: the local cluster."""

import shlex
import tempfile
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(help="Run a real Kubernetes cluster on this machine, without Docker.", no_args_is_help=True)

Directory = Annotated[Path, typer.Option("--dir", help="Where the cluster keeps its kubeconfig and its state.")]
DEFAULT_DIRECTORY = Path(".trimtab")


class NodeChoice(StrEnum):
    """Mirrors `local.cluster.Node`, which is too slow to import for `--help`."""

    REAL = "real"
    SIMULATED = "simulated"
    NONE = "none"


@app.command()
def up(
    directory: Directory = DEFAULT_DIRECTORY,
    node: Annotated[
        NodeChoice | None,
        typer.Option(
            help="real: pods run. simulated: pods are only marked ready. none: only the API server.",
            show_default="real as root on Linux, else simulated",
        ),
    ] = None,
    audit: Annotated[bool, typer.Option("--audit", help="Log every API request, one JSON object a line.")] = False,
) -> None:
    """Start a cluster, wait until it is ready, and leave it running.

    Prints the line that points kubectl and trimtab at it. Your own kubeconfig is not touched.

    \b
    Examples:
      eval "$(trimtab cluster up)"
      trimtab cluster up --dir /tmp/api --node none --audit
    """
    from trimtab.local import cluster

    started = cluster.up(directory, cluster.Node(node) if node else cluster.default_node(), detach=True, audit=audit)
    if audit:
        typer.echo(f"Audit log: {started.audit_log}", err=True)
    typer.echo(f"Stop it with: trimtab cluster down --dir {shlex.quote(str(directory))}", err=True)
    typer.echo(f"export KUBECONFIG={shlex.quote(str(started.kubeconfig))}")


@app.command()
def down(directory: Directory = DEFAULT_DIRECTORY) -> None:
    """Stop a cluster and delete all its data. Your own files in the directory stay.

    \b
    Examples:
      trimtab cluster down --dir /tmp/api
    """
    from trimtab.local import cluster

    cluster.Cluster.at(directory).down()
    typer.echo(f"The cluster in {directory} is down.", err=True)


@app.command()
def load(
    archive: Annotated[Path, typer.Argument(metavar="IMAGE.tar", help="An archive as `docker save` writes it.")],
    directory: Directory = DEFAULT_DIRECTORY,
) -> None:
    """Put images on a real node, which can reach no registry.

    \b
    Examples:
      docker save shop:1.0 -o shop.tar
      trimtab cluster load shop.tar
    """
    from trimtab.local import cluster

    for image in cluster.Cluster.at(directory).load(archive):
        typer.echo(image)


@app.command()
def load_examples(directory: Directory = DEFAULT_DIRECTORY) -> None:
    """Build the images nginx:1.22 and postgres:18, and put them on a real node.

    They hold the real programs, laid out as in the official images. The tutorial uses them.

    \b
    Examples:
      trimtab cluster load-examples
    """
    from trimtab.local import cluster, nginx, postgres

    local = cluster.Cluster.at(directory)
    for build in (nginx.build, postgres.build):
        with tempfile.TemporaryDirectory() as folder:
            typer.echo("\n".join(local.load(build(Path(folder, "image.tar")))))
