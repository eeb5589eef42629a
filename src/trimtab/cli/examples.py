"""`trimtab examples`."""

import shlex
from pathlib import Path

import typer

from trimtab.errors import TrimtabError

EXAMPLES = Path(__file__).parents[1] / "examples"


def write(directory: Path) -> None:
    """It overwrites nothing, since the user may have edited an example."""
    sources = sorted(path for path in EXAMPLES.rglob("*") if path.is_file())
    wanted = {directory / path.relative_to(EXAMPLES): path.read_bytes() for path in sources}
    try:
        if edited := [str(path) for path, content in wanted.items() if path.exists() and path.read_bytes() != content]:
            raise TrimtabError(f"nothing was written, so as not to overwrite {', '.join(edited)}. Name another folder")
        for path, content in wanted.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
            typer.echo(path)
    except OSError as error:
        raise TrimtabError(f"cannot write {error.filename}: {error.strerror}. Name another folder") from None
    typer.echo(f"Try one: trimtab apply -f {shlex.quote(str(directory / 'web.yaml'))} --wait", err=True)
