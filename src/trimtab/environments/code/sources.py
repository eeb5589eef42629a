"""Sources of Terraform and addon code: getting a clean copy, and a digest of what matters in it."""

import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from trimtab import waiting
from trimtab.environments import api
from trimtab.environments.code import git, modules, paths
from trimtab.environments.code.commits import Log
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


async def fetch(source: api.Source, into: Path, field: str, roots: Sequence[Path] = (), base: str = "") -> Log:
    """`into` must not exist yet, so no file of an earlier revision can stay. The log starts from the commit `base`."""
    try:
        if source.type == "local":
            ignore = shutil.ignore_patterns(*_LEFT_OUT)
            await waiting.in_thread(shutil.copytree, source.url, into, symlinks=True, ignore=ignore)
            await waiting.in_thread(_make_writable, into)
            return Log()
        await waiting.in_thread(into.mkdir)
        checkout = await git.check_out(source, into, base)
        await _fill_submodules(checkout, into, field, roots if folder_of(source) else ())
    except git.GitError as error:
        raise PassingError(f"{field}.{error.field}: {error}") from error
    except OSError as error:
        raise PassingError(f"{field}.url: cannot copy {source.url}: {error}") from error
    return checkout.log


async def _fill_submodules(checkout: git.Checkout, tree: Path, field: str, roots: Sequence[Path]) -> None:
    """One that is left empty could make a plan delete what it describes, so any failure is the source's."""
    left = [(Path(path), source) for path, source in checkout.submodules.items()]
    while left:
        path, source = left.pop()
        try:
            await waiting.in_thread(allowed_folder, source, roots, field)
            inner = await git.check_out(source, await waiting.in_thread(paths.within, tree, path, field))
        except RunError as error:
            problem = f"cannot fetch the submodule {path}: {str(error).removeprefix(f'{field}.url: ')}"
            raise PassingError(f"{field}: {problem}. To go on without any, set skipSubmodules") from error
        left += [(path / name, each) for name, each in inner.submodules.items()]


def digest(tree: Path, area: str, field: str, main: str | None = None) -> str:
    """Of the names, contents and executable bits of the files in the area, and of those that `main` uses. It blocks."""
    top, tree = paths.within(tree, area.lstrip("/"), f"{field}.area"), tree.resolve()
    if not top.exists():
        raise RunError(f"{field}.area: the source has no {area}; correct it, or remove it to follow the whole source")
    root = None if main is None or top == tree else paths.within(tree, main.lstrip("/"), "spec.infra.main")
    total = hashlib.sha256()
    try:
        for path in (*files(top), *(modules.used(tree, root, top, files) if root and root.is_dir() else ())):
            total.update(b"%s\0%s\0" % (os.fsencode(os.path.relpath(path, top)), fingerprint(path)))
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
