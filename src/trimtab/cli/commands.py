"""The commands' arguments and help. The work is done in the modules that they import."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trimtab.cli.cluster import NodeChoice
from trimtab.cli.connection import connected
from trimtab.cli.options import (
    Controllers,
    Filenames,
    Format,
    Kubeconfig,
    KubeContext,
    Namespace,
    Output,
)

if TYPE_CHECKING:
    from trimtab.kube.client import Client


def demo(
    keep: Annotated[bool, typer.Option("--keep", help="Leave the cluster and the operator running.")] = False,
    directory: Annotated[
        Path | None, typer.Option("--dir", help="Where the local cluster lives.", show_default="a temporary folder")
    ] = None,
    node: Annotated[
        NodeChoice | None, typer.Option(help="The local node.", show_default="real as root on Linux, else simulated")
    ] = None,
    context: Annotated[
        str | None, typer.Option("--context", help="Use a new namespace of this cluster of yours instead.")
    ] = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Start a local cluster and the operator, then tour a workload, a workflow, Terraform and a live database.

    Your own kubeconfig is read only with --context.

    \b
    Examples:
      trimtab demo
      trimtab demo --keep --dir /tmp/trimtab
      trimtab demo --context kind-kind
    """
    from trimtab.cli import demo

    demo.run(keep=keep, directory=directory, node=node, kubeconfig=kubeconfig, context=context)


def install(
    take_over: Annotated[
        bool, typer.Option("--take-over", help="Replace CRDs that another operator installed. Stop that one first.")
    ] = False,
    controllers: Controllers = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Install or update the CRDs, and the built-in definitions and constraints. Repeating it changes nothing.

    A feature whose CRDs belong to another operator is skipped.

    \b
    Examples:
      trimtab install
      trimtab install --controllers workloads --take-over
    """
    from trimtab import features
    from trimtab.runtime import crds

    chosen = features.pick(controllers)

    async def install_all(client: "Client") -> None:
        for feature in chosen:
            async for line in crds.install(client, feature, take_over=take_over):
                typer.echo(f"{feature.name}: {line}")

    connected(install_all, kubeconfig, context)


def validate(filenames: Filenames, output: Output = None) -> None:
    """Check manifests and plain workflow definitions, and name each problem by file and line. Needs no cluster.

    Exits with 1 if there is a problem, and with 2 if a file cannot be read.

    \b
    Examples:
      trimtab validate -f examples
      trimtab validate -f order.sw.yaml -o json
    """
    from trimtab.cli import validate

    raise typer.Exit(validate.show(filenames, output))


def graph(filenames: Filenames) -> None:
    """Print a workflow's states as a Mermaid flowchart. Needs no cluster.

    \b
    Examples:
      trimtab graph -f examples/greeting.yaml
      kubectl get sf greeting -o yaml | trimtab graph -f -
    """
    from trimtab.cli import graph

    graph.show(filenames)


def render(
    filenames: Filenames,
    namespace: Annotated[str, typer.Option("--namespace", "-n", help="For objects that name none.")] = "default",
    output: Annotated[Format, typer.Option("--output", "-o", help="JSON is one List.")] = Format.YAML,
) -> None:
    """Print the objects that manifests produce. Needs no cluster.

    A plain workflow definition (.sw.json, .sw.yaml) is printed as a SonataFlow.
    Exits with 1 if an object is invalid, and with 2 if a file cannot be read.

    \b
    Examples:
      trimtab render -f examples/hello.yaml
      kubectl get cw hello -o yaml | trimtab render -f - -o json
    """
    from trimtab.cli import render

    raise typer.Exit(render.show(filenames, namespace, output))


def status(
    target: Annotated[str | None, typer.Argument(metavar="[KIND[/NAME]]", show_default="everything")] = None,
    namespace: Namespace = None,
    all_namespaces: Annotated[bool, typer.Option("--all-namespaces", "-A", help="Look in every namespace.")] = False,
    output: Output = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Show objects, their children and their pods as a tree, with their health.

    \b
    Examples:
      trimtab status
      trimtab status cw/hello -o json
    """
    from trimtab.cli import status

    async def show(client: "Client") -> None:
        await status.show(client, target, None if all_namespaces else namespace or client.credentials.namespace, output)

    connected(show, kubeconfig, context)


def why(
    target: Annotated[str, typer.Argument(metavar="KIND/NAME")],
    namespace: Namespace = None,
    output: Output = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Explain why an object is not ready, and what to do about it.

    Also works on any Deployment, StatefulSet or Pod, with no operator. Exits with 0 if it is ready, else with 1.

    \b
    Examples:
      trimtab why cw/hello
      trimtab why deployment/coredns -n kube-system
    """
    from trimtab.cli import why

    async def show(client: "Client") -> bool:
        return await why.show(client, target, namespace or client.credentials.namespace, output)

    raise typer.Exit(0 if connected(show, kubeconfig, context) else 1)


def logs(
    target: Annotated[str, typer.Argument(metavar="KIND/NAME")],
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep printing, until Ctrl-C.")] = False,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Print what an Environment's last runs have said.

    \b
    Examples:
      trimtab logs env/staging -f
    """
    from trimtab.cli import logs

    async def show(client: "Client") -> None:
        await logs.show(client, target, namespace or client.credentials.namespace, follow=follow)

    connected(show, kubeconfig, context)
