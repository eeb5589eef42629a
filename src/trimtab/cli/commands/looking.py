"""Commands that only look."""

from typing import TYPE_CHECKING, Annotated

import typer

from trimtab.cli import completing
from trimtab.cli.connection import connected
from trimtab.cli.options import (
    Kubeconfig,
    KubeContext,
    Namespace,
    Output,
    Target,
)

if TYPE_CHECKING:
    from trimtab.kube.client import Client


def status(
    target: Annotated[
        str | None,
        typer.Argument(metavar="[KIND[/NAME]]", show_default="everything", autocompletion=completing.targets),
    ] = None,
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Keep the tree up to date, until Ctrl-C.")] = False,
    namespace: Namespace = None,
    all_namespaces: Annotated[bool, typer.Option("--all-namespaces", "-A", help="Look in every namespace.")] = False,
    output: Output = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Show objects, their children and their pods as a tree, with their health.

    Also takes any Deployment, StatefulSet or DaemonSet, and then exits with 1 if its Guard is stalled.

    \b
    Examples:
      trimtab status --watch
      trimtab status deployment/web
      trimtab status cw/hello -o json
    """
    from trimtab.cli import status

    async def show(client: "Client") -> bool:
        where = None if all_namespaces else namespace or client.credentials.namespace
        if watch:
            await status.follow(client, target, where, output)
        return watch or await status.show(client, target, where, output)

    raise typer.Exit(0 if connected(show, kubeconfig, context) else 1)


def why(
    target: Target,
    namespace: Namespace = None,
    output: Output = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Explain why an object is not ready, and what to do about it.

    Also works on any Deployment, StatefulSet, DaemonSet or Pod, with no operator. A guarded workload is ready only
    if its Guard is. Exits with 0 if it is ready, else with 1.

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
    target: Target,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep printing, until Ctrl-C.")] = False,
    tail: Annotated[int | None, typer.Option(min=0, help="How many last lines of each.", show_default="all")] = None,
    container: Annotated[str | None, typer.Option("--container", "-c", help="Only those of this name.")] = None,
    previous: Annotated[bool, typer.Option("--previous", "-p", help="Of each container's run before this.")] = False,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Print the logs of all an object's pods, or of an Environment's runs. With -f, new pods join in.

    \b
    Examples:
      trimtab logs appconfig/shop --tail 20
      trimtab logs env/staging -f
    """
    from trimtab.cli import logs
    from trimtab.views.logs import Options

    async def show(client: "Client") -> None:
        await logs.show(
            client, target, namespace or client.credentials.namespace, Options(follow, tail, container, previous)
        )

    connected(show, kubeconfig, context)
