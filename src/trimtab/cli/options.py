"""Options that several commands share. They mean what they mean to kubectl."""

import re
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from trimtab.cli import completing
from trimtab.runtime import durations


class Format(StrEnum):
    JSON = "json"
    YAML = "yaml"


class PlanFormat(StrEnum):
    JSON = "json"
    YAML = "yaml"
    MARKDOWN = "markdown"


class LogFormat(StrEnum):
    JSON = "json"
    TEXT = "text"


class LogLevel(StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


def checked_namespace(name: str | None) -> str | None:
    if name and not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", name):
        raise typer.BadParameter("a namespace's name has only lower-case letters, digits and '-'")
    return name or None


def seconds(duration: str | float) -> float:
    if (found := durations.seconds(str(duration))) is None:
        raise typer.BadParameter("write a duration such as 30s, 10m or 1h30m")
    return found


Filenames = Annotated[
    list[str], typer.Option("--filename", "-f", metavar="FILE|DIR|-", help="Manifests; may be repeated.")
]
Kubeconfig = Annotated[
    Path | None, typer.Option("--kubeconfig", help="The kubeconfig file.", show_default="$KUBECONFIG, ~/.kube/config")
]
KubeContext = Annotated[str | None, typer.Option("--context", help="The kubeconfig context.", show_default="current")]
Namespace = Annotated[
    str | None,
    typer.Option("--namespace", "-n", help="The namespace.", show_default="the context's", callback=checked_namespace),
]
Output = Annotated[Format | None, typer.Option("--output", "-o", help="Print for a program to read.")]
Controllers = Annotated[
    str | None,
    typer.Option(
        "--controllers",
        help="Features, separated by commas: guards, workloads, reconfigure, workflows, environments.",
        show_default="all",
    ),
]
Target = Annotated[
    str,
    typer.Argument(
        metavar="KIND/NAME", help="Such as cw/hello, sf/greeting or env/staging.", autocompletion=completing.targets
    ),
]
Wait = Annotated[bool, typer.Option("--wait", help="Follow it to Ready, and stop with the cause if it stalls.")]
Timeout = Annotated[
    float, typer.Option(parser=seconds, metavar="DURATION", help="How long --wait waits.", show_default="10m")
]
DevImage = Annotated[
    str | None,
    typer.Option(envvar="RELATED_IMAGE_DEVMODE", help="The image for dev workflows.", show_default="Apache KIE's"),
]
