"""`trimtab demo`: a cluster and an operator for the tour to run on."""

import asyncio
import contextlib
import secrets
import shlex
import signal
import sys
import tempfile
from pathlib import Path

import typer

from trimtab import features
from trimtab.cli import installing
from trimtab.cli.examples import EXAMPLES
from trimtab.cli.tour.guide import Guide
from trimtab.cli.tour.stops import Tour
from trimtab.environments.settings import EnvironmentSettings
from trimtab.errors import TrimtabError, UsageError
from trimtab.kube.client import Client, connect
from trimtab.kube.kinds import NAMESPACE
from trimtab.local import cluster, postgres
from trimtab.local.cluster import Node
from trimtab.local.control_plane import LOOPBACK
from trimtab.runtime import installation, operator, tasks
from trimtab.runtime.settings import Settings, Webhook
from trimtab.runtime.telemetry import logs

_WEBHOOK = f"{LOOPBACK}:0"


def run(*, keep: bool, directory: Path | None, node: str | None, kubeconfig: Path | None, context: str | None) -> None:
    logs.configure(as_json=False, level="error")
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))  # tidy up as for Ctrl-C
    if context:
        if directory or node:
            raise UsageError("--dir and --node describe a local cluster, so they do not go with --context")
        asyncio.run(_in_users_cluster(kubeconfig, context, keep))
    elif kubeconfig:
        raise UsageError("to run the demo in a cluster of yours, name it with --context too")
    elif node == Node.NONE:
        raise UsageError("the demo needs pods. Use --node real or --node simulated")
    else:
        _in_local_cluster(directory, Node(node) if node else cluster.default_node(), keep)


def _in_local_cluster(directory: Path | None, node: Node, keep: bool) -> None:
    directory = directory or Path(tempfile.gettempdir(), f"trimtab-demo-{secrets.token_hex(4)}")

    async def tour(kubeconfig: Path) -> None:
        async with connect(kubeconfig) as client:
            await _tour(client, "default", pods_run=node is Node.REAL, has_webhook=True)

    with contextlib.ExitStack() as stack:
        local = stack.enter_context(cluster.up(directory, node, detach=keep))
        if node is Node.REAL:
            with tempfile.TemporaryDirectory() as folder:
                local.load(postgres.build(Path(folder, "postgres.tar")))
        asyncio.run(tour(local.kubeconfig))
        if not keep:
            typer.echo("\nTaking the cluster down.", err=True)
            stack.close()
            typer.echo("To explore it yourself, run `trimtab demo --keep`, and then see its changes with `trimtab ui`.")
            return
        log = local.start_operator("--source-root", EXAMPLES, "--webhook-addr", _WEBHOOK)
        stack.pop_all()
    program = shlex.quote(sys.argv[0]) if Path(sys.argv[0]).name == "trimtab" else "trimtab"
    typer.echo(f"\nThe cluster and the operator are still running. The operator logs to {log}.\n")
    typer.echo(f"  export KUBECONFIG={shlex.quote(str(local.kubeconfig))}")
    typer.echo(f"  {program} status")
    typer.echo(f"  {program} cluster down --dir {shlex.quote(str(local.directory))}")
    typer.echo(f"\nTo see its changes in a browser: {program} ui")


async def _in_users_cluster(kubeconfig: Path | None, context: str, keep: bool) -> None:
    name = f"trimtab-demo-{secrets.token_hex(3)}"
    async with connect(kubeconfig, context) as client:
        namespace = await client.create(NAMESPACE, {"metadata": {"name": name}})
        typer.echo(f"Using the new namespace {name} of {context}.", err=True)
        try:
            await _tour(client, name, pods_run=True, has_webhook=False)  # its API server cannot reach us
        finally:
            if keep:
                typer.echo(f"\nThe namespace {name} stays. To go on, run `trimtab run --context {context} -n {name}`.")
            else:
                await client.delete(NAMESPACE, namespace)
                typer.echo(f"\nDeleted the namespace {name}. The CRDs stay installed.", err=True)


async def _tour(client: Client, namespace: str, *, pods_run: bool, has_webhook: bool) -> None:
    guide = Guide(client, namespace, pods_run=pods_run)
    flag = f" --webhook-addr {_WEBHOOK}" * has_webhook
    guide.heading("Install the CRDs and start the operator", f"trimtab install && trimtab run{flag}")
    await installing.install(client, features.ALL, take_over=False)
    for feature in features.ALL:
        if obstacle := await installation.obstacle(client, feature):
            raise TrimtabError(f"the demo cannot run in this cluster: {obstacle}")
    webhook = Webhook((LOOPBACK, 0), frozenset([namespace])) if has_webhook else None
    own = (EnvironmentSettings(source_roots=(EXAMPLES,)),)
    settings, tour = (
        Settings(namespace, leader_election=False, features=own, webhook=webhook),
        Tour(guide, has_webhook=has_webhook),
    )
    await tasks.race(tour.run(), operator.run(client, features.ALL, settings, asyncio.Event()))
