"""A quick equivalent of the Dockerfile's image, made from the Python that runs now and the pinned programs."""

import importlib.metadata
import os
import re
import ssl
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
_NOT_IN_A_POD = ("py-rattler",)  # it fetches the local cluster's programs
_AUTHORITIES = "/etc/ssl/certs/ca-certificates.crt"
_UNUSED_MODULES = ("test", "idlelib", "tkinter", "turtledemo", "lib2to3", "ensurepip", "site-packages", "dist-packages")


def build(archive: Path, name: str = IMAGE, *, files: dict[str, bytes | Path] | None = None) -> Path:
    python, git = Path(sys.executable).resolve(), programs.find("git")
    helpers = Path(subprocess.run([git, "--exec-path"], capture_output=True, text=True, check=True).stdout.strip())
    content = dict(_standard_library()) | dict(_packages("trimtab", "", set()))
    content |= {f"{_SITE}/trimtab": Path(trimtab.__file__).parent}
    content |= {f"{_SITE}/{file}": Path(str(file.locate())) for file in _own_metadata()}
    if bundle := ssl.get_default_verify_paths().cafile:
        content |= dict.fromkeys((_AUTHORITIES, ssl.get_default_verify_paths().openssl_cafile), Path(bundle))
    for library in [path for path in content.values() if path.suffix == ".so" and not path.name.startswith("_tk")]:
        content |= images.libraries(library, at=str(library.parent))
    return images.build(
        name,
        archive,
        programs=[python, git, helpers / "git-remote-http", *programs.find_all("tofu", "cue", "ssh", "tini").values()],
        files={**content, **_launchers(python), **(files or {})},
        entrypoint=["tini", "--", "trimtab"],
        command=["run"],
        env={
            "HOME": "/tmp",
            "LANG": "C.UTF-8",
            "PYTHONHOME": sys.base_prefix,
            "PYTHONPATH": _SITE,
            "GIT_EXEC_PATH": "/bin",
        },
        user="65534:65534",
    )


def _launchers(python: Path) -> dict[str, bytes]:
    commands = {"python": python.name, "git-remote-https": "git-remote-http", "git-upload-pack": "git upload-pack"}
    commands["trimtab"] = f"{python.name} -P -m trimtab"
    return {
        f"/bin/{name}": f'#!/bin/sh\nexec {line} "$@"\n'.encode() for name, line in commands.items() if name != line
    }


def _standard_library() -> Iterator[tuple[str, Path]]:
    for folder, inner, names in os.walk(sysconfig.get_path("stdlib")):
        inner[:] = sorted(name for name in inner if name not in _UNUSED_MODULES and not name.startswith("config-"))
        yield from ((f"{folder}/{name}", Path(folder, name)) for name in sorted(names) if ".opt-" not in name)


def _own_metadata() -> list[importlib.metadata.PackagePath]:
    return [file for file in importlib.metadata.files("trimtab") or () if file.name == "METADATA"]


def _packages(name: str, extras: str, seen: set[tuple[str, str]]) -> Iterator[tuple[str, Path]]:
    """The files of what a distribution requires with these extras, as far as that is installed."""
    for requirement in importlib.metadata.requires(name) or ():
        required, its_extras = re.findall(r"([\w.-]+)(?:\[(.*?)\])?", requirement.lower())[0]
        condition = re.search(r"extra == .([\w.-]+)", requirement)
        is_wanted = required not in _NOT_IN_A_POD and (not condition or condition[1] in extras.split(","))
        if not is_wanted or (required, its_extras) in seen:
            continue
        seen.add((required, its_extras))
        try:
            found = importlib.metadata.files(required) or ()
        except importlib.metadata.PackageNotFoundError:  # for another platform or Python
            continue
        yield from ((f"{_SITE}/{file}", Path(str(file.locate()))) for file in found if file.parts[0] != "..")
        yield from _packages(required, its_extras, seen)


if __name__ == "__main__":
    print(build(Path(sys.argv[1] if len(sys.argv) > 1 else "trimtab.tar")))
