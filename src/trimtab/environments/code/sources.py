"""Sources of Terraform and addon code: getting a clean copy, and a digest of what matters in it."""

import asyncio
import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from trimtab.environments import api
from trimtab.environments.code import git, paths
from trimtab.environments.errors import PassingError, RunError

_LEFT_OUT = (".git", ".terraform")


def folder_of(source: api.Source) -> str | None:
    return source.url if source.type == "local" else git.folder_of(source.url)


def under_a_root(path: str, roots: Iterable[Path]) -> str:
    """A relative path counts from the first root that has it, so that a manifest need not know where that is."""
    return next((os.path.normpath(root / path) for root in roots if (root / path).is_dir()), path)


def allowed_folder(source: api.Source, roots: Iterable[Path], field: str) -> Path | None:
    """The folder, if the source is on this machine. Raises RunError unless it lies under one of the roots."""
    path = folder_of(source)
    if path is None:
        return None
    if not Path(path).is_absolute():
        raise RunError(f"{field}.url: {path} is neither a URL nor a folder in a --source-root of the operator")
    folder = Path(os.path.realpath(path))
    if not any(folder.is_relative_to(root.resolve()) for root in roots):
        raise RunError(f"{field}.url: {path} is on the operator's own disk; allow it with `trimtab run --source-root`")
    if not folder.is_dir():
        raise PassingError(f"{field}.url: there is no folder {path}; create it, or correct the path")
    return folder


async def fetch(source: api.Source, into: Path, field: str) -> None:
    """`into` must not exist yet, so no file of an earlier revision can stay."""
    try:
        if source.type == "local":
            ignore = shutil.ignore_patterns(*_LEFT_OUT)
            await asyncio.to_thread(shutil.copytree, source.url, into, symlinks=True, ignore=ignore)
            await asyncio.to_thread(_make_writable, into)
        else:
            await asyncio.to_thread(into.mkdir)
            await git.check_out(source, into)
    except git.GitError as error:
        raise PassingError(f"{field}.{error.field}: {error}") from error
    except OSError as error:
        raise PassingError(f"{field}.url: cannot copy {source.url}: {error}") from error


def digest(tree: Path, area: str, field: str) -> str:
    """Of the names, the contents and the executable bits of the files in the area. It blocks."""
    top = paths.within(tree, area.lstrip("/"), f"{field}.area")
    if not top.exists():
        raise RunError(f"{field}.area: the source has no {area}; correct it, or remove it to follow the whole source")
    total = hashlib.sha256()
    try:
        for path in files(top):
            total.update(b"%s\0%s\0" % (os.fsencode(path.relative_to(top)), fingerprint(path)))
    except OSError as error:
        raise PassingError(f"{field}.url: cannot read {error.filename}: {error.strerror}") from error
    return total.hexdigest()


def files(top: Path) -> Iterator[Path]:
    """In a fixed order. Links are not followed."""
    if top.is_dir() and not top.is_symlink():
        for path in sorted(top.iterdir()):
            if path.name not in _LEFT_OUT:
                yield from files(path)
    elif top.is_symlink() or top.is_file():
        yield top


def fingerprint(path: Path) -> bytes:
    if path.is_symlink():
        return b"link " + os.fsencode(path.readlink())
    with path.open("rb") as file:
        mode = b"program " if path.stat().st_mode & 0o100 else b"file "
        return mode + hashlib.file_digest(file, "sha256").hexdigest().encode()


def _make_writable(tree: Path) -> None:
    """A copy of a read-only folder is read-only too."""
    for path in (tree, *tree.rglob("*")):
        if not path.is_symlink():
            path.chmod(path.stat().st_mode & 0o700 | 0o600)
