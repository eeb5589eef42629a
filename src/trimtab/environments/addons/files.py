"""Reading the addon source, and nothing outside it."""

import base64
import itertools
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PurePath

from trimtab.environments import paths
from trimtab.environments.addons import functions
from trimtab.environments.errors import RunError
from trimtab.kube import manifests


def read(tree: Path, path: Path, what: str = "file") -> bytes:
    """`path` counts from the top of the source."""
    try:
        with paths.within(tree, path, what).open("rb") as file:
            data = file.read(manifests.MAX_BYTES + 1)
    except OSError as error:
        raise RunError(f"{what}: cannot read {os.path.normpath(path)}: {error.strerror}; check the path") from None
    if len(data) > manifests.MAX_BYTES:
        raise RunError(f"{what}: {path} is larger than {manifests.MAX_BYTES // 2**20} MiB; split it")
    return data


def as_text(data: bytes) -> str:
    """Like a Go string it keeps any bytes, so that a binary file survives `b64enc`."""
    return data.decode(errors="surrogateescape")


class Matches(dict[str, object]):
    """File contents by name. As in Go, the map has methods too, which `range` does not see."""

    def __init__(self, found: dict[str, bytes]) -> None:
        super().__init__({name: as_text(data) for name, data in found.items()})
        self._by_base_name = {PurePath(name).name: data for name, data in found.items()}

    def __contains__(self, key: object) -> bool:
        return key in ("AsConfig", "AsSecrets") or super().__contains__(key)

    def __missing__(self, key: str) -> Callable[[], str]:
        return {"AsConfig": self._as_config, "AsSecrets": self._as_secrets}[key]

    def _as_config(self) -> str:
        return functions.to_yaml({name: as_text(data) for name, data in self._by_base_name.items()})

    def _as_secrets(self) -> str:
        return functions.to_yaml({name: base64.b64encode(data).decode() for name, data in self._by_base_name.items()})


@dataclass(frozen=True, slots=True)
class Files:
    """A template's `.Files`."""

    tree: Path
    folder: Path  # the template's, from the top of the source

    def get(self, name: str) -> str:
        return as_text(read(self.tree, self.folder / name, ".Files.Get"))

    def glob(self, pattern: str) -> Matches:
        parts = PurePath(pattern + "/*" if pattern.endswith("**") else pattern).parts
        fixed = Path(*itertools.takewhile(lambda part: not set(part) & set("*?["), parts[:-1]))
        rest = parts[len(fixed.parts) :]
        if not rest or ".." in rest or any("**" in part != "**" for part in rest):
            raise RunError(f".Files.Glob: {pattern!r} is not usable; write it like conf/*.ini or ../conf/**/*.ini")
        start = paths.within(self.tree, self.folder / fixed, ".Files.Glob")
        names = sorted(fixed / path.relative_to(start) for path in start.glob("/".join(rest)) if not path.is_dir())
        return Matches({str(name): read(self.tree, self.folder / name, ".Files.Glob") for name in names})
