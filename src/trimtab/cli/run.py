"""`trimtab run`: from flags to the operator's settings."""

import contextlib
import json
import re
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from trimtab.cli.connection import connected
from trimtab.cli.options import (
    Controllers,
    DevImage,
    Kubeconfig,
    KubeContext,
    LogFormat,
    LogLevel,
    checked_namespace,
    seconds,
)
from trimtab.errors import UsageError

if TYPE_CHECKING:
    from trimtab.kube.client import Client

_DURATION: dict[str, Any] = {"parser": seconds, "metavar": "DURATION"}
_UPSTREAM_LABEL = "clusterops.mmlt.nl/operator"


class RunnerChoice(StrEnum):
    JOB = "job"
    LOCAL = "local"


def _environments(help_: str, **options: Any) -> Any:
    return typer.Option(help=help_, rich_help_panel="Environments", **options)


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
    events: Annotated[bool, typer.Option(help="Record Events.")] = True,
    log_excerpts: Annotated[bool, typer.Option(help="Put a failing container's last output in the status.")] = True,
    workers: Annotated[int, typer.Option(min=1, help="How many objects of a kind are reconciled at once.")] = 16,
    other_namespaces: Annotated[
        list[str] | None,
        typer.Option("--allow-namespace", help="One that objects elsewhere may refer to, or '*'; may be repeated."),
    ] = None,
    other_kinds: Annotated[
        list[str] | None,
        typer.Option(
            "--allow-kind", metavar="KIND.GROUP", help="One more that applications may create; may be repeated."
        ),
    ] = None,
    host_paths: Annotated[
        bool, typer.Option("--allow-host-paths", help="Let VolumeTraits mount nodes' folders.")
    ] = False,
    cluster_domain: Annotated[str, typer.Option(help="The cluster's DNS domain.")] = "cluster.local",
    dev_image: DevImage = None,
    recovery_attempts: Annotated[int, typer.Option(min=0, help="How often a failing dev workflow is restarted.")] = 3,
    recovery_interval: Annotated[
        float,
        typer.Option(
            parser=seconds, metavar="DURATION", help="The least time between those restarts.", show_default="10m"
        ),
    ] = 600,
    selector: Annotated[
        str, _environments("Act only on Environments with these labels: KEY=VALUE,... or upstream's VALUE.")
    ] = "",
    allowed_steps: Annotated[str, _environments("Run only these, separated by commas.", show_default="all")] = "",
    sync_period: Annotated[
        float, _environments("How often sources are fetched.", show_default="10m", **_DURATION)
    ] = 600,
    run_timeout: Annotated[float, _environments("How long a step may take.", show_default="1h", **_DURATION)] = 3600,
    runner: Annotated[
        RunnerChoice | None, _environments("Where steps run.", show_default="job in a pod, else local")
    ] = None,
    runner_image: Annotated[str, _environments("The Jobs' image, with Trimtab, tofu and git.")] = "",
    preflight_image: Annotated[str, _environments("An image with curl.", show_default="curlimages/curl")] = "",
    workdir: Annotated[Path | None, _environments("For local runs.", show_default="in ~/.cache/trimtab")] = None,
    source_root: Annotated[
        list[Path] | None,
        _environments("A folder that local sources may lie in; may be repeated.", exists=True, file_okay=False),
    ] = None,
    source_volume: Annotated[
        list[str] | None, _environments("The same for Jobs, with the volume to mount there.", metavar="DIR=JSON")
    ] = None,
    ssh_dir: Annotated[
        Path | None,
        _environments("Lend the key and known_hosts in it to every ssh source.", exists=True, file_okay=False),
    ] = None,
    vault: Annotated[
        str,
        _environments("A HashiCorp Vault's URL with its mount, or an Azure Key Vault's name.", show_default="Secrets"),
    ] = "",
    credentials_file: Annotated[Path | None, _environments("Lend this Azure service principal to every run.")] = None,
    log_format: Annotated[LogFormat | None, typer.Option(show_default="text on a terminal, else json")] = None,
    log_level: LogLevel = LogLevel.INFO,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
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

    from trimtab.runtime import collector

    with collector.paused():
        from trimtab import features
        from trimtab.runtime import logs, operator, tasks
        from trimtab.runtime.settings import DEV_IMAGE, PREFLIGHT_IMAGE, EnvironmentSettings, Settings

    chosen = features.pick(controllers)
    listed = [
        name for names in namespaces or () for word in names.split(",") if (name := checked_namespace(word.strip()))
    ]
    settings = Settings(
        metrics_address=_address(metrics_addr) if metrics_addr not in ("", "0") else None,
        events=events,
        workers=workers,
        leader_election=leader_elect,
        lease_name=lease_name,
        log_excerpts=log_excerpts,
        other_namespaces=frozenset(other_namespaces or ()),
        other_kinds=frozenset(name.strip() for names in other_kinds or () for name in names.split(",")),
        host_paths=host_paths,
        cluster_domain=cluster_domain,
        dev_image=dev_image or DEV_IMAGE,
        recovery_attempts=recovery_attempts,
        recovery_interval=recovery_interval,
        environments=EnvironmentSettings(
            labels=_labels(selector),
            allowed_steps=frozenset(filter(None, map(str.strip, allowed_steps.split(",")))),
            sync_period=max(sync_period, 1),
            run_timeout=max(run_timeout, 1),
            runner=None if runner is None else "job" if runner is RunnerChoice.JOB else "local",
            runner_image=runner_image,
            preflight_image=preflight_image or PREFLIGHT_IMAGE,
            workdir=workdir,
            source_roots=tuple(root.absolute() for root in source_root or ()),
            source_volumes=dict(map(_volume, source_volume or ())),
            ssh_dir=ssh_dir,
            vault=vault,
            credentials_file=credentials_file,
        ),
    )
    logs.configure(as_json=log_format is LogFormat.JSON if log_format else not sys.stderr.isatty(), level=log_level)

    collector.relax()

    async def serve(client: "Client") -> None:
        stop = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        await tasks.race(operator.run(client, chosen, settings, stop, listed), collector.keep_sweeping())

    connected(serve, kubeconfig, context, user_agent="trimtab")


def _address(text: str) -> tuple[str, int]:
    host, found, port = text.rpartition(":")
    if not found or not port.isdecimal() or int(port) > 65535:
        raise UsageError("--metrics-addr: write [HOST]:PORT, such as :8080 or 127.0.0.1:8080")
    return host.strip("[]"), int(port)


def _labels(selector: str) -> dict[str, str]:
    terms = selector.split(",") if "=" in selector else [f"{_UPSTREAM_LABEL}={selector}"] if selector else []
    if not all(re.fullmatch(r"([a-z0-9.-]+/)?[\w.-]{1,63}=[\w.-]{0,63}", term.strip(), re.ASCII) for term in terms):
        raise UsageError(
            "--selector: write KEY=VALUE, separated by commas. Objects that Trimtab makes get those labels"
        )
    return {key: value for key, _, value in (term.strip().partition("=") for term in terms)}


def _volume(declaration: str) -> tuple[Path, dict[str, Any]]:
    folder, _, text = declaration.partition("=")
    with contextlib.suppress(ValueError):
        if isinstance(volume := json.loads(text), dict) and len(volume) == 1 and Path(folder).is_absolute():
            return Path(folder), volume
    raise UsageError(
        """--source-volume: write a folder and a volume, as in '/src={"nfs": {"server": "a", "path": "/b"}}'"""
    )
