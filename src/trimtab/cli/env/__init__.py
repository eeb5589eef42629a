"""`trimtab env`: the arguments and help."""

from typing import TYPE_CHECKING, Annotated

import typer

from trimtab.cli.connection import connected
from trimtab.cli.options import Kubeconfig, KubeContext, Namespace, Output, Timeout, Wait

if TYPE_CHECKING:
    from trimtab.kube.client import Client

app = typer.Typer(no_args_is_help=True, help="Review and approve an Environment's plan, and get it going again.")

Name = Annotated[str, typer.Argument(metavar="NAME", help="The Environment.")]


@app.command()
def plan(
    name: Name,
    namespace: Namespace = None,
    output: Output = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Show the plan that waits for approval, or that would correct drift.

    \b
    Examples:
      trimtab env plan staging
      trimtab env plan staging -o json
    """
    from trimtab.cli.env import show
    from trimtab.views import environment

    async def work(client: "Client") -> None:
        show.plan(await environment.find(client, namespace, name), output)

    connected(work, kubeconfig, context)


@app.command()
def approve(
    name: Name,
    plan_id: Annotated[
        str | None,
        typer.Argument(metavar="[PLAN]", help="The id of the plan that you read.", show_default="the one waiting"),
    ] = None,
    wait: Wait = False,
    timeout: Timeout = 600,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Let the waiting plan be applied: exactly that plan, once.

    \b
    Examples:
      trimtab env approve staging --wait
      trimtab env approve staging 3f9a1c07d2b84e65
    """
    from trimtab.cli import waiting
    from trimtab.cli.env import actions
    from trimtab.environments.api import ENVIRONMENT
    from trimtab.views import environment

    async def work(client: "Client") -> bool:
        obj = await environment.find(client, namespace, name)
        await actions.approve(client, obj, plan_id)
        return not wait or await waiting.after_approval(client, ENVIRONMENT, obj, timeout)

    raise typer.Exit(0 if connected(work, kubeconfig, context) else 1)


@app.command()
def reset(
    name: Name,
    step: Annotated[
        str | None, typer.Option(help="Rerun this step, even a Ready one.", show_default="all failed")
    ] = None,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Run failed steps again.

    \b
    Examples:
      trimtab env reset staging
      trimtab env reset staging --step Addonswest
    """
    from trimtab.cli.env import actions
    from trimtab.views import environment

    async def work(client: "Client") -> None:
        await actions.reset(client, await environment.find(client, namespace, name), step)

    connected(work, kubeconfig, context)


@app.command()
def unlock(name: Name, namespace: Namespace = None, kubeconfig: Kubeconfig = None, context: KubeContext = None) -> None:
    """Remove the state lock that the status names. Be sure first that its holder is dead.

    \b
    Examples:
      trimtab env unlock staging
    """
    from trimtab.cli.env import actions
    from trimtab.views import environment

    async def work(client: "Client") -> None:
        await actions.unlock(client, await environment.find(client, namespace, name))

    connected(work, kubeconfig, context)


@app.command()
def outputs(
    name: Name,
    key: Annotated[
        str | None, typer.Argument(metavar="[OUTPUT]", help="Print just its value.", show_default="all")
    ] = None,
    show_sensitive: Annotated[
        bool, typer.Option("--show-sensitive", help="It takes the right to read Secrets.")
    ] = False,
    namespace: Namespace = None,
    output: Output = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Print Terraform's outputs.

    \b
    Examples:
      trimtab env outputs staging
      trimtab env outputs staging password --show-sensitive
    """
    from trimtab.cli.env import show
    from trimtab.views import environment

    async def work(client: "Client") -> None:
        found = await environment.find(client, namespace, name)
        await show.outputs(client, found, key, output, with_sensitive=show_sensitive)

    connected(work, kubeconfig, context)
