"""Commands for guarded workloads."""

from typing import TYPE_CHECKING, Annotated

import typer

from trimtab.cli import completing, config
from trimtab.cli.connection import connected
from trimtab.cli.options import Kubeconfig, KubeContext, Namespace, Timeout, Wait, seconds

if TYPE_CHECKING:
    from trimtab.kube.client import Client

Workload = Annotated[
    str,
    typer.Argument(
        metavar="KIND/NAME", help="A Deployment, StatefulSet or DaemonSet.", autocompletion=completing.targets
    ),
]


def guard(
    target: Workload,
    restart: Annotated[
        bool, typer.Option("--restart", help="Replace the pods, if any lacks its own copy of the files.")
    ] = False,
    yes: config.Yes = False,
    timeout: Annotated[
        float,
        typer.Option(parser=seconds, metavar="DURATION", help="How long to wait for the operator.", show_default="30s"),
    ] = 30,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Guard a workload: each edit of what its pods read is checked, tried on one pod, and undone if it fails.

    Says what it has recognised, what it watches and what an edit would cost. Run it again at any time to see that.
    Only --restart touches a pod. Exits with 1 if no operator answers, or if the Guard is stalled.

    \b
    Examples:
      trimtab guard deployment/web
      trimtab guard sts/pg --restart
    """
    from trimtab.cli import guarding

    async def work(client: "Client") -> bool:
        where = namespace or client.credentials.namespace
        return await guarding.guard(client, target, where, timeout, restart=restart, yes=yes)

    raise typer.Exit(0 if connected(work, kubeconfig, context) else 1)


def unguard(
    target: Workload,
    yes: Annotated[
        bool, typer.Option("--yes", "-y", help="Do not ask, even if that lets go of an edit or an override.")
    ] = False,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Stop guarding a workload. No pod is restarted, and edits reach all its pods at once again.

    \b
    Examples:
      trimtab unguard deployment/web
    """
    from trimtab.cli import guarding

    connected(lambda c: guarding.unguard(c, target, namespace or c.credentials.namespace, yes=yes), kubeconfig, context)


def freeze(
    reason: Annotated[str, typer.Option(help="Why. Every change that waits quotes it.")] = "",
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Hold every new change of the namespace's guarded workloads. Of several edits, the last one waits.

    An edited Secret cannot be held, and neither can an edit for pods that share their ConfigMaps.

    \b
    Examples:
      trimtab freeze -n shop --reason "the sale"
    """
    from trimtab.cli import guarding

    connected(lambda c: guarding.freeze(c, namespace or c.credentials.namespace, reason), kubeconfig, context)


def unfreeze(namespace: Namespace = None, kubeconfig: Kubeconfig = None, context: KubeContext = None) -> None:
    """Let the changes that a freeze has held begin.

    \b
    Examples:
      trimtab unfreeze -n shop
    """
    from trimtab.cli import guarding

    connected(lambda c: guarding.unfreeze(c, namespace or c.credentials.namespace), kubeconfig, context)


def approve(
    target: Annotated[
        str,
        typer.Argument(
            metavar="KIND/NAME",
            help="A workload, Guard, Change, Configuration, OpsRequest or Environment.",
            autocompletion=completing.targets,
        ),
    ],
    wait: Wait = False,
    timeout: Timeout = 600,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Approve the change that waits now, and no later one. Prints what is at stake.

    To read that first, use `trimtab why`. Exits with 1 if nothing waits, or if several changes do.

    \b
    Examples:
      trimtab approve statefulset/cache --wait
      trimtab approve opsrequest/lower-maxmemory
    """
    from trimtab.cli import approving

    async def work(client: "Client") -> bool:
        where = namespace or client.credentials.namespace
        return await approving.approve(client, target, where, timeout if wait else None)

    raise typer.Exit(0 if connected(work, kubeconfig, context) else 1)


def undo(
    subject: config.Subject,
    to: config.Revision = None,
    dry_run: config.DryRun = False,
    yes: config.Yes = False,
    component: config.Component = None,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Take a guarded workload back to its earlier files, or call off the change that is under way.

    It holds until the ConfigMap is edited again. `trimtab config history` lists the revisions, and
    `trimtab config rollback` is the same command.

    \b
    Examples:
      trimtab undo deployment/web
      trimtab undo sts/pg --to 3 --dry-run
    """
    config.roll_back(subject, to, dry_run, yes, component, namespace, kubeconfig, context)
