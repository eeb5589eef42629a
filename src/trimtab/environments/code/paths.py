"""Paths that users give, which must not lead out of their source."""

from pathlib import Path

from trimtab.environments.errors import RunError


def within(tree: Path, path: str | Path, what: str) -> Path:
    """The real place of `path`, counted from `tree`, links followed. `what` names the field for the error."""
    try:
        found = (tree / path).resolve()
    except (OSError, RuntimeError, ValueError):  # a loop of links, or a null byte
        raise RunError(f"{what}: {str(path)!r} is not a usable path") from None
    if not found.is_relative_to(tree.resolve()):
        raise RunError(f"{what}: {path} leads out of the source; give a path within it")
    return found
