"""Commands that check, preview and make a change."""

from typing import TYPE_CHECKING, Annotated

import typer

from trimtab.cli.connection import connected
from trimtab.cli.options import (
    DevImage,
    Filenames,
    Format,
    Kubeconfig,
    KubeContext,
    Namespace,
    Output,
    Target,
    Timeout,
    Wait,
)

if TYPE_CHECKING:
    from trimtab.kube.client import Client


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
    from trimtab.views import graph

    for chart in graph.charts(filenames):
        typer.echo(chart, nl=False)


def render(
    filenames: Filenames,
    namespace: Annotated[str, typer.Option("--namespace", "-n", help="For objects that name none.")] = "default",
    output: Annotated[Format, typer.Option("--output", "-o", help="JSON is one List.")] = Format.YAML,
    dev_image: DevImage = None,
) -> None:
    """Print the objects that manifests produce. Needs no cluster.

    Components, platforms and definitions are taken from the same input.
    A plain workflow definition (.sw.json, .sw.yaml) is printed as a SonataFlow.
    Exits with 1 if an object is invalid or needs one that is not given, and with 2 if a file cannot be read.

    \b
    Examples:
      trimtab render -f examples/hello.yaml
      kubectl get cw hello -o yaml | trimtab render -f - -o json
    """
    from trimtab.cli import render

    raise typer.Exit(render.show(filenames, namespace, output, dev_image))


def diff(
    filenames: Filenames,
    namespace: Namespace = None,
    output: Output = None,
    dev_image: DevImage = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Show what manifests would change, down to the children, and what that costs. Nothing is written.

    Exits with 0 for no difference, with 1 for some, and with 2 for an error.

    \b
    Examples:
      trimtab diff -f examples/hello-v2.yaml
      helm template shop ./chart | trimtab diff -f - -o json
    """
    from trimtab.cli import diff
    from trimtab.errors import TrimtabError, UsageError
    from trimtab.views.inputs import reading

    found = reading.read(filenames)

    async def show(client: "Client") -> int:
        return await diff.show(client, found, namespace or client.credentials.namespace, output, dev_image)

    try:
        raise typer.Exit(connected(show, kubeconfig, context))
    except TrimtabError as error:  # 1 would mean a difference
        raise UsageError(f"{error}{error.advice}") from error


def apply(
    filenames: Filenames,
    wait: Wait = False,
    timeout: Timeout = 600,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Apply manifests of any kind. If the API server would refuse one of them, none is written.

    With --wait, it exits with 1 unless all that the change reaches becomes Ready. For a guarded workload, or
    a ConfigMap or Secret that it reads, that takes the Guard's verdict on this very edit.

    \b
    Examples:
      trimtab apply -f examples/hello.yaml --wait
      trimtab apply -f manifests/ --wait --timeout 3m
    """
    from trimtab.cli import apply
    from trimtab.views.inputs import reading

    found = reading.read(filenames)

    async def run(client: "Client") -> bool:
        return await apply.run(client, found, namespace or client.credentials.namespace, timeout if wait else None)

    raise typer.Exit(0 if connected(run, kubeconfig, context) else 1)


def suspend(
    target: Target, namespace: Namespace = None, kubeconfig: Kubeconfig = None, context: KubeContext = None
) -> None:
    """Have the operator leave an object alone. What runs goes on running.

    \b
    Examples:
      trimtab suspend cw/hello
    """
    from trimtab.cli import steering

    connected(lambda c: steering.suspend(c, target, namespace or c.credentials.namespace), kubeconfig, context)


def resume(
    target: Target,
    wait: Wait = False,
    timeout: Timeout = 600,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Have the operator act on a suspended object again.

    \b
    Examples:
      trimtab resume cw/hello --wait
    """
    from trimtab.cli import steering

    async def run(client: "Client") -> bool:
        return await steering.resume(
            client, target, namespace or client.credentials.namespace, timeout if wait else None
        )

    raise typer.Exit(0 if connected(run, kubeconfig, context) else 1)


def reconcile(
    target: Target,
    wait: Wait = False,
    timeout: Timeout = 600,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Have the operator act now: retry, fetch sources, and apply every child again.

    \b
    Examples:
      trimtab reconcile env/staging --wait
    """
    from trimtab.cli import steering

    async def run(client: "Client") -> bool:
        return await steering.reconcile(
            client, target, namespace or client.credentials.namespace, timeout if wait else None
        )

    raise typer.Exit(0 if connected(run, kubeconfig, context) else 1)
