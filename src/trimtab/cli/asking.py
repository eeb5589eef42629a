"""Asking before something is lost."""

import sys

import typer

from trimtab.errors import TrimtabError


def agree(risks: list[str], *, is_given: bool) -> None:
    """Raises TrimtabError unless the user agrees."""
    for risk in risks:
        typer.echo(risk, err=True)
    if not risks or is_given:
        return
    if not sys.stdin.isatty():
        raise TrimtabError("nothing was changed. To agree to that, pass --yes")
    if not typer.confirm("Go ahead anyway?", err=True):
        raise TrimtabError("nothing was changed")
