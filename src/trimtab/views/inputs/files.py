"""The manifests that `-f` names."""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from trimtab.errors import UsageError
from trimtab.kube.manifests import MAX_BYTES, Document, documents

_SUFFIXES = (".yaml", ".yml", ".json")


def read(filenames: Iterable[str]) -> list[Document]:
    """Read files, the manifests directly in folders, and `-` for standard input."""
    return [document for name in filenames for source, data in _files(name) for document in documents(data, source)]


def _files(name: str) -> Iterator[tuple[str, bytes]]:
    if name == "-":
        yield "standard input", sys.stdin.buffer.read(MAX_BYTES + 1)
        return
    try:
        paths = [Path(name)]
        if paths[0].is_dir():
            paths = sorted(p for p in paths[0].iterdir() if p.suffix.lower() in _SUFFIXES and p.is_file())
            if not paths:
                raise UsageError(f"{name}: holds no {', '.join(_SUFFIXES)} file")
        for path in paths:
            with path.open("rb") as file:
                yield str(path), file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"{error.filename}: cannot be read: {error.strerror}") from error
