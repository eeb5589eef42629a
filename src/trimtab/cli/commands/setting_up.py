"""Commands that set things up."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from trimtab.cli.cluster import NodeChoice
from trimtab.cli.connection import connected
from trimtab.cli.options import (
    Controllers,
    Kubeconfig,
    KubeContext,
)


class Shell(StrEnum):
    BASH = "bash"
    ZSH = "zsh"
    FISH = "fish"
    POWERSHELL = "powershell"


def demo(
    keep: Annotated[bool, typer.Option("--keep", help="Leave the cluster and the operator running.")] = False,
    directory: Annotated[
        Path | None, typer.Option("--dir", help="Where the local cluster lives.", show_default="a temporary folder")
    ] = None,
    node: Annotated[
        NodeChoice | None, typer.Option(help="The local node.", show_default="real as root on Linux, else simulated")
    ] = None,
    context: Annotated[
        str | None, typer.Option("--context", help="Use a new namespace of this cluster of yours instead.")
    ] = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Start a local cluster and the operator, then tour a commit, a workload, a workflow, Terraform and a database.

    Your own kubeconfig is read only with --context.

    \b
    Examples:
      trimtab demo
      trimtab demo --keep --dir /tmp/trimtab
      trimtab demo --context kind-kind
    """
    from trimtab.cli import demo

    demo.run(keep=keep, directory=directory, node=node, kubeconfig=kubeconfig, context=context)


def examples(directory: Annotated[Path, typer.Argument(metavar="DIR", help="It is made if it is missing.")]) -> None:
    """Write out the example manifests that come with Trimtab. It overwrites no file.

    \b
    Examples:
      trimtab examples examples
    """
    from trimtab.cli import examples

    examples.write(directory)


def install(
    take_over: Annotated[
        bool, typer.Option("--take-over", help="Replace CRDs that another operator installed. Stop that one first.")
    ] = False,
    controllers: Controllers = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Install or update the CRDs, and the built-in definitions and constraints. Repeating it changes nothing.

    A feature whose CRDs belong to another operator is skipped.

    \b
    Examples:
      trimtab install
      trimtab install --controllers workloads --take-over
    """
    from trimtab import features
    from trimtab.cli import installing

    chosen = features.pick(controllers)
    connected(lambda client: installing.install(client, chosen, take_over=take_over), kubeconfig, context)


def uninstall(controllers: Controllers = None, kubeconfig: Kubeconfig = None, context: KubeContext = None) -> None:
    """Remove the CRDs. It refuses while any object of theirs exists, so it never deletes a workload.

    A CRD that another installed feature uses or needs is kept.

    \b
    Examples:
      trimtab uninstall
      trimtab uninstall --controllers workflows
    """
    from trimtab import features
    from trimtab.cli import installing

    named = features.named(controllers)
    connected(lambda client: installing.uninstall(client, named), kubeconfig, context)


def completion(shell: Shell) -> None:
    """Print the script that makes a shell complete commands, options and the names of objects.

    \b
    Examples:
      source <(trimtab completion bash)
      trimtab completion fish > ~/.config/fish/completions/trimtab.fish
    """
    from typer.completion import get_completion_script  # type: ignore[attr-defined]

    typer.echo(get_completion_script(prog_name="trimtab", complete_var="_TRIMTAB_COMPLETE", shell=shell.value))
