"""Commands that look. Only the page can also act, after a confirmation."""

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
    checked_namespace,
    seconds,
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


def history(
    target: Annotated[
        str | None,
        typer.Argument(
            metavar="[KIND/NAME]",
            help="A workload or an Environment, or one entry as the list names it.",
            show_default="everything",
            autocompletion=completing.targets,
        ),
    ] = None,
    since: Annotated[
        float | None,
        typer.Option(parser=seconds, metavar="DURATION", help="Leave out what ended earlier.", show_default="all"),
    ] = None,
    namespace: Namespace = None,
    all_namespaces: Annotated[bool, typer.Option("--all-namespaces", "-A", help="Look in every namespace.")] = False,
    output: Output = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """List every Change and Terraform run, oldest first: what changed, who did it, and how it went.

    Given one entry, it shows its diff, pods, checks and cause, and says how to undo it.

    \b
    Examples:
      trimtab history -A --since 1h
      trimtab history deployment/web -o json
      trimtab history change/web-deployment-3
      trimtab history run/staging-2
    """
    from trimtab.cli import history

    async def show(client: "Client") -> None:
        where = None if all_namespaces else namespace or client.credentials.namespace
        await history.show(client, target, where, since, output)

    connected(show, kubeconfig, context)


def ui(
    port: Annotated[int, typer.Option(min=0, max=65535, help="On 127.0.0.1.", show_default="a free one")] = 0,
    no_open: Annotated[bool, typer.Option("--no-open", help="Only print the address.")] = False,
    namespace: Annotated[
        str | None,
        typer.Option("--namespace", "-n", help="Where it opens.", show_default="all", callback=checked_namespace),
    ] = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Serve a live page of what needs a person and what has changed, with approve, undo and suspend, until Ctrl-C.

    It listens on loopback and acts with your kubeconfig's rights. The first line that it prints is the address,
    whose token lets a browser in.

    \b
    Examples:
      trimtab ui
      trimtab ui --port 8080 --no-open --context production
    """
    from trimtab.cli import ui

    connected(lambda client: ui.serve(client, port, namespace, opens=not no_open), kubeconfig, context)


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
