"""`trimtab env`: the arguments and help."""

from typing import TYPE_CHECKING, Annotated

import typer

from trimtab.cli.connection import connected
from trimtab.cli.options import Kubeconfig, KubeContext, Namespace, Output, PlanFormat, Timeout, Wait, seconds

if TYPE_CHECKING:
    from trimtab.kube.client import Client

app = typer.Typer(no_args_is_help=True, help="Review and approve an Environment's plan, and get it going again.")

Name = Annotated[str, typer.Argument(metavar="NAME", help="The Environment.")]


@app.command()
def plan(
    name: Name,
    ref: Annotated[
        str | None, typer.Option(metavar="BRANCH", help="Plan this branch, tag or commit instead, and apply nothing.")
    ] = None,
    run: Annotated[int | None, typer.Option(metavar="NUMBER", help="Show the plan of this past run.")] = None,
    output: Annotated[
        PlanFormat | None, typer.Option("--output", "-o", help="Print for a program, or for a pull request.")
    ] = None,
    timeout: Annotated[
        float, typer.Option(parser=seconds, metavar="DURATION", help="How long --ref waits.", show_default="10m")
    ] = 600,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Show the plan that waits for approval or would correct drift, or preview another commit.

    \b
    Examples:
      trimtab env plan staging
      trimtab env plan staging --ref resize -o markdown
      trimtab env plan staging --run 12
    """
    from trimtab.cli.env import actions, show
    from trimtab.views import environment, plans

    if ref is not None and run is not None:
        raise typer.BadParameter("give only one of --ref and --run")

    async def work(client: "Client") -> None:
        obj = await environment.find(client, namespace, name)
        if ref is not None:
            show.plan(await actions.preview(client, obj, ref, timeout), output)
        elif run is not None:
            show.plan(await plans.of_run(client, obj, run), output)
        else:
            await show.waiting_plan(client, obj, output)

    connected(work, kubeconfig, context)


@app.command()
def history(
    name: Name,
    namespace: Namespace = None,
    output: Output = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """List the last runs, with each one's commit, plan, result and approver.

    \b
    Examples:
      trimtab env history staging
    """
    from trimtab.cli.env import show
    from trimtab.views import environment

    async def work(client: "Client") -> None:
        show.history(await environment.find(client, namespace, name), output)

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
def unlock(
    name: Name,
    lock_id: Annotated[
        str | None, typer.Argument(metavar="[LOCK]", help="The lock's id.", show_default="the one in the status")
    ] = None,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Remove the lock on the state. Be sure first that its holder is dead.

    \b
    Examples:
      trimtab env unlock staging
    """
    from trimtab.cli.env import actions
    from trimtab.views import environment

    async def work(client: "Client") -> None:
        await actions.unlock(client, await environment.find(client, namespace, name), lock_id)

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
