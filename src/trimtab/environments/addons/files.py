"""Reading the addon source, and nothing outside it."""

import itertools
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PurePath

from trimtab.environments.addons import functions
from trimtab.environments.code import paths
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


class Matches(dict[str, object]):
    """File contents by name. As in Go, the map has methods too, which `range` does not see."""

    def __init__(self, found: dict[str, str]) -> None:
        super().__init__(found)
        self._by_base_name = {PurePath(name).name: text for name, text in found.items()}

    def __contains__(self, key: object) -> bool:
        return key in ("AsConfig", "AsSecrets") or super().__contains__(key)

    def __missing__(self, key: str) -> Callable[[], str]:
        return {"AsConfig": self._as_config, "AsSecrets": self._as_secrets}[key]

    def _as_config(self) -> str:
        return functions.to_yaml(self._by_base_name)

    def _as_secrets(self) -> str:
        return functions.to_yaml({name: functions.b64enc(text) for name, text in self._by_base_name.items()})


@dataclass(frozen=True, slots=True)
class Files:
    """A template's `.Files`."""

    tree: Path
    folder: Path  # the template's, from the top of the source

    def get(self, name: str) -> str:
        return functions.as_text(read(self.tree, self.folder / name, ".Files"))

    def glob(self, pattern: str) -> Matches:
        parts = PurePath(pattern + "/*" if pattern.endswith("**") else pattern).parts
        fixed = Path(*itertools.takewhile(lambda part: not set(part) & set("*?["), parts[:-1]))
        rest = parts[len(fixed.parts) :]
        if not rest or ".." in rest or any("**" in part != "**" for part in rest):
            raise RunError(f".Files.Glob: {pattern!r} is not usable; write it like conf/*.ini or ../conf/**/*.ini")
        start = paths.within(self.tree, self.folder / fixed, ".Files.Glob")
        names = sorted(fixed / path.relative_to(start) for path in start.glob("/".join(rest)) if not path.is_dir())
        return Matches({str(name): self.get(str(name)) for name in names})
