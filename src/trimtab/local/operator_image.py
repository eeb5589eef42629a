"""An image of Trimtab itself, made from the Python that runs now and the pinned programs."""

import importlib.metadata
import os
import re
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path

import trimtab
from trimtab import programs
from trimtab.local import images

IMAGE = "trimtab:local"

_SITE = "/opt/site"
_NOT_IN_A_POD = ("kubernetes", "py-rattler")  # for kubeconfigs on a host, and for the local cluster
_UNUSED_MODULES = ("test", "idlelib", "tkinter", "turtledemo", "lib2to3", "ensurepip", "site-packages", "dist-packages")


def build(archive: Path, name: str = IMAGE, *, files: dict[str, bytes | Path] | None = None) -> Path:
    python, git = Path(sys.executable).resolve(), programs.find("git")
    helpers = Path(subprocess.run([git, "--exec-path"], capture_output=True, text=True, check=True).stdout.strip())
    content = dict(_standard_library()) | dict(_packages("trimtab", set()))
    content |= {f"{_SITE}/trimtab": Path(trimtab.__file__).parent}
    for library in [path for path in content.values() if path.suffix == ".so" and not path.name.startswith("_tk")]:
        content |= images.libraries(library, at=str(library.parent))
    return images.build(
        name,
        archive,
        programs=[python, git, helpers / "git-remote-http", *programs.find_all("tofu", "cue", "ssh").values()],
        files={**content, **_launchers(python), **(files or {})},
        entrypoint=["python", "-m", "trimtab"],
        command=[],
        env={"PYTHONHOME": sys.base_prefix, "PYTHONPATH": _SITE, "GIT_EXEC_PATH": "/bin", "LANG": "C.UTF-8"},
        user="65534:65534",
    )


def _launchers(python: Path) -> dict[str, bytes]:
    commands = {"python": python.name, "git-remote-https": "git-remote-http", "git-upload-pack": "git upload-pack"}
    return {
        f"/bin/{name}": f'#!/bin/sh\nexec {line} "$@"\n'.encode() for name, line in commands.items() if name != line
    }


def _standard_library() -> Iterator[tuple[str, Path]]:
    for folder, inner, names in os.walk(sysconfig.get_path("stdlib")):
        inner[:] = sorted(name for name in inner if name not in _UNUSED_MODULES and not name.startswith("config-"))
        yield from ((f"{folder}/{name}", Path(folder, name)) for name in sorted(names) if ".opt-" not in name)


def _packages(name: str, seen: set[str]) -> Iterator[tuple[str, Path]]:
    """The files of what a distribution requires, as far as that is installed."""
    for requirement in importlib.metadata.requires(name) or ():
        required = re.split(r"[^\w.-]", requirement)[0].lower()
        if required in seen or required in _NOT_IN_A_POD or "extra ==" in requirement:
            continue
        seen.add(required)
        try:
            found = importlib.metadata.files(required) or ()
        except importlib.metadata.PackageNotFoundError:  # for another platform or Python
            continue
        yield from ((f"{_SITE}/{file}", Path(str(file.locate()))) for file in found if file.parts[0] != "..")
        yield from _packages(required, seen)


if __name__ == "__main__":
    print(build(Path(sys.argv[1] if len(sys.argv) > 1 else "trimtab.tar")))
