"""`trimtab run`: from flags to the operator's settings."""

import re
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

import typer

from trimtab.cli import flags
from trimtab.cli.connection import connected
from trimtab.cli.options import (
    Controllers,
    Kubeconfig,
    KubeContext,
    LogFormat,
    LogLevel,
    checked_namespace,
)
from trimtab.errors import UsageError
from trimtab.runtime.settings import Settings, Webhook, words

if TYPE_CHECKING:
    from trimtab.kube.client import Client


@flags.of_every_feature(before="log_format")
def run(
    namespaces: Annotated[
        list[str] | None,
        typer.Option("--namespace", "-n", help="Act only in this namespace; may be repeated.", show_default="all"),
    ] = None,
    controllers: Controllers = None,
    leader_elect: Annotated[bool, typer.Option(help="Act only while holding the Lease.")] = True,
    lease_name: Annotated[str, typer.Option(help="Operators that share no object need one each.")] = "trimtab",
    metrics_addr: Annotated[
        str, typer.Option(metavar="[HOST]:PORT", help="Serve /metrics, /healthz and /readyz.", show_default="off")
    ] = "",
    webhook_addr: Annotated[
        str,
        typer.Option(
            metavar="HOST:PORT", help="Serve the webhook for new pods, and register this address.", show_default="off"
        ),
    ] = "",
    webhook_service: Annotated[
        str, typer.Option(metavar="NAME.NAMESPACE", help="The Service by which the chart has registered the webhook.")
    ] = "",
    webhook_includes: Annotated[
        list[str] | None,
        typer.Option("--webhook-include", help="Let the webhook see kube-system or the operator's own namespace."),
    ] = None,
    notify_secret: Annotated[
        str,
        typer.Option(
            metavar="NAMESPACE/NAME", help="A Secret of Apprise URLs, to tell of failed changes.", show_default="off"
        ),
    ] = "",
    events: Annotated[bool, typer.Option(help="Record Events.")] = True,
    log_excerpts: Annotated[bool, typer.Option(help="Put a failing container's last output in the status.")] = True,
    workers: Annotated[int, typer.Option(min=1, help="How many objects of a kind are reconciled at once.")] = 16,
    other_namespaces: Annotated[
        list[str] | None,
        typer.Option("--allow-namespace", help="One that objects elsewhere may refer to, or '*'; may be repeated."),
    ] = None,
    cluster_domain: Annotated[str, typer.Option(help="The cluster's DNS domain.")] = "cluster.local",
    log_format: Annotated[LogFormat | None, typer.Option(show_default="text on a terminal, else json")] = None,
    log_level: LogLevel = LogLevel.INFO,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
    **of_features: Any,
) -> None:
    """Run the operator, until SIGTERM or Ctrl-C.

    \b
    Examples:
      trimtab run
      trimtab run --namespace shop --no-log-excerpts
      trimtab run --controllers environments --source-root /srv/terraform
    """
    import asyncio
    import signal
    import sys

    import uvloop

    from trimtab import collector

    # structlog loads Rich if it can, for tracebacks that we never print. That would cost 3 MB.
    with collector.paused(), collector.without("rich"):
        from trimtab import features
        from trimtab.runtime import operator, tasks
        from trimtab.runtime.telemetry import logs

    chosen = features.pick(controllers)
    listed = [
        name for names in namespaces or () for word in names.split(",") if (name := checked_namespace(word.strip()))
    ]
    included = {checked_namespace(name) for name in words(*webhook_includes or ())}
    settings = Settings(
        metrics_address=_address("--metrics-addr", metrics_addr) if metrics_addr not in ("", "0") else None,
        webhook=_webhook(webhook_addr, webhook_service, listed),
        notify_secret=_notify_secret(notify_secret) if notify_secret else None,
        events=events,
        workers=workers,
        leader_election=leader_elect,
        lease_name=lease_name,
        log_excerpts=log_excerpts,
        other_namespaces=frozenset(other_namespaces or ()),
        cluster_domain=cluster_domain,
        features=tuple(flags.read(feature.settings, of_features) for feature in chosen if feature.settings),
    )
    logs.configure(as_json=log_format is LogFormat.JSON if log_format else not sys.stderr.isatty(), level=log_level)

    collector.relax()

    async def serve(client: "Client") -> None:
        stop = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        complete = settings
        if webhook := settings.webhook:
            own = {client.credentials.namespace} if client.credentials.in_cluster else set()
            complete = replace(settings, webhook=replace(webhook, excluded=(webhook.excluded | own) - included))
        await tasks.race(operator.run(client, chosen, complete, stop, listed), collector.keep_sweeping())

    connected(serve, kubeconfig, context, user_agent="trimtab", loop_factory=uvloop.new_event_loop)


def _webhook(address: str, service: str, namespaces: list[str]) -> Webhook | None:
    if not address:
        if service:
            raise UsageError("--webhook-service: it needs --webhook-addr, such as :9443")
        return None
    host, port = _address("--webhook-addr", address)
    if service:
        if not (parts := re.fullmatch(r"([a-z0-9-]+)\.([a-z0-9-]+)", service)):
            raise UsageError("--webhook-service: write NAME.NAMESPACE, such as trimtab-webhook.trimtab")
        return Webhook((host, port), frozenset(namespaces), service=(parts[2], parts[1]))
    if host in ("0.0.0.0", "::") or not re.fullmatch(r"[A-Za-z0-9.:-]+", host):
        raise UsageError("--webhook-addr: name a host at which the API server can reach us, such as 127.0.0.1:9443")
    return Webhook((host, port), frozenset(namespaces))


def _notify_secret(text: str) -> tuple[str, str]:
    if not (parts := re.fullmatch(r"([a-z0-9-]+)/([a-z0-9.-]+)", text)):  # it may be a URL, so it is not quoted
        raise UsageError("--notify-secret: write the Secret's NAMESPACE/NAME, such as trimtab/notifications")
    return parts[1], parts[2]


def _address(flag: str, text: str) -> tuple[str, int]:
    host, found, port = text.rpartition(":")
    if not found or not port.isdecimal() or int(port) > 65535:
        raise UsageError(f"{flag}: write [HOST]:PORT, such as :8080 or 127.0.0.1:8080")
    return host.strip("[]"), int(port)
